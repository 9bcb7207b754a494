/* This file is part of the library. libfabric looks for providers once, in MPI_Init, so our
 * provider's folder is added to FI_PROVIDER_PATH when the library is loaded. */
#include "cxl/launch.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

__attribute__((constructor)) static void add_provider_path(void)
{
    static const char anchor;
    const char *others = getenv("FI_PROVIDER_PATH");
    Dl_info library;
    char *own, *all;
    if (!mg_cxl_is_named(getenv("FI_PROVIDER")) && !mg_cxl_is_named(getenv("MPIX_GPU_PROVIDER")))
        return;
    if (!dladdr(&anchor, &library) || !(own = realpath(library.dli_fname, NULL)))
        return;
    *strrchr(own, '/') = 0;
    others = others ? others : "";
    if (asprintf(&all, "%s%s%s/libfabric", others, *others ? ":" : "", own) >= 0) {
        setenv("FI_PROVIDER_PATH", all, true);
        free(all);
    }
    free(own);
}
