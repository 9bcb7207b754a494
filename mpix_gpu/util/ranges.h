/* The free parts of an area whose memory the host cannot write its own books into. */
#ifndef MG_UTIL_RANGES_H
#define MG_UTIL_RANGES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* All zero has no free part. */
typedef struct mg_ranges {
    struct mg_range {
        uint64_t offset, bytes;
    } * free; /* by offset, and never adjacent */
    size_t count, size;
} mg_ranges;

/* First fit. */
bool mg_ranges_take(mg_ranges *ranges, uint64_t bytes, uint64_t *offset);
/* False if the books cannot grow; the range then stays taken. */
bool mg_ranges_give(mg_ranges *ranges, uint64_t offset, uint64_t bytes);
void mg_ranges_destroy(mg_ranges *ranges);

#endif
