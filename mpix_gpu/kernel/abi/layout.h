/* A layout says where the bytes of a message lie in the user's memory. It is the form that
 * datatypes and halos take in a kernel. It is a tree that is only ever asked where the n-th byte
 * is, so any thread can begin anywhere, and a node need not know how many items it has. */
#pragma once

#include "kernel/abi/geometry.h"

enum mg_layout_kind {
    MG_LAYOUT_STRIDED, /* item n is n strides on */
    MG_LAYOUT_INDEXED, /* an offset for each item follows the node */
    MG_LAYOUT_RAGGED,  /* the items differ: a part for each follows, and one that marks the end */
    MG_LAYOUT_FIELDS, /* the base is an array of pointers, and item n is one stride into the n-th */
};

/* With its reciprocal, because a GPU has no instruction that divides. */
typedef struct mg_divisor {
    uint64_t value, reciprocal;
} mg_divisor;

/* Offsets count from a node's first byte in message order, so some may be negative. A node names
 * its item's by the number of words that it lies before it, or by 0 if the item is a plain run. */
typedef struct __attribute__((aligned(16))) mg_layout {
    mg_divisor item_bytes; /* ragged: the number of parts */
    int64_t stride;
    uint32_t item, kind;
    int64_t low, high; /* for the host: the memory of all items or, if strided, of the first */
} mg_layout;

typedef struct mg_part {
    uint64_t start;
    int64_t offset;
    uint64_t item;
} mg_part;

/* A byte, and how many lie in one run from there on. */
typedef struct mg_contig {
    uintptr_t address;
    uint64_t run;
} mg_contig;

MG_FN mg_divisor mg_divisor_of(uint64_t value)
{
    const mg_divisor divisor = {value, UINT64_MAX / value};
    return divisor;
}

/* Returns the quotient and leaves the remainder. The estimate is at most 1 short. */
MG_FN uint64_t mg_divide(uint64_t *number, mg_divisor divisor)
{
    const uint64_t estimate = (uint64_t)((__uint128_t)*number * divisor.reciprocal >> 64);
    const uint64_t rest = *number - estimate * divisor.value;
    *number = rest >= divisor.value ? rest - divisor.value : rest;
    return estimate + (rest >= divisor.value);
}

MG_FN const mg_layout *mg_layout_item(const mg_layout *layout, uint64_t item)
{
    return item ? (const mg_layout *)((const uint64_t *)layout - item) : NULL;
}

MG_FN const mg_part *mg_layout_part(const mg_layout *layout, uint64_t offset)
{
    const mg_part *part = (const mg_part *)(layout + 1);
    for (uint64_t count = layout->item_bytes.value; count > 1; count -= count / 2)
        part += part[count / 2].start <= offset ? count / 2 : 0;
    return part;
}

/* For a node that is not ragged. The caller loads its kind and stride, early. */
MG_FN uintptr_t mg_item_address(const mg_layout *layout, uint32_t kind, uint64_t stride,
                                uintptr_t base, uint64_t index)
{
    if (kind == MG_LAYOUT_STRIDED)
        return base + index * stride;
    if (kind == MG_LAYOUT_INDEXED)
        return base + ((const uint64_t *)(layout + 1))[index];
    return (uintptr_t)((char **)mg_pointer(base))[index] + stride;
}

/* The offset must be within the message. */
MG_FN mg_contig mg_locate(mg_view view, uint64_t offset)
{
    uintptr_t address = (uintptr_t)view.base;
    uint64_t bytes = UINT64_MAX;
    for (const mg_layout *layout = view.layout; layout;) {
        const mg_divisor item_bytes = layout->item_bytes;
        const uint64_t stride = (uint64_t)layout->stride;
        const uint32_t kind = layout->kind;
        uint64_t item = layout->item;
        bytes = item_bytes.value;
        if (kind == MG_LAYOUT_RAGGED) {
            const mg_part *part = mg_layout_part(layout, offset);
            offset -= part->start;
            address += (uint64_t)part->offset;
            bytes = part[1].start - part->start;
            item = part->item;
        } else {
            address =
                mg_item_address(layout, kind, stride, address, mg_divide(&offset, item_bytes));
        }
        layout = mg_layout_item(layout, item);
    }
    const mg_contig contig = {address + offset, bytes - offset};
    return contig;
}
