/* Persistent requests: finding their partners, and letting go of them. */
#include <unistd.h>

#include "support.h"

TEST(the_order_of_the_match_calls_decides)
{
    static const int tags[] = {1, 1, 2}, wanted[] = {2, MPI_ANY_TAG, 1}, partner[] = {2, 0, 1};
    char *data = buffer(64);
    MPIX_GpuRequest requests[6];
    MPI_Status statuses[6];
    for (int i = 2; i >= 0; i--) {
        OK(MPIX_GpuSend_init(data, i + 1, MPI_BYTE, next, tags[i], QUEUE, &requests[3 + i]));
        OK(MPIX_GpuRecv_init(data + 8 + 8 * (size_t)i, 8, MPI_BYTE, i ? MPI_ANY_SOURCE : previous,
                             wanted[i], QUEUE, &requests[i]));
    }
    OK(MPIX_GpuImatchall(4, requests));
    OK(MPIX_GpuMatchall(6, requests));
    OK(MPIX_GpuMatchall(6, requests));
    OK(MPIX_GpuExchange(6, requests, statuses));
    OK(MPIX_GpuQueue_wait(QUEUE));
    for (int i = 0; i < 3; i++)
        EXPECT_STATUS(&statuses[i], previous, tags[partner[i]], (size_t)partner[i] + 1);
}

TEST(a_match_goes_on_while_the_host_is_in_mpi)
{
    char *data = buffer(MIB);
    for (int sender = 0; sender < 2; sender++) {
        MPIX_GpuRequest request = MPIX_GPU_REQUEST_NULL;
        int matched = 1;
        if (rank == sender)
            OK(MPIX_GpuSend_init(data, MIB, MPI_BYTE, !rank, 0, QUEUE, &request));
        else if (rank < 2)
            OK(MPIX_GpuRecv_init(data, MIB, MPI_BYTE, !rank, 0, QUEUE, &request));
        if (rank == 0) {
            OK(MPIX_GpuImatchall(1, &request));
            OK(MPIX_GpuIs_matched(request, &matched));
            assert_false(matched);
        }
        barrier();
        if (rank == 1)
            OK(MPIX_GpuMatchall(1, &request));
        barrier();
        for (matched = rank >= 2; !matched; usleep(100)) {
            OK(MPIX_GpuIs_matched(request, &matched));
            /* Within a node, the sender's match has ended by the time that the receiver's has. */
            assert_true(matched || sender == 0 || is_inter_node(1));
        }
    }
}

TEST(a_match_does_not_wait_for_the_stream)
{
    char *data = buffer(8);
    ring old = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, MIB, 0);
    OK(MPIX_GpuRequest_free(&old.requests[0]));
    OK(MPIX_GpuRequest_free(&old.requests[1]));
    barrier();
    if (rank == 0)
        OK(MPIX_GpuRecv(data, 8, MPI_BYTE, 1, 0, QUEUE, MPI_STATUS_IGNORE));
    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, MIB, 0);
    if (rank == 1)
        OK(MPIX_GpuSend(data, 8, MPI_BYTE, 0, 0, QUEUE));
    ring_fill(&link, 1);
    OK(MPIX_GpuExchange(2, link.requests, MPI_STATUSES_IGNORE));
    ring_check(&link, 1);
}

TEST(persistent_and_direct_messages_never_match)
{
    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 8, 0);
    char *data = buffer(16);
    MPIX_GpuRequest any;
    MPI_Status status;
    OK(MPIX_GpuIrecv(data, 8, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, QUEUE, &any));
    ring_fill(&link, 0);
    OK(MPIX_GpuExchange(2, link.requests, MPI_STATUSES_IGNORE));
    OK(MPIX_GpuSend(data + 8, 3, MPI_BYTE, next, 0, QUEUE));
    OK(MPIX_GpuWait(&any, &status));
    ring_check(&link, 0);
    EXPECT_DATA();
    EXPECT_STATUS(&status, previous, 0, 3);
}

TEST(a_receive_that_is_too_small_fails_both_sides_and_no_other)
{
    char *data = buffer(64);
    MPIX_GpuRequest requests[4];
    int matched;
    OK(MPIX_GpuSend_init(data, 9, MPI_BYTE, next, 3, QUEUE, &requests[0]));
    OK(MPIX_GpuRecv_init(data + 16, 8, MPI_BYTE, previous, 3, QUEUE, &requests[1]));
    OK(MPIX_GpuSend_init(data, 8, MPI_BYTE, next, 3, QUEUE, &requests[2]));
    OK(MPIX_GpuRecv_init(data + 32, 8, MPI_BYTE, previous, 3, QUEUE, &requests[3]));
    FAILS(MPIX_GpuMatchall(4, requests), MPI_ERR_TRUNCATE, "tag 3 has 9 bytes");
    for (int i = 0; i < 2; i++) {
        FAILS(MPIX_GpuIs_matched(requests[i], &matched), MPI_ERR_TRUNCATE, "room for 8");
        assert_false(matched);
        FAILS(MPIX_GpuStart(&requests[i]), MPI_ERR_REQUEST, "failed its match");
        OK(MPIX_GpuRequest_free(&requests[i]));
    }
    harness_fill(stream, data, 8, 1);
    OK(MPIX_GpuExchange(4, requests, MPI_STATUSES_IGNORE));
    harness_check(stream, data + 32, 8, 1, 0);
}

TEST(a_request_freed_before_its_match_is_forgotten)
{
    char *data = buffer(MIB);
    for (int round = 0; round < 10; round++) {
        MPIX_GpuRequest stale[2];
        OK(MPIX_GpuSend_init(data, MIB, MPI_BYTE, next, 0, QUEUE, &stale[0]));
        OK(MPIX_GpuRecv_init(data, MIB, MPI_BYTE, previous, 1, QUEUE, &stale[1]));
        OK(MPIX_GpuImatchall(2, stale));
        usleep(round % 2 ? 2000 : 0);
        OK(MPIX_GpuRequest_free(&stale[0]));
        OK(MPIX_GpuRequest_free(&stale[1]));
        barrier();
        ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 100, 0);
        ring_fill(&link, round);
        OK(MPIX_GpuExchange(2, link.requests, MPI_STATUSES_IGNORE));
        ring_check(&link, round);
    }
}

TEST(starting_against_a_freed_buffer_is_refused)
{
    NEED(maps_buffers());
    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, MIB, 0);
    OK(MPIX_GpuRequest_free(&link.requests[0]));
    OK(MPIX_GpuQueue_wait(QUEUE));
    /* The release arrives before the control messages of a later match. */
    ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 8, 0);
    FAILS(MPIX_GpuStart(&link.requests[1]), MPI_ERR_REQUEST, "lost its partner");
}

GROUP(pairing, CASE(the_order_of_the_match_calls_decides),
      CASE(a_match_goes_on_while_the_host_is_in_mpi), CASE(a_match_does_not_wait_for_the_stream),
      CASE(persistent_and_direct_messages_never_match),
      CASE(a_receive_that_is_too_small_fails_both_sides_and_no_other),
      CASE(a_request_freed_before_its_match_is_forgotten),
      CASE(starting_against_a_freed_buffer_is_refused));
