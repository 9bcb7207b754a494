/* Usage: mpiexec -n N windows [epochs | overrun | overfill]
 * A plain MPI program, for the patched MPICH over the pool. But for filling a new window, it keeps
 * to the separate memory model. For each flush in src/mpich/ one of the epochs fails without it. */
#include <mpi.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/drain.h"

#define WORLD MPI_COMM_WORLD
#define CHECK(condition) check(condition, #condition, __LINE__)

enum { CELLS = 500, ROUNDS = 20 };

static int rank, size, next, previous;

static void check(bool holds, const char *text, int line)
{
    if (holds)
        return;
    printf("wrong on rank %d, in line %d: %s\n", rank, line, text);
    fflush(stdout);
    mg_drain(STDOUT_FILENO, MG_DRAIN_MS);
    MPI_Abort(WORLD, 1);
}

static MPI_Win allocate(MPI_Aint cells, int **base)
{
    MPI_Win window;
    MPI_Win_allocate(cells * (MPI_Aint)sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, base,
                     &window);
    return window;
}

static void put(int value, int target, MPI_Win window)
{
    static int kept;
    kept = value;
    MPI_Put(&kept, 1, MPI_INT, target, 0, 1, MPI_INT, window);
}

/* A flush after the fence would come too late: rank 1 takes long over it, and on one core the first
 * rank to leave the fence reads from one that has not left. */
static void fences(void)
{
    enum { MANY = 1 << 20 };
    int *base, got = 0;
    MPI_Win window = allocate(rank == 1 ? MANY : 1, &base);
    for (int round = 1; round <= ROUNDS; round++) {
        base[rank == 1 ? MANY - 1 : 0] = round;
        MPI_Win_fence(0, window);
        MPI_Get(&got, 1, MPI_INT, next, next == 1 ? MANY - 1 : 0, 1, MPI_INT, window);
        MPI_Win_fence(MPI_MODE_NOSTORE, window);
        CHECK(got == round);
        put(-round, next, window);
        MPI_Win_fence(MPI_MODE_NOSTORE, window);
        CHECK(base[0] == -round);
    }
    MPI_Win_free(&window);
}

static void exposures(void)
{
    MPI_Group all, origin, target;
    int *base, got = 0;
    MPI_Win window = allocate(2, &base);
    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, 1, &previous, &origin);
    MPI_Group_incl(all, 1, &next, &target);
    for (int round = 1; round <= ROUNDS; round++) {
        base[1] = round;
        MPI_Win_post(origin, 0, window);
        MPI_Win_start(target, 0, window);
        put(-round, next, window);
        MPI_Get(&got, 1, MPI_INT, next, 1, 1, MPI_INT, window);
        MPI_Win_complete(window);
        if (round % 2)
            MPI_Win_wait(window);
        for (int ended = round % 2; !ended;)
            MPI_Win_test(window, &ended);
        CHECK(got == round && base[0] == -round);
    }
    MPI_Group_free(&all);
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
    MPI_Win_free(&window);
}

static void locks(void)
{
    int *base, got = 0;
    MPI_Win window = allocate(1, &base);
    base[0] = 4;
    MPI_Barrier(WORLD);
    if (rank == 0) {
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window);
        put(5, 1, window);
        MPI_Win_unlock(1, window);
    }
    MPI_Barrier(WORLD);
    if (rank == 1) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
        CHECK(base[0]++ == 5);
        MPI_Win_unlock(1, window);
    }
    MPI_Barrier(WORLD);
    if (rank == 0) {
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window);
        MPI_Get(&got, 1, MPI_INT, 1, 0, 1, MPI_INT, window);
        MPI_Win_flush(1, window);
        put(8, 1, window);
        MPI_Win_unlock(1, window);
        CHECK(got == 6);
    }
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, window);
    /* A late barrier may have brought in the 5, but barriers flush only a new window. */
    CHECK(rank != 1 || base[0] == 8);
    MPI_Barrier(WORLD);
    put(7, next, window);
    MPI_Win_flush(next, window);
    MPI_Barrier(WORLD);
    MPI_Win_sync(window);
    CHECK(base[0] == 7);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

static void add_three_ways(MPI_Win window)
{
    const int one = 1;
    int seen, guess = 0;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    MPI_Get(&seen, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
    MPI_Win_flush(0, window);
    put(seen + 1, 0, window);
    MPI_Win_unlock(0, window);
    MPI_Win_lock_all(0, window);
    MPI_Fetch_and_op(&one, &seen, MPI_INT, 0, 1, MPI_SUM, window);
    MPI_Win_flush(0, window);
    for (seen = 0;; guess = seen) {
        const int more = guess + 1;
        MPI_Compare_and_swap(&more, &guess, &seen, MPI_INT, 0, 2, window);
        MPI_Win_flush(0, window);
        if (seen == guess)
            break;
    }
    MPI_Win_unlock_all(window);
}

static void counters(void)
{
    int *base;
    MPI_Win window = allocate(rank ? 0 : 3, &base);
    for (int i = 0; i < 300; i++)
        add_three_ways(window);
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, window);
    for (int i = 0; !rank && i < 3; i++)
        CHECK(base[i] == 300 * size);
    MPI_Win_unlock(rank, window);
    MPI_Win_free(&window);
}

/* Twelve of `element`, as one item or several. */
static MPI_Datatype draw_type(unsigned *seed, MPI_Datatype element, int *count)
{
    MPI_Datatype type;
    const int way = rand_r(seed) % 3;
    *count = way == 0 ? 4 : way;
    if (way == 0)
        MPI_Type_contiguous(3, element, &type);
    else if (way == 1)
        MPI_Type_vector(6, 2, 2 + rand_r(seed) % 4, element, &type);
    else
        MPI_Type_indexed(3, (int[]){1, 2, 3}, (int[]){9, 6, 1}, element, &type);
    MPI_Type_commit(&type);
    return type;
}

static void access_at_random(unsigned seed, MPI_Win window, int result[CELLS])
{
    const bool pairs = rand_r(&seed) % 4 == 0;
    const MPI_Op ops[] = {pairs ? MPI_MAXLOC : MPI_SUM, pairs ? MPI_MINLOC : MPI_BXOR, MPI_REPLACE,
                          MPI_NO_OP};
    const int call = rand_r(&seed) % 4, at = rand_r(&seed) % 300;
    const MPI_Op op = ops[rand_r(&seed) % (call == 2 ? 3 : 4)];
    int source[CELLS], counts[3];
    MPI_Datatype types[3];
    for (int i = 0; i < CELLS; i++)
        source[i] = rand_r(&seed) % 1000;
    for (int i = 0; i < 3; i++)
        types[i] = draw_type(&seed, pairs ? MPI_SHORT_INT : MPI_INT, &counts[i]);
    MPI_Win_fence(0, window);
    if (call == 0)
        MPI_Put(source, counts[0], types[0], next, at, counts[1], types[1], window);
    else if (call == 1)
        MPI_Get(result, counts[0], types[0], next, at, counts[1], types[1], window);
    else if (call == 2)
        MPI_Accumulate(source, counts[0], types[0], next, at, counts[1], types[1], op, window);
    else
        MPI_Get_accumulate(source, counts[0], types[0], result, counts[2], types[2], next, at,
                           counts[1], types[1], op, window);
    MPI_Win_fence(0, window);
    for (int i = 0; i < 3; i++)
        MPI_Type_free(&types[i]);
}

/* MPICH's own window is the reference. Its memory is not in the pool. */
static void twins(void)
{
    static int plain[CELLS], results[2][CELLS];
    int *base;
    MPI_Win windows[2] = {allocate(CELLS, &base)};
    MPI_Win_create(plain, sizeof plain, sizeof(int), MPI_INFO_NULL, WORLD, &windows[1]);
    for (unsigned step = 1; step <= 200; step++) {
        for (int i = 0; i < 2; i++)
            access_at_random(step * 1009 + (unsigned)rank, windows[i], results[i]);
        CHECK(!memcmp(base, plain, sizeof plain) && !memcmp(results[0], results[1], sizeof plain));
    }
    MPI_Win_free(&windows[0]);
    MPI_Win_free(&windows[1]);
}

static int look(int way, const int *base, MPI_Win window)
{
    MPI_Request request;
    int got = 0;
    if (way == 0) {
        MPI_Fetch_and_op(NULL, &got, MPI_INT, 0, 0, MPI_NO_OP, window);
        MPI_Win_flush(0, window);
    } else if (way == 1) {
        MPI_Rget_accumulate(NULL, 0, MPI_INT, &got, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_NO_OP, window,
                            &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        MPI_Win_sync(window);
        got = *base;
    }
    return got;
}

static void a_short_origin(void)
{
    int *base, got[3];
    MPI_Win window = allocate(3, &base);
    memcpy(base, (int[]){1, 2, 3}, sizeof got);
    for (int step = 0; step < 2; step++) {
        MPI_Win_fence(0, window);
        MPI_Get_accumulate((int[]){10, 10}, 2 - step, MPI_INT, got, 3, MPI_INT, next, 0, 3, MPI_INT,
                           step ? MPI_REPLACE : MPI_SUM, window);
    }
    MPI_Win_fence(0, window);
    CHECK(got[0] == 11 && got[2] == 3 && base[0] == 10 && base[1] == 12 && base[2] == 3);
    MPI_Win_free(&window);
}

/* Rank 1 puts only once rank 0's long message has come, and rank 0 makes no call for that. */
static void progress_while_spinning(int way)
{
    static char message[1 << 20];
    int *base, got = 0;
    MPI_Request request;
    MPI_Win window = allocate(1, &base);
    MPI_Win_lock_all(0, window);
    if (rank == 0) {
        MPI_Isend(message, sizeof message, MPI_BYTE, 1, 0, WORLD, &request);
        while (!got)
            got = look(way, base, window);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(got == 1);
    } else if (rank == 1) {
        MPI_Recv(message, sizeof message, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Accumulate(&rank, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_REPLACE, window);
    }
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

static bool is_stopped(int process)
{
    char path[32], text[512] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", process);
    FILE *file = fopen(path, "re");
    CHECK(file && fgets(text, sizeof text, file) && !fclose(file));
    return strstr(text, ") T ") != NULL;
}

static void a_stopped_target(void)
{
    int *base, process = getpid(), before = 0;
    MPI_Win window = allocate(1, &base);
    MPI_Bcast(&process, 1, MPI_INT, 1, WORLD);
    MPI_Barrier(WORLD);
    if (rank == 1)
        raise(SIGSTOP);
    while (rank == 0 && !is_stopped(process))
        usleep(1000);
    if (rank == 0) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
        put(4, 1, window);
        MPI_Win_flush(1, window);
        MPI_Fetch_and_op(&process, &before, MPI_INT, 1, 0, MPI_SUM, window);
        MPI_Win_unlock(1, window);
        CHECK(before == 4 && is_stopped(process) && !kill(process, SIGCONT));
    }
    MPI_Win_fence(0, window);
    CHECK(rank != 1 || base[0] == 4 + process);
    MPI_Win_free(&window);
}

static bool is_error(int code, int wanted, const char *words)
{
    char text[MPI_MAX_ERROR_STRING];
    int found, length;
    MPI_Error_class(code, &found);
    MPI_Error_string(code, text, &length);
    return found == wanted && strstr(text, words);
}

static void mistakes(void)
{
    int *base, *flavor, found, two[2] = {1, 1};
    MPI_Win window;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK(is_error(
        MPI_Win_allocate(rank ? 0 : (MPI_Aint)1 << 40, 1, MPI_INFO_NULL, WORLD, &base, &window),
        MPI_ERR_NO_MEM, "is full"));
    window = allocate(2, &base);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    CHECK(is_error(MPI_Put(two, 1, MPI_INT, next, 0, 1, MPI_INT, window), MPI_ERR_RMA_SYNC, ""));
    CHECK(is_error(MPI_Win_unlock(next, window), MPI_ERR_RMA_SYNC, ""));
    CHECK(is_error(MPI_Win_flush(next, window), MPI_ERR_RMA_SYNC, ""));
    CHECK(is_error(MPI_Win_flush_all(window), MPI_ERR_RMA_SYNC, ""));
    MPI_Win_lock_all(0, window);
    CHECK(is_error(MPI_Put(two, 2, MPI_INT, next, 1, 2, MPI_INT, window), MPI_ERR_RMA_RANGE,
                   "outside the 8 bytes"));
    CHECK(is_error(MPI_Get(two, 1, MPI_INT, next, (MPI_Aint)1 << 62, 1, MPI_INT, window),
                   MPI_ERR_RMA_RANGE, "outside"));
    CHECK(is_error(MPI_Put(two, 2, MPI_INT, next, 0, 1, MPI_INT, window), MPI_ERR_TRUNCATE,
                   "do not fit"));
    CHECK(is_error(MPI_Put(two, 1, MPI_INT, size, 0, 1, MPI_INT, window), MPI_ERR_RANK, ""));
    CHECK(is_error(MPI_Put(two, -1, MPI_INT, next, 0, 1, MPI_INT, window), MPI_ERR_COUNT, ""));
    CHECK(is_error(MPI_Put(two, 1, MPI_INT, next, 0, 1, MPI_DATATYPE_NULL, window), MPI_ERR_TYPE,
                   ""));
    CHECK(is_error(MPI_Accumulate(two, 1, MPI_FLOAT, next, 0, 1, MPI_FLOAT, MPI_BXOR, window),
                   MPI_ERR_OP, ""));
    CHECK(is_error(MPI_Win_free(&window), MPI_ERR_RMA_SYNC, ""));
    MPI_Win_unlock_all(window);
    MPI_Win_fence(0, window);
    MPI_Win_get_attr(window, MPI_WIN_CREATE_FLAVOR, &flavor, &found);
    CHECK(found && *flavor == MPI_WIN_FLAVOR_ALLOCATE && !base[0] && !base[1]);
    MPI_Win_free(&window);
}

/* Under the default handler, which ends the job. */
static void a_fatal_mistake(bool overfills)
{
    int *base;
    MPI_Win window = allocate(overfills ? (MPI_Aint)1 << 38 : 1, &base);
    MPI_Win_lock_all(0, window);
    MPI_Put(&rank, 1, MPI_INT, next, 1, 1, MPI_INT, window);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    if (argc > 1 && strcmp(argv[1], "epochs") != 0)
        a_fatal_mistake(!strcmp(argv[1], "overfill"));
    fences();
    exposures();
    locks();
    if (argc == 1) {
        counters();
        twins();
        a_short_origin();
        for (int way = 0; way < 3; way++)
            progress_while_spinning(way);
        a_stopped_target();
        mistakes();
    }
    MPI_Barrier(WORLD);
    if (rank == 0)
        puts("all is right");
    return MPI_Finalize();
}
