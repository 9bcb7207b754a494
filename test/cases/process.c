/* The process around a queue: its limits, its environment, and the children that it forks. */
#include <string.h>
#include <sys/resource.h>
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
    NEED(!on_gpu() && !has_network());
    MPIX_GpuQueue other;
    char *memory;
    const struct rlimit usual = limit_files(5 * MIB);
    FAILS(MPIX_GpuQueue_create(MPI_COMM_WORLD, kind, NULL, MPI_INFO_NULL, &other), MPI_ERR_NO_MEM,
          "ulimit -f");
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

TEST(a_forked_child_has_its_own_view_of_allocations_and_may_free_all)
{
    NEED(!on_gpu());
    ring link = ring_create(RIG_NATIVE, RIG_NATIVE, MIB, 0);
    MPIX_GpuHalo halo = ring_halo_create();
    int *memory = (int *)buffer(sizeof *memory), status;
    *memory = 7;
    const pid_t child = fork();
    if (!child) {
        const int seen = (*memory)++;
        _exit(seen != 7 || *memory != 8 || MPIX_GpuRequest_free(&link.requests[0]) ||
              MPIX_GpuHalo_free(&halo) || MPIX_GpuFree_mem(memory, QUEUE) ||
              MPIX_GpuQueue_free(&QUEUE));
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(status == 0 && *memory == 7);
    ring_fill(&link, 0);
    OK(MPIX_GpuExchange(2, link.requests, MPI_STATUSES_IGNORE));
    ring_check(&link, 0);
}

GROUP(process, CASE(thousands_of_allocations_take_few_descriptors),
      CASE(a_limit_on_the_size_of_files_is_named),
      CASE(a_misspelt_info_key_is_named_with_the_nearest),
      CASE(a_forked_child_has_its_own_view_of_allocations_and_may_free_all));
