/* The process around a queue: its limits, its environment, and the children that it forks. */
#include <fcntl.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "footprint.h"
#include "log.h"

TEST(thousands_of_allocations_take_few_descriptors)
{
    enum { COUNT = 2000 };
    NEED(!on_gpu());
    const int before = count_descriptors();
    for (int i = 0; i < COUNT; i++) {
        char *memory = buffer(5000);
        assert_true(!memory[0] && !memory[4999]);
        memset(memory, 1, 5000);
    }
    assert_true(count_descriptors() <= before + 2);
}

static struct rlimit limit_files(rlim_t bytes)
{
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes, usual.rlim_max}), 0);
    return usual;
}

TEST(a_limit_on_the_size_of_files_is_named)
{
    NEED(!on_gpu() && !has_network() && !has_first_queue());
    char *memory;
    OK(MPIX_GpuQueue_free(&QUEUE));
    const struct rlimit usual = limit_files(5 * MIB);
    FAILS(MPIX_GpuQueue_create(MPI_COMM_WORLD, kind, NULL, MPI_INFO_NULL, &QUEUE), MPI_ERR_NO_MEM,
          "ulimit -f");
    setrlimit(RLIMIT_FSIZE, &usual);
    OK(MPIX_GpuQueue_create(MPI_COMM_WORLD, kind, NULL, MPI_INFO_NULL, &QUEUE));
    limit_files(5 * MIB);
    FAILS(MPIX_GpuAlloc_mem(6 * MIB, QUEUE, &memory), MPI_ERR_NO_MEM, "ulimit -f");
    for (int i = 0; i < 4; i++)
        memset(buffer(2 * MIB), 1, 2 * MIB);
    setrlimit(RLIMIT_FSIZE, &usual);
}

TEST(a_misspelt_info_key_is_named_with_the_nearest)
{
    log_begin();
    reopen_with("time_out", "5", "mpix_gpu_stalls", "5", "no_locks", "true", "stall", "9");
    const char *text = log_end(NULL);
    if (rank != 0)
        return;
    EXPECT_WORDS(text, "key time_out is not a setting, and is ignored; the nearest is timeout");
    EXPECT_WORDS(text, "key mpix_gpu_stalls is not a setting");
    assert_true(!strstr(text, "no_locks") && !strstr(text, "key stall "));
}

TEST(a_forked_child_has_a_copy_of_allocations_and_may_free_all)
{
    NEED(!on_gpu());
    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, MIB, 0);
    MPIX_GpuHalo halo = ring_halo_create();
    int *memory = (int *)buffer(sizeof *memory), status;
    int written[2];
    MPIX_GpuQueue other;
    *memory = 7;
    assert_int_equal(pipe(written), 0);
    const pid_t child = fork();
    if (!child) {
        _exit(read(written[0], &status, 1) != 1 || (*memory)++ != 7 ||
              MPIX_GpuQueue_create(MPI_COMM_WORLD, kind, NULL, MPI_INFO_NULL, &other) !=
                  MPI_ERR_UNSUPPORTED_OPERATION ||
              MPIX_GpuRequest_free(&link.requests[0]) || MPIX_GpuHalo_free(&halo) ||
              MPIX_GpuFree_mem(memory, QUEUE) || MPIX_GpuQueue_free(&QUEUE));
    }
    *memory = 20;
    assert_int_equal(write(written[1], "", 1), 1);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(status == 0 && *memory == 20 && !close(written[0]) && !close(written[1]));
    ring_fill(&link, 0);
    OK(MPIX_GpuExchange(2, link.requests, MPI_STATUSES_IGNORE));
    ring_check(&link, 0);
}

/* If the child waited for threads that it does not have, it would sleep some thousand times. */
TEST(a_forked_childs_exit_waits_for_nothing)
{
    NEED(!on_gpu() && info_is(QUEUE, next, "transport", "proxy"));
    struct rusage usage;
    int status;
    fflush(NULL);
    const pid_t child = fork();
    if (!child)
        exit(0);
    assert_int_equal(wait4(child, &status, 0, &usage), child);
    assert_true(WIFEXITED(status) && usage.ru_nvcsw < 500);
}

/* The job is suspended as a scheduler would do it. Rank 1 is late by less than the timeout, if the
 * suspension does not count. */
static pid_t suspend_soon(void)
{
    const pid_t self = getpid(), child = fork();
    if (child)
        return child;
    usleep(150000);
    kill(self, SIGSTOP);
    sleep(3);
    kill(self, SIGCONT);
    _exit(0);
}

TEST(time_in_which_the_job_is_suspended_does_not_count)
{
    MPIX_GpuRequest request = MPIX_GPU_REQUEST_NULL;
    reopen_with("timeout", "2.5");
    if (rank == 0)
        OK(MPIX_GpuRecv(NULL, 0, MPI_BYTE, 1, 0, QUEUE, MPI_STATUS_IGNORE));
    if (rank < 2)
        OK(rank ? MPIX_GpuSend_init(NULL, 0, MPI_BYTE, 0, 0, QUEUE, &request)
                : MPIX_GpuRecv_init(NULL, 0, MPI_BYTE, 1, 0, QUEUE, &request));
    barrier();
    const pid_t child = suspend_soon();
    if (rank == 1) {
        waitpid(child, NULL, 0);
        usleep(200000);
        OK(MPIX_GpuSend(NULL, 0, MPI_BYTE, 0, 0, QUEUE));
    }
    OK(MPIX_GpuMatchall(1, &request));
    OK(MPIX_GpuQueue_wait(QUEUE));
    waitpid(child, NULL, 0);
}

/* Root would still get at everything. The threads of a new queue inherit this. */
static void use_capabilities(bool uses)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    assert_int_equal(syscall(SYS_capget, &header, sets), 0);
    sets[0].effective = uses ? sets[0].permitted : 0;
    assert_int_equal(syscall(SYS_capset, &header, sets), 0);
}

TEST(ranks_that_are_not_dumpable_share_memory)
{
    NEED(!on_gpu() && !has_network() && !has_first_queue());
    int last = rank == size - 1 ? getpid() : 0;
    char path[64];
    harness_allreduce(&last, 1, MPI_INT, MPI_MAX);
    snprintf(path, sizeof path, "/proc/%d/exe", last);
    OK(MPIX_GpuQueue_free(&QUEUE));
    use_capabilities(false);
    assert_int_equal(prctl(PR_SET_DUMPABLE, 0), 0);
    OK(MPIX_GpuQueue_create(MPI_COMM_WORLD, kind, NULL, MPI_INFO_NULL, &QUEUE));
    assert_true(rank == size - 1 || open(path, O_RDONLY | O_CLOEXEC) < 0);
    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, MIB, 0);
    ring_fill(&link, 0);
    OK(MPIX_GpuExchange(2, link.requests, MPI_STATUSES_IGNORE));
    ring_check(&link, 0);
    EXPECT_DATA();
    barrier();
    assert_int_equal(prctl(PR_SET_DUMPABLE, 1), 0);
    use_capabilities(true);
}

GROUP(process, CASE(ranks_that_are_not_dumpable_share_memory),
      CASE(thousands_of_allocations_take_few_descriptors),
      CASE(a_limit_on_the_size_of_files_is_named),
      CASE(a_misspelt_info_key_is_named_with_the_nearest),
      CASE(a_forked_child_has_a_copy_of_allocations_and_may_free_all),
      CASE(a_forked_childs_exit_waits_for_nothing),
      CASE(time_in_which_the_job_is_suspended_does_not_count));
