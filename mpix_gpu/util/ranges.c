#include "util/ranges.h"

#include <stdlib.h>
#include <string.h>

static void erase(mg_ranges *ranges, size_t at)
{
    ranges->count--;
    memmove(ranges->free + at, ranges->free + at + 1, (ranges->count - at) * sizeof *ranges->free);
}

static bool insert(mg_ranges *ranges, size_t at, struct mg_range range)
{
    if (ranges->count == ranges->size) {
        const size_t size = 2 * ranges->size + 8;
        struct mg_range *grown = realloc(ranges->free, size * sizeof *grown);
        if (!grown)
            return false;
        ranges->free = grown;
        ranges->size = size;
    }
    memmove(ranges->free + at + 1, ranges->free + at, (ranges->count - at) * sizeof range);
    ranges->free[at] = range;
    ranges->count++;
    return true;
}

bool mg_ranges_take(mg_ranges *ranges, uint64_t bytes, uint64_t *offset)
{
    for (size_t at = 0; at < ranges->count; at++) {
        struct mg_range *range = &ranges->free[at];
        if (range->bytes < bytes)
            continue;
        *offset = range->offset;
        range->offset += bytes;
        range->bytes -= bytes;
        if (!range->bytes)
            erase(ranges, at);
        return true;
    }
    return false;
}

bool mg_ranges_give(mg_ranges *ranges, uint64_t offset, uint64_t bytes)
{
    size_t at = 0;
    for (size_t end = ranges->count; at < end;) {
        const size_t middle = (at + end) / 2;
        if (ranges->free[middle].offset < offset)
            at = middle + 1;
        else
            end = middle;
    }
    if (at && ranges->free[at - 1].offset + ranges->free[at - 1].bytes == offset)
        ranges->free[--at].bytes += bytes;
    else if (!insert(ranges, at, (struct mg_range){offset, bytes}))
        return false;
    if (at + 1 < ranges->count && ranges->free[at + 1].offset == offset + bytes) {
        ranges->free[at].bytes += ranges->free[at + 1].bytes;
        erase(ranges, at + 1);
    }
    return true;
}

void mg_ranges_destroy(mg_ranges *ranges)
{
    free(ranges->free);
    *ranges = (mg_ranges){0};
}
