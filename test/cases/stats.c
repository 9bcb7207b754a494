/* The statistics that a queue prints with MPIX_GPU_STATS. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "log.h"

static const char *end_queue(void)
{
    EXPECT_DATA();
    log_begin();
    OK(MPIX_GpuQueue_free(&QUEUE));
    return log_end(NULL);
}

static long long figure(const char *text, int peer, const char *name)
{
    char words[48];
    snprintf(words, sizeof words, "peer=%d ", peer);
    EXPECT_WORDS(text, words);
    return strtoll(strstr(strstr(text, words), name) + strlen(name) + 1, NULL, 10);
}

TEST(every_kind_of_message_counts_with_its_true_length)
{
    char path[MPI_MAX_INFO_VAL + 32];
    reopen_with("stats", "1");
    snprintf(path, sizeof path, "peer=%d path=%s ", next, info_get(QUEUE, next, "transport").text);
    ring small = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 100, 0),
         large = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, MIB, 0);
    MPIX_GpuHalo halo = ring_halo_create();
    void *field = buffer(8);
    for (int round = 0; round < 3; round++) {
        ring_fill(&large, round);
        OK(MPIX_GpuExchange(2, small.requests, MPI_STATUSES_IGNORE));
        OK(MPIX_GpuStartall(2, large.requests));
        OK(MPIX_GpuWaitall(2, large.requests, MPI_STATUSES_IGNORE));
        ring_check(&large, round);
        OK(MPIX_GpuSendrecv(large.out, round ? 10 : 200 * KIB, MPI_BYTE, next, 0, large.in.data,
                            MIB, MPI_BYTE, MPI_ANY_SOURCE, 0, QUEUE, MPI_STATUS_IGNORE));
        OK(MPIX_GpuHalo_gather(halo, &field));
        OK(MPIX_GpuSend(NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, QUEUE));
    }
    const char *text = end_queue();
    const long long bytes = 3 * (100 + MIB + sizeof(int)) + 200 * KIB + 20;
    EXPECT_WORDS(text, path);
    assert_int_equal(figure(text, next, "sent_messages"), 12);
    assert_int_equal(figure(text, next, "sent_bytes"), bytes);
    assert_int_equal(figure(text, previous, "received_messages"), 12);
    assert_int_equal(figure(text, previous, "received_bytes"), bytes);
}

TEST(the_wait_goes_to_the_peer_that_is_late)
{
    MPIX_GpuRequest requests[2];
    reopen_with("stats", "on");
    barrier();
    if (rank == 0) {
        OK(MPIX_GpuSend(NULL, 0, MPI_BYTE, 0, 0, QUEUE));
        for (int peer = 0; peer < 2; peer++)
            OK(MPIX_GpuIrecv(NULL, 0, MPI_BYTE, peer, 0, QUEUE, &requests[peer]));
        OK(MPIX_GpuWaitall(2, requests, MPI_STATUSES_IGNORE));
    } else if (rank == 1) {
        harness_delay(stream, 400000);
        OK(MPIX_GpuSend(NULL, 0, MPI_BYTE, 0, 0, QUEUE));
    }
    const char *text = end_queue();
    if (rank == 0)
        assert_true(figure(text, 1, "wait_us") > figure(text, 0, "wait_us"));
    if (rank > 1)
        assert_null(strstr(text, "stats"));
}

TEST(the_runs_of_a_graph_count)
{
    NEED_GPU();
    reopen_with("stats", "1");
    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 100, 0);
    harness_capture(stream);
    OK(MPIX_GpuExchange(2, link.requests, MPI_STATUSES_IGNORE));
    void *graph = harness_capture_end(stream);
    for (int i = 0; i < 5; i++)
        harness_replay(stream, graph);
    EXPECT_DATA();
    harness_graph_free(stream, graph);
    assert_int_equal(figure(end_queue(), next, "sent_bytes"), 500);
}

GROUP(stats, CASE(every_kind_of_message_counts_with_its_true_length),
      CASE(the_wait_goes_to_the_peer_that_is_late), CASE(the_runs_of_a_graph_count));
