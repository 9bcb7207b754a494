/* A stand-in for libfabric (MPIX_GPU_LIBFABRIC) that presents the sockets provider as cxi. It has
 * cxi's doorbells and its small pool of trigger slots, and a thread that plays the NIC, whose
 * writes pass each other. Whatever cxi refuses, or would hang or crash on, ends the process with a
 * message.
 *
 *   CHECKER_SLOTS     of the NIC (default 2040)
 *   CHECKER_POOL      a file through which the processes share them
 *   CHECKER_COUNTERS  most that a process can open (default 2048)
 *   CHECKER_FAULT     busy         -FI_EAGAIN now and then, until the completion queue is read
 *                     no-doorbell  the counters have no extensions
 *                     deaf         stores to the doorbells are lost
 *                     early        entries fire when they are queued
 *                     lost-write   the fifth deferred write fails, and what hangs on it fires
 *                     no-hmem      there is no FI_HMEM
 *
 * It takes FI_HMEM, but a GPU's memory only with CHECKER_CUDA=1. Its copies then need the driver,
 * which a program can block; a NIC's do not.
 */
#ifndef CHECKER_CHECKER_H
#define CHECKER_CHECKER_H

#include <stdatomic.h>
#include <stdbool.h>

/* For tests, which find it with dlsym. */
typedef struct checker_controls {
    atomic_bool frozen; /* the NIC goes on, but every call blocks, as if the process were stopped */
    atomic_bool lenient; /* a violation is an error code, and its message is kept */
    const char *_Atomic violation;
    atomic_bool holding; /* one thread's entries are only noted, and queued when this ends */
    _Atomic unsigned long missed; /* what stores to a doorbell had added before it was looked at */
} checker_controls;

extern checker_controls checker;

#endif
