/* A first-fit allocator of offsets, for memory in which the host cannot keep a free list. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A zeroed mg_ranges has nothing free. */
typedef struct mg_ranges {
    struct mg_range {
        uint64_t offset, bytes;
    } * free; /* sorted by offset, and never adjacent */
    size_t count, size;
} mg_ranges;

bool mg_ranges_take(mg_ranges *ranges, uint64_t bytes, uint64_t *offset);
/* Returns false if the free list cannot grow. The range then stays allocated. */
bool mg_ranges_give(mg_ranges *ranges, uint64_t offset, uint64_t bytes);
void mg_ranges_destroy(mg_ranges *ranges);
