/* The state and functions that the files of the CUDA back end share. */
#pragma once

#include "backend/cuda/driver.h"
#include "backend/gpu/kernels.h"
#include "backend/gpu/release.h"
#include "backend/gpu/streams.h"

enum { MG_UPLOAD_ZEROS = 1 << 20, MG_UPLOAD_STAGING = 256 << 10, MG_SPARE_STREAMS = 4 };

/* What the queues of a context share. */
typedef struct mg_cuda_shared {
    LIST_ENTRY(mg_cuda_shared) link;
    unsigned long long context_id;
    uint64_t users;
    void *upload_stream;
    mg_region pinned;            /* a block of zeros, and then the uploads' staging buffer */
    pthread_mutex_t upload_lock; /* guards the staging buffer */
    void *background_stream;     /* nothing in it waits for another stream, or for a peer */
    void *spare_streams[MG_SPARE_STREAMS];
    uint32_t spare_count;
} mg_cuda_shared;

typedef struct mg_cuda {
    mg_gpu base;
    mg_cuda_shared *shared;
    bool
        is_side_stream; /* the stream is the library's own, and the queue's device holds `shared` */
    CUfunction kernels[MG_KERNELS][MG_ARGUMENT_SIZES];
    bool launches_early;
} mg_cuda;

/* What must be restored after a thread has made the queue's context current. */
typedef struct mg_cuda_guard {
    bool pushed, relaxed;
    CUstreamCaptureMode mode;
} mg_cuda_guard;

/* Makes the queue's context current. `relax` allows calls that are safe during a capture, but that
 * CUDA would refuse then. It fails after a device reset, when our old handles would crash CUDA. */
static inline int mg_cuda_enter(mg_gpu_place place, bool relax, mg_cuda_guard *guard)
{
    unsigned long long id;
    /* As a rule it is current, which its ID shows in one call. */
    const bool is_current =
        mg_driver.cuCtxGetId(NULL, &id) == CUDA_SUCCESS && id == place.context_id;
    if (!is_current &&
        (mg_driver.cuCtxGetId(place.context, &id) != CUDA_SUCCESS || id != place.context_id))
        return MG_FAIL(MPI_ERR_OTHER,
                       "the queue's CUDA context is gone: free the queue before cudaDeviceReset");
    *guard = (mg_cuda_guard){false, relax, CU_STREAM_CAPTURE_MODE_RELAXED};
    if (!is_current)
        guard->pushed = mg_driver.cuCtxPushCurrent(place.context) == CUDA_SUCCESS;
    if (relax)
        mg_driver.cuThreadExchangeStreamCaptureMode(&guard->mode);
    return MPI_SUCCESS;
}

/* Restores the thread's context, and turns `result` into an error class. */
static inline int mg_cuda_leave(mg_cuda_guard guard, CUresult result, const char *doing)
{
    CUcontext popped;
    if (guard.relaxed)
        mg_driver.cuThreadExchangeStreamCaptureMode(&guard.mode);
    if (guard.pushed)
        mg_driver.cuCtxPopCurrent(&popped);
    return mg_driver_check(result, doing);
}

/* Makes one driver call between those two, and evaluates to its error class. */
#define MG_CUDA_CALL(place, relax, call, doing)                                                    \
    __extension__({                                                                                \
        mg_cuda_guard mg_guard;                                                                    \
        const int mg_entered = mg_cuda_enter(place, relax, &mg_guard);                             \
        mg_entered != MPI_SUCCESS ? mg_entered : mg_cuda_leave(mg_guard, call, doing);             \
    })

/* stream.c */
int mg_cuda_open_in(CUcontext context, void *stream, const mg_settings *settings,
                    mg_device **device);

/* events.c */
int mg_cuda_stream_create(mg_gpu_place place, int priority, void **stream);
void mg_cuda_stream_destroy(mg_gpu_place place, void *stream);
extern const mg_gpu_calls mg_cuda_calls;
int mg_cuda_has_passed(mg_device *device, mg_marker marker, bool *passed);
void mg_cuda_unmark(mg_device *device, mg_marker marker);
mg_capture_point mg_cuda_find_capture_point(mg_device *device);
bool mg_cuda_watch_graph(mg_device *device, void (*ended)(void *), void *argument);
/* Turns a query's CUDA_ERROR_NOT_READY into success with `yes` false. */
CUresult mg_cuda_query_result(CUresult result, bool *yes);

/* memory.c */
int mg_cuda_locate(mg_device *device, const void *buffer, uint64_t bytes, mg_location *location);
int mg_cuda_export(mg_device *device, const char *address, uint64_t bytes, mg_remote *remote);
uint64_t mg_cuda_identify(mg_device *device, const void *buffer);
int mg_cuda_create(mg_device *device, enum mg_memory memory, uint64_t bytes, mg_region *region);
int mg_cuda_allocate(mg_gpu *self, enum mg_memory memory, uint64_t bytes, mg_region *region);
int mg_cuda_pin(mg_gpu *self, mg_region *region);
int mg_cuda_map_peer(mg_gpu *self, const mg_region_name *name, mg_region *region);
int mg_cuda_release_now(mg_gpu_place place, const mg_region *region);
int mg_cuda_map_doorbell(mg_device *device, void *doorbell, uint64_t **address);

/* shared.c. A side stream is taken as mg_device_ops.open_beside says, and is idle when it is given
 * back. */
int mg_cuda_shared_acquire(mg_cuda *self);
void mg_cuda_shared_release(mg_cuda *self);
int mg_cuda_side_stream_take(const mg_cuda *self, bool may_block, void **stream);
void mg_cuda_side_stream_give(const mg_cuda *self, void *stream);

/* upload.c */
int mg_cuda_write(mg_device *device, void *address, const void *data, uint64_t bytes);
int mg_cuda_clear(mg_device *device, void *address, uint64_t bytes);
int mg_cuda_settle(mg_device *device, bool wait, bool *settled);
int mg_cuda_read(mg_device *device, const uint64_t *address, uint64_t *word);

/* defaults.c. The device's context must be current. */
void mg_cuda_read_settings(mg_device *device);

/* vmm.c */
int mg_cuda_export_mapped(const mg_cuda *self, const char *address, uint64_t bytes,
                          mg_remote *remote);
void mg_cuda_unexport(mg_device *device, const mg_region_name *name);
int mg_cuda_import_mapped(const mg_cuda *self, const mg_region_name *name, mg_region *region);
/* The region's context must be current. */
CUresult mg_cuda_unmap(const mg_region *region);
