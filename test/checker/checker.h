/* A mock of libfabric (set MPIX_GPU_LIBFABRIC) that presents the sockets provider as cxi or verbs.
 *
 * As cxi it has doorbells, a small pool of trigger slots, and a thread that emulates the NIC, whose
 * writes overtake each other unless an endpoint asks for their order. A counter's read takes time,
 * and gives the value of the read before. As verbs it lists several adapters, has 32 bits of
 * completion data, and with FI_HMEM a write lands long after its completion, unless a read follows.
 * Both pin buffers of their own where the real ones do. Anything that those would refuse, hang on
 * or crash on ends the process with a message.
 *
 *   CHECKER_PROVIDER  cxi (the default) or verbs
 *   CHECKER_SLOTS     the NIC's trigger slots (default 2040)
 *   CHECKER_POOL      a file through which the processes share them
 *   CHECKER_COUNTERS  the most that a process can open (default 2048)
 *   CHECKER_FAULT     busy         -FI_EAGAIN now and then, until the completion queue is read
 *                     no-doorbell  the counters have no extensions
 *                     deaf         stores to the doorbells are lost
 *                     early        writes are triggered as soon as they are queued
 *                     lost-write   the fifth deferred write fails, but still triggers its signal
 *                     late-data    a write's last word lands first, unless the endpoint is ordered
 *                     unordered    the same even if it is
 *                     no-hmem      there is no FI_HMEM
 *
 * It offers FI_HMEM, but registers and pins through the GPU's driver only with CHECKER_CUDA=1.
 * Unlike a NIC's DMA, its copies then need the driver, which a program can block.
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
    _Atomic unsigned long counter_reads, pins, written_bytes;
} checker_controls;

extern checker_controls checker;

#endif
