/* This file is compiled with MPICH's own flags, as join.c is. */
#include "versions.h"

#include "insides.h"
#include "util/error.h"
#include "util/log.h"

MPI_Comm mg_mpich_relabel(MPI_Win window, int flavor, int model)
{
    MPIR_Win *inside;
    MPIR_Win_get_ptr(window, inside);
    inside->create_flavor = flavor;
    inside->model = model;
    return inside->comm_ptr->handle;
}

int mg_mpich_error(int error_class, const char *call)
{
    return MPIR_Err_create_code(MPI_SUCCESS, MPIR_ERR_RECOVERABLE, call, 0, error_class, "**fail",
                                "%s", mg_message());
}

int mg_mpich_require(int status)
{
    if (status != MPI_SUCCESS) {
        mg_log_fatal(mg_message());
        MPID_Abort(NULL, MPI_SUCCESS, status, mg_message());
    }
    return status;
}

bool mg_mpich_decode_hex(const char *text, void *value, size_t bytes)
{
#ifdef MPIX_STREAM_NULL
    return MPIR_Info_decode_hex(text, value, (int)bytes) == MPI_SUCCESS;
#else
    if (strlen(text) != 2 * bytes || text[strspn(text, "0123456789abcdefABCDEF")])
        return false;
    for (size_t i = 0; i < bytes; i++)
        sscanf(text + 2 * i, "%2hhx", (unsigned char *)value + i);
    return true;
#endif
}

MPI_Datatype mg_mpich_internal_type(MPI_Datatype type)
{
#ifdef MPIR_DATATYPE_REPLACE_BUILTIN
    MPIR_DATATYPE_REPLACE_BUILTIN(type);
#endif
    return type;
}

bool mg_mpich_is_on_gpu(const void *address)
{
    return MPIR_GPU_query_pointer_is_dev(address);
}

bool mg_mpich_is_run(MPI_Datatype type)
{
    int is_run;
    MPIR_Datatype_is_contig(type, &is_run);
    return is_run;
}

MPI_Aint mg_mpich_list_runs(MPI_Aint start, MPI_Aint count, MPI_Datatype type, struct iovec runs[],
                            MPI_Aint most)
{
    MPI_Aint found = 0;
    return MPIR_Typerep_to_iov_offset((void *)start, count, type, 0, runs, most, &found) ? 0
                                                                                         : found;
}

MPI_Datatype mg_mpich_element(MPI_Datatype type)
{
    MPIR_Datatype *inside;
    if (HANDLE_IS_BUILTIN(type))
        return type;
    MPIR_Datatype_get_ptr(type, inside);
    const int made_by = inside->contents ? inside->contents->combiner : MPI_COMBINER_NAMED;
    const bool is_f90 = made_by == MPI_COMBINER_F90_REAL || made_by == MPI_COMBINER_F90_COMPLEX ||
                        made_by == MPI_COMBINER_F90_INTEGER;
    const MPI_Datatype basic = mg_mpich_public_type(inside->basic_type);
    return MPIR_DATATYPE_IS_PREDEFINED(type) || (is_f90 && basic == MPI_DATATYPE_NULL) ? type
                                                                                       : basic;
}
