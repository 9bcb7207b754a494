/* api/join.h for the layer, which cannot see the MPI's internals. */
#include "api/join.h"

int mg_join_describe(MPI_Request request, mg_persistent *found)
{
    (void)request, (void)found;
    return MG_FAIL(MPI_ERR_UNSUPPORTED_OPERATION,
                   "only the patched MPICH can look into a request: use MPIX_GpuSend_init and "
                   "MPIX_GpuRecv_init, or build it with maint/build-mpich");
}

bool mg_join_is_running(void)
{
    return false;
}

void mg_join_at_end(void (*function)(void))
{
    (void)function;
}
