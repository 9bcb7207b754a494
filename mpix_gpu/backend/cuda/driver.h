/* Finds the CUDA driver's entry points at run time, so that the library loads without a driver. */
#pragma once

#include <cuda.h>
#include <mpi.h>

#define MG_DRIVER_CALLS(X)                                                                         \
    X(cuCtxGetCurrent)                                                                             \
    X(cuCtxGetDevice)                                                                              \
    X(cuCtxGetId)                                                                                  \
    X(cuCtxPopCurrent)                                                                             \
    X(cuCtxPushCurrent)                                                                            \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDeviceGetName)                                                                             \
    X(cuDeviceGetPCIBusId)                                                                         \
    X(cuDeviceGetUuid)                                                                             \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuEventCreate)                                                                               \
    X(cuEventDestroy)                                                                              \
    X(cuEventQuery)                                                                                \
    X(cuEventRecord)                                                                               \
    X(cuFuncGetAttribute)                                                                          \
    X(cuGetErrorString)                                                                            \
    X(cuGraphKernelNodeSetParams)                                                                  \
    X(cuGraphRetainUserObject)                                                                     \
    X(cuIpcCloseMemHandle)                                                                         \
    X(cuIpcGetMemHandle)                                                                           \
    X(cuIpcOpenMemHandle)                                                                          \
    X(cuLaunchHostFunc)                                                                            \
    X(cuLaunchKernelEx)                                                                            \
    X(cuMemAddressFree)                                                                            \
    X(cuMemAddressReserve)                                                                         \
    X(cuMemAlloc)                                                                                  \
    X(cuMemExportToShareableHandle)                                                                \
    X(cuMemFree)                                                                                   \
    X(cuMemHostGetDevicePointer)                                                                   \
    X(cuMemHostRegister)                                                                           \
    X(cuMemHostUnregister)                                                                         \
    X(cuMemImportFromShareableHandle)                                                              \
    X(cuMemMap)                                                                                    \
    X(cuMemRelease)                                                                                \
    X(cuMemRetainAllocationHandle)                                                                 \
    X(cuMemSetAccess)                                                                              \
    X(cuMemUnmap)                                                                                  \
    X(cuMemcpy2DAsync)                                                                             \
    X(cuMemcpyAsync)                                                                               \
    X(cuModuleGetLoadingMode)                                                                      \
    X(cuPointerGetAttribute)                                                                       \
    X(cuPointerGetAttributes)                                                                      \
    X(cuStreamBatchMemOp)                                                                          \
    X(cuStreamCreateWithPriority)                                                                  \
    X(cuStreamDestroy)                                                                             \
    X(cuStreamGetCtx)                                                                              \
    X(cuStreamGetFlags)                                                                            \
    X(cuStreamQuery)                                                                               \
    X(cuStreamSynchronize)                                                                         \
    X(cuStreamWaitEvent)                                                                           \
    X(cuThreadExchangeStreamCaptureMode)                                                           \
    X(cuUserObjectCreate)

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member */
#define MG_DRIVER_MEMBER(name) __typeof__(name) *name;
extern struct mg_driver {
    MG_DRIVER_CALLS(MG_DRIVER_MEMBER)
    /* After the last nodes, it gives either their number, or their edges and then their number. */
    CUresult (*get_capture_info)(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                                 CUgraph *graph, const CUgraphNode **last, size_t *, size_t *);
} mg_driver;

/* Fails, with the reason, if there is no usable GPU. */
int mg_driver_load(void);

/* Turns an error into its class, with a message that says what was being done. */
int mg_driver_fail(CUresult error, const char *doing);

static inline int mg_driver_check(CUresult result, const char *doing)
{
    return result == CUDA_SUCCESS ? MPI_SUCCESS : mg_driver_fail(result, doing);
}
