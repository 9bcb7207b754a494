/* Finds the GPU that holds a buffer, without starting the runtime. */
#include <dlfcn.h>

#include "backend/hip/context.h"
#include "backend/owner.h"

enum { HSA_SUCCESS = 0, HSA_MAJOR_VERSION = 0 };

static int (*get_hsa_info)(int attribute, void *value);

const char mg_gpu_driver_file[] = "libhsa-runtime64.so.1";

bool mg_gpu_driver_attach(void *driver)
{
    *(void **)&get_hsa_info = dlsym(driver, "hsa_system_get_info");
    return get_hsa_info != NULL;
}

/* Any call of HIP would start HSA, which refuses a query until then. */
int mg_gpu_find_owner(const void *address)
{
    uint16_t version;
    return get_hsa_info(HSA_MAJOR_VERSION, &version) == HSA_SUCCESS ? mg_hip_find_ordinal(address)
                                                                    : MG_NO_OWNER;
}

int mg_gpu_open_owner(const void *address, const mg_settings *settings, mg_device **device)
{
    MG_TRY(mg_hip_open_on((mg_gpu_place){.ordinal = mg_hip_find_ordinal(address)}, NULL, settings,
                          device));
    mg_hip *self = (mg_hip *)*device;
    self->base.stream = self->side;
    return MPI_SUCCESS;
}
