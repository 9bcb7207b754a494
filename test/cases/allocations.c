/* Buffers that are freed, used again, staged, or parts of one allocation. Other GPU libraries have
 * leaked memory or delivered wrong bytes in these cases. */
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "footprint.h"
#include "log.h"

/* Returns the address that the send had. */
static uintptr_t use_fresh_buffers(int round, enum harness_memory memory, size_t bytes)
{
    char *out = alloc_memory(memory, bytes), *in = harness_alloc(stream, HARNESS_NATIVE, bytes);
    const uintptr_t address = (uintptr_t)out;
    MPIX_GpuRequest requests[2];
    OK(MPIX_GpuSend_init(out, (MPI_Count)bytes, MPI_BYTE, next, round, QUEUE, &requests[0]));
    OK(MPIX_GpuRecv_init(in, (MPI_Count)bytes, MPI_BYTE, previous, round, QUEUE, &requests[1]));
    OK(MPIX_GpuMatchall(2, requests));
    harness_fill(stream, out, bytes, (uint64_t)round);
    OK(MPIX_GpuExchange(2, requests, MPI_STATUSES_IGNORE));
    harness_check(stream, in, bytes, (uint64_t)round, 0);
    OK(MPIX_GpuRequest_free(&requests[0]));
    OK(MPIX_GpuRequest_free(&requests[1]));
    EXPECT_DATA();
    free_memory(memory, out);
    harness_free(stream, HARNESS_NATIVE, in);
    return address;
}

/* A stale mapping would give stale bytes. */
static void reuse_addresses(enum harness_memory memory)
{
    enum { ROUNDS = 24 };
    uintptr_t addresses[ROUNDS];
    int repeats = 0;
    for (int round = 0; round < ROUNDS; round++) {
        addresses[round] = use_fresh_buffers(round, memory, 200 * KIB);
        for (int before = 0; before < round; before++)
            repeats += addresses[before] == addresses[round];
    }
    assert_true(repeats > 0);
}

TEST(a_buffer_at_a_freed_ones_address_sends_its_own_bytes)
{
    reuse_addresses(HARNESS_NATIVE);
    if (last_memory() == MEMORY_SHAREABLE)
        reuse_addresses(MEMORY_SHAREABLE);
}

static void allocate_and_match(int round, void *unused)
{
    static const size_t sizes[] = {100, 70 * KIB, 20 * KIB, 100 * KIB};
    (void)unused;
    use_fresh_buffers(round,
                      round % 10 == 1 ? last_memory()
                      : round % 3     ? HARNESS_NATIVE
                                      : HARNESS_PINNED,
                      round % 100 == 4 ? 4 * MIB : sizes[round % 4]);
}

TEST(a_thousand_rounds_of_allocating_and_matching_leave_nothing)
{
    EXPECT_FLAT(allocate_and_match, NULL, 12, rounds(1000));
}

/* Whether the system lets this process copy the next rank's file descriptors. */
static bool copies_descriptors(void)
{
    int pid = getpid();
    MPI_Sendrecv_replace(&pid, 1, MPI_INT, previous, 0, next, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    const int process = (int)syscall(SYS_pidfd_open, pid, 0);
    const int copy = (int)syscall(SYS_pidfd_getfd, process, STDERR_FILENO, 0);
    return !close(process) && !close(copy);
}

TEST(staging_is_logged_and_mapping_is_not)
{
    const bool maps = maps_buffers();
    for (enum harness_memory memory = HARNESS_NATIVE; memory <= last_memory(); memory++) {
        setenv("MPIX_GPU_LOG", "info", 1);
        log_begin();
        reopen_with("name", "staging");
        unsetenv("MPIX_GPU_LOG");
        ring link = ring_create(memory, HARNESS_NATIVE, MIB, 0);
        const bool named =
            memory == HARNESS_NATIVE || (memory == MEMORY_SHAREABLE && copies_descriptors());
        const bool zero_copy = is_inter_node(next) && info_is(QUEUE, next, "zero_copy", "true") &&
                               (memory == HARNESS_NATIVE || !on_gpu());
        const bool staged = !zero_copy && (!maps || !named);
        assert_int_equal(strstr(log_end(NULL), "goes through staging") != NULL, staged);
        log_begin();
        OK(MPIX_GpuSendrecv(link.out, MIB, MPI_BYTE, next, 0, link.in.data, MIB, MPI_BYTE, previous,
                            0, QUEUE, MPI_STATUS_IGNORE));
        log_end("go through staging");
    }
}

TEST(parts_of_one_allocation_leave_their_neighbours_alone)
{
    static const size_t sizes[] = {1, 7, 4099, 70001, 300007};
    enum { PARTS = COUNT_OF(sizes), GAP = 3, BYTES = 400000 };
    MPIX_GpuRequest requests[2 * PARTS];
    char *out = buffer(BYTES), *in = buffer(BYTES);
    for (int persistent = 0; persistent < 2; persistent++) {
        harness_fill(stream, out, BYTES, 1);
        harness_fill(stream, in, BYTES, 2);
        for (size_t i = 0, at = GAP; i < PARTS; at += sizes[i++] + GAP) {
            const MPI_Count count = (MPI_Count)sizes[i];
            OK((persistent ? MPIX_GpuSend_init : MPIX_GpuIsend)(out + at + i, count, MPI_BYTE, next,
                                                                0, QUEUE, &requests[i]));
            OK((persistent ? MPIX_GpuRecv_init : MPIX_GpuIrecv)(in + at, count, MPI_BYTE, previous,
                                                                0, QUEUE, &requests[PARTS + i]));
        }
        if (persistent) {
            OK(MPIX_GpuMatchall(2 * PARTS, requests));
            OK(MPIX_GpuStartall(2 * PARTS, requests));
        }
        OK(MPIX_GpuWaitall(2 * PARTS, requests, MPI_STATUSES_IGNORE));
        harness_check(stream, in, GAP, 2, 0);
        for (size_t i = 0, at = GAP; i < PARTS; at += sizes[i++] + GAP) {
            harness_check(stream, in + at, sizes[i], 1, at + i);
            harness_check(stream, in + at + sizes[i], GAP, 2, at + sizes[i]);
        }
        EXPECT_DATA();
    }
}

GROUP(allocations, CASE(a_buffer_at_a_freed_ones_address_sends_its_own_bytes),
      CASE(a_thousand_rounds_of_allocating_and_matching_leave_nothing),
      CASE(staging_is_logged_and_mapping_is_not),
      CASE(parts_of_one_allocation_leave_their_neighbours_alone));
