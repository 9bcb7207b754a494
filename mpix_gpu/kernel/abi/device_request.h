/* A device request: what the handle that a program's kernel takes points to. */
#pragma once

#include "kernel/abi/launch.h"
#include "kernel/abi/scratch.h"

/* The values of `way`. The last three are for pairs of one contiguous LL slice on the node, with no
 * wait flag and no check. maint/make-device-header defines the version, so that a kernel that was
 * compiled for another protocol is refused and not misled. */
#define MG_WAY_GENERAL (MG_PROTOCOL_VERSION << 8)
#define MG_WAY_SEND (MG_WAY_GENERAL | 1)
#define MG_WAY_RECEIVE (MG_WAY_GENERAL | 2)
#define MG_WAY_REDUCE (MG_WAY_GENERAL | 3)

/* The steps of the start and of the wait follow it, and then a halo's fields. */
typedef struct __attribute__((aligned(16))) mg_device_request {
    uint32_t way; /* it stays first, since every version looks for it here */
    /* Of the first step, for the fast ways, which so need not load it. */
    uint32_t bytes, stride;
    char *buffer, *bounce;
    mg_slice *mine, *theirs;
    const uint64_t *failed;

    mg_launch_head start, wait;
    mg_launch_head merge; /* it has no blocks, unless this is a halo's scatter */
    char *const *fields;
    uint64_t checks;        /* its one step is of a ready send, and MPIX_GPU_CHECK is set */
    uint64_t active, tests; /* with MG_WAY_REDUCE, the first is a state with the round */
    /* A collective has a device request for each of its stages, and the first is the handle. */
    mg_combination combination; /* that ends this stage, if it has inputs */
    struct mg_device_request *next,
        *current; /* the second is the stage under way, unless that is the first */
    uint64_t workspace[(sizeof(mg_scratch) + 64) / sizeof(uint64_t)];
} mg_device_request;
