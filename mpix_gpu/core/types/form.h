/* Builds shapes, on the host. Whatever is regular becomes strides, however it was given. */
#ifndef MG_CORE_TYPES_FORM_H
#define MG_CORE_TYPES_FORM_H

#include "device/protocol/shape.h"
#include "util/map.h"

/* A shape being built. All zero is an empty one. */
typedef struct mg_form {
    uint64_t bytes;
    int64_t offset; /* of its first byte */
    uint32_t node;  /* the word of the table at which its root begins; 0 for a plain run */
} mg_form;

/* The nodes of some forms, in a table that works at any address. All zero is an empty one. After an
 * error every call gives an empty form, so `status` needs checking only at the end. */
typedef struct mg_forms {
    uint64_t *words;
    size_t count, size;
    mg_map strided; /* by a hash, so that equal forms have equal nodes */
    int status;
} mg_forms;

typedef struct mg_bounds {
    int64_t low, high;
} mg_bounds;

/* The farthest that any offset may reach. */
#define MG_FORM_REACH (INT64_C(1) << 58)

static inline mg_form mg_form_run(uint64_t bytes)
{
    return (mg_form){bytes, 0, 0};
}

/* The product, which must be within reach. */
int64_t mg_forms_times(mg_forms *forms, int64_t count, int64_t unit);
mg_form mg_form_move(mg_forms *forms, mg_form form, int64_t count, int64_t unit);
/* The node that this gives serves any greater count too. */
mg_form mg_form_repeat(mg_forms *forms, mg_form item, int64_t count, int64_t stride);
/* One after the other. The array is used up. */
mg_form mg_form_join(mg_forms *forms, mg_form items[], size_t count);
/* The item in each of some fields. */
mg_form mg_form_in_fields(mg_forms *forms, mg_form item, uint32_t fields);

/* Zeros, or null after an error. */
mg_form *mg_forms_array(mg_forms *forms, size_t count);
void mg_forms_destroy(mg_forms *forms);

/* In a table or in a copy of it. Null for a plain run. */
static inline const mg_shape *mg_form_shape(const void *table, mg_form form)
{
    return form.node ? (const mg_shape *)((const uint64_t *)table + form.node) : NULL;
}

/* The memory that the first bytes of a shape lie in, from its base. They are whole items. */
mg_bounds mg_shape_bounds(const mg_shape *shape, uint64_t bytes);

#endif
