#include "mpich/rma/windows.h"

#include <stdlib.h>

#include "api/call.h"
#include "cxl/launch.h"
#include "mpich/insides.h"
#include "util/bootstrap.h"
#include "util/log.h"
#include "util/map.h"
#include "util/pause.h"

enum { CALLS_PER_POLL = 31 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER, arena_lock = PTHREAD_MUTEX_INITIALIZER;
static mg_map windows;
static atomic_size_t window_count;
static mg_arena *arena;
static size_t arena_users;

mg_pooled *mg_pooled_find(MPI_Win handle)
{
    if (!atomic_load_explicit(&window_count, memory_order_relaxed) || !handle)
        return NULL;
    pthread_mutex_lock(&lock);
    const mg_value *found = mg_map_find(&windows, (uint32_t)handle);
    mg_pooled *self = found ? found->pointer : NULL;
    pthread_mutex_unlock(&lock);
    return self;
}

static int make_error(const char *call, int status, bool fatal)
{
    const int code = mg_mpich_error(status, call);
    mg_message_set("%s: %s", call, mg_message());
    if (fatal)
        mg_log_fatal(mg_message());
    return code;
}

int mg_pooled_raise(const mg_pooled *self, const char *call, int status)
{
    if (status == MPI_SUCCESS)
        return MPI_SUCCESS;
    MPI_Errhandler handler;
    PMPI_Win_get_errhandler(self->handle, &handler);
    const int code = make_error(call, status, mg_errhandler_is_fatal(handler));
    PMPI_Win_call_errhandler(self->handle, code);
    return code;
}

static int register_window(mg_pooled *self)
{
    const bool coherent = self->memory.arena->medium.lines.coherent;
    self->comm = mg_mpich_relabel(self->handle, MPI_WIN_FLAVOR_ALLOCATE,
                                  coherent ? MPI_WIN_UNIFIED : MPI_WIN_SEPARATE);
    pthread_mutex_lock(&lock);
    const int status = mg_map_add(&windows, (uint32_t)self->handle, (mg_value){self});
    window_count = windows.count;
    pthread_mutex_unlock(&lock);
    return status;
}

/* The flavour is changed back, since MPICH would free the memory of a window that it had
 * allocated. */
static void unregister_window(const mg_pooled *self)
{
    mg_mpich_relabel(self->handle, MPI_WIN_FLAVOR_CREATE, MPI_WIN_UNIFIED);
    pthread_mutex_lock(&lock);
    if (mg_map_find(&windows, (uint32_t)self->handle))
        mg_map_remove(&windows, (uint32_t)self->handle);
    window_count = windows.count;
    if (!windows.count)
        mg_map_destroy(&windows);
    pthread_mutex_unlock(&lock);
}

static void make_progress(const mg_pooled *self)
{
    int found;
    PMPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, self->comm, &found, MPI_STATUS_IGNORE);
}

void mg_pooled_poll(const mg_pooled *self)
{
    static _Thread_local unsigned calls;
    if (++calls % CALLS_PER_POLL == 0)
        make_progress(self);
}

/* The lock's holder may be waiting for a message from this rank. */
static void pause_for_lock(void *context, uint32_t polls)
{
    make_progress(context);
    mg_pause(polls);
}

static int open_memory(mg_pooled *self, int rank, int size, const uint64_t bytes[], uint64_t id)
{
    pthread_mutex_lock(&arena_lock);
    int status = arena_users ? MPI_SUCCESS : mg_arena_open(NULL, &arena);
    arena_users += status == MPI_SUCCESS;
    pthread_mutex_unlock(&arena_lock);
    if (status == MPI_SUCCESS)
        status = mg_window_open(&self->memory, arena, rank, size, bytes, id);
    self->memory.pause = pause_for_lock;
    self->memory.context = self;
    return status;
}

static void destroy(mg_pooled *self)
{
    if (self && self->memory.arena) {
        mg_window_close(&self->memory);
        pthread_mutex_lock(&arena_lock);
        if (!--arena_users)
            mg_arena_close(arena);
        pthread_mutex_unlock(&arena_lock);
    }
    if (self) {
        free(self->units);
        free(self->locked);
    }
    free(self);
}

/* After the last agreement, every rank has cleared its lock tickets. */
static int share_memory(mg_pooled *self, mg_bootstrap *bootstrap, uint64_t own_bytes, MPI_Aint unit)
{
    int rank, size;
    PMPI_Comm_rank(bootstrap->comm, &rank);
    PMPI_Comm_size(bootstrap->comm, &size);
    uint64_t *bytes = calloc((size_t)size, sizeof *bytes);
    const bool has_room = bytes && self && (self->units = calloc((size_t)size, sizeof unit)) &&
                          (self->locked = calloc((size_t)size, sizeof *self->locked));
    int status = mg_bootstrap_agree(bootstrap, has_room ? MPI_SUCCESS : MG_NO_MEMORY());
    if (status == MPI_SUCCESS)
        status = mg_bootstrap_allgather(bootstrap, &own_bytes, sizeof own_bytes, bytes);
    if (status == MPI_SUCCESS)
        status = mg_bootstrap_allgather(bootstrap, &unit, sizeof unit, self->units);
    if (status == MPI_SUCCESS)
        status = mg_bootstrap_agree(bootstrap,
                                    rank ? MPI_SUCCESS : open_memory(self, 0, size, bytes, 0));
    if (status == MPI_SUCCESS) {
        uint64_t id = self->memory.object.id;
        PMPI_Bcast(&id, 1, MPI_UINT64_T, 0, bootstrap->comm);
        status = mg_bootstrap_agree(bootstrap,
                                    rank ? open_memory(self, rank, size, bytes, id) : MPI_SUCCESS);
    }
    free(bytes);
    return status;
}

static bool wants_more_than_a_page(MPI_Info info)
{
    char text[32];
    int found = false;
    if (info != MPI_INFO_NULL)
        PMPI_Info_get(info, "mpi_minimum_memory_alignment", sizeof text - 1, text, &found);
    return found && strtoull(text, NULL, 10) > MG_POOL_PAGE;
}

static int raise_on(MPI_Comm comm, int status)
{
    const int code = make_error("MPI_Win_allocate", status, mg_errors_are_fatal(comm));
    PMPI_Comm_call_errhandler(comm, code);
    return code;
}

enum { LEFT_TO_MPICH = -1 };

static int allocate(MPI_Aint bytes, MPI_Aint unit, MPI_Info info, MPI_Comm comm, void *base,
                    MPI_Win *handle)
{
    mg_bootstrap bootstrap = {.comm = comm};
    int is_inter, pools = true;
    if (!mg_cxl_is_named(getenv("FI_PROVIDER")) || bytes < 0 || unit <= 0 || !base || !handle ||
        comm == MPI_COMM_NULL)
        return LEFT_TO_MPICH;
    MG_TRY(PMPI_Comm_test_inter(comm, &is_inter));
    if (is_inter)
        return LEFT_TO_MPICH;
    int status = mg_bootstrap_agree(
        &bootstrap, mg_cxl_choice("MPIX_CXL_WINDOWS", (const char *[]){"off", "on", NULL}, &pools));
    pools = pools && !wants_more_than_a_page(info);
    if (status == MPI_SUCCESS)
        status = mg_bootstrap_min(&bootstrap, &pools);
    if (status != MPI_SUCCESS || !pools)
        return status != MPI_SUCCESS ? raise_on(comm, status) : LEFT_TO_MPICH;

    mg_pooled *self = calloc(1, sizeof *self);
    if ((status = share_memory(self, &bootstrap, (uint64_t)bytes, unit)) != MPI_SUCCESS) {
        destroy(self);
        return raise_on(comm, status);
    }
    void *start = bytes ? mg_window_base(&self->memory) : NULL;
    int code = PMPI_Win_create_c(start, bytes, unit, info, comm, &self->handle);
    if (code == MPI_SUCCESS &&
        (status = mg_bootstrap_agree(&bootstrap, register_window(self))) != MPI_SUCCESS) {
        unregister_window(self);
        PMPI_Win_free(&self->handle);
        code = raise_on(comm, status);
    }
    if (code != MPI_SUCCESS) {
        destroy(self);
        return code;
    }
    memcpy(base, &start, sizeof start);
    *handle = self->handle;
    return MPI_SUCCESS;
}

MG_STAND_IN(Win_allocate)
int PMPI_Win_allocate(MPI_Aint size, int disp_unit, MPI_Info info, MPI_Comm comm, void *baseptr,
                      MPI_Win *win)
{
    const int code = allocate(size, disp_unit, info, comm, baseptr, win);
    return code != LEFT_TO_MPICH ? code
                                 : mg_stock_Win_allocate(size, disp_unit, info, comm, baseptr, win);
}

MG_STAND_IN(Win_allocate_c)
int PMPI_Win_allocate_c(MPI_Aint size, MPI_Aint disp_unit, MPI_Info info, MPI_Comm comm,
                        void *baseptr, MPI_Win *win)
{
    const int code = allocate(size, disp_unit, info, comm, baseptr, win);
    return code != LEFT_TO_MPICH
               ? code
               : mg_stock_Win_allocate_c(size, disp_unit, info, comm, baseptr, win);
}

/* Unregister first, since another thread may get the handle as soon as MPICH has freed it. The
 * pages stay until the last rank has released them. */
MG_STAND_IN(Win_free)
int PMPI_Win_free(MPI_Win *win)
{
    mg_pooled *self = win ? mg_pooled_find(*win) : NULL;
    if (!self)
        return mg_stock_Win_free(win);
    unregister_window(self);
    const int code = mg_stock_Win_free(win);
    if (code == MPI_SUCCESS)
        destroy(self);
    else
        register_window(self);
    return code;
}

/* Programs often fill a new window by plain stores, followed only by a barrier. The separate model
 * does not allow that, but we flush anyway: a dirty line would be written back over a later put. */
MG_STAND_IN(Barrier)
int PMPI_Barrier(MPI_Comm comm)
{
    if (atomic_load_explicit(&window_count, memory_order_relaxed)) {
        size_t cursor = 0;
        pthread_mutex_lock(&lock);
        for (const mg_value *each; (each = mg_map_next(&windows, &cursor));)
            if (!((mg_pooled *)each->pointer)->has_synced)
                mg_window_sync(&((mg_pooled *)each->pointer)->memory, "barrier");
        pthread_mutex_unlock(&lock);
    }
    return mg_stock_Barrier(comm);
}
