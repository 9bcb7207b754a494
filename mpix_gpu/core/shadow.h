/* Stand-ins for host memory that the stream cannot touch, such as malloc's on a GPU queue. A host
 * function copies between the two in stream order, so these buffers are not CPU-free. */
#ifndef MG_CORE_SHADOW_H
#define MG_CORE_SHADOW_H

#include "core/captures.h"
#include "core/types/datatype.h"
#include "device/pool.h"

typedef struct mg_shadows {
    mg_pool pool;
    mg_captures *captures;
    bool logged;
} mg_shadows;

typedef struct mg_shadow {
    mg_piece piece; /* all zero if the buffer needs no shadow */
    char *original;
    bool mirrors; /* each byte lies where it does in the original; otherwise they are packed */
} mg_shadow;

void mg_shadows_init(mg_shadows *shadows, mg_captures *captures);
void mg_shadows_destroy(mg_shadows *shadows);

int mg_shadow_create(mg_shadows *shadows, char *original, uint64_t bytes, bool mirrors,
                     mg_shadow *shadow);
/* For the stream. */
char *mg_shadow_address(const mg_shadow *shadow);
/* Where the stream can leave the length of a message that it has received. */
uint64_t *mg_shadow_length(const mg_shadow *shadow);
/* Enqueue the copies of the original's `span`. With `measured`, no more is copied back than that
 * length. */
int mg_shadow_fill(mg_shadows *shadows, const mg_shadow *shadow, mg_span span);
int mg_shadow_drain(mg_shadows *shadows, const mg_shadow *shadow, mg_span span, bool measured);
/* Its last use must be enqueued. If that was `captured`, its memory stays as long as the graph. */
void mg_shadow_destroy(mg_shadows *shadows, mg_shadow *shadow, bool captured);

#endif
