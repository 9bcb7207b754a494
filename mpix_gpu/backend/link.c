/* Asks NVIDIA's management library, or AMD's driver, what joins two GPUs. */
#include "backend/link.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

/* From nvml.h, which not every CUDA toolkit has. */
enum { NVML_SUCCESS = 0, NVML_P2P_CAPS_INDEX_NVLINK = 2, NVML_P2P_STATUS_OK = 0 };

static struct {
    int (*start)(void);
    int (*find)(const char *pci, void **gpu);
    int (*get_p2p_status)(void *one, void *other, int capability, int *status);
    bool works;
} nvml;

static void load_nvml(void)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return;
    *(void **)&nvml.start = dlsym(library, "nvmlInit_v2");
    *(void **)&nvml.find = dlsym(library, "nvmlDeviceGetHandleByPciBusId_v2");
    *(void **)&nvml.get_p2p_status = dlsym(library, "nvmlDeviceGetP2PStatus");
    nvml.works = nvml.start && nvml.find && nvml.get_p2p_status && nvml.start() == NVML_SUCCESS;
}

enum mg_link_kind mg_nvidia_find_link(const char *own, const char *other)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    void *gpus[2];
    int status;
    pthread_once(&once, load_nvml);
    if (!nvml.works || nvml.find(own, &gpus[0]) != NVML_SUCCESS ||
        nvml.find(other, &gpus[1]) != NVML_SUCCESS ||
        nvml.get_p2p_status(gpus[0], gpus[1], NVML_P2P_CAPS_INDEX_NVLINK, &status) != NVML_SUCCESS)
        return MG_LINK_UNKNOWN;
    return status == NVML_P2P_STATUS_OK ? MG_LINK_NVLINK : MG_LINK_PCIE;
}

/* Returns whether the GPU has that file. */
static bool read_number(const char *devices, const char *pci, const char *name,
                        unsigned long long *number)
{
    char path[PATH_MAX], text[32] = "";
    snprintf(path, sizeof path, "%s/%s/%s", devices, pci, name);
    FILE *file = fopen(path, "re");
    const bool found = file && fgets(text, sizeof text, file);
    if (file)
        fclose(file);
    *number = strtoull(text, NULL, 0);
    return found;
}

/* The GPUs that xGMI joins form a hive. */
enum mg_link_kind mg_amd_find_link(const char *devices, const char *own, const char *other)
{
    unsigned long long hives[2], vendor;
    for (int i = 0; i < 2; i++) {
        if (!read_number(devices, i ? other : own, "vendor", &vendor))
            return MG_LINK_UNKNOWN;
        read_number(devices, i ? other : own, "xgmi_hive_info/xgmi_hive_id", &hives[i]);
    }
    return hives[0] && hives[0] == hives[1] ? MG_LINK_XGMI : MG_LINK_PCIE;
}
