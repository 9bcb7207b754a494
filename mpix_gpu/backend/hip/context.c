#include "backend/hip/context.h"

mg_hip_guard mg_hip_enter(mg_gpu_place place, bool relax)
{
    mg_hip_guard guard = {-1, relax, hipStreamCaptureModeRelaxed};
    if (hipGetDevice(&guard.previous) != hipSuccess || guard.previous == place.ordinal ||
        hipSetDevice(place.ordinal) != hipSuccess)
        guard.previous = -1;
    if (relax)
        (void)hipThreadExchangeStreamCaptureMode(&guard.mode);
    return guard;
}

bool mg_hip_succeeded(hipError_t result)
{
    if (result != hipSuccess && hipPeekAtLastError() == result)
        (void)hipGetLastError();
    return result == hipSuccess;
}

int mg_hip_leave(mg_hip_guard guard, hipError_t result, const char *doing)
{
    if (guard.relaxed)
        (void)hipThreadExchangeStreamCaptureMode(&guard.mode);
    if (guard.previous >= 0)
        (void)hipSetDevice(guard.previous);
    if (mg_hip_succeeded(result))
        return MPI_SUCCESS;
    return MG_FAIL(result == hipErrorOutOfMemory ? MPI_ERR_NO_MEM : MPI_ERR_OTHER,
                   "HIP failed while %s: %s (error %d)", doing, hipGetErrorString(result),
                   (int)result);
}

hipError_t mg_hip_query_result(hipError_t result, bool *yes)
{
    *yes = mg_hip_succeeded(result);
    return result == hipErrorNotReady ? hipSuccess : result;
}
