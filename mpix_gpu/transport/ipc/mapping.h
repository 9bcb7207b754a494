/* The peers' regions that this rank has mapped, each once, for as long as a request uses it. An
 * idle one is not kept: it would keep its owner's memory from being freed. One thread at a time. */
#pragma once

#include "backend/device.h"
#include "util/map.h"

typedef struct mg_mapping mg_mapping;

typedef struct mg_mappings {
    mg_device *device;
    mg_map table;
    uint64_t most, buffers;       /* of the peers' own allocations */
    uint64_t most_deferred_bytes; /* of those that are no longer used, but still mapped */
} mg_mappings;

/* A `buffer` is refused past the most; the library's own regions are not. */
int mg_mapping_acquire(mg_mappings *mappings, int peer, const mg_remote *remote, bool buffer,
                       mg_mapping **mapping, char **address);
/* Before a match. An unmapping waits for all the process's kernels, and one of those may wait for
 * the peer of this match. So it is done here only when half of a limit has been reached. */
void mg_mappings_make_room(const mg_mappings *mappings);
/* Does nothing to null, and leaves it. */
void mg_mapping_release(mg_mappings *mappings, mg_mapping **mapping);
