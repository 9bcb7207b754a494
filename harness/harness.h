/* A stream with a queue, and the few kernels that the benchmarks and tests need, on any back end.
 * Whatever takes a harness and a buffer happens in stream order. A failure here ends the job. */
#ifndef HARNESS_HARNESS_H
#define HARNESS_HARNESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "mpix_gpu.h"

enum harness_memory {
    HARNESS_NATIVE, /* cudaMalloc; on the host, MPIX_GpuAlloc_mem */
    HARNESS_PAGEABLE,
    HARNESS_PINNED, /* on the host, these are pageable too */
    HARNESS_MANAGED,
    HARNESS_POOL,
};

typedef struct harness {
    int kind;
    void *stream;
    MPIX_GpuQueue queue;
    const struct harness_ops *ops;
    uint64_t *mismatches; /* the host's count, then the kernels' */
} harness;

/* The GPU's, if this build and this machine have one, else MPIX_GPU_STREAM_HOST. */
int harness_best_kind(void);
const char *harness_kind_name(int kind);
/* From such a name, "auto", or "gpu" for the one that this build has; -1 for anything else. */
int harness_kind_named(const char *name);

/* Collective. The ranks of a node take its GPUs in turn. Returns the result of creating the queue.
 */
int harness_open(harness *self, int kind, MPI_Comm comm, MPI_Info info);
/* Frees the queue, unless that is null by now. */
void harness_close(harness *self);

char *harness_alloc(harness *self, enum harness_memory memory, size_t bytes);
/* Its uses must be complete. */
void harness_free(harness *self, enum harness_memory memory, char *buffer);
/* What all processes hold of the GPU's memory; 0 on the host. */
size_t harness_device_bytes(const harness *self);

/* A host function, which gets a copy of the argument. Not during a capture. */
void harness_call(harness *self, void (*run)(const void *), const void *argument, size_t bytes);
void harness_fill(harness *self, char *buffer, size_t bytes, uint64_t seed);
/* Counts the bytes that differ from the pattern, which starts `skip` bytes before the buffer. */
void harness_check(harness *self, const char *buffer, size_t bytes, uint64_t seed, size_t skip);
/* The smallest useful kernel: *out = *in + 1. */
void harness_step(harness *self, char *out, const char *in);
void harness_copy(harness *self, char *to, const char *from, size_t bytes);
void harness_delay(harness *self, unsigned microseconds);

/* The host waits for the stream, as a program without this library does. */
void harness_sync(harness *self);
/* Waits, and returns the count since the last call. */
uint64_t harness_mismatches(harness *self);

/* Only on a GPU. */
void harness_capture(harness *self);
void *harness_capture_end(harness *self);
void harness_replay(harness *self, void *graph);
void harness_graph_free(harness *self, void *graph);

/* These wait without holding a core, which an MPI's own waits may not do. */
void harness_await(MPI_Request *request, MPI_Status *status);
void harness_barrier(MPI_Comm comm);
void harness_allreduce(void *values, int count, MPI_Datatype type, MPI_Op op); /* of all ranks */

/* Zeroed host memory, for free(). */
void *harness_calloc(size_t count, size_t bytes);

_Noreturn void harness_die(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
