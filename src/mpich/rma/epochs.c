/* Replaces MPI's RMA synchronisation calls for windows in the pool.
 * An access is complete when it returns. So these calls only lock and post, and synchronise the
 * owner's cache with the pool where MPI's separate memory model requires it. */
#include "mpich/rma/windows.h"

static int sync_window(mg_pooled *self, const char *site, int code)
{
    if (!self || code != MPI_SUCCESS)
        return code;
    mg_window_sync(&self->memory, site);
    self->has_synced = true;
    mg_pooled_poll(self);
    return code;
}

MG_STAND_IN(Win_fence)
int PMPI_Win_fence(int modes, MPI_Win win)
{
    mg_pooled *self = mg_pooled_find(win);
    if (!(modes & MPI_MODE_NOSTORE))
        sync_window(self, "fence out", MPI_SUCCESS);
    return sync_window(self, "fence in", mg_stock_Win_fence(modes, win));
}

static void with_each(mg_pooled *self, MPI_Group group, void (*act)(mg_window *, int))
{
    MPI_Group all;
    int size;
    PMPI_Win_get_group(self->handle, &all);
    PMPI_Group_size(group, &size);
    for (int member = 0, rank; member < size; member++) {
        PMPI_Group_translate_ranks(group, 1, &member, all, &rank);
        if (rank != MPI_UNDEFINED)
            act(&self->memory, rank);
    }
    PMPI_Group_free(&all);
}

/* With MPI_MODE_NOCHECK, MPICH does not wait for the other side, and our posts do instead. MPICH
 * counts posts from all ranks together, so its MPI_Win_start could return on a later epoch's
 * post. */
static int unchecked(const mg_pooled *self, int modes)
{
    return self ? modes | MPI_MODE_NOCHECK : modes;
}

MG_STAND_IN(Win_post)
int PMPI_Win_post(MPI_Group group, int modes, MPI_Win win)
{
    mg_pooled *self = mg_pooled_find(win);
    const int code = mg_stock_Win_post(group, unchecked(self, modes), win);
    if (!(modes & MPI_MODE_NOSTORE))
        sync_window(self, "post", code);
    if (self && code == MPI_SUCCESS && !(modes & MPI_MODE_NOCHECK))
        with_each(self, group, mg_window_post);
    return code;
}

MG_STAND_IN(Win_start)
int PMPI_Win_start(MPI_Group group, int modes, MPI_Win win)
{
    mg_pooled *self = mg_pooled_find(win);
    const int code = mg_stock_Win_start(group, unchecked(self, modes), win);
    if (self && code == MPI_SUCCESS && !(modes & MPI_MODE_NOCHECK))
        with_each(self, group, mg_window_await_post);
    return code;
}

MG_STAND_IN(Win_wait)
int PMPI_Win_wait(MPI_Win win)
{
    return sync_window(mg_pooled_find(win), "wait", mg_stock_Win_wait(win));
}

MG_STAND_IN(Win_test)
int PMPI_Win_test(MPI_Win win, int *flag)
{
    const int code = mg_stock_Win_test(win, flag);
    return code == MPI_SUCCESS && *flag ? sync_window(mg_pooled_find(win), "test", code) : code;
}

MG_STAND_IN(Win_sync)
int PMPI_Win_sync(MPI_Win win)
{
    return sync_window(mg_pooled_find(win), "sync", mg_stock_Win_sync(win));
}

static void lock(mg_pooled *self, int first, int end, bool exclusive, int modes)
{
    for (int rank = first; rank < end; rank++) {
        self->locked[rank] = modes & MPI_MODE_NOCHECK ? MG_LOCKED_NOCHECK : MG_LOCKED_BY_TICKET;
        if (self->locked[rank] == MG_LOCKED_BY_TICKET)
            mg_window_lock(&self->memory, MG_LOCK_EPOCH, rank, exclusive);
    }
    self->locks++;
    sync_window(self, "lock", MPI_SUCCESS);
}

static void unlock(mg_pooled *self, int first, int end)
{
    sync_window(self, "unlock", MPI_SUCCESS);
    for (int rank = first; rank < end; rank++) {
        if (self->locked[rank] == MG_LOCKED_BY_TICKET)
            mg_window_unlock(&self->memory, MG_LOCK_EPOCH, rank);
        self->locked[rank] = MG_UNLOCKED;
    }
    self->locks--;
}

MG_STAND_IN(Win_lock)
int PMPI_Win_lock(int lock_type, int rank, int modes, MPI_Win win)
{
    mg_pooled *self = mg_pooled_find(win);
    const int code = mg_stock_Win_lock(lock_type, rank, unchecked(self, modes), win);
    if (self && code == MPI_SUCCESS && rank != MPI_PROC_NULL)
        lock(self, rank, rank + 1, lock_type == MPI_LOCK_EXCLUSIVE, modes);
    return code;
}

MG_STAND_IN(Win_lock_all)
int PMPI_Win_lock_all(int modes, MPI_Win win)
{
    mg_pooled *self = mg_pooled_find(win);
    const int code = mg_stock_Win_lock_all(unchecked(self, modes), win);
    if (self && code == MPI_SUCCESS)
        lock(self, 0, self->memory.size, false, modes);
    return code;
}

MG_STAND_IN(Win_unlock)
int PMPI_Win_unlock(int rank, MPI_Win win)
{
    mg_pooled *self = mg_pooled_find(win);
    const int code = mg_stock_Win_unlock(rank, win);
    if (self && code == MPI_SUCCESS && rank != MPI_PROC_NULL)
        unlock(self, rank, rank + 1);
    return code;
}

MG_STAND_IN(Win_unlock_all)
int PMPI_Win_unlock_all(MPI_Win win)
{
    mg_pooled *self = mg_pooled_find(win);
    const int code = mg_stock_Win_unlock_all(win);
    if (self && code == MPI_SUCCESS)
        unlock(self, 0, self->memory.size);
    return code;
}

/* A flush has nothing to wait for, so MPICH's own is called only to report errors. With no `rank`,
 * any lock will do. */
static bool can_skip(MPI_Win win, const int *rank)
{
    const mg_pooled *self = mg_pooled_find(win);
    if (!self)
        return false;
    mg_pooled_poll(self);
    return rank ? *rank >= 0 && *rank < self->memory.size && self->locked[*rank] : self->locks > 0;
}

MG_STAND_IN(Win_flush)
int PMPI_Win_flush(int rank, MPI_Win win)
{
    return can_skip(win, &rank) ? MPI_SUCCESS : mg_stock_Win_flush(rank, win);
}

MG_STAND_IN(Win_flush_local)
int PMPI_Win_flush_local(int rank, MPI_Win win)
{
    return can_skip(win, &rank) ? MPI_SUCCESS : mg_stock_Win_flush_local(rank, win);
}

MG_STAND_IN(Win_flush_all)
int PMPI_Win_flush_all(MPI_Win win)
{
    return can_skip(win, NULL) ? MPI_SUCCESS : mg_stock_Win_flush_all(win);
}

MG_STAND_IN(Win_flush_local_all)
int PMPI_Win_flush_local_all(MPI_Win win)
{
    return can_skip(win, NULL) ? MPI_SUCCESS : mg_stock_Win_flush_local_all(win);
}
