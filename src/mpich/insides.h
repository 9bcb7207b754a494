/* The MPICH internals that files which are compiled without its flags need. */
#ifndef MG_MPICH_INSIDES_H
#define MG_MPICH_INSIDES_H

#include <mpi.h>
#include <stdbool.h>
#include <sys/uio.h>

/* Sets the attributes MPI_WIN_CREATE_FLAVOR and MPI_WIN_MODEL. Returns the window's
 * communicator. */
MPI_Comm mg_mpich_relabel(MPI_Win window, int flavor, int model);
/* Returns an error code of that class, with the thread's message. */
int mg_mpich_error(int error_class, const char *call);
/* Ends the job with the thread's message, unless `status` is MPI_SUCCESS, which it returns. */
int mg_mpich_require(int status);
bool mg_mpich_is_on_gpu(const void *address);
/* Reads what MPIX_Info_set_hex has written. Returns false if that is not so many bytes. */
bool mg_mpich_decode_hex(const char *text, void *value, size_t bytes);
/* Returns the handle by which MPICH's internal functions know a valid type. */
MPI_Datatype mg_mpich_internal_type(MPI_Datatype type);

/* True if any count of this type is contiguous. */
bool mg_mpich_is_run(MPI_Datatype type);
/* Lists the first `most` blocks of a non-contiguous type, as offsets. Returns their number, or 0
 * after an error. */
MPI_Aint mg_mpich_list_runs(MPI_Aint start, MPI_Aint count, MPI_Datatype type, struct iovec runs[],
                            MPI_Aint most);
/* Returns the one predefined type that the type is made of, or MPI_DATATYPE_NULL. */
MPI_Datatype mg_mpich_element(MPI_Datatype type);

#endif
