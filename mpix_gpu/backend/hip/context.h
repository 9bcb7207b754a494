/* The state and functions that the files of the HIP back end share. */
#pragma once

#include <hip/hip_runtime_api.h>

#include "backend/gpu/release.h"
#include "backend/gpu/streams.h"

typedef struct mg_hip {
    mg_gpu base;
    hipStream_t side; /* for set-up and background kernels */
    hipStream_t own;  /* null if the stream is the program's */
} mg_hip;

/* What must be restored after a thread has made the queue's GPU current. */
typedef struct mg_hip_guard {
    int previous; /* the thread's own device, or -1 if it is the queue's */
    bool relaxed;
    hipStreamCaptureMode mode;
} mg_hip_guard;

/* Makes the queue's GPU current. `relax` allows safe calls that HIP refuses during a capture. */
mg_hip_guard mg_hip_enter(mg_gpu_place place, bool relax);
/* Restores the thread's device, and turns `result` into an error class. */
int mg_hip_leave(mg_hip_guard guard, hipError_t result, const char *doing);
/* Returns whether a call has succeeded. If not, it clears that error, which the program would take
 * for its own. An error that the program has yet to fetch stays, unless HIP has overwritten it. */
bool mg_hip_succeeded(hipError_t result);
/* Turns a query's hipErrorNotReady into success with `yes` false. */
hipError_t mg_hip_query_result(hipError_t result, bool *yes);

/* stream.c */
int mg_hip_open_on(mg_gpu_place place, void *stream, const mg_settings *settings,
                   mg_device **device);

/* side_stream.c. The queue's GPU must be current. */
hipError_t mg_hip_side_stream_acquire(mg_hip *self);
hipError_t mg_hip_side_stream_release(mg_hip *self);

/* scratch.c. Loading a kernel at its first launch could block behind a waiting kernel. */
hipError_t mg_hip_load_kernels(mg_device *device);

/* events.c */
extern const mg_gpu_calls mg_hip_calls;
int mg_hip_has_passed(mg_device *device, mg_marker marker, bool *passed);
void mg_hip_unmark(mg_device *device, mg_marker marker);
bool mg_hip_watch_graph(mg_device *device, void (*ended)(void *), void *argument);

/* memory.c. The ordinal is as from mg_gpu_find_owner. */
int mg_hip_find_ordinal(const void *address);
int mg_hip_locate(mg_device *device, const void *buffer, uint64_t bytes, mg_location *location);
uint64_t mg_hip_identify(mg_device *device, const void *buffer);
int mg_hip_export(mg_device *device, const char *address, uint64_t bytes, mg_remote *remote);
int mg_hip_allocate(mg_gpu *self, enum mg_memory memory, uint64_t bytes, mg_region *region);
int mg_hip_pin(mg_gpu *self, mg_region *region);
int mg_hip_map_peer(mg_gpu *self, const mg_region_name *name, mg_region *region);
int mg_hip_release_now(mg_gpu_place place, const mg_region *region);
int mg_hip_map_doorbell(mg_device *device, void *doorbell, uint64_t **address);
int mg_hip_write(mg_device *device, void *address, const void *data, uint64_t bytes);
int mg_hip_clear(mg_device *device, void *address, uint64_t bytes);
int mg_hip_settle(mg_device *device, bool wait, bool *settled);
int mg_hip_read(mg_device *device, const uint64_t *address, uint64_t *word);
