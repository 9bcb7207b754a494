/* What a handle for the program's kernels points to, in the stream's memory. */
#ifndef MG_KERNEL_ABI_DEVICE_REQUEST_H
#define MG_KERNEL_ABI_DEVICE_REQUEST_H

#include "kernel/abi/abi.h"

/* The program's kernels are compiled with this folder. Its number goes up with every change of the
 * protocol or of its layout, so that an older program is refused and not misled. */
#define MG_PROTOCOL_VERSION 3U

/* In each word that chooses the way. */
#define MG_WAY_GENERAL (MG_PROTOCOL_VERSION << 8)
#define MG_WAY_SEND (MG_WAY_GENERAL | 1) /* one packed lane without a shape, a bell or a check */
#define MG_WAY_RECEIVE (MG_WAY_GENERAL | 2)

/* The steps of the two operations follow it, and then a halo's fields. */
typedef struct __attribute__((aligned(16))) mg_device_request {
    uint32_t way;
    /* For the short ways. */
    uint32_t bytes, stride;
    char *buffer, *bounce;
    mg_slice *mine, *theirs;
    const uint64_t *failed;

    mg_launch_head start, wait, merge; /* the last has no seats without a scatter */
    char *const *fields;
    uint64_t checks; /* MPIX_GPU_CHECK looks at its one step, which has a ready send */
    uint64_t active, tests;
    uint64_t workspace[(sizeof(mg_scratch) + 64) / sizeof(uint64_t)];
} mg_device_request;

#endif
