/* The public datatypes. */
#include "api/call.h"
#include "api/join.h"
#include "core/datatype/half.h"
#include "core/queue/registry.h"

static MPI_Datatype half_type(enum mg_number_kind kind)
{
    if (!mg_mpi_is_running())
        return MPI_DATATYPE_NULL;
    mg_registry_watch_for_the_end();
    mg_join_at_end(mg_queues_end);
    return mg_half_type(kind);
}

MPI_Datatype MPIX_GpuType_float16(void)
{
    return half_type(MG_FLOAT16);
}

MPI_Datatype MPIX_GpuType_bfloat16(void)
{
    return half_type(MG_BFLOAT16);
}
