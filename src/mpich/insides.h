/* What windows in the pool need of MPICH beyond its public calls. */
#ifndef MG_MPICH_INSIDES_H
#define MG_MPICH_INSIDES_H

#include <mpi.h>
#include <stdbool.h>
#include <sys/uio.h>

/* Sets what MPI_WIN_CREATE_FLAVOR and MPI_WIN_MODEL say. Returns the window's own communicator. */
MPI_Comm mg_mpich_relabel(MPI_Win window, int flavor, int model);
/* An error code of that class, with the thread's message. */
int mg_mpich_error(int error_class, const char *call);
bool mg_mpich_is_on_gpu(const void *address);

/* Whether any count of it is one run of bytes. */
bool mg_mpich_is_run(MPI_Datatype type);
/* Of a type that is not: its first runs, as offsets. Returns their number, or 0 after an error. */
MPI_Aint mg_mpich_list_runs(MPI_Aint start, MPI_Aint count, MPI_Datatype type, struct iovec runs[],
                            MPI_Aint most);
/* The predefined type that all of it is made of, or MPI_DATATYPE_NULL. */
MPI_Datatype mg_mpich_element(MPI_Datatype type);

#endif
