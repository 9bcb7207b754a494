/* Finds NVTX, which needs no GPU. It is header-only, and some CUDA packages leave it out. */
#include "backend/trace.h"

#include <stdlib.h>

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>

static int push(const char *name)
{
    return nvtxRangePushA(name);
}

static int pop(void)
{
    return nvtxRangePop();
}

mg_profiler mg_nvtx_find(void)
{
    return getenv("NVTX_INJECTION64_PATH") ? (mg_profiler){push, pop} : (mg_profiler){NULL, NULL};
}
#else
mg_profiler mg_nvtx_find(void)
{
    return (mg_profiler){NULL, NULL};
}
#endif
