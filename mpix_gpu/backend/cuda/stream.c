/* The CUDA back end: opens a stream's device, and enqueues work in the stream. */
#include <cuda_runtime_api.h>
#include <stdlib.h>
#include <string.h>

#include "backend/cuda/context.h"
#include "mpix_gpu.h"

enum {
    WARP = 32,
    ATTRIBUTE_MPS_ENABLED = 133, /* CU_DEVICE_ATTRIBUTE_MPS_ENABLED, from CUDA 12.3 */
    EARLY_LAUNCH_DRIVER = 12030, /* the first driver that can capture a dependent launch */
    EARLY_LAUNCH_ARCHITECTURE = 90,
    LONG_ARGUMENT_RELEASE = 12010,
};

/* Follows mg_gpu_enqueue_begin, and makes the driver call that gives the stream work. */
#define END_ENQUEUE(self, call, doing)                                                             \
    mg_gpu_enqueue_end(self, MG_CUDA_CALL((self)->place, false, call, doing))

static CUfunction kernel_of(const mg_cuda *self, const mg_launch *launch)
{
    return self->kernels[launch->head.kernel][mg_argument_size_of(launch)];
}

static inline CUresult launch_into(const mg_cuda *self, CUstream stream, const mg_launch *launch)
{
    /* Programmatic dependent launch overlaps this kernel's start-up with the previous kernel. */
    CUlaunchAttribute early = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                               .value.programmaticStreamSerializationAllowed = 1};
    const CUlaunchConfig config = {.gridDimX = launch->head.blocks,
                                   .gridDimY = 1,
                                   .gridDimZ = 1,
                                   .blockDimX = launch->head.threads,
                                   .blockDimY = 1,
                                   .blockDimZ = 1,
                                   .hStream = stream,
                                   .attrs = &early,
                                   .numAttrs = self->launches_early &&
                                               !(launch->head.flags & MG_LAUNCH_BESIDE)};
    void *arguments[] = {(void *)launch};
    return mg_driver.cuLaunchKernelEx(&config, kernel_of(self, launch), arguments, NULL);
}

static int cuda_launch(mg_device *device, const mg_launch *launch)
{
    mg_cuda *self = (mg_cuda *)device;
    MG_TRY(mg_gpu_enqueue_begin(&self->base));
    return END_ENQUEUE(&self->base, launch_into(self, self->base.stream, launch),
                       "launching a kernel");
}

static int cuda_launch_in_background(mg_device *device, const mg_launch *launch)
{
    mg_cuda *self = (mg_cuda *)device;
    void *stream = self->shared->background_stream;
    MG_TRY(MG_CUDA_CALL(self->base.place, true, launch_into(self, stream, launch),
                        "launching a kernel"));
    return self->base.calls->record(&self->base, stream, &self->base.background_event);
}

static int cuda_replace_launch(mg_device *device, void *last, const mg_launch *launch)
{
    const mg_cuda *self = (mg_cuda *)device;
    void *arguments[] = {(void *)launch};
    const CUDA_KERNEL_NODE_PARAMS node = {.func = kernel_of(self, launch),
                                          .gridDimX = launch->head.blocks,
                                          .gridDimY = 1,
                                          .gridDimZ = 1,
                                          .blockDimX = launch->head.threads,
                                          .blockDimY = 1,
                                          .blockDimZ = 1,
                                          .kernelParams = arguments};
    return MG_CUDA_CALL(self->base.place, true, mg_driver.cuGraphKernelNodeSetParams(last, &node),
                        "changing a captured launch");
}

static int cuda_await_wait_flags(mg_device *device, uint32_t count, uint64_t *const wait_flags[])
{
    mg_gpu *self = (mg_gpu *)device;
    CUstreamBatchMemOpParams waits[MG_MAX_STEPS];
    memset(waits, 0, count * sizeof *waits);
    for (uint32_t i = 0; i < count; i++) {
        waits[i].waitValue.operation = CU_STREAM_MEM_OP_WAIT_VALUE_32;
        waits[i].waitValue.address = (CUdeviceptr)wait_flags[i];
        waits[i].waitValue.value = MG_WAIT_FLAG_SET;
        waits[i].waitValue.flags = CU_STREAM_WAIT_VALUE_EQ;
    }
    MG_TRY(mg_gpu_enqueue_begin(self));
    return END_ENQUEUE(self, mg_driver.cuStreamBatchMemOp(self->stream, count, waits, 0),
                       "enqueuing a stream wait");
}

static int cuda_call(mg_device *device, void (*function)(void *), void *argument)
{
    mg_gpu *self = (mg_gpu *)device;
    MG_TRY(mg_gpu_enqueue_begin(self));
    return END_ENQUEUE(self, mg_driver.cuLaunchHostFunc(self->stream, function, argument),
                       "enqueuing a host function");
}

static int cuda_copy(mg_device *device, void *to, const void *from, uint64_t bytes)
{
    mg_gpu *self = (mg_gpu *)device;
    MG_TRY(mg_gpu_enqueue_begin(self));
    return END_ENQUEUE(
        self, mg_driver.cuMemcpyAsync((CUdeviceptr)to, (CUdeviceptr)from, bytes, self->stream),
        "enqueuing a copy");
}

static int cuda_open_beside(mg_device *device, bool may_block, mg_device **beside)
{
    const mg_cuda *parent = (mg_cuda *)device;
    mg_cuda *self = malloc(sizeof *self);
    *beside = NULL;
    if (!self)
        return MG_NO_MEMORY();
    *self = *parent;
    self->base = mg_gpu_beside(&parent->base);
    self->is_side_stream = true;
    const int status = mg_cuda_side_stream_take(parent, may_block, &self->base.stream);
    if (status != MPI_SUCCESS || !self->base.stream) {
        free(self);
        return status;
    }
    mg_gpu_register(&self->base);
    *beside = &self->base.device;
    return MPI_SUCCESS;
}

static int cuda_within(mg_device *device, int (*function)(void *), void *argument)
{
    mg_cuda_guard guard;
    MG_TRY(mg_cuda_enter(((mg_gpu *)device)->place, true, &guard));
    const int result = function(argument);
    mg_cuda_leave(guard, CUDA_SUCCESS, NULL);
    return result;
}

static enum mg_link_kind cuda_find_link(mg_device *device, const char *pci)
{
    return mg_nvidia_find_link(device->identity.pci, pci);
}

static void cuda_close(mg_device *device)
{
    mg_cuda *self = (mg_cuda *)device;
    if (!self->is_side_stream)
        mg_cuda_shared_release(self);
    mg_gpu_unregister(&self->base);
    mg_gpu_streams_destroy(&self->base);
    if (self->is_side_stream)
        mg_cuda_side_stream_give(self, self->base.stream);
    free(self);
}

static const mg_device_ops cuda_ops = {
    MG_GPU_COMMON_OPS,
    .launch = cuda_launch,
    .launch_in_background = cuda_launch_in_background,
    .find_capture_point = mg_cuda_find_capture_point,
    .replace_launch = cuda_replace_launch,
    .await_wait_flags = cuda_await_wait_flags,
    .call = cuda_call,
    .copy = cuda_copy,
    .open_beside = cuda_open_beside,
    .follow = mg_gpu_follow,
    .watch_graph = mg_cuda_watch_graph,
    .close = cuda_close,
    .has_passed = mg_cuda_has_passed,
    .unmark = mg_cuda_unmark,
    .locate = mg_cuda_locate,
    .identify = mg_cuda_identify,
    .export_buffer = mg_cuda_export,
    .unexport = mg_cuda_unexport,
    .create = mg_cuda_create,
    .within = cuda_within,
    .defer = mg_gpu_defer,
    .map_doorbell = mg_cuda_map_doorbell,
    .write = mg_cuda_write,
    .clear = mg_cuda_clear,
    .settle = mg_cuda_settle,
    .read = mg_cuda_read,
    .find_link = cuda_find_link,
};

static int check_runtime(cudaError_t error, const char *doing)
{
    if (error == cudaSuccess)
        return MPI_SUCCESS;
    return MG_FAIL(MPI_ERR_OTHER, "CUDA failed while %s: %s", doing, cudaGetErrorString(error));
}

/* A default stream has no context until the thread has used its device. */
static int find_context(CUstream stream, CUcontext *context)
{
    CUcontext current = NULL;
    mg_driver.cuCtxGetCurrent(&current);
    if (!stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD) {
        int ordinal = 0;
        if (current)
            MG_TRY(check_runtime(cudaGetDevice(&ordinal), "finding the current device"));
        if (mg_driver.cuStreamGetCtx(stream, context) != CUDA_SUCCESS || !current)
            MG_TRY(check_runtime(cudaSetDevice(ordinal), "starting the current device"));
    }
    if (mg_driver_check(mg_driver.cuStreamGetCtx(stream, context), "finding the stream's device"))
        return MPI_ERR_ARG;
    return MPI_SUCCESS;
}

static int identify(mg_cuda *self)
{
    mg_identity *identity = &self->base.device.identity;
    CUdevice ordinal;
    CUuuid uuid;
    int mps = 0, shares_page_tables = 0;
    MG_TRY(mg_driver_check(mg_driver.cuCtxGetDevice(&ordinal), "identifying the GPU"));
    MG_TRY(mg_driver_check(mg_driver.cuDeviceGetUuid(&uuid, ordinal), "identifying the GPU"));
    memcpy(identity->uuid, uuid.bytes, sizeof identity->uuid);
    mg_driver.cuDeviceGetName(identity->name, sizeof identity->name, ordinal);
    mg_driver.cuDeviceGetAttribute(&identity->processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                                   ordinal);
    mg_driver.cuDeviceGetAttribute(&mps, (CUdevice_attribute)ATTRIBUTE_MPS_ENABLED, ordinal);
    mg_driver.cuDeviceGetAttribute(&shares_page_tables,
                                   CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES,
                                   ordinal);
    self->base.reaches_pageable = shares_page_tables;
    mg_driver.cuDeviceGetPCIBusId(identity->pci, sizeof identity->pci, ordinal);
    identity->ordinal = ordinal;
    identity->kind = MPIX_GPU_STREAM_CUDA;
    identity->takes_turns = !mps;
    return MPI_SUCCESS;
}

/* Loads the kernels now, since loading one at its first launch can block behind a waiting
 * kernel. */
static int load_kernels(mg_cuda *self)
{
    int architecture = 0, driver = 0;
    cudaDriverGetVersion(&driver);
    const bool has_long =
        CUDART_VERSION >= LONG_ARGUMENT_RELEASE && driver >= LONG_ARGUMENT_RELEASE;
    if (has_long)
        self->base.device.max_steps = MG_MAX_STEPS;
    for (int kernel = 0; kernel < MG_KERNELS; kernel++)
        for (enum mg_argument_size size = 0;
             size <= (has_long ? MG_LONG_ARGUMENT : MG_MEDIUM_ARGUMENT); size++) {
            CUfunction *function = &self->kernels[kernel][size];
            MG_TRY(check_runtime(
                cudaGetFuncBySymbol(function, mg_gpu_kernel((enum mg_kernel)kernel, size)),
                "loading the library's kernels"));
            MG_TRY(mg_driver_check(mg_driver.cuFuncGetAttribute(
                                       &architecture, CU_FUNC_ATTRIBUTE_PTX_VERSION, *function),
                                   "loading the library's kernels"));
        }
    /* The code's architecture counts, not the GPU's: older code never waits for its predecessor. */
    self->launches_early =
        architecture >= EARLY_LAUNCH_ARCHITECTURE && driver >= EARLY_LAUNCH_DRIVER;
    return MPI_SUCCESS;
}

static int prepare(mg_cuda *self)
{
    mg_cuda_guard guard;
    MG_TRY(mg_cuda_enter(self->base.place, true, &guard));
    int status = identify(self);
    MG_THEN(status, load_kernels(self));
    mg_cuda_read_settings(&self->base.device);
    mg_cuda_leave(guard, CUDA_SUCCESS, NULL);
    MG_TRY(status);
    return mg_cuda_shared_acquire(self);
}

int mg_cuda_open_in(CUcontext context, void *stream, const mg_settings *settings,
                    mg_device **device)
{
    mg_gpu_place place;
    MG_TRY(
        mg_driver_check(mg_driver.cuCtxGetId(context, &place.context_id), "identifying the GPU"));
    place.context = context;
    mg_cuda *self = calloc(1, sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    self->base = (mg_gpu){
        .device.ops = &cuda_ops, .calls = &mg_cuda_calls, .place = place, .stream = stream};
    mg_gpu_set_limits(&self->base.device, WARP, settings);
    self->base.device.moves_beside = true;
    mg_gpu_register(&self->base);
    const int status = prepare(self);
    if (status == MPI_SUCCESS)
        *device = &self->base.device;
    else
        cuda_close(&self->base.device);
    return status;
}

int mg_cuda_open(void *stream, const mg_settings *settings, mg_device **device)
{
    CUcontext context;
    MG_TRY(mg_driver_load());
    MG_TRY(find_context(stream, &context));
    return mg_cuda_open_in(context, stream, settings, device);
}
