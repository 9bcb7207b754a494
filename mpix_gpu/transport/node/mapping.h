/* The peers' regions that this rank has mapped, each once, for as long as a request uses it. An
 * idle one is not kept: it would keep its owner's memory from being freed. One thread at a time. */
#ifndef MG_TRANSPORT_NODE_MAPPING_H
#define MG_TRANSPORT_NODE_MAPPING_H

#include "device/device.h"
#include "util/map.h"

typedef struct mg_mapping mg_mapping;

typedef struct mg_mappings {
    mg_device *device;
    mg_map table;
    uint64_t most, buffers; /* of the peers' own allocations */
} mg_mappings;

/* A `buffer` is refused past the most; the library's own regions are not. */
int mg_mapping_acquire(mg_mappings *mappings, int peer, const mg_remote *remote, bool buffer,
                       mg_mapping **mapping, char **address);
/* Does nothing to null, and leaves it. */
void mg_mapping_release(mg_mappings *mappings, mg_mapping **mapping);

#endif
