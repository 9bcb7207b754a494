/* Changes two defaults of the CUDA driver that hang programs which wait for peers on the GPU.
 * The driver reads them from the environment as it starts, before any queue is made. So they are
 * set when this library is loaded, unless the user has set them.
 *
 * - With lazy loading, a kernel's first launch waits until the whole GPU is idle. No call lists a
 *   process's kernels, so the only way to load them early is to have the driver load all.
 * - Under MPS a process has 2 hardware queues and not 8, so that three streams can block each
 *   other. An MPS server has about 120 for all its clients, so only a small job asks for more. */
#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

#include "backend/cuda/context.h"
#include "kernel/abi/layout.h"

enum { USUAL_QUEUES = 8, MPS_QUEUES = 2, MOST_QUEUES = 32, MOST_RANKS_FOR_USUAL_QUEUES = 8 };

/* True if this loaded object refers to the call, and is not one of MPI's libraries. */
static int names_call(struct dl_phdr_info *object, size_t size, void *call)
{
    (void)size;
    const char *slash = strrchr(object->dlpi_name, '/');
    if (slash && !strncmp(slash, "/libmpi", strlen("/libmpi")))
        return false;
    uintptr_t names = 0, bytes = 0;
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum;
         part++) {
        const ElfW(Dyn) *entry = (const void *)mg_pointer(object->dlpi_addr + part->p_vaddr);
        for (; part->p_type == PT_DYNAMIC && entry->d_tag != DT_NULL; entry++) {
            names = entry->d_tag == DT_STRTAB ? entry->d_un.d_ptr : names;
            bytes = entry->d_tag == DT_STRSZ ? entry->d_un.d_val : bytes;
        }
    }
    /* The loader has made the address absolute, unless that section is read-only. */
    names += names < object->dlpi_addr ? object->dlpi_addr : 0;
    return bytes && memmem(mg_pointer(names), bytes, call, strlen(call));
}

static bool has_driver_started(void)
{
    int devices;
    CUresult (*count)(int *) = NULL;
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (!driver)
        return false;
    *(void **)&count = dlsym(driver, "cuDeviceGetCount");
    const bool started = count && count(&devices) == CUDA_SUCCESS;
    dlclose(driver);
    return started;
}

/* Returns the number that the launcher of MPICH, Open MPI, Cray or Slurm has set, or else 0. */
static long count_local_ranks(void)
{
    static const char *const names[] = {"MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE",
                                        "PALS_LOCAL_SIZE", "SLURM_STEP_TASKS_PER_NODE"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        const char *text = getenv(names[i]);
        if (text)
            return strtol(text, NULL, 10);
    }
    return 0;
}

static bool may_make_queues(void)
{
#ifdef MG_GRAFT
    if (dl_iterate_phdr(names_call, "MPIX_Stream_comm_create"))
        return true;
#endif
    return dl_iterate_phdr(names_call, "MPIX_GpuQueue_create");
}

/* A program that never makes a queue keeps CUDA's defaults, even if its MPI has our calls. */
static __attribute__((constructor)) void choose_defaults(void)
{
    if (!may_make_queues() || has_driver_started())
        return;
    setenv("CUDA_MODULE_LOADING", "EAGER", false);
    const long ranks = count_local_ranks();
    if (ranks > 1 && ranks <= MOST_RANKS_FOR_USUAL_QUEUES)
        setenv("CUDA_DEVICE_MAX_CONNECTIONS", "8", false);
}

void mg_cuda_read_settings(mg_device *device)
{
    CUmoduleLoadingMode mode = CU_MODULE_EAGER_LOADING;
    mg_driver.cuModuleGetLoadingMode(&mode);
    device->loads_lazily = mode == CU_MODULE_LAZY_LOADING;
    const char *text = getenv("CUDA_DEVICE_MAX_CONNECTIONS");
    const long wanted = text ? strtol(text, NULL, 10) : 0;
    device->hardware_queues = wanted > 0 ? (int32_t)mg_min((uint64_t)wanted, MOST_QUEUES)
                              : device->identity.takes_turns ? USUAL_QUEUES
                                                             : MPS_QUEUES;
}
