/* Loads libfabric with dlopen. */
#include "transport/ofi/nic/library.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

struct mg_libfabric mg_libfabric;

static bool find(void *library, const char *name, void *function)
{
    void *address = dlsym(library, name);
    memcpy(function, &address, sizeof address);
    return address != NULL;
}

/* A copy that MPI has loaded is preferred, because the memory hooks of two would conflict. */
static void *open_default(void)
{
    void *library = dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD);
    if (!library && *MG_LIBFABRIC_FOLDER)
        library = dlopen(MG_LIBFABRIC_FOLDER "/libfabric.so.1", RTLD_NOW);
    return library ? library : dlopen("libfabric.so.1", RTLD_NOW);
}

int mg_libfabric_load(const char *path)
{
    if (mg_libfabric.getinfo)
        return MPI_SUCCESS;
    struct mg_libfabric calls;
    __typeof__(fi_version) *version;
    void *library = *path ? dlopen(path, RTLD_NOW) : open_default();
    if (!library || !find(library, "fi_getinfo", &calls.getinfo) ||
        !find(library, "fi_freeinfo", &calls.freeinfo) ||
        !find(library, "fi_dupinfo", &calls.dupinfo) || !find(library, "fi_version", &version) ||
        !find(library, "fi_fabric", &calls.fabric) ||
        !find(library, "fi_strerror", &calls.strerror))
        return MG_FAIL(MPI_ERR_UNSUPPORTED_OPERATION,
                       "the network needs libfabric, which cannot be loaded (MPIX_GPU_LIBFABRIC "
                       "names it): %s",
                       dlerror());
    calls.version = version();
    mg_libfabric = calls;
    return MPI_SUCCESS;
}
