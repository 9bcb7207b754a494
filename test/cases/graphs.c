/* Calls that are captured into a graph, and replayed. */
#include "support.h"

static const size_t sizes[] = {40, 20 * KIB, MIB};

typedef void body(ring *link);

/* Replays on all ranks, then on the even ones only, with plain calls in between. */
static void replay(body *enqueue, enum harness_memory memory)
{
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        ring link = ring_create(memory, memory, sizes[i], 0);
        harness_capture(stream);
        enqueue(&link);
        void *graph = harness_capture_end(stream);
        for (int round = 0; round < 7; round++) {
            ring_fill(&link, round);
            if (round == 3 || (round > 3 && rank % 2))
                enqueue(&link);
            else
                harness_replay(stream, graph);
            ring_check(&link, round);
        }
        EXPECT_DATA();
        harness_graph_free(stream, graph);
    }
}

static void exchange(ring *link)
{
    OK(MPIX_GpuExchange(2, link->requests, MPI_STATUSES_IGNORE));
}

static void start_and_wait(ring *link)
{
    OK(MPIX_GpuStart(&link->requests[0]));
    OK(MPIX_GpuStart(&link->requests[1]));
    harness_delay(stream, 10);
    OK(MPIX_GpuWaitall(2, link->requests, MPI_STATUSES_IGNORE));
}

static void send_and_receive(ring *link)
{
    const MPI_Count count = (MPI_Count)link->in.bytes;
    MPIX_GpuRequest send;
    OK(MPIX_GpuIsend(link->out, count, MPI_BYTE, next, 1, QUEUE, &send));
    OK(MPIX_GpuRecv(link->in.data, count, MPI_BYTE, MPI_ANY_SOURCE, 1, QUEUE, MPI_STATUS_IGNORE));
    OK(MPIX_GpuWait(&send, MPI_STATUS_IGNORE));
}

TEST(an_exchange_replays)
{
    NEED_GPU();
    replay(exchange, HARNESS_NATIVE);
}

TEST(starts_and_waits_replay)
{
    NEED_GPU();
    replay(start_and_wait, HARNESS_NATIVE);
}

TEST(direct_calls_replay_beside_an_open_request)
{
    NEED_GPU();
    MPIX_GpuRequest open;
    char *data = buffer(16);
    harness_fill(stream, data, 8, 3);
    replay(send_and_receive, HARNESS_NATIVE);

    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 8, 0);
    harness_capture(stream);
    send_and_receive(&link);
    void *graph = harness_capture_end(stream);
    OK(MPIX_GpuIrecv(data + 8, 8, MPI_BYTE, previous, 2, QUEUE, &open));
    harness_replay(stream, graph);
    OK(MPIX_GpuSend(data, 8, MPI_BYTE, next, 2, QUEUE));
    OK(MPIX_GpuWait(&open, MPI_STATUS_IGNORE));
    harness_check(stream, data + 8, 8, 3, 0);
    EXPECT_DATA();
    harness_graph_free(stream, graph);
}

TEST(a_graphs_own_allocation_can_be_a_buffer)
{
    NEED_GPU();
    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, MIB, 0);
    harness_capture(stream);
    char *own = harness_alloc(stream, HARNESS_POOL, MIB);
    OK(MPIX_GpuSendrecv(link.out, MIB, MPI_BYTE, next, 0, own, MIB, MPI_BYTE, previous, 0, QUEUE,
                        MPI_STATUS_IGNORE));
    harness_copy(stream, link.in.data, own, MIB);
    harness_free(stream, HARNESS_POOL, own);
    void *graph = harness_capture_end(stream);
    for (int round = 0; round < 2; round++) {
        ring_fill(&link, round);
        harness_replay(stream, graph);
        ring_check(&link, round);
    }
    EXPECT_DATA();
    harness_graph_free(stream, graph);
}

TEST(pageable_buffers_replay)
{
    NEED_GPU();
    replay(exchange, HARNESS_PAGEABLE);
    replay(send_and_receive, HARNESS_PAGEABLE);
}

TEST(a_capture_ignores_statuses_allows_set_up_and_refuses_host_waits)
{
    NEED_GPU();
    MPI_Status status = {.MPI_TAG = -77};
    MPIX_GpuRequest requests[2];
    char *data = buffer(2 * MIB);
    int flag;
    ring unused = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, MIB, 0);
    harness_fill(stream, data, MIB, 1);
    harness_capture(stream);
    OK(MPIX_GpuRequest_free(&unused.requests[0]));
    OK(MPIX_GpuSendrecv(NULL, 0, MPI_BYTE, next, 0, NULL, 0, MPI_BYTE, previous, 0, QUEUE,
                        &status));
    OK(MPIX_GpuSend_init(data, MIB, MPI_BYTE, next, 0, QUEUE, &requests[0]));
    OK(MPIX_GpuRecv_init(data + MIB, MIB, MPI_BYTE, previous, 0, QUEUE, &requests[1]));
    OK(MPIX_GpuMatchall(2, requests));
    OK(MPIX_GpuExchange(2, requests, MPI_STATUSES_IGNORE));
    FAILS(MPIX_GpuQueue_wait(QUEUE), MPI_ERR_UNSUPPORTED_OPERATION, "captured");
    FAILS(MPIX_GpuQueue_test(QUEUE, &flag), MPI_ERR_UNSUPPORTED_OPERATION, "captured");
    FAILS(MPIX_GpuQueue_free(&QUEUE), MPI_ERR_UNSUPPORTED_OPERATION, "captured");
    void *graph = harness_capture_end(stream);
    harness_replay(stream, graph);
    harness_check(stream, data + MIB, MIB, 1, 0);
    EXPECT_DATA();
    assert_int_equal(status.MPI_TAG, -77);
    harness_graph_free(stream, graph);
}

GROUP(graphs, CASE(an_exchange_replays), CASE(starts_and_waits_replay),
      CASE(direct_calls_replay_beside_an_open_request),
      CASE(a_graphs_own_allocation_can_be_a_buffer), CASE(pageable_buffers_replay),
      CASE(a_capture_ignores_statuses_allows_set_up_and_refuses_host_waits));
