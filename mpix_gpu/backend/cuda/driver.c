#include "backend/cuda/driver.h"

#include <cuda_runtime_api.h>
#include <pthread.h>

#include "util/error.h"

/* We ask for each entry point as this release defined it, whichever header we are compiled with. */
enum { DRIVER_ABI = 12000 };

struct mg_driver mg_driver;

static const char *load_error; /* why CUDA cannot be used */

static void find(const char *name, void *call)
{
    enum cudaDriverEntryPointQueryResult found = cudaDriverEntryPointSymbolNotFound;
#if CUDART_VERSION >= 12050
    cudaGetDriverEntryPointByVersion(name, call, DRIVER_ABI, cudaEnableLegacyStream, &found);
#else
    cudaGetDriverEntryPoint(name, call, cudaEnableLegacyStream, &found);
#endif
    if (found != cudaDriverEntryPointSuccess)
        load_error = "the driver lacks calls of CUDA 12.0";
}

static void load(void)
{
    int devices = 0, version = 0;
    const cudaError_t error = cudaGetDeviceCount(&devices);
    if (error != cudaSuccess || !devices) {
        cudaDriverGetVersion(&version);
        load_error = !version               ? "no NVIDIA driver is installed"
                     : error == cudaSuccess ? "no device is visible"
                                            : cudaGetErrorString(error);
        return;
    }
#define FIND(name) find(#name, &mg_driver.name);
    MG_DRIVER_CALLS(FIND)
    find("cuStreamGetCaptureInfo", (void *)&mg_driver.get_capture_info);
}

int mg_driver_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (load_error)
        return MG_FAIL(MPI_ERR_UNSUPPORTED_OPERATION,
                       "a CUDA queue needs a GPU, and there is none to use: %s", load_error);
    return MPI_SUCCESS;
}

int mg_driver_fail(CUresult error, const char *doing)
{
    const char *text = NULL;
    mg_driver.cuGetErrorString(error, &text);
    return MG_FAIL(error == CUDA_ERROR_OUT_OF_MEMORY ? MPI_ERR_NO_MEM : MPI_ERR_OTHER,
                   "CUDA failed while %s: %s (error %d)", doing, text ? text : "unknown",
                   (int)error);
}
