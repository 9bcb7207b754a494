/* Builds shapes, on the host. Whatever is regular becomes strides, however it was given. */
#ifndef MG_CORE_DATATYPE_LAYOUT_BUILDER_H
#define MG_CORE_DATATYPE_LAYOUT_BUILDER_H

#include "kernel/abi/layout.h"
#include "util/map.h"

/* A shape being built. All zero is an empty one. */
typedef struct mg_layout_ref {
    uint64_t bytes;
    int64_t offset; /* of its first byte */
    uint32_t node;  /* the word of the table at which its root begins; 0 for a plain run */
} mg_layout_ref;

/* The nodes of some forms, in a table that works at any address. All zero is an empty one. After an
 * error every call gives an empty form, so `status` needs checking only at the end. */
typedef struct mg_layout_builder {
    uint64_t *words;
    size_t count, size;
    mg_map strided; /* by a hash, so that equal forms have equal nodes */
    int status;
} mg_layout_builder;

typedef struct mg_bounds {
    int64_t low, high;
} mg_bounds;

/* The farthest that any offset may reach. */
#define MG_LAYOUT_REACH (INT64_C(1) << 58)

static inline mg_layout_ref mg_layout_run(uint64_t bytes)
{
    return (mg_layout_ref){bytes, 0, 0};
}

/* The product, which must be within reach. */
int64_t mg_layout_times(mg_layout_builder *builder, int64_t count, int64_t unit);
mg_layout_ref mg_layout_move(mg_layout_builder *builder, mg_layout_ref ref, int64_t count,
                             int64_t unit);
/* The node that this gives serves any greater count too. */
mg_layout_ref mg_layout_repeat(mg_layout_builder *builder, mg_layout_ref item, int64_t count,
                               int64_t stride);
/* One after the other. The array is used up. */
mg_layout_ref mg_layout_join(mg_layout_builder *builder, mg_layout_ref items[], size_t count);
/* The item in each of some fields. */
mg_layout_ref mg_layout_in_fields(mg_layout_builder *builder, mg_layout_ref item, uint32_t fields);

/* Zeros, or null after an error. */
mg_layout_ref *mg_layout_ref_array(mg_layout_builder *builder, size_t count);
void mg_layout_builder_destroy(mg_layout_builder *builder);

/* In a table or in a copy of it. Null for a plain run. */
static inline const mg_layout *mg_layout_at(const void *table, mg_layout_ref ref)
{
    return ref.node ? (const mg_layout *)((const uint64_t *)table + ref.node) : NULL;
}

/* The memory that the first bytes of a shape lie in, from its base. They are whole items. */
mg_bounds mg_layout_bounds(const mg_layout *layout, uint64_t bytes);

#endif
