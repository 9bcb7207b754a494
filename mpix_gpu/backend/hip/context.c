#include "backend/hip/context.h"

mg_stay mg_hip_enter(mg_gpu_place place, bool relax)
{
    mg_stay stay = {-1, relax, hipStreamCaptureModeRelaxed};
    if (hipGetDevice(&stay.owner) != hipSuccess || stay.owner == place.ordinal ||
        hipSetDevice(place.ordinal) != hipSuccess)
        stay.owner = -1;
    if (relax)
        (void)hipThreadExchangeStreamCaptureMode(&stay.mode);
    return stay;
}

int mg_hip_leave(mg_stay stay, hipError_t result, const char *doing)
{
    if (stay.relaxed)
        (void)hipThreadExchangeStreamCaptureMode(&stay.mode);
    if (stay.owner >= 0)
        (void)hipSetDevice(stay.owner);
    if (result == hipSuccess)
        return MPI_SUCCESS;
    /* The program shares this runtime, and must not see our error as its own. */
    (void)hipGetLastError();
    return MG_FAIL(result == hipErrorOutOfMemory ? MPI_ERR_NO_MEM : MPI_ERR_OTHER,
                   "HIP failed while %s: %s (error %d)", doing, hipGetErrorString(result),
                   (int)result);
}

hipError_t mg_hip_answer(hipError_t result, bool *yes)
{
    *yes = result == hipSuccess;
    if (result != hipErrorNotReady)
        return result;
    (void)hipGetLastError();
    return hipSuccess;
}
