/* The HIP back end: opens a stream's device, and enqueues work in the stream. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend/gpu/kernels.h"
#include "backend/hip/context.h"
#include "mpix_gpu.h"

enum { USUAL_HARDWARE_QUEUES = 4 };

static int end_entry(mg_gpu *self, mg_hip_guard guard, hipError_t result, const char *doing)
{
    return mg_gpu_enqueue_end(self, mg_hip_leave(guard, result, doing));
}

static hipError_t launch_into(hipStream_t stream, const mg_launch *launch)
{
    void *arguments[] = {(void *)launch};
    return hipLaunchKernel(
        mg_gpu_kernel((enum mg_kernel)launch->head.kernel, mg_argument_size_of(launch)),
        (dim3){launch->head.blocks, 1, 1}, (dim3){launch->head.threads, 1, 1}, arguments, 0,
        stream);
}

static int hip_launch(mg_device *device, const mg_launch *launch)
{
    mg_gpu *self = (mg_gpu *)device;
    MG_TRY(mg_gpu_enqueue_begin(self));
    const mg_hip_guard guard = mg_hip_enter(self->place, false);
    return end_entry(self, guard, launch_into(self->stream, launch), "launching a kernel");
}

static int hip_launch_in_background(mg_device *device, const mg_launch *launch)
{
    mg_hip *self = (mg_hip *)device;
    const mg_hip_guard guard = mg_hip_enter(self->base.place, true);
    MG_TRY(mg_hip_leave(guard, launch_into(self->side, launch), "launching a kernel"));
    return self->base.calls->record(&self->base, self->side, &self->base.background_event);
}

/* It names no last operation, so no launch is replaced. */
static mg_capture_point hip_find_capture_point(mg_device *device)
{
    mg_gpu *self = (mg_gpu *)device;
    return (mg_capture_point){self->calls->find_capture(self, self->stream), NULL};
}

/* A wait flag is only a hint, and the kernel after it does the real wait. Processes run side by
 * side on an AMD GPU, so a waiting kernel holds up no peer. */
static int hip_await_wait_flags(mg_device *device, uint32_t count, uint64_t *const wait_flags[])
{
    (void)device, (void)count, (void)wait_flags;
    return MPI_SUCCESS;
}

static int hip_copy(mg_device *device, void *to, const void *from, uint64_t bytes)
{
    mg_gpu *self = (mg_gpu *)device;
    MG_TRY(mg_gpu_enqueue_begin(self));
    const mg_hip_guard guard = mg_hip_enter(self->place, false);
    return end_entry(self, guard, hipMemcpyAsync(to, from, bytes, hipMemcpyDefault, self->stream),
                     "enqueuing a copy");
}

#ifdef MG_HAVE_HIP_HOST_FUNC
static int hip_call(mg_device *device, void (*function)(void *), void *argument)
{
    mg_gpu *self = (mg_gpu *)device;
    MG_TRY(mg_gpu_enqueue_begin(self));
    const mg_hip_guard guard = mg_hip_enter(self->place, false);
    return end_entry(self, guard, hipLaunchHostFunc(self->stream, function, argument),
                     "enqueuing a host function");
}
#else
typedef struct call {
    void (*function)(void *);
    void *argument;
} call;

static void run_call(hipStream_t stream, hipError_t status, void *argument)
{
    (void)stream, (void)status;
    const call wanted = *(call *)argument;
    free(argument);
    wanted.function(wanted.argument);
}

static int hip_call(mg_device *device, void (*function)(void *), void *argument)
{
    mg_gpu *self = (mg_gpu *)device;
    if (mg_gpu_is_capturing(device))
        return MG_FAIL(
            MPI_ERR_UNSUPPORTED_OPERATION,
            "this HIP cannot capture a host function, which a pageable buffer needs too");
    MG_TRY(mg_gpu_enqueue_begin(self));
    call *wanted = malloc(sizeof *wanted);
    if (!wanted)
        return mg_gpu_enqueue_end(self, MG_NO_MEMORY());
    *wanted = (call){function, argument};
    const mg_hip_guard guard = mg_hip_enter(self->place, false);
    const hipError_t result = hipStreamAddCallback(self->stream, run_call, wanted, 0);
    if (result != hipSuccess)
        free(wanted);
    return end_entry(self, guard, result, "enqueuing a host function");
}
#endif

static int hip_within(mg_device *device, int (*function)(void *), void *argument)
{
    const mg_hip_guard guard = mg_hip_enter(((mg_hip *)device)->base.place, true);
    const int result = function(argument);
    mg_hip_leave(guard, hipSuccess, NULL);
    return result;
}

static enum mg_link_kind hip_find_link(mg_device *device, const char *pci)
{
    return mg_amd_find_link("/sys/bus/pci/devices", device->identity.pci, pci);
}

/* It has top priority, and so other hardware queues than the program's usual streams. */
static int hip_open_beside(mg_device *device, bool may_block, mg_device **beside)
{
    *beside = NULL;
    if (!may_block)
        return MPI_SUCCESS;
    mg_hip *self = calloc(1, sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    self->base = mg_gpu_beside((mg_gpu *)device);
    self->side = ((mg_hip *)device)->side;
    const mg_hip_guard guard = mg_hip_enter(self->base.place, true);
    int lowest = 0, highest = 0;
    hipError_t result = hipDeviceGetStreamPriorityRange(&lowest, &highest);
    if (result == hipSuccess)
        result = hipStreamCreateWithPriority(&self->own, hipStreamNonBlocking, highest);
    const int status = mg_hip_leave(guard, result, "creating a stream");
    if (status != MPI_SUCCESS) {
        free(self);
        return status;
    }
    self->base.stream = self->own;
    mg_gpu_register(&self->base);
    *beside = &self->base.device;
    return MPI_SUCCESS;
}

static void hip_close(mg_device *device)
{
    mg_hip *self = (mg_hip *)device;
    mg_gpu_unregister(&self->base);
    mg_gpu_streams_destroy(&self->base);
    const mg_hip_guard guard = mg_hip_enter(self->base.place, true);
    mg_hip_succeeded(self->own ? hipStreamDestroy(self->own) : mg_hip_side_stream_release(self));
    mg_hip_leave(guard, hipSuccess, NULL);
    free(self);
}

/* No side stream moves messages, since it could not wait for a wait flag. No export is by
 * descriptor, so there is no unexport. */
static const mg_device_ops hip_ops = {
    MG_GPU_COMMON_OPS,
    .launch = hip_launch,
    .launch_in_background = hip_launch_in_background,
    .find_capture_point = hip_find_capture_point,
    .await_wait_flags = hip_await_wait_flags,
    .call = hip_call,
    .copy = hip_copy,
    .open_beside = hip_open_beside,
    .follow = mg_gpu_follow,
    .watch_graph = mg_hip_watch_graph,
    .close = hip_close,
    .has_passed = mg_hip_has_passed,
    .unmark = mg_hip_unmark,
    .locate = mg_hip_locate,
    .identify = mg_hip_identify,
    .export_buffer = mg_hip_export,
    .create = mg_gpu_create,
    .within = hip_within,
    .defer = mg_gpu_defer,
    .map_doorbell = mg_hip_map_doorbell,
    .write = mg_hip_write,
    .clear = mg_hip_clear,
    .settle = mg_hip_settle,
    .read = mg_hip_read,
    .find_link = hip_find_link,
};

static int find_place(hipStream_t stream, mg_gpu_place *place)
{
    int devices = 0;
    const hipError_t result = hipGetDeviceCount(&devices);
    if (!mg_hip_succeeded(result) || !devices) {
        return MG_FAIL(MPI_ERR_UNSUPPORTED_OPERATION,
                       "a HIP queue needs a GPU, and there is none to use: %s",
                       hipGetErrorString(result == hipSuccess ? hipErrorNoDevice : result));
    }
    place->ordinal = hipGetStreamDeviceId(stream);
    return place->ordinal >= 0 ? MPI_SUCCESS : MG_FAIL(MPI_ERR_ARG, "HIP does not know the stream");
}

static hipError_t identify(mg_device *device, int ordinal, const mg_settings *settings)
{
    hipDeviceProp_t properties;
    hipUUID uuid;
    hipError_t result = hipGetDeviceProperties(&properties, ordinal);
    if (result == hipSuccess)
        result = hipDeviceGetUuid(&uuid, ordinal);
    if (result != hipSuccess)
        return result;
    mg_gpu_set_limits(device, (uint32_t)properties.warpSize, settings);
    device->identity.kind = MPIX_GPU_STREAM_HIP;
    device->identity.ordinal = ordinal;
    /* The first needs HSA_XNACK=1. Without the second, pages would migrate at each use. */
    ((mg_gpu *)device)->reaches_pageable = properties.pageableMemoryAccess && properties.integrated;
    snprintf(device->identity.pci, sizeof device->identity.pci, "%04x:%02x:%02x.0",
             (uint16_t)properties.pciDomainID, (uint8_t)properties.pciBusID,
             (uint8_t)properties.pciDeviceID);
    device->identity.processors = properties.multiProcessorCount;
    memcpy(device->identity.uuid, uuid.bytes, sizeof device->identity.uuid);
    snprintf(device->identity.name, sizeof device->identity.name, "%.63s",
             *properties.name ? properties.name : properties.gcnArchName);
    return hipSuccess;
}

int mg_hip_open_on(mg_gpu_place place, void *stream, const mg_settings *settings,
                   mg_device **device)
{
    mg_hip *self = calloc(1, sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    self->base =
        (mg_gpu){.device.ops = &hip_ops, .calls = &mg_hip_calls, .place = place, .stream = stream};
    const char *queues = getenv("GPU_MAX_HW_QUEUES");
    self->base.device.hardware_queues =
        queues ? (int32_t)strtol(queues, NULL, 10) : USUAL_HARDWARE_QUEUES;
    const char *doing = "identifying the GPU";
    const mg_hip_guard guard = mg_hip_enter(place, true);
    hipError_t result = identify(&self->base.device, place.ordinal, settings);
    if (result == hipSuccess) {
        doing = "loading the library's kernels, which are for " MG_GPU_ARCHS;
        result = mg_hip_load_kernels(&self->base.device);
    }
    if (result == hipSuccess) {
        doing = "creating a stream";
        result = mg_hip_side_stream_acquire(self);
    }
    const int status = mg_hip_leave(guard, result, doing);
    if (status != MPI_SUCCESS) {
        free(self);
        return status;
    }
    mg_gpu_register(&self->base);
    *device = &self->base.device;
    return MPI_SUCCESS;
}

int mg_hip_open(void *stream, const mg_settings *settings, mg_device **device)
{
    mg_gpu_place place;
    MG_TRY(find_place(stream, &place));
    return mg_hip_open_on(place, stream, settings, device);
}
