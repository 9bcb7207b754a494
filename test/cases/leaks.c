/* Memory must stay bounded, also in programs that wait only with the GPU's own calls and whose
 * streams are busy at each of ours. */
#include "footprint.h"
#include "support.h"

typedef void step_function(void);

/* What the GPU loses over the steps, in MiB for each rank. */
static long long measure_loss(step_function *step, int count)
{
    barrier();
    const long long before = (long long)harness_device_bytes(stream);
    barrier();
    for (int i = 0; i < count; i++)
        step();
    barrier();
    const long long after = (long long)harness_device_bytes(stream);
    barrier();
    return (after - before) / (long long)MIB / size;
}

static char *results;

static void spread_a_temporary(void)
{
    char *out = harness_alloc(stream, HARNESS_NATIVE, 32 * MIB);
    const MPI_Count piece = (MPI_Count)(32 * MIB) / size;
    for (int i = 0; i < 3; i++) {
        harness_delay(stream, 300);
        OK(MPIX_GpuAlltoall(out, piece, MPI_BYTE, results, piece, MPI_BYTE, QUEUE));
    }
    harness_sync(stream);
    harness_free(stream, HARNESS_NATIVE, out);
}

TEST(freed_buffers_of_collectives_stay_within_max_lent)
{
    NEED(on_gpu() && !has_network());
    reopen_with("max_lent", "128");
    results = buffer(32 * MIB);
    assert_in_range(measure_loss(spread_a_temporary, 40) + 16, 0, 128 + 2 * 16);
}

static void exchange_a_temporary(void)
{
    char *data = harness_alloc(stream, HARNESS_NATIVE, 32 * MIB);
    MPIX_GpuRequest requests[2];
    OK(MPIX_GpuRecv_init(data, 4 * MIB, MPI_BYTE, previous, 0, QUEUE, &requests[0]));
    OK(MPIX_GpuSend_init(data + 4 * MIB, 4 * MIB, MPI_BYTE, next, 0, QUEUE, &requests[1]));
    hold_stream();
    OK(MPIX_GpuMatchall(2, requests));
    release_stream();
    OK(MPIX_GpuExchange(2, requests, MPI_STATUSES_IGNORE));
    for (int i = 0; i < 2; i++)
        OK(MPIX_GpuRequest_free(&requests[i]));
    harness_sync(stream);
    harness_free(stream, HARNESS_NATIVE, data);
}

/* The buffers that are in use when the limit is reached come on top of it. */
TEST(freed_buffers_of_persistent_requests_stay_within_max_lent)
{
    NEED(on_gpu() && !has_network());
    reopen_with("max_lent", "128");
    assert_in_range(measure_loss(exchange_a_temporary, 40) + 16, 0, 3 * 128);
}

static harness spare;

static void allocate_and_free(void)
{
    static const char zeros[64];
    char *memory, *seen = results;
    OK(MPIX_GpuAlloc_mem(32 * MIB, QUEUE, &memory));
    harness_copy(&spare, seen, memory + 32 * MIB - sizeof zeros, sizeof zeros);
    harness_fill(&spare, memory, 32 * MIB, 1);
    harness_sync(&spare);
    assert_memory_equal(seen, zeros, sizeof zeros);
    OK(MPIX_GpuFree_mem(memory, QUEUE));
}

TEST(allocations_are_used_again_while_a_receive_waits)
{
    NEED_GPU();
    results = buffer_of(HARNESS_PINNED, 64);
    OK(harness_open(&spare, kind, MPI_COMM_SELF, MPI_INFO_NULL));
    if (rank == 0)
        OK(MPIX_GpuRecv(NULL, 0, MPI_BYTE, 1, 0, QUEUE, MPI_STATUS_IGNORE));
    assert_in_range(measure_loss(allocate_and_free, 40) + 16, 0, 3 * 32);
    if (rank == 1)
        OK(MPIX_GpuSend(NULL, 0, MPI_BYTE, 0, 0, QUEUE));
    EXPECT_DATA();
    harness_close(&spare);
}

/* A pageable buffer, a datatype that is freed at once, and a request that is freed in the capture.
 */
static void capture_anew(int number, void *pageable)
{
    MPI_Datatype type;
    MPIX_GpuRequest request;
    MPI_Type_vector(100 + number % 7, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    harness_capture(stream);
    OK(MPIX_GpuSendrecv(pageable, MIB, MPI_BYTE, next, 0, (char *)pageable + MIB, MIB, MPI_BYTE,
                        previous, 0, QUEUE, MPI_STATUS_IGNORE));
    OK(MPIX_GpuSendrecv(results, 1, type, next, 1, results + KIB, 1, type, previous, 1, QUEUE,
                        MPI_STATUS_IGNORE));
    OK(MPIX_GpuSend_init(pageable, MIB, MPI_BYTE, next, 2, QUEUE, &request));
    OK(MPIX_GpuRequest_free(&request));
    void *graph = harness_capture_end(stream);
    MPI_Type_free(&type);
    harness_replay(stream, graph);
    harness_sync(stream);
    harness_graph_free(stream, graph);
    OK(MPIX_GpuQueue_call(QUEUE, free, NULL));
}

TEST(what_a_capture_holds_ends_with_its_graph)
{
    NEED(kind == MPIX_GPU_STREAM_CUDA);
    char *pageable = buffer_of(HARNESS_PAGEABLE, 2 * MIB);
    results = buffer(2 * KIB);
    capture_anew(0, pageable);
    const long long before = segment_bytes();
    for (int number = 0; number < 100; number++)
        capture_anew(number, pageable);
    assert_true(segment_bytes() - before < 64 * (long long)MIB);
}

TEST(requests_that_are_freed_while_active_do_not_pile_up)
{
    long long before = 0;
    for (int step = 0; step < 3000; step++) {
        MPIX_GpuRequest requests[2];
        before = step == 500 ? heap_bytes() : before;
        OK(MPIX_GpuSend_init(NULL, 0, MPI_BYTE, rank, 0, QUEUE, &requests[0]));
        OK(MPIX_GpuRecv_init(NULL, 0, MPI_BYTE, rank, 0, QUEUE, &requests[1]));
        OK(MPIX_GpuMatchall(2, requests));
        OK(MPIX_GpuStartall(2, requests));
        OK(MPIX_GpuWait(&requests[1], MPI_STATUS_IGNORE));
        for (int i = 0; i < 2; i++)
            OK(MPIX_GpuRequest_free(&requests[i]));
    }
    assert_true(heap_bytes() - before < (long long)MIB);
}

TEST(a_new_request_never_waits_for_a_freed_one_that_is_incomplete)
{
    enum { COUNT = 300, BYTES = 128 << 10 };
    NEED(!on_gpu() && !has_network());
    MPIX_GpuRequest requests[COUNT];
    char *data = buffer(BYTES);
    for (int i = 0; rank < 2 && i < COUNT; i++) {
        OK(rank ? MPIX_GpuRecv_init(data, BYTES, MPI_BYTE, 0, 0, QUEUE, &requests[i])
                : MPIX_GpuSend_init(data, BYTES, MPI_BYTE, 1, 0, QUEUE, &requests[i]));
        OK(MPIX_GpuMatchall(1, &requests[i]));
        if (rank == 0)
            OK(MPIX_GpuStart(&requests[i]) || MPIX_GpuRequest_free(&requests[i]));
    }
    OK(MPIX_GpuBarrier(QUEUE));
    if (rank == 1)
        OK(MPIX_GpuExchange(COUNT, requests, MPI_STATUSES_IGNORE));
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
    harness_step(stream, link->out, link->in.data);
    self->hops++;
}

TEST(a_hundred_thousand_iterations_with_no_host_wait_stay_flat)
{
    relay self = {.link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 1, 0)};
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

GROUP(leaks, CASE(freed_buffers_of_collectives_stay_within_max_lent),
      CASE(freed_buffers_of_persistent_requests_stay_within_max_lent),
      CASE(allocations_are_used_again_while_a_receive_waits),
      CASE(what_a_capture_holds_ends_with_its_graph),
      CASE(requests_that_are_freed_while_active_do_not_pile_up),
      CASE(a_new_request_never_waits_for_a_freed_one_that_is_incomplete),
      CASE(a_hundred_thousand_iterations_with_no_host_wait_stay_flat),
      CASE(a_leak_is_told_from_pools_that_grow_once));
