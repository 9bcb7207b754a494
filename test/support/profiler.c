/* A profiler that prints the ranges as nested brackets: roctx's when it is preloaded, and NVTX's
 * when NVTX_INJECTION64_PATH names it. */
#include <stdio.h>

int roctxRangePushA(const char *name);
int roctxRangePop(void);

static int push(const char *name)
{
    return printf("[%s", name);
}

static int pop(void)
{
    return printf("]");
}

int roctxRangePushA(const char *name)
{
    return push(name);
}

int roctxRangePop(void)
{
    return pop();
}

#if defined MG_WITH_CUDA && __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table);

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table)
{
    const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable table;
    unsigned count;
    if (!callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &count))
        return 0;
    *table[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)push;
    *table[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer)pop;
    return 1;
}
#endif
