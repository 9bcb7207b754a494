/* Puts the windows of MPI_Win_allocate in the CXL pool.
 * Each is also an MPICH window over the rank's segment. MPICH checks the arguments and tracks the
 * epochs, but moves no data and takes no lock.
 *
 * The files here replace some of MPICH's public calls, and graft.mk renames the originals. */
#ifndef MG_MPICH_RMA_WINDOWS_H
#define MG_MPICH_RMA_WINDOWS_H

#include <stdatomic.h>

#include "cxl/window.h"
#include "mpich/stand_in.h"

enum mg_locking { MG_UNLOCKED, MG_LOCKED_NOCHECK, MG_LOCKED_BY_TICKET };

typedef struct mg_pooled {
    mg_window memory;
    MPI_Win handle;
    MPI_Comm comm;
    MPI_Aint *units;         /* each rank's displacement unit */
    enum mg_locking *locked; /* how this rank has locked each target */
    atomic_int locks;
    atomic_bool has_synced; /* a synchronisation call has flushed the segment */
} mg_pooled;

/* Returns null unless the handle is a window in the pool. */
mg_pooled *mg_pooled_find(MPI_Win handle);
/* Drives MPI's progress every so many calls, since a program that spins on a window relies on
 * it. */
void mg_pooled_poll(const mg_pooled *self);
/* Raises an error class, with the thread's message, through the window's error handler. */
int mg_pooled_raise(const mg_pooled *self, const char *call, int status);

#endif
