/* Many requests at once, and what happens at each limit. */
#include <stdlib.h>
#include <unistd.h>

#include "log.h"

/* Each receive goes to the place of its tag, while the sends run through the tags in another
 * order. */
static void exchange_many(int count, bool persistent)
{
    int *numbers = host_memory((size_t)count * sizeof *numbers);
    int *out = (int *)buffer((size_t)count * sizeof *out),
        *in = (int *)buffer((size_t)count * sizeof *in);
    MPIX_GpuRequest *requests = host_memory(2 * (size_t)count * sizeof(MPIX_GpuRequest));
    for (int i = 0; i < count; i++)
        numbers[i] = i + 1;
    copy_now(out, numbers, (size_t)count * sizeof *out);
    for (int i = 0; i < count; i++)
        OK((persistent ? MPIX_GpuRecv_init : MPIX_GpuIrecv)(
            in + i, 1, MPI_INT, i % 3 ? previous : MPI_ANY_SOURCE, i, QUEUE, &requests[i]));
    for (int i = 0; i < count; i++) {
        const int tag = (int)((long long)i * 7919 % count);
        OK((persistent ? MPIX_GpuSend_init : MPIX_GpuIsend)(out + tag, 1, MPI_INT, next, tag, QUEUE,
                                                            &requests[count + i]));
    }
    if (persistent) {
        OK(MPIX_GpuMatchall(2 * count, requests));
        OK(MPIX_GpuStartall(2 * count, requests));
    }
    OK(MPIX_GpuWaitall(2 * count, requests, MPI_STATUSES_IGNORE));
    EXPECT_BYTES(in, numbers, (size_t)count * sizeof *in);
    for (int i = 0; persistent && i < 2 * count; i++)
        OK(MPIX_GpuRequest_free(&requests[i]));
    free(numbers);
    free(requests);
}

TEST(ten_thousand_direct_requests_match_in_any_order)
{
    exchange_many(rounds(5000), false);
}

TEST(ten_thousand_persistent_requests_match_in_any_order)
{
    exchange_many(rounds(5000), true);
}

/* Two rounds together are past the limit, and rank 1 frees its first one late. */
TEST(freed_inter_node_requests_make_room_for_new_ones)
{
    enum { COUNT = 9000 };
    NEED(info_is(QUEUE, next, "transport", "proxy"));
    static MPIX_GpuRequest requests[COUNT];
    for (int round = 0; rank < 2 && round < 2; round++) {
        for (int i = 0; i < COUNT; i++)
            OK(rank ? MPIX_GpuRecv_init(NULL, 0, MPI_BYTE, 0, i, QUEUE, &requests[i])
                    : MPIX_GpuSend_init(NULL, 0, MPI_BYTE, 1, i, QUEUE, &requests[i]));
        OK(MPIX_GpuMatchall(COUNT, requests));
        if (rank == 1)
            usleep(200000);
        for (int i = 0; i < COUNT; i++)
            OK(MPIX_GpuRequest_free(&requests[i]));
    }
}

TEST(buffers_past_the_most_mappings_are_staged_and_none_in_use_is_dropped)
{
    enum { LINKS = 5 };
    NEED(maps_buffers());
    ring links[LINKS];
    setenv("MPIX_GPU_LOG", "info", 1);
    log_begin();
    reopen_with("max_mappings", "2");
    unsetenv("MPIX_GPU_LOG");
    for (int i = 0; i < LINKS; i++)
        links[i] = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 3 * MIB, 0);
    EXPECT_WORDS(log_end("which is the most (MPIX_GPU_MAX_MAPPINGS)"), "goes through staging");
    for (int i = 0; i < LINKS; i++) {
        ring_fill(&links[i], i);
        OK(MPIX_GpuExchange(2, links[i].requests, MPI_STATUSES_IGNORE));
        ring_check(&links[i], i);
    }
}

/* A sender is held up at the limit, and a receive that needs a later message of it fails. */
TEST(a_receive_behind_the_most_unexpected_messages_fails)
{
    enum { MOST = 65536 };
    NEED(rounds(100) == 100);
    for (int extra = 0; extra < 2; extra++) {
        for (int i = 0; rank == 1 && i < (extra ? 1 : MOST); i++)
            OK(MPIX_GpuSend(NULL, 0, MPI_BYTE, 0, 0, QUEUE));
        if (rank == 1)
            OK(MPIX_GpuSend(NULL, 0, MPI_BYTE, 0, 1, QUEUE));
        if (rank == 0)
            OK(MPIX_GpuRecv(NULL, 0, MPI_BYTE, 1, 1, QUEUE, MPI_STATUS_IGNORE));
        if (rank == 0 && extra)
            FAILS(MPIX_GpuQueue_wait(QUEUE), MPI_ERR_NO_MEM, "at its limit of 65536 messages");
        else
            OK(MPIX_GpuQueue_wait(QUEUE));
        barrier();
    }
    OK(MPIX_GpuQueue_free(&QUEUE));
}

/* Only rank 1 is at the limit, so rank 0 hears of it from there. */
TEST(both_sides_name_the_limit_of_inter_node_requests)
{
    enum { MOST = 16384 };
    NEED(info_is(QUEUE, next, "transport", "proxy"));
    MPIX_GpuRequest request;
    for (int i = 0; rank == 1 && i < MOST; i++) {
        OK(MPIX_GpuSend_init(NULL, 0, MPI_BYTE, 0, 1, QUEUE, &request));
        OK(MPIX_GpuImatchall(1, &request));
    }
    if (rank < 2) {
        OK(rank ? MPIX_GpuSend_init(NULL, 0, MPI_BYTE, 0, 2, QUEUE, &request)
                : MPIX_GpuRecv_init(NULL, 0, MPI_BYTE, 1, 2, QUEUE, &request));
        FAILS(MPIX_GpuMatchall(1, &request), MPI_ERR_NO_MEM, "at most 16384 persistent requests");
    }
    barrier();
    /* A collective that cannot have its pair fails the queue, since the others wait for it. */
    const int status =
        MPIX_GpuAllreduce(MPI_IN_PLACE, buffer(32 * KIB), 8 * KIB, MPI_INT, MPI_MAX, QUEUE);
    if (rank == 1)
        FAILS(status, MPI_ERR_NO_MEM, "at most 16384");
    FAILS(MPIX_GpuQueue_wait(QUEUE), MPI_ERR_OTHER,
          rank == 1 ? "at most 16384" : "has failed on that rank");
    barrier();
    OK(MPIX_GpuQueue_free(&QUEUE));
}

GROUP(limits, CASE(ten_thousand_direct_requests_match_in_any_order),
      CASE(ten_thousand_persistent_requests_match_in_any_order),
      CASE(freed_inter_node_requests_make_room_for_new_ones),
      CASE(buffers_past_the_most_mappings_are_staged_and_none_in_use_is_dropped),
      CASE(a_receive_behind_the_most_unexpected_messages_fails),
      CASE(both_sides_name_the_limit_of_inter_node_requests));
