/* Copies, packs and reduces device memory for MPI's plain calls. Each function has finished its
 * work when it returns, and no kernel of it waits for a peer. So the program may free memory
 * between any two calls. */
#pragma once

#include <sys/queue.h>

#include <stdatomic.h>

#include "core/datatype/datatype.h"
#include "mpich/gpu/copy_stream.h"
#include "mpich/gpu/memory.h"

/* There is one for each GPU whose memory a plain call has had. */
typedef struct mg_copier {
    LIST_ENTRY(mg_copier) link;
    int owner;
    mg_copy_stream stream; /* its device is null once the copier is closed */
    mg_settings settings;
    mg_region bounce; /* pinned */
    /* Layout tables lie one after the other, until the region is full. */
    mg_region tables;
    uint64_t table_bytes;
    mg_map table_places;
} mg_copier;

/* One side of a copy, which begins `offset` bytes into the span. */
typedef struct mg_copy_side {
    mg_span span;
    uint64_t offset;
    /* The span is the library's staging buffer or a peer's memory, as the stream addresses it. */
    bool is_mapped;
} mg_copy_side;

/* Either side may be host memory, wholly or in part, or on another GPU. These two take the lock. */
int mg_copy(mg_copy_side to, mg_copy_side from, uint64_t bytes);
/* MPI_ERR_BUFFER if it leaves an allocation of device memory. */
int mg_check_span(const mg_span *span);
/* MPI's progress engine calls this while the flag is set (mg_copy_stream_keep_awake). */
extern atomic_bool mg_copiers_may_linger;
void mg_copiers_keep_awake(void);
/* All that follows needs the lock, and so does lending.h. */
void mg_copiers_lock(void);
void mg_copiers_unlock(void);
/* Gives the copier for this device memory. One whose context has been reset is left unused. */
int mg_copier_find(const void *address, mg_copier **copier);
/* The same for a span. For host memory it gives any copier that is open, or null. */
int mg_copier_for_span(const mg_span *span, mg_copier **copier);
bool mg_copier_is_alive(const mg_copier *copier);

/* Each side is host memory, or on the copier's GPU. */
int mg_copier_copy(mg_copier *copier, mg_copy_side to, mg_copy_side from, uint64_t bytes);

static inline mg_copy_side mg_contiguous_side(const void *start, uint64_t bytes, bool is_mapped)
{
    return (mg_copy_side){{.start = (char *)start, .bytes = bytes}, 0, is_mapped};
}
