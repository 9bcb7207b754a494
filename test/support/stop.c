/* Runs enqueued work while all ranks are stopped by SIGSTOP. */
#include "stop.h"

#include "support.h"

#ifdef MG_WITH_GPU
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness/vendor.h"

enum { MOST_RANKS = 64, PAGE_BYTES = 4096, LIMIT_MS = 30000 };

int launch_gate_kernel(void *stream, const char *open);

typedef struct shared_page {
    char gate, finished[MOST_RANKS];
    pid_t pids[MOST_RANKS];
    char stat_paths[MOST_RANKS][32];
} shared_page;

static bool all_stopped(const volatile shared_page *shared)
{
    for (int i = 0; i < size; i++) {
        char text[512] = "";
        const int fd = open((const char *)shared->stat_paths[i], O_RDONLY);
        const bool known = fd >= 0 && read(fd, text, sizeof text - 1) > 0 && !close(fd);
        if (!known || !strstr(text, ") T "))
            return false;
    }
    return true;
}

static int count_finished(const volatile shared_page *shared)
{
    int count = 0;
    for (int i = 0; i < size; i++)
        count += shared->finished[i] != 0;
    return count;
}

static _Noreturn void supervise(int fd)
{
    volatile shared_page *shared =
        mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    for (int waited = 0; waited < LIMIT_MS && !all_stopped(shared); waited++)
        usleep(1000);
    usleep(50000); /* for their other threads */
    const bool held = all_stopped(shared) && count_finished(shared) == 0;
    shared->gate = 1;
    for (int waited = 0; waited < LIMIT_MS && count_finished(shared) < size; waited++)
        usleep(1000);
    const bool finished = count_finished(shared) == size && all_stopped(shared);
    for (int i = 0; i < size; i++)
        kill(shared->pids[i], SIGCONT);
    _exit(!held ? 2 : !finished);
}

static int open_shared_page(void)
{
    char path[64];
    const int own = rank == 0 ? memfd_create("shared_page", 0) : -1;
    assert_true(rank != 0 || !ftruncate(own, PAGE_BYTES));
    snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), own);
    MPI_Bcast(path, sizeof path, MPI_CHAR, 0, MPI_COMM_WORLD);
    return rank == 0 ? own : open(path, O_RDWR);
}

void run_while_stopped(void (*enqueue)(void *), void *context)
{
    assert_true(size <= MOST_RANKS);
    assert_true(info_is(QUEUE, next, "cpu_free", "true"));
    EXPECT_DATA();
    const int fd = open_shared_page();
    shared_page *shared = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    assert_int_equal(GPU(HostRegister)(shared, PAGE_BYTES, GPU(HostRegisterMapped)), GPU(Success));
    shared_page *mapped;
    assert_int_equal(GPU(HostGetDevicePointer)((void **)&mapped, shared, 0), GPU(Success));
    shared->pids[rank] = getpid();
    snprintf(shared->stat_paths[rank], sizeof *shared->stat_paths, "/proc/%d/stat", getpid());
    barrier();
    const pid_t child = rank == 0 ? fork() : -1;
    if (child == 0)
        supervise(fd);

    assert_int_equal(launch_gate_kernel(stream->stream, &mapped->gate), 0);
    enqueue(context);
    harness_step(stream, &mapped->finished[rank], &mapped->gate);
    (void)GPU(StreamQuery)(stream->stream);
    (void)GPU(GetLastError)();
    raise(SIGSTOP);

    int outcome = 0;
    if (rank == 0)
        assert_int_equal(waitpid(child, &outcome, 0), child);
    assert_int_equal(outcome, 0);
    EXPECT_DATA();
    barrier();
    (void)GPU(HostUnregister)(shared);
    munmap(shared, PAGE_BYTES);
    close(fd);
}
#else
void run_while_stopped(void (*enqueue)(void *), void *context)
{
    (void)enqueue, (void)context;
    fail_msg("this build has no GPU back end");
}
#endif
