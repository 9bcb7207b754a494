/* A mock of libfabric (set MPIX_GPU_LIBFABRIC) that presents the sockets provider as cxi.
 *
 * It has cxi's doorbells and its small pool of trigger slots, and a thread that emulates the NIC,
 * whose writes overtake each other. Anything that cxi would refuse, hang on or crash on ends the
 * process with a message.
 *
 *   CHECKER_SLOTS     the NIC's trigger slots (default 2040)
 *   CHECKER_POOL      a file through which the processes share them
 *   CHECKER_COUNTERS  the most that a process can open (default 2048)
 *   CHECKER_FAULT     busy         -FI_EAGAIN now and then, until the completion queue is read
 *                     no-doorbell  the counters have no extensions
 *                     deaf         stores to the doorbells are lost
 *                     early        writes are triggered as soon as they are queued
 *                     lost-write   the fifth deferred write fails, but still triggers its signal
 *                     no-hmem      there is no FI_HMEM
 *
 * It offers FI_HMEM, but registers GPU memory only with CHECKER_CUDA=1. Unlike a NIC's DMA, its
 * copies then need the driver, which a program can block.
 */
#ifndef CHECKER_CHECKER_H
#define CHECKER_CHECKER_H

#include <stdatomic.h>
#include <stdbool.h>

/* Tests find this with dlsym. */
typedef struct checker_controls {
    atomic_bool frozen; /* the NIC goes on, but every call blocks, as if the process were stopped */
    atomic_bool lenient; /* a violation returns an error code, and its message is kept */
    const char *_Atomic violation;
    atomic_bool holding; /* one thread's deferred work is only recorded until this is cleared */
    _Atomic unsigned long missed; /* the sum of the doorbell stores that were overwritten unseen */
} checker_controls;

extern checker_controls checker;

#endif
