/* The public datatypes. */
#include "api/call.h"
#include "api/join.h"
#include "core/datatype/half.h"
#include "core/datatype/rows.h"
#include "core/queue/registry.h"

/* The library frees its datatypes when MPI ends. Returns false if MPI is not running. */
static bool watch_for_the_end(void)
{
    if (!mg_mpi_is_running())
        return false;
    mg_registry_watch_for_the_end();
    mg_join_at_end(mg_queues_end);
    return true;
}

static MPI_Datatype half_type(enum mg_number_kind kind)
{
    return watch_for_the_end() ? mg_half_type(kind) : MPI_DATATYPE_NULL;
}

MPI_Datatype MPIX_GpuType_float16(void)
{
    return half_type(MG_FLOAT16);
}

MPI_Datatype MPIX_GpuType_bfloat16(void)
{
    return half_type(MG_BFLOAT16);
}

static int acquire_row(const mg_strided_array *array, bool is_written, MPI_Datatype item,
                       MPI_Datatype *row, MPI_Count *items)
{
    MG_TRY(mg_check_pointer(row, "row"));
    *row = MPI_DATATYPE_NULL;
    MG_TRY(mg_check_pointer(items, "items"));
    MG_TRY(mg_check_count(array->ndims, array->extents, "extents"));
    MG_TRY(mg_check_count(array->ndims, array->strides, "strides"));
    if (!watch_for_the_end())
        return MG_FAIL(MPI_ERR_OTHER, "MPI is not running");
    return mg_row_acquire(array, is_written, item, row, items);
}

int MPIX_GpuType_acquire_row(int ndims, const MPI_Aint extents[], const MPI_Aint strides[],
                             MPI_Aint element_bytes, int is_written, MPI_Datatype item,
                             MPI_Datatype *row, MPI_Count *items)
{
    const mg_strided_array array = {ndims, extents, strides, element_bytes};
    return acquire_row(&array, is_written, item, row, items);
}

void MPIX_GpuType_release_row(MPI_Datatype row)
{
    if (row != MPI_DATATYPE_NULL)
        mg_row_release(row);
}
