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

int mg_hip_leave(mg_hip_guard guard, hipError_t result, const char *doing)
{
    if (guard.relaxed)
        (void)hipThreadExchangeStreamCaptureMode(&guard.mode);
    if (guard.previous >= 0)
        (void)hipSetDevice(guard.previous);
    if (result == hipSuccess)
        return MPI_SUCCESS;
    /* The program shares this runtime, and must not see our error as its own. */
    (void)hipGetLastError();
    return MG_FAIL(result == hipErrorOutOfMemory ? MPI_ERR_NO_MEM : MPI_ERR_OTHER,
                   "HIP failed while %s: %s (error %d)", doing, hipGetErrorString(result),
                   (int)result);
}

hipError_t mg_hip_query_result(hipError_t result, bool *yes)
{
    *yes = result == hipSuccess;
    if (result != hipErrorNotReady)
        return result;
    (void)hipGetLastError();
    return hipSuccess;
}
