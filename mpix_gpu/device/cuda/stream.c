/* The CUDA back end: opening a stream's device, and putting work into the stream. */
#include <cuda_runtime_api.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "device/cuda/context.h"
#include "device/gpu/kernels.h"
#include "mpix_gpu.h"

enum {
    WARP = 32,
    ATTRIBUTE_MPS_ENABLED = 133, /* CU_DEVICE_ATTRIBUTE_MPS_ENABLED, from CUDA 12.3 */
    EARLY_LAUNCH_DRIVER = 12030, /* the first that can capture one */
    EARLY_LAUNCH_ARCHITECTURE = 90,
};

static int cuda_launch(mg_device *device, const mg_op *op)
{
    const mg_cuda *self = (mg_cuda *)device;
    /* The kernel's start-up then overlaps the end of the one before it. */
    CUlaunchAttribute early = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                               .value.programmaticStreamSerializationAllowed = 1};
    const CUlaunchConfig config = {.gridDimX = op->head.seats,
                                   .gridDimY = 1,
                                   .gridDimZ = 1,
                                   .blockDimX = op->head.threads,
                                   .blockDimY = 1,
                                   .blockDimZ = 1,
                                   .hStream = self->stream,
                                   .attrs = &early,
                                   .numAttrs = self->launches_early};
    CUfunction kernel = self->kernels[op->head.kernel][op->head.carried <= MG_FEW_STEPS];
    void *arguments[] = {(void *)op};
    const mg_visit visit = mg_cuda_enter(self->context, false);
    mg_gpu_enqueue_begin();
    const CUresult result = mg_driver.cuLaunchKernelEx(&config, kernel, arguments, NULL);
    mg_gpu_enqueue_end();
    return mg_cuda_leave(visit, result, "launching a kernel");
}

static int cuda_await_bells(mg_device *device, uint32_t count, uint64_t *const bells[])
{
    const mg_cuda *self = (mg_cuda *)device;
    CUstreamBatchMemOpParams waits[MG_MAX_STEPS];
    memset(waits, 0, count * sizeof *waits);
    for (uint32_t i = 0; i < count; i++) {
        waits[i].waitValue.operation = CU_STREAM_MEM_OP_WAIT_VALUE_32;
        waits[i].waitValue.address = (CUdeviceptr)bells[i];
        waits[i].waitValue.value = MG_BELL_RUNG;
        waits[i].waitValue.flags = CU_STREAM_WAIT_VALUE_EQ;
    }
    const mg_visit visit = mg_cuda_enter(self->context, false);
    mg_gpu_enqueue_begin();
    const CUresult result = mg_driver.cuStreamBatchMemOp(self->stream, count, waits, 0);
    mg_gpu_enqueue_end();
    return mg_cuda_leave(visit, result, "enqueuing a stream wait");
}

static int cuda_call(mg_device *device, void (*function)(void *), void *argument)
{
    const mg_cuda *self = (mg_cuda *)device;
    const mg_visit visit = mg_cuda_enter(self->context, false);
    return mg_cuda_leave(visit, mg_driver.cuLaunchHostFunc(self->stream, function, argument),
                         "enqueuing a host function");
}

static int cuda_mark(mg_device *device, mg_marker *marker)
{
    const mg_cuda *self = (mg_cuda *)device;
    CUevent event = NULL;
    const mg_visit visit = mg_cuda_enter(self->context, true);
    CUresult result = mg_driver.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
    if (result == CUDA_SUCCESS)
        result = mg_driver.cuEventRecord(event, self->stream);
    if (result != CUDA_SUCCESS && event)
        mg_driver.cuEventDestroy(event);
    marker->event = event;
    return mg_cuda_leave(visit, result, "recording an event");
}

CUresult mg_cuda_answer(CUresult result, bool *yes)
{
    *yes = result == CUDA_SUCCESS;
    return result == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : result;
}

static int cuda_has_passed(mg_device *device, mg_marker marker, bool *passed)
{
    const mg_visit visit = mg_cuda_enter(((mg_cuda *)device)->context, true);
    return mg_cuda_leave(visit, mg_cuda_answer(mg_driver.cuEventQuery(marker.event), passed),
                         "waiting for the stream");
}

static void cuda_unmark(mg_device *device, mg_marker marker)
{
    const mg_visit visit = mg_cuda_enter(((mg_cuda *)device)->context, true);
    mg_driver.cuEventDestroy(marker.event);
    mg_cuda_leave(visit, CUDA_SUCCESS, NULL);
}

static int cuda_copy(mg_device *device, void *to, const void *from, uint64_t bytes)
{
    const mg_cuda *self = (mg_cuda *)device;
    const mg_visit visit = mg_cuda_enter(self->context, false);
    return mg_cuda_leave(
        visit, mg_driver.cuMemcpyAsync((CUdeviceptr)to, (CUdeviceptr)from, bytes, self->stream),
        "enqueuing a copy");
}

/* Its kernels are tiny, and should not have to wait until the program's have all been placed. */
static int cuda_open_beside(mg_device *device, mg_device **beside)
{
    mg_cuda *self = malloc(sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    *self = *(mg_cuda *)device;
    self->base.per_thread = false;
    const mg_visit visit = mg_cuda_enter(self->context, true);
    const int status = mg_cuda_leave(
        visit, mg_driver.cuStreamCreateWithPriority(&self->side, CU_STREAM_NON_BLOCKING, INT_MIN),
        "creating a stream");
    if (status != MPI_SUCCESS) {
        free(self);
        return status;
    }
    self->stream = self->side;
    mg_gpu_enrol(&self->base);
    *beside = &self->base.device;
    return MPI_SUCCESS;
}

static int cuda_follow(mg_device *device, mg_device *other)
{
    const mg_cuda *self = (mg_cuda *)device;
    mg_marker marker;
    MG_TRY(cuda_mark(other, &marker));
    const mg_visit visit = mg_cuda_enter(self->context, false);
    const int status = mg_cuda_leave(
        visit, mg_driver.cuStreamWaitEvent(self->stream, marker.event, 0), "joining two streams");
    cuda_unmark(other, marker);
    return status;
}

static int cuda_is_idle(mg_device *device, bool *idle)
{
    const mg_cuda *self = (mg_cuda *)device;
    const mg_visit visit = mg_cuda_enter(self->context, true);
    return mg_cuda_leave(visit, mg_cuda_answer(mg_driver.cuStreamQuery(self->stream), idle),
                         "testing the stream");
}

bool mg_cuda_is_capturing(mg_device *device)
{
    const mg_cuda *self = (mg_cuda *)device;
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    const mg_visit visit = mg_cuda_enter(self->context, false);
    const CUresult result = mg_driver.cuStreamIsCapturing(self->stream, &status);
    mg_cuda_leave(visit, CUDA_SUCCESS, NULL);
    /* The default stream is as good as captured while a stream that it waits for is. */
    return status != CU_STREAM_CAPTURE_STATUS_NONE || result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
}

static int cuda_within(mg_device *device, int (*function)(void *), void *argument)
{
    const mg_visit visit = mg_cuda_enter(((mg_cuda *)device)->context, true);
    const int result = function(argument);
    mg_cuda_leave(visit, CUDA_SUCCESS, NULL);
    return result;
}

static void cuda_close(mg_device *device)
{
    mg_cuda *self = (mg_cuda *)device;
    mg_gpu_withdraw(&self->base);
    const mg_visit visit = mg_cuda_enter(self->context, true);
    mg_driver.cuStreamDestroy(self->side);
    mg_cuda_leave(visit, CUDA_SUCCESS, NULL);
    free(self);
}

static const mg_device_ops cuda_ops = {
    .launch = cuda_launch,
    .await_bells = cuda_await_bells,
    .call = cuda_call,
    .copy = cuda_copy,
    .open_beside = cuda_open_beside,
    .follow = cuda_follow,
    .mark = cuda_mark,
    .is_idle = cuda_is_idle,
    .is_capturing = mg_cuda_is_capturing,
    .collect = mg_gpu_collect,
    .forsake = mg_gpu_forsake,
    .close = cuda_close,
    .has_passed = cuda_has_passed,
    .unmark = cuda_unmark,
    .locate = mg_cuda_locate,
    .identify = mg_cuda_identify,
    .export_buffer = mg_cuda_export,
    .unexport = mg_cuda_unexport,
    .create = mg_cuda_create,
    .import = mg_cuda_import,
    .release = mg_gpu_release,
    .count_put_off = mg_gpu_count_put_off,
    .within = cuda_within,
    .map_doorbell = mg_cuda_map_doorbell,
    .write = mg_cuda_write,
    .clear = mg_cuda_clear,
    .settle = mg_cuda_settle,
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
    int mps = 0;
    MG_TRY(mg_driver_check(mg_driver.cuCtxGetDevice(&ordinal), "identifying the GPU"));
    MG_TRY(mg_driver_check(mg_driver.cuDeviceGetUuid(&uuid, ordinal), "identifying the GPU"));
    memcpy(identity->uuid, uuid.bytes, sizeof identity->uuid);
    mg_driver.cuDeviceGetName(identity->name, sizeof identity->name, ordinal);
    mg_driver.cuDeviceGetAttribute(&identity->processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                                   ordinal);
    mg_driver.cuDeviceGetAttribute(&mps, (CUdevice_attribute)ATTRIBUTE_MPS_ENABLED, ordinal);
    mg_driver.cuDeviceGetPCIBusId(identity->pci, sizeof identity->pci, ordinal);
    identity->ordinal = ordinal;
    identity->kind = MPIX_GPU_STREAM_CUDA;
    identity->takes_turns = !mps;
    return MPI_SUCCESS;
}

/* Now, since loading a kernel at its first launch can block behind one that waits. */
static int load_kernels(mg_cuda *self)
{
    int architecture = 0, driver = 0;
    for (int kernel = 0; kernel < MG_KERNELS; kernel++)
        for (int few = 0; few < 2; few++) {
            CUfunction *function = &self->kernels[kernel][few];
            MG_TRY(check_runtime(
                cudaGetFuncBySymbol(function, mg_gpu_kernel((enum mg_kernel)kernel, few)),
                "loading the library's kernels"));
            MG_TRY(mg_driver_check(mg_driver.cuFuncGetAttribute(
                                       &architecture, CU_FUNC_ATTRIBUTE_PTX_VERSION, *function),
                                   "loading the library's kernels"));
        }
    /* What counts is the architecture of the code: older code does not wait for the kernel ahead.
     */
    cudaDriverGetVersion(&driver);
    self->launches_early =
        architecture >= EARLY_LAUNCH_ARCHITECTURE && driver >= EARLY_LAUNCH_DRIVER;
    return MPI_SUCCESS;
}

int mg_cuda_open(void *stream, const mg_settings *settings, mg_device **device)
{
    CUcontext context;
    MG_TRY(mg_driver_load());
    MG_TRY(find_context(stream, &context));
    mg_cuda *self = calloc(1, sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    self->context = context;
    self->stream = stream;
    self->base = (mg_gpu){.device.ops = &cuda_ops,
                          .place.context = context,
                          .release_now = mg_cuda_release_now,
                          .per_thread = stream == CU_STREAM_PER_THREAD};
    mg_gpu_set_limits(&self->base.device, WARP, settings);

    const mg_visit visit = mg_cuda_enter(context, true);
    int status = identify(self);
    if (status == MPI_SUCCESS)
        status = load_kernels(self);
    if (status == MPI_SUCCESS)
        status = mg_driver_check(mg_driver.cuStreamCreate(&self->side, CU_STREAM_NON_BLOCKING),
                                 "creating a stream");
    mg_cuda_leave(visit, CUDA_SUCCESS, NULL);
    if (status != MPI_SUCCESS) {
        free(self);
        return status;
    }
    mg_gpu_enrol(&self->base);
    *device = &self->base.device;
    return MPI_SUCCESS;
}
