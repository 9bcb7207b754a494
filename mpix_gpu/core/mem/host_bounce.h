/* Bounce buffers for host memory that the stream cannot access, such as malloc's on a GPU queue. A
 * host function copies between the two in stream order, so these buffers are not CPU-free.
 *
 * A host function takes longer than most small calls. So for a small copy the caller waits a moment
 * for the stream, and if that gets there the caller copies. */
#pragma once

#include "backend/pool.h"
#include "core/datatype/datatype.h"
#include "core/mem/captures.h"

typedef struct mg_host_bounces {
    mg_pool pool;
    mg_captures *captures;
    bool logged;
    uint32_t misses, skips; /* short waits for the stream that were in vain, and to be left out */
} mg_host_bounces;

typedef struct mg_host_bounce {
    mg_piece piece; /* all zero if there is no bounce buffer */
    char *original;
    bool mirrors; /* each byte lies where it does in the original; otherwise they are packed */
} mg_host_bounce;

/* Packs or unpacks host memory, at once. */
void mg_host_copy_range(mg_view_range range, char *packed, bool unpacks);

void mg_host_bounces_init(mg_host_bounces *bounces, mg_captures *captures);
void mg_host_bounces_destroy(mg_host_bounces *bounces);

int mg_host_bounce_create(mg_host_bounces *bounces, char *original, uint64_t bytes, bool mirrors,
                          mg_host_bounce *bounce);
/* The address for the stream. */
char *mg_host_bounce_address(const mg_host_bounce *bounce);
/* Where the stream can leave the length of a message that it has received. */
uint64_t *mg_host_bounce_length(const mg_host_bounce *bounce);
/* These two enqueue a copy of the original's `span`, in and back. With `measured`, no more is
 * copied back than that length. */
int mg_host_bounce_fill(mg_host_bounces *bounces, const mg_host_bounce *bounce, mg_span span);
int mg_host_bounce_drain(mg_host_bounces *bounces, const mg_host_bounce *bounce, mg_span span,
                         bool measured);
/* Its last use must be enqueued. If that was `captured`, its memory stays as long as the graph. */
void mg_host_bounce_destroy(mg_host_bounces *bounces, mg_host_bounce *bounce, bool captured);
