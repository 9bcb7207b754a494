/* Ways in which programs have made other GPU libraries hang, leak or deliver wrong bytes. Those
 * that need a process of their own are in hazards.c. */
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "footprint.h"
#include "log.h"
#include "rig/pattern.h"

/* Returns the address that the send had. */
static uintptr_t use_fresh_buffers(int round, enum rig_memory memory, size_t bytes)
{
    char *out = rig_alloc(stream, memory, bytes), *in = rig_alloc(stream, RIG_NATIVE, bytes);
    const uintptr_t address = (uintptr_t)out;
    MPIX_GpuRequest requests[2];
    OK(MPIX_GpuSend_init(out, (MPI_Count)bytes, MPI_BYTE, next, round, QUEUE, &requests[0]));
    OK(MPIX_GpuRecv_init(in, (MPI_Count)bytes, MPI_BYTE, previous, round, QUEUE, &requests[1]));
    OK(MPIX_GpuMatchall(2, requests));
    rig_fill(stream, out, bytes, (uint64_t)round);
    OK(MPIX_GpuExchange(2, requests, MPI_STATUSES_IGNORE));
    rig_check(stream, in, bytes, (uint64_t)round, 0);
    OK(MPIX_GpuRequest_free(&requests[0]));
    OK(MPIX_GpuRequest_free(&requests[1]));
    EXPECT_DATA();
    rig_free(stream, memory, out);
    rig_free(stream, RIG_NATIVE, in);
    return address;
}

/* A stale mapping would give stale bytes. */
static void reuse_addresses(enum rig_memory memory)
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
    reuse_addresses(RIG_NATIVE);
    if (last_memory() == RIG_SHAREABLE)
        reuse_addresses(RIG_SHAREABLE);
}

static void allocate_and_match(int round, void *unused)
{
    static const size_t sizes[] = {100, 70 * KIB, 20 * KIB, 100 * KIB};
    (void)unused;
    use_fresh_buffers(round,
                      round % 10 == 1 ? last_memory()
                      : round % 3     ? RIG_NATIVE
                                      : RIG_PINNED,
                      round % 100 == 4 ? 4 * MIB : sizes[round % 4]);
}

TEST(a_thousand_rounds_of_allocating_and_matching_leave_nothing)
{
    EXPECT_FLAT(allocate_and_match, NULL, 12, rounds(1000));
}

/* Whether the system lets this process take the next rank's. */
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
    const bool maps = !has_network() && (!on_gpu() || info_is(QUEUE, next, "transport", "ipc"));
    for (enum rig_memory memory = RIG_NATIVE; memory <= last_memory(); memory++) {
        setenv("MPIX_GPU_LOG", "info", 1);
        log_begin();
        reopen_with("name", "staging");
        unsetenv("MPIX_GPU_LOG");
        ring link = ring_create(memory, RIG_NATIVE, MIB, 0);
        /* HIP's peers map none of the program's memory. */
        const bool named =
            memory == RIG_NATIVE || (memory == RIG_SHAREABLE && copies_descriptors());
        const bool staged = !maps || !named || kind == MPIX_GPU_STREAM_HIP;
        assert_int_equal(strstr(log_end(NULL), "goes through staging") != NULL, staged);
        log_begin();
        OK(MPIX_GpuSendrecv(link.out, MIB, MPI_BYTE, next, 0, link.in.data, MIB, MPI_BYTE, previous,
                            0, QUEUE, MPI_STATUS_IGNORE));
        log_end("go through staging");
    }
}

TEST(slices_of_one_allocation_leave_their_neighbours_alone)
{
    static const size_t sizes[] = {1, 7, 4099, 70001, 300007};
    enum { SLICES = COUNT_OF(sizes), GAP = 3, BYTES = 400000 };
    MPIX_GpuRequest requests[2 * SLICES];
    char *out = buffer(BYTES), *in = buffer(BYTES);
    for (int persistent = 0; persistent < 2; persistent++) {
        rig_fill(stream, out, BYTES, 1);
        rig_fill(stream, in, BYTES, 2);
        for (size_t i = 0, at = GAP; i < SLICES; at += sizes[i++] + GAP) {
            const MPI_Count count = (MPI_Count)sizes[i];
            OK((persistent ? MPIX_GpuSend_init : MPIX_GpuIsend)(out + at + i, count, MPI_BYTE, next,
                                                                0, QUEUE, &requests[i]));
            OK((persistent ? MPIX_GpuRecv_init : MPIX_GpuIrecv)(in + at, count, MPI_BYTE, previous,
                                                                0, QUEUE, &requests[SLICES + i]));
        }
        if (persistent) {
            OK(MPIX_GpuMatchall(2 * SLICES, requests));
            OK(MPIX_GpuStartall(2 * SLICES, requests));
        }
        OK(MPIX_GpuWaitall(2 * SLICES, requests, MPI_STATUSES_IGNORE));
        rig_check(stream, in, GAP, 2, 0);
        for (size_t i = 0, at = GAP; i < SLICES; at += sizes[i++] + GAP) {
            rig_check(stream, in + at, sizes[i], 1, at + i);
            rig_check(stream, in + at + sizes[i], GAP, 2, at + sizes[i]);
        }
        EXPECT_DATA();
    }
}

/* The answer to the pending receive comes only after the strided message has. */
TEST(a_first_strided_send_passes_a_pending_wait)
{
    rig other;
    MPI_Datatype strided;
    char *out = buffer(16 * KIB), *in = buffer(8 * KIB);
    OK(rig_open(&other, kind, MPI_COMM_WORLD, MPI_INFO_NULL));
    rig_fill(stream, out, 16 * KIB, 3);
    EXPECT_DATA();
    if (rank == 0)
        OK(MPIX_GpuRecv(NULL, 0, MPI_BYTE, 1, 0, other.queue, MPI_STATUS_IGNORE));
    MPI_Type_vector(KIB, 8, 16, MPI_BYTE, &strided);
    MPI_Type_commit(&strided);
    OK(MPIX_GpuSendrecv(out, 1, strided, next, 0, in, 8 * KIB, MPI_BYTE, previous, 0, QUEUE,
                        MPI_STATUS_IGNORE));
    MPI_Type_free(&strided);
    rig_check(stream, in + 8 * KIB - 8, 8, 3, 16 * KIB - 16);
    EXPECT_DATA();
    if (rank == 1)
        OK(MPIX_GpuSend(NULL, 0, MPI_BYTE, 0, 0, other.queue));
    rig_close(&other);
}

TEST(a_match_maps_memory_behind_a_pending_wait)
{
    rig other;
    OK(rig_open(&other, kind, MPI_COMM_WORLD, MPI_INFO_NULL));
    if (rank == 0)
        OK(MPIX_GpuRecv(NULL, 0, MPI_BYTE, 1, 0, other.queue, MPI_STATUS_IGNORE));
    ring link = ring_create(last_memory(), RIG_NATIVE, MIB, 0);
    ring_fill(&link, 0);
    OK(MPIX_GpuExchange(2, link.requests, MPI_STATUSES_IGNORE));
    ring_check(&link, 0);
    OK(MPIX_GpuRequest_free(&link.requests[1]));
    EXPECT_DATA();
    barrier();
    if (rank == 1)
        OK(MPIX_GpuSend(NULL, 0, MPI_BYTE, 0, 0, other.queue));
    rig_close(&other);
}

TEST(a_face_of_a_256_cube_arrives)
{
    enum { SIDE = 256, FACE = SIDE * SIDE };
    MPI_Datatype face;
    char *cube = buffer((size_t)FACE * SIDE), *in = buffer(FACE), *wanted = host_memory(FACE);
    MPI_Type_create_subarray(3, (int[]){SIDE, SIDE, SIDE}, (int[]){SIDE, SIDE, 1}, (int[]){0, 0, 5},
                             MPI_ORDER_C, MPI_BYTE, &face);
    MPI_Type_commit(&face);
    rig_fill(stream, cube, (size_t)FACE * SIDE, (uint64_t)rank);
    OK(MPIX_GpuSendrecv(cube, 1, face, next, 0, in, FACE, MPI_BYTE, previous, 0, QUEUE,
                        MPI_STATUS_IGNORE));
    MPI_Type_free(&face);
    for (size_t i = 0; i < FACE; i++)
        wanted[i] = (char)rig_pattern((uint64_t)previous, i * SIDE + 5);
    EXPECT_BYTES(in, wanted, FACE);
    free(wanted);
}

/* An open chain, in which the first rank has no left neighbour and the last has null requests. */
TEST(a_boundary_rank_does_nothing)
{
    MPIX_GpuRequest requests[4] = {MPIX_GPU_REQUEST_NULL};
    const guarded in = guarded_create(RIG_NATIVE, 8, 0);
    char *out = buffer(8);
    OK(MPIX_GpuRecv_init(rank ? in.data : NULL, 8, MPI_BYTE, rank ? previous : MPI_PROC_NULL, 0,
                         QUEUE, &requests[0]));
    OK(MPIX_GpuRecv_init(NULL, 0, MPI_DOUBLE, rank ? previous : MPI_PROC_NULL, 1, QUEUE,
                         &requests[1]));
    if (next) {
        OK(MPIX_GpuSend_init(out, 8, MPI_BYTE, next, 0, QUEUE, &requests[2]));
        OK(MPIX_GpuSend_init(NULL, 0, MPI_DOUBLE, next, 1, QUEUE, &requests[3]));
    }
    OK(MPIX_GpuMatchall(4, requests));
    rig_fill(stream, out, 8, 4);
    OK(MPIX_GpuExchange(4, requests, MPI_STATUSES_IGNORE));
    guarded_check(&in, rank ? 8 : 0, 4);
}

typedef struct relay {
    ring link;
    MPI_Status statuses[2];
    int hops;
} relay;

/* Each byte goes up by one at each hop. */
static void hop(int number, void *context)
{
    relay *self = context;
    ring *link = &self->link;
    if (number % 2)
        OK(MPIX_GpuExchange(2, link->requests, self->statuses));
    else
        OK(MPIX_GpuSendrecv(link->out, 1, MPI_BYTE, next, number % 32768, link->in.data, 1,
                            MPI_BYTE, previous, number % 32768, QUEUE, self->statuses));
    rig_step(stream, link->out, link->in.data);
    self->hops++;
}

TEST(a_hundred_thousand_iterations_with_no_host_wait_stay_flat)
{
    relay self = {.link = ring_create(RIG_NATIVE, RIG_NATIVE, 1, 0)};
    copy_now(self.link.out, "", 1);
    EXPECT_FLAT(hop, &self, rounds(2000), rounds(rounds(100000)));
    EXPECT_BYTES(self.link.out, &(char){(char)self.hops}, 1);
}

enum { LEAK_STEPS = 2, MOST_LEAK_STEPS = 7 * LEAK_STEPS };

typedef struct leak {
    unsigned steps; /* a bit for each that loses a block */
    void *blocks[MOST_LEAK_STEPS];
} leak;

static void lose_a_block(int number, void *context)
{
    leak *self = context;
    assert_in_range(number, 0, MOST_LEAK_STEPS - 1);
    if (self->steps >> number & 1)
        self->blocks[number] = host_memory(MIB);
}

static bool is_taken_for_a_leak(unsigned steps)
{
    leak self = {steps, {0}};
    const bool grows = heap_grows(lose_a_block, &self, 0, LEAK_STEPS);
    for (int i = 0; i < MOST_LEAK_STEPS; i++)
        free(self.blocks[i]);
    return grows;
}

TEST(a_leak_is_told_from_pools_that_grow_once)
{
    NEED(heap_bytes() > 0); /* A sanitizer's malloc keeps no count. */
    const unsigned early = 1, later = 1U << LEAK_STEPS, last = 1U << 3 * LEAK_STEPS;
    assert_false(is_taken_for_a_leak(early));
    assert_false(is_taken_for_a_leak(rank ? early | later : later | last));
    assert_true(is_taken_for_a_leak(rank ? 0 : ~0U));
}

GROUP(field, CASE(a_buffer_at_a_freed_ones_address_sends_its_own_bytes),
      CASE(a_thousand_rounds_of_allocating_and_matching_leave_nothing),
      CASE(staging_is_logged_and_mapping_is_not),
      CASE(slices_of_one_allocation_leave_their_neighbours_alone),
      CASE(a_first_strided_send_passes_a_pending_wait),
      CASE(a_match_maps_memory_behind_a_pending_wait), CASE(a_face_of_a_256_cube_arrives),
      CASE(a_boundary_rank_does_nothing),
      CASE(a_hundred_thousand_iterations_with_no_host_wait_stay_flat),
      CASE(a_leak_is_told_from_pools_that_grow_once));
