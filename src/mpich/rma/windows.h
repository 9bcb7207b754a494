/* MPI_Win_allocate's windows in the CXL pool. Each is a window of MPICH's over the rank's segment.
 * That checks the arguments and keeps the epochs, but moves no data and takes no lock.
 *
 * These files stand in for some of MPICH's public calls. graft.mk renames each that they use. */
#ifndef MG_MPICH_RMA_WINDOWS_H
#define MG_MPICH_RMA_WINDOWS_H

#include <stdatomic.h>

#include "cxl/window.h"

/* Declares MPICH's own call as mg_stock_NAME, and makes MPI_NAME the PMPI_NAME that follows. */
#define MG_STAND_IN(name)                                                                          \
    extern __typeof__(PMPI_##name) mg_stock_##name;                                                \
    extern __typeof__(PMPI_##name) MPI_##name __attribute__((weak, alias("PMPI_" #name)));

enum mg_locking { MG_UNLOCKED, MG_LOCKED_BY_PROMISE, MG_LOCKED_BY_TICKET };

typedef struct mg_pooled {
    mg_window memory;
    MPI_Win handle;
    MPI_Comm comm;
    MPI_Aint *units;         /* of each rank's displacements */
    enum mg_locking *locked; /* each rank, by this one */
    atomic_int locks;
    atomic_bool has_settled; /* in a synchronising call */
} mg_pooled;

/* Null for any other window, or handle. */
mg_pooled *mg_pooled_find(MPI_Win handle);
/* Now and then makes the progress that a program which spins on a window counts on. */
void mg_pooled_poll(const mg_pooled *self);
/* Gives an error class, with the thread's message, to the window's handler. */
int mg_pooled_raise(const mg_pooled *self, const char *call, int status);

#endif
