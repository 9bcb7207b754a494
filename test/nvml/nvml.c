#include "nvml.h"

#include <stdbool.h>

enum { SUCCESS = 0, UNINITIALIZED = 1, NOT_FOUND = 6 };
enum { CAPABILITY_NVLINK = 2, STATUS_OK = 0, STATUS_NOT_SUPPORTED = 5 };

unsigned nvml_linked_gpus;
static unsigned gpus[] = {1, 2, 4, 8};
static bool has_started;

int nvmlInit_v2(void)
{
    has_started = true;
    return SUCCESS;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *pci, void **gpu)
{
    if (*pci < '0' || *pci > '3')
        return NOT_FOUND;
    *gpu = &gpus[*pci - '0'];
    return has_started ? SUCCESS : UNINITIALIZED;
}

/* As over PCIe, all GPUs have the other capabilities. */
int nvmlDeviceGetP2PStatus(void *one, void *other, int capability, int *status)
{
    const bool linked = (*(unsigned *)one | *(unsigned *)other) == nvml_linked_gpus;
    *status = capability != CAPABILITY_NVLINK || linked ? STATUS_OK : STATUS_NOT_SUPPORTED;
    return SUCCESS;
}
