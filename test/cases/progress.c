/* MPI's progress rule: once both sides have started, either side's wait completes, wherever the
 * other rank is. And messages that nobody has asked for yet hold up no others. */
#include <stdatomic.h>
#include <unistd.h>

#include "support.h"

static const size_t sizes[] = {8, 20 * KIB, 40000, 9 * MIB};

/* Where a rank is while its peer waits. */
enum place { IN_MPI, BEHIND_A_QUEUE_WAIT, BEHIND_ITS_OWN_WORK, PLACES };

static atomic_bool is_held;

static void hold(const void *unused)
{
    (void)unused;
    while (is_held)
        usleep(100);
}

static void start(const ring *link, MPIX_GpuRequest *request)
{
    const MPI_Count bytes = (MPI_Count)link->in.bytes;
    if (rank == 0)
        OK(MPIX_GpuIsend(link->out, bytes, MPI_BYTE, 1, 0, QUEUE, request));
    if (rank == 1)
        OK(MPIX_GpuIrecv(link->in.data, bytes, MPI_BYTE, 0, 0, QUEUE, request));
}

/* One rank's wait comes only after a barrier, which the other joins only after its own wait. */
static void send_while_away(const ring *link, int away, enum place place, int round)
{
    MPIX_GpuRequest request = MPIX_GPU_REQUEST_NULL;
    ring_fill(link, round);
    start(link, &request);
    if (rank == away && place == BEHIND_ITS_OWN_WORK) {
        is_held = true;
        harness_call(stream, hold, &round, sizeof round);
    }
    if (rank != away || place == BEHIND_ITS_OWN_WORK)
        OK(MPIX_GpuWait(&request, MPI_STATUS_IGNORE));
    if (rank != away || place == BEHIND_A_QUEUE_WAIT)
        OK(MPIX_GpuQueue_wait(QUEUE));
    barrier();
    is_held = false;
    OK(MPIX_GpuWait(&request, MPI_STATUS_IGNORE));
    if (rank == 1)
        ring_check(link, round);
    EXPECT_DATA();
}

/* The first rounds of native memory are staged too, and the later ones mapped. */
static void send_all_ways(enum harness_memory memory)
{
    for (int i = 0, round = 0; i < COUNT_OF(sizes); i++) {
        const ring link = {
            buffer_of(memory, sizes[i]), guarded_create(memory, sizes[i], 0), {NULL}};
        for (enum place place = 0; place < PLACES; place++)
            for (int away = 0; away < 2; away++)
                send_while_away(&link, away, place, round++);
    }
}

TEST(a_wait_completes_wherever_the_peer_is)
{
    send_all_ways(HARNESS_NATIVE);
}

TEST(a_wait_for_a_staged_message_completes_wherever_the_peer_is)
{
    send_all_ways(HARNESS_PINNED);
}

/* There are more of them than a FIFO holds. */
TEST(small_messages_move_while_either_side_is_away)
{
    enum { COUNT = 50, BYTES = 16 << 10 };
    char *data = buffer((size_t)COUNT * BYTES);
    MPIX_GpuRequest requests[COUNT];
    for (int away = 0; away < 2; away++) {
        harness_fill(stream, data, (size_t)COUNT * BYTES, 2 * (uint64_t)away + (rank != 0));
        for (int i = 0; rank < 2 && i < COUNT; i++) {
            char *piece = data + (size_t)i * BYTES;
            OK(rank ? MPIX_GpuIrecv(piece, BYTES, MPI_BYTE, 0, i, QUEUE, &requests[i])
                    : MPIX_GpuIsend(piece, BYTES, MPI_BYTE, 1, i, QUEUE, &requests[i]));
        }
        if (rank != !away)
            barrier();
        if (rank < 2)
            OK(MPIX_GpuWaitall(COUNT, requests, MPI_STATUSES_IGNORE));
        if (rank == 1)
            harness_check(stream, data, (size_t)COUNT * BYTES, 2 * (uint64_t)away, 0);
        EXPECT_DATA();
        if (rank == !away)
            barrier();
    }
}

/* Each queue's message needs the stream that the other queue is blocking. */
TEST(a_message_moves_while_its_stream_waits_for_another_queue)
{
    const ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, MIB, 0);
    char *sum = buffer(sizeof(int));
    MPIX_GpuQueue other;
    MPIX_GpuRequest request = MPIX_GPU_REQUEST_NULL;
    OK(MPIX_GpuQueue_create(MPI_COMM_WORLD, kind, stream->stream, MPI_INFO_NULL, &other));
    ring_fill(&link, 0);
    start(&link, &request);
    if (rank == 0) {
        OK(MPIX_GpuWait(&request, MPI_STATUS_IGNORE));
        OK(MPIX_GpuQueue_wait(QUEUE));
    }
    OK(MPIX_GpuAllreduce(MPI_IN_PLACE, sum, 1, MPI_INT, MPI_MAX, other));
    if (!on_gpu())
        OK(MPIX_GpuQueue_wait(other));
    OK(MPIX_GpuWait(&request, MPI_STATUS_IGNORE));
    if (rank == 1)
        ring_check(&link, 0);
    EXPECT_DATA();
    OK(MPIX_GpuQueue_free(&other));
}

/* Rank 0's free waits for the answer to its send, and keeps its other threads from launching. */
TEST(a_small_send_leaves_while_a_free_waits_for_another_queue)
{
    NEED_GPU();
    MPIX_GpuQueue other;
    OK(MPIX_GpuQueue_create(MPI_COMM_WORLD, kind, stream->stream, MPI_INFO_NULL, &other));
    OK(MPIX_GpuBarrier(other));
    const ring link = {buffer(8), guarded_create(HARNESS_NATIVE, 8, 0), {NULL}};
    char *freed = harness_alloc(stream, HARNESS_NATIVE, 8 * MIB);
    MPIX_GpuRequest request = MPIX_GPU_REQUEST_NULL;
    ring_fill(&link, 0);
    start(&link, &request);
    if (rank == 0)
        OK(MPIX_GpuRecv(NULL, 0, MPI_BYTE, 1, 0, other, MPI_STATUS_IGNORE));
    if (rank == 1) {
        OK(MPIX_GpuWait(&request, MPI_STATUS_IGNORE));
        OK(MPIX_GpuSend(NULL, 0, MPI_BYTE, 0, 0, other));
        ring_check(&link, 0);
    }
    harness_free(stream, HARNESS_NATIVE, freed);
    OK(MPIX_GpuWait(&request, MPI_STATUS_IGNORE));
    EXPECT_DATA();
    OK(MPIX_GpuQueue_free(&other));
}

/* Rank 1 gathers only after its receive, and with two ranks rank 0's gather waits for that. */
static void send_ahead_of(MPIX_GpuHalo *halo, void *field, void *graph)
{
    const ring link = {buffer(8), guarded_create(HARNESS_NATIVE, 8, 0), {NULL}};
    MPIX_GpuRequest request = MPIX_GPU_REQUEST_NULL;
    ring_fill(&link, 0);
    if (rank == 0 && !graph)
        OK(MPIX_GpuHalo_start_gather(*halo, &field));
    start(&link, &request);
    if (rank == 1) {
        OK(MPIX_GpuWait(&request, MPI_STATUS_IGNORE));
        ring_check(&link, 0);
    }
    if (graph)
        harness_replay(stream, graph);
    else
        OK(rank ? MPIX_GpuHalo_gather(*halo, &field) : MPIX_GpuHalo_free(halo));
    OK(MPIX_GpuWait(&request, MPI_STATUS_IGNORE));
    EXPECT_DATA();
}

TEST(a_start_is_not_held_up_by_a_later_halo_that_is_freed)
{
    MPIX_GpuHalo halo = ring_halo_create();
    send_ahead_of(&halo, buffer(2 * sizeof(int)), NULL);
    if (rank)
        OK(MPIX_GpuHalo_free(&halo));
}

TEST(a_start_is_not_held_up_by_a_later_graph)
{
    NEED_GPU();
    MPIX_GpuHalo halo = ring_halo_create();
    void *field = buffer(2 * sizeof(int));
    harness_capture(stream);
    OK(MPIX_GpuHalo_gather(halo, &field));
    void *graph = harness_capture_end(stream);
    send_ahead_of(&halo, field, graph);
    harness_graph_free(stream, graph);
    OK(MPIX_GpuHalo_free(&halo));
}

/* They take more than the store's first slab. */
TEST(a_collective_passes_sixteen_thousand_unmatched_messages)
{
    NEED(rounds(100) == 100);
    enum { COUNT = 16000 };
    MPIX_GpuRequest *requests = (MPIX_GpuRequest *)host_memory(COUNT * sizeof(MPIX_GpuRequest));
    int *counts = host_memory((size_t)size * sizeof(int)),
        *places = host_memory((size_t)size * sizeof(int));
    char *out = buffer(COUNT * KIB), *in = buffer(COUNT * KIB);
    for (int peer = 0; peer < size; peer++) {
        counts[peer] = 1;
        places[peer] = peer;
    }
    harness_fill(stream, out, COUNT * KIB, 3);
    for (int i = 0; rank == 0 && i < COUNT; i++)
        OK(MPIX_GpuIsend(out + KIB * (size_t)i, KIB, MPI_BYTE, 1, i, QUEUE, &requests[i]));
    OK(MPIX_GpuAlltoallv(out, counts, places, MPI_INT, in, counts, places, MPI_INT, QUEUE));
    for (int i = COUNT - 1; rank == 1 && i >= 0; i--)
        OK(MPIX_GpuIrecv(in + KIB * (size_t)i, KIB, MPI_BYTE, 0, i, QUEUE, &requests[i]));
    if (rank < 2)
        OK(MPIX_GpuWaitall(COUNT, requests, MPI_STATUSES_IGNORE));
    if (rank == 1)
        harness_check(stream, in, COUNT * KIB, 3, 0);
    EXPECT_DATA();
    free((void *)requests);
    free(counts);
    free(places);
}

TEST(a_sender_that_has_filled_the_store_holds_up_no_other)
{
    NEED(size >= 3 && rounds(100) == 100);
    enum { COUNT = 700, BYTES = 16 << 10 };
    char *data = buffer(BYTES);
    for (int i = 0; rank == 1 && i < COUNT; i++)
        OK(MPIX_GpuSend(data, BYTES, MPI_BYTE, 0, 0, QUEUE));
    if (rank == 2) {
        usleep(200000);
        harness_fill(stream, data, BYTES, 4);
        OK(MPIX_GpuSend(data, BYTES, MPI_BYTE, 0, 1, QUEUE));
        OK(MPIX_GpuSend(NULL, 0, MPI_BYTE, 0, 2, QUEUE));
    }
    if (rank == 0) {
        OK(MPIX_GpuRecv(NULL, 0, MPI_BYTE, 2, 2, QUEUE, MPI_STATUS_IGNORE));
        OK(MPIX_GpuRecv(data, BYTES, MPI_BYTE, 2, 1, QUEUE, MPI_STATUS_IGNORE));
        harness_check(stream, data, BYTES, 4, 0);
    }
    for (int i = 0; rank == 0 && i < COUNT; i++)
        OK(MPIX_GpuRecv(data, BYTES, MPI_BYTE, 1, 0, QUEUE, MPI_STATUS_IGNORE));
    EXPECT_DATA();
}

GROUP(progress, CASE(a_wait_completes_wherever_the_peer_is),
      CASE(a_wait_for_a_staged_message_completes_wherever_the_peer_is),
      CASE(small_messages_move_while_either_side_is_away),
      CASE(a_message_moves_while_its_stream_waits_for_another_queue),
      CASE(a_small_send_leaves_while_a_free_waits_for_another_queue),
      CASE(a_start_is_not_held_up_by_a_later_halo_that_is_freed),
      CASE(a_start_is_not_held_up_by_a_later_graph),
      CASE(a_collective_passes_sixteen_thousand_unmatched_messages),
      CASE(a_sender_that_has_filled_the_store_holds_up_no_other));
