/* Builds layouts on the host. Any regular pattern becomes strides, however it was described. */
#pragma once

#include "kernel/abi/layout.h"
#include "util/map.h"

/* A reference to a layout in a table. A zeroed one has no bytes. */
typedef struct mg_layout_ref {
    uint64_t bytes;
    int64_t offset; /* of its first byte */
    uint32_t node;  /* its root's index in the table, in words; 0 for contiguous data */
} mg_layout_ref;

/* A position-independent table of layout nodes, which starts as zeros. After an error every call
 * returns an empty layout, so `status` needs checking only at the end. */
typedef struct mg_layout_builder {
    uint64_t *words;
    size_t count, size;
    mg_map strided; /* strided nodes by hash, so that equal layouts share a node */
    int status;
} mg_layout_builder;

typedef struct mg_bounds {
    int64_t low, high;
} mg_bounds;

/* The largest magnitude of any offset or size. */
#define MG_LAYOUT_REACH (INT64_C(1) << 58)

static inline mg_layout_ref mg_layout_run(uint64_t bytes)
{
    return (mg_layout_ref){bytes, 0, 0};
}

/* Returns the product, or sets MPI_ERR_COUNT if it exceeds MG_LAYOUT_REACH. */
int64_t mg_layout_times(mg_layout_builder *builder, int64_t count, int64_t unit);
mg_layout_ref mg_layout_move(mg_layout_builder *builder, mg_layout_ref ref, int64_t count,
                             int64_t unit);
/* The resulting node is valid for any greater count too. */
mg_layout_ref mg_layout_repeat(mg_layout_builder *builder, mg_layout_ref item, int64_t count,
                               int64_t stride);
/* Concatenates the items. It overwrites the array. */
mg_layout_ref mg_layout_join(mg_layout_builder *builder, mg_layout_ref items[], size_t count);
/* Repeats the item in so many of a halo's fields. The result's offsets are within the array of the
 * fields' addresses, and it has no bounds. */
mg_layout_ref mg_layout_in_fields(mg_layout_builder *builder, mg_layout_ref item, uint32_t first,
                                  uint32_t fields);
/* Takes the offset of such a layout into a node of its own. */
mg_layout_ref mg_layout_without_offset(mg_layout_builder *builder, mg_layout_ref ref);

/* Copies a finished table in. Returns what must be added to the numbers of its nodes. */
uint32_t mg_layout_builder_include(mg_layout_builder *builder, const uint64_t *words, size_t bytes);

/* Returns a zeroed array, which the caller frees, or null after an error. */
mg_layout_ref *mg_layout_ref_array(mg_layout_builder *builder, size_t count);
void mg_layout_builder_destroy(mg_layout_builder *builder);

/* Finds a layout's root in a table or a copy of it. Returns null for contiguous data. */
static inline const mg_layout *mg_layout_at(const void *table, mg_layout_ref ref)
{
    return ref.node ? (const mg_layout *)((const uint64_t *)table + ref.node) : NULL;
}

/* Returns the offsets that bound a layout's first `bytes`, which must be whole items. */
mg_bounds mg_layout_bounds(const mg_layout *layout, uint64_t bytes);
