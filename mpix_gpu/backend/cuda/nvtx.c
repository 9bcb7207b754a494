/* Finds NVTX, which needs no GPU. It is header-only, and some CUDA packages leave it out. */
#include "backend/trace.h"

#include <stdlib.h>

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#endif

mg_profiler mg_nvtx_find(void)
{
#ifdef NVTX_VERSION
    if (getenv("NVTX_INJECTION64_PATH"))
        return (mg_profiler){nvtxRangePushA, nvtxRangePop};
#endif
    return (mg_profiler){NULL, NULL};
}
