/* A stream with a queue, and the few kernels that the benchmarks and tests need, on any back end.
 * Whatever takes a rig and a buffer happens in stream order. A failure here ends the job. */
#ifndef RIG_RIG_H
#define RIG_RIG_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "mpix_gpu.h"

enum rig_memory {
    RIG_NATIVE, /* cudaMalloc; on the host, MPIX_GpuAlloc_mem */
    RIG_PAGEABLE,
    RIG_PINNED, /* on the host, these are pageable too */
    RIG_MANAGED,
    RIG_POOL,
    RIG_VMM, /* these two only with CUDA */
    RIG_SHAREABLE,
};

typedef struct rig {
    int kind;
    void *stream;
    MPIX_GpuQueue queue;
    const struct rig_ops *ops;
    uint64_t *mismatches; /* the host's count, then the kernels' */
} rig;

/* The GPU's, if this build and this machine have one, else MPIX_GPU_STREAM_HOST. */
int rig_best_kind(void);
const char *rig_kind_name(int kind);
/* From such a name, "auto", or "gpu" for the one that this build has; -1 for anything else. */
int rig_kind_named(const char *name);

/* Collective. The ranks of a node take its GPUs in turn. Returns the result of creating the queue.
 */
int rig_open(rig *self, int kind, MPI_Comm comm, MPI_Info info);
/* Frees the queue, unless that is null by now. */
void rig_close(rig *self);

char *rig_alloc(rig *self, enum rig_memory memory, size_t bytes);
/* Its uses must be complete. */
void rig_free(rig *self, enum rig_memory memory, char *buffer);
/* What all processes hold of the GPU's memory; 0 on the host. */
size_t rig_device_bytes(const rig *self);

/* A host function, which gets a copy of the argument. Not during a capture. */
void rig_call(rig *self, void (*run)(const void *), const void *argument, size_t bytes);
void rig_fill(rig *self, char *buffer, size_t bytes, uint64_t seed);
/* Counts the bytes that differ from the pattern, which starts `skip` bytes before the buffer. */
void rig_check(rig *self, const char *buffer, size_t bytes, uint64_t seed, size_t skip);
/* The smallest useful kernel: *out = *in + 1. */
void rig_step(rig *self, char *out, const char *in);
void rig_copy(rig *self, char *to, const char *from, size_t bytes);
void rig_delay(rig *self, unsigned microseconds);

/* The host waits for the stream, as a program without this library does. */
void rig_sync(rig *self);
/* Waits, and returns the count since the last call. */
uint64_t rig_mismatches(rig *self);

/* Only on a GPU. */
void rig_capture(rig *self);
void *rig_capture_end(rig *self);
void rig_replay(rig *self, void *graph);
void rig_graph_free(rig *self, void *graph);

/* These wait without holding a core, which an MPI's own waits may not do. */
void rig_await(MPI_Request *request, MPI_Status *status);
void rig_barrier(MPI_Comm comm);
void rig_allreduce(void *values, int count, MPI_Datatype type, MPI_Op op); /* of all ranks */

_Noreturn void rig_die(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
