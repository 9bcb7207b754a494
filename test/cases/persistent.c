/* Persistent requests: starting and waiting, on every route. */
#include "support.h"

/* The LL route comes first, then the mapped and the staged one, with a few slices and with all. */
static const struct route {
    size_t bytes;
    enum harness_memory memory;
} routes[] = {
    {24, HARNESS_NATIVE}, {70001, HARNESS_NATIVE}, {70001, HARNESS_PINNED}, {MIB, HARNESS_NATIVE}};

TEST(every_size_arrives_in_both_styles)
{
    static const size_t sizes[] = {0,        1,     8,        13,    4 * KIB, 4097,
                                   12 * KIB, 33000, 64 * KIB, 65537, MIB,     3 * MIB + 5};
    for (int i = 0; i < 2 * COUNT_OF(sizes); i++) {
        const enum harness_memory memory = i % 2 ? HARNESS_PINNED : HARNESS_NATIVE;
        ring link = ring_create(HARNESS_NATIVE, memory, sizes[i / 2], (size_t)i % 3);
        MPI_Status statuses[2];
        for (int round = 0; round < 4; round++) {
            ring_fill(&link, round);
            if (round % 2) {
                OK(MPIX_GpuExchange(2, link.requests, statuses));
            } else {
                OK(MPIX_GpuStartall(2, link.requests));
                OK(MPIX_GpuWaitall(2, link.requests, statuses));
            }
            ring_check(&link, round);
        }
        EXPECT_DATA();
        EXPECT_STATUS(&statuses[0], previous, 0, sizes[i / 2]);
        OK(MPIX_GpuRequest_free(&link.requests[0]));
        OK(MPIX_GpuRequest_free(&link.requests[1]));
    }
}

/* Between ranks 0 and 1. */
static MPIX_GpuRequest pair_up(const guarded *data)
{
    MPIX_GpuRequest request = MPIX_GPU_REQUEST_NULL;
    if (rank == 0)
        OK(MPIX_GpuSend_init(data->data, (MPI_Count)data->bytes, MPI_BYTE, 1, 0, QUEUE, &request));
    if (rank == 1)
        OK(MPIX_GpuRecv_init(data->data, (MPI_Count)data->bytes, MPI_BYTE, 0, 0, QUEUE, &request));
    OK(MPIX_GpuMatchall(1, &request));
    return request;
}

static void settle(void)
{
    OK(MPIX_GpuQueue_wait(QUEUE));
    barrier();
}

static void finish_round(const guarded *data, MPIX_GpuRequest *request, int round)
{
    OK(MPIX_GpuWait(request, MPI_STATUS_IGNORE));
    if (rank == 0)
        guarded_poison(data);
    else
        guarded_check(data, data->bytes, (uint64_t)round);
}

TEST(either_wait_completes_once_both_have_started)
{
    for (int i = 0; i < COUNT_OF(routes); i++) {
        const guarded data = guarded_create(routes[i].memory, routes[i].bytes, 0);
        MPIX_GpuRequest request = pair_up(&data);
        for (int round = 0; round < 8; round++) {
            const int starts_first = round % 2, waits_first = round / 2 % 2;
            if (rank == 0)
                harness_fill(stream, data.data, data.bytes, (uint64_t)round);
            for (int turn = 0; turn < 4; turn++) {
                if (turn < 2 && rank == (starts_first ^ turn))
                    OK(MPIX_GpuStart(&request));
                if (turn >= 2 && rank == (waits_first ^ (turn - 2)))
                    finish_round(&data, &request, round);
                settle();
            }
        }
    }
}

TEST(a_send_does_not_touch_a_receive_that_has_not_started)
{
    for (int i = 0; i < COUNT_OF(routes); i++) {
        const guarded data = guarded_create(routes[i].memory, routes[i].bytes, 0);
        MPIX_GpuRequest request = pair_up(&data);
        for (int round = 0; rank < 2 && round < 3; round++) {
            if (rank == 0) {
                harness_fill(stream, data.data, data.bytes, (uint64_t)round);
            } else {
                guarded_poison(&data);
                harness_delay(stream, 3000);
                guarded_check(&data, 0, 0);
            }
            OK(MPIX_GpuExchange(1, &request, MPI_STATUSES_IGNORE));
            if (rank == 1)
                guarded_check(&data, data.bytes, (uint64_t)round);
        }
    }
}

TEST(a_sender_cannot_run_over_a_slow_receiver)
{
    for (int i = 0; i < COUNT_OF(routes) - 1; i++) {
        const guarded data = guarded_create(routes[i].memory, routes[i].bytes, 0);
        MPIX_GpuRequest request = pair_up(&data);
        for (int round = 0; rank < 2 && round < rounds(100); round++) {
            if (rank == 0)
                harness_fill(stream, data.data, data.bytes, (uint64_t)round);
            else if (round % 8 == 0)
                harness_delay(stream, 2000);
            OK(MPIX_GpuStart(&request));
            finish_round(&data, &request, round);
        }
    }
}

/* Starts that miss each other leave both waits free to copy. */
TEST(simultaneous_starts_agree_on_who_copies)
{
    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 70001, 0);
    for (int round = 0; round < rounds(1000); round++) {
        ring_fill(&link, round);
        OK(MPIX_GpuStartall(2, link.requests));
        OK(MPIX_GpuWaitall(2, link.requests, MPI_STATUSES_IGNORE));
        harness_check(stream, link.in.data, link.in.bytes, (uint64_t)round * size + previous, 0);
    }
}

/* The peer is so late that the idle blocks exit, and leave their slices to the leader. */
TEST(a_late_peer_finds_every_slice_served)
{
    static const size_t sizes[] = {12 * KIB, MIB};
    for (int i = 0; i < 2 * COUNT_OF(sizes); i++) {
        ring link =
            ring_create(HARNESS_NATIVE, i % 2 ? HARNESS_PINNED : HARNESS_NATIVE, sizes[i / 2], 0);
        for (int round = 0; round < 2; round++) {
            ring_fill(&link, round);
            if (rank == 0 && round == 0)
                harness_delay(stream, 120000);
            OK(MPIX_GpuExchange(2, link.requests, MPI_STATUSES_IGNORE));
            ring_check(&link, round);
        }
    }
}

TEST(a_ready_send_arrives)
{
    for (int i = 0; i < COUNT_OF(routes); i++) {
        const size_t bytes = routes[i].bytes;
        ring link = {buffer(bytes), guarded_create(routes[i].memory, bytes, 0), {0}};
        OK(MPIX_GpuRecv_init(link.in.data, (MPI_Count)bytes, MPI_BYTE, previous, 0, QUEUE,
                             &link.requests[0]));
        OK(MPIX_GpuRsend_init(link.out, (MPI_Count)bytes, MPI_BYTE, next, 0, QUEUE,
                              &link.requests[1]));
        OK(MPIX_GpuMatchall(2, link.requests));
        for (int round = 0; round < 3; round++) {
            OK(MPIX_GpuStart(&link.requests[0]));
            settle();
            ring_fill(&link, round);
            OK(MPIX_GpuStart(&link.requests[1]));
            OK(MPIX_GpuWaitall(2, link.requests, MPI_STATUSES_IGNORE));
            ring_check(&link, round);
        }
    }
}

TEST(more_requests_than_one_launch_holds_work_in_any_order)
{
    enum { PAIRS = 70 };
    const size_t slot = 80 * KIB;
    char *out = buffer(PAIRS * slot), *in = buffer(PAIRS * slot);
    MPIX_GpuRequest requests[2 * PAIRS];
    size_t sizes[PAIRS];
    for (int i = 0; i < PAIRS; i++) {
        const int peers[2] = {i % 5 ? previous : rank, i % 5 ? next : rank};
        sizes[i] = i % 4 ? (size_t)i * 100 : slot;
        /* All receives come first, so the first launch has no send to offer. */
        OK(MPIX_GpuRecv_init(in + i * slot, (MPI_Count)slot, MPI_BYTE, peers[0], i, QUEUE,
                             &requests[i]));
        OK(MPIX_GpuSend_init(out + i * slot, (MPI_Count)sizes[i], MPI_BYTE, peers[1], i, QUEUE,
                             &requests[2 * PAIRS - 1 - i]));
    }
    OK(MPIX_GpuMatchall(2 * PAIRS, requests));
    for (int round = 0; round < 3; round++) {
        harness_fill(stream, out, PAIRS * slot, (uint64_t)round);
        OK(MPIX_GpuExchange(2 * PAIRS, requests, MPI_STATUSES_IGNORE));
        for (int i = 0; i < PAIRS; i++)
            harness_check(stream, in + i * slot, sizes[i], (uint64_t)round, i * slot);
    }
}

TEST(no_peer_null_and_inactive_requests_are_skipped)
{
    MPIX_GpuRequest requests[3] = {MPIX_GPU_REQUEST_NULL};
    MPI_Status statuses[3];
    OK(MPIX_GpuRecv_init(NULL, 8, MPI_BYTE, MPI_PROC_NULL, 0, QUEUE, &requests[1]));
    OK(MPIX_GpuSend_init(NULL, 8, MPI_BYTE, MPI_PROC_NULL, 0, QUEUE, &requests[2]));
    OK(MPIX_GpuMatchall(3, requests));
    OK(MPIX_GpuExchange(3, requests, statuses));
    OK(MPIX_GpuQueue_wait(QUEUE));
    EXPECT_STATUS(&statuses[1], MPI_PROC_NULL, MPI_ANY_TAG, 0);

    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 8, 0);
    OK(MPIX_GpuWaitall(2, link.requests, statuses));
    OK(MPIX_GpuQueue_wait(QUEUE));
    EXPECT_STATUS(&statuses[0], MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
    assert_true(link.requests[0] && requests[1]);
}

TEST(freeing_lets_the_enqueued_uses_complete)
{
    for (int i = 0; i < 2 * COUNT_OF(routes); i++) {
        ring link = ring_create(HARNESS_NATIVE, routes[i / 2].memory, routes[i / 2].bytes, 0);
        harness_delay(stream, rank == 0 ? 5000 : 0);
        ring_fill(&link, i);
        OK(MPIX_GpuStartall(2, link.requests));
        if (i % 2)
            OK(MPIX_GpuWaitall(2, link.requests, MPI_STATUSES_IGNORE));
        OK(MPIX_GpuRequest_free(&link.requests[0]));
        OK(MPIX_GpuRequest_free(&link.requests[1]));
        OK(MPIX_GpuQueue_wait(QUEUE));
        ring_check(&link, i);
    }
}

/* An open chain, in which the first rank has no left neighbour and the last has null requests. */
TEST(a_boundary_rank_does_nothing)
{
    MPIX_GpuRequest requests[4] = {MPIX_GPU_REQUEST_NULL};
    const guarded in = guarded_create(HARNESS_NATIVE, 8, 0);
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
    harness_fill(stream, out, 8, 4);
    OK(MPIX_GpuExchange(4, requests, MPI_STATUSES_IGNORE));
    guarded_check(&in, rank ? 8 : 0, 4);
}

GROUP(persistent, CASE(every_size_arrives_in_both_styles),
      CASE(either_wait_completes_once_both_have_started),
      CASE(a_send_does_not_touch_a_receive_that_has_not_started),
      CASE(a_sender_cannot_run_over_a_slow_receiver), CASE(simultaneous_starts_agree_on_who_copies),
      CASE(a_late_peer_finds_every_slice_served), CASE(a_ready_send_arrives),
      CASE(more_requests_than_one_launch_holds_work_in_any_order),
      CASE(no_peer_null_and_inactive_requests_are_skipped),
      CASE(freeing_lets_the_enqueued_uses_complete), CASE(a_boundary_rank_does_nothing));
