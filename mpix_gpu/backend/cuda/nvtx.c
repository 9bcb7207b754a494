/* NVTX is only headers, which some packagings of CUDA leave out. It needs no GPU. */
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
