/* MPI's one-sided calls on device memory, in the patched MPICH. Each rank accesses the next one. */
#include "device-memory.h"

enum { MOST_INTS = 1 << 17, ACCESSES = 10 };
enum epoch { FENCE, POST_AND_START, LOCK, LOCK_ALL, EPOCHS };
enum flavour { CREATED, DYNAMIC, ALLOCATED, FLAVOURS };

typedef struct window {
    MPI_Win handle;
    MPI_Aint place; /* of the next rank's memory */
    char *origin, *result;
    int count;
    MPI_Datatype origin_type, target_type;
} window;

static void make_access(const window *self, int which, MPI_Request *request)
{
    MPI_Win win = self->handle;
#define ORIGIN self->origin, self->count, self->origin_type
#define RESULT self->result, self->count, self->origin_type
#define TARGET next, self->place, self->count, self->target_type
    switch (which) {
    case 0:
        OK(MPI_Put(ORIGIN, TARGET, win));
        break;
    case 1:
        OK(MPI_Get(RESULT, TARGET, win));
        break;
    case 2:
        OK(MPI_Accumulate(ORIGIN, TARGET, MPI_SUM, win));
        break;
    case 3:
        OK(MPI_Get_accumulate(ORIGIN, RESULT, TARGET, MPI_MAX, win));
        break;
    case 4:
        OK(MPI_Fetch_and_op(self->origin, self->result, MPI_INT, next, self->place, MPI_SUM, win));
        break;
    case 5:
        /* The first swap fails, and leaves the value for the second to compare with. */
        OK(MPI_Compare_and_swap(self->origin, self->origin, self->result, MPI_INT, next,
                                self->place, win));
        if (request) {
            OK(MPI_Win_flush(next, win));
            OK(MPI_Compare_and_swap(self->origin, self->result, self->result + sizeof(int), MPI_INT,
                                    next, self->place, win));
        }
        break;
    case 6:
        OK(MPI_Rput(ORIGIN, TARGET, win, request));
        break;
    case 7:
        OK(MPI_Rget(RESULT, TARGET, win, request));
        break;
    case 8:
        OK(MPI_Raccumulate(ORIGIN, TARGET, MPI_REPLACE, win, request));
        break;
    default:
        OK(MPI_Rget_accumulate(ORIGIN, RESULT, TARGET, MPI_NO_OP, win, request));
    }
}

static MPI_Group group_of(int member)
{
    MPI_Group all, one;
    MPI_Comm_group(MPI_COMM_WORLD, &all);
    MPI_Group_incl(all, 1, &member, &one);
    MPI_Group_free(&all);
    return one;
}

static void run_epoch(const window *self, enum epoch epoch, int which)
{
    MPI_Win win = self->handle;
    MPI_Group origins = group_of(previous), targets = group_of(next);
    MPI_Request request = MPI_REQUEST_NULL;
    barrier();
    if (epoch == POST_AND_START)
        OK(MPI_Win_post(origins, 0, win));
    OK(epoch == FENCE            ? MPI_Win_fence(0, win)
       : epoch == POST_AND_START ? MPI_Win_start(targets, 0, win)
       : epoch == LOCK           ? MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, win)
                                 : MPI_Win_lock_all(0, win));
    make_access(self, which, epoch >= LOCK ? &request : NULL);
    harness_await(&request, MPI_STATUS_IGNORE);
    OK(epoch == FENCE            ? MPI_Win_fence(0, win)
       : epoch == POST_AND_START ? MPI_Win_complete(win)
       : epoch == LOCK           ? MPI_Win_unlock(next, win)
                                 : MPI_Win_unlock_all(win));
    if (epoch == POST_AND_START)
        OK(MPI_Win_wait(win));
    barrier();
    MPI_Group_free(&origins);
    MPI_Group_free(&targets);
}

static MPI_Datatype random_ints(trial *self)
{
    MPI_Datatype type = MPI_INT;
    if (draw(&self->seed, 2)) {
        MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &type);
        MPI_Type_commit(&type);
    }
    return type;
}

/* MPI's own memory for a window is the host's, so there only the origin's buffers may be a
 * device's. */
static void access_window(trial *self, int variant)
{
    const int which = variant % ACCESSES;
    const enum flavour flavour = variant / ACCESSES;
    window win = {.count = trial_size(self, MOST_INTS)};
    /* Across nodes, MPICH's MPI_Rput and MPI_Rget crash on scattered host memory. */
    win.origin_type = which == 6 || which == 7 ? MPI_INT : random_ints(self);
    win.target_type = random_ints(self);
    const size_t bytes = 2 * sizeof(int) * (size_t)win.count;
    char *memory = trial_buffer(self, bytes), *allocated = NULL;
    win.origin = trial_buffer(self, bytes);
    win.result = trial_buffer(self, bytes);
    OK(flavour == CREATED
           ? MPI_Win_create(memory, (MPI_Aint)bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win.handle)
       : flavour == DYNAMIC ? MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win.handle)
                            : MPI_Win_allocate((MPI_Aint)bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD,
                                               (void *)&allocated, &win.handle));
    if (flavour == DYNAMIC) {
        OK(MPI_Win_attach(win.handle, memory, (MPI_Aint)bytes));
        MPI_Get_address(memory, &win.place);
        OK(MPI_Sendrecv_replace(&win.place, 1, MPI_AINT, previous, 0, next, 0, MPI_COMM_WORLD,
                                MPI_STATUS_IGNORE));
    }
    if (allocated)
        device_copy(allocated, memory, bytes);
    run_epoch(&win, which > 5 ? LOCK + draw(&self->seed, 2) : draw(&self->seed, EPOCHS), which);
    if (allocated)
        device_copy(memory, allocated, bytes);
    if (flavour == DYNAMIC)
        OK(MPI_Win_detach(win.handle, memory));
    OK(MPI_Win_free(&win.handle));
    if (win.origin_type != MPI_INT)
        MPI_Type_free(&win.origin_type);
    if (win.target_type != MPI_INT)
        MPI_Type_free(&win.target_type);
}

TEST(every_access_gives_what_host_memory_does)
{
    compare_with_host(access_window, ACCESSES * FLAVOURS);
}

GROUP(plain_windows, CASE(every_access_gives_what_host_memory_does));
