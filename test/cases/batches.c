/* Runs of Isend and Irecv, which share a launch with their wait, and large messages that their
 * receiver gets from the sender's buffer. */
#include <unistd.h>

#include "support.h"

enum { MOST = 40, OLD_SEED = 1 << 20 };

/* Message i goes to the rank 1 + i % (size - 1) further on. */
typedef struct pattern {
    int count;
    size_t bytes[MOST];
    int tags[MOST], receive_order[MOST];
    char *out[MOST];
    guarded in[MOST];
    MPIX_GpuRequest requests[2 * MOST];
    MPI_Status statuses[2 * MOST];
} pattern;

static int source_of(int i)
{
    return (rank + size - 1 - i % (size - 1)) % size;
}

static uint64_t seed_of(int sender, int i, int round)
{
    return ((uint64_t)round * MOST + (uint64_t)i) * (uint64_t)size + (uint64_t)sender;
}

static void add_message(pattern *self, size_t bytes, size_t spare, int tag)
{
    const int i = self->count++;
    self->bytes[i] = bytes;
    self->tags[i] = tag;
    self->receive_order[i] = i;
    self->out[i] = buffer(bytes);
    self->in[i] = guarded_create(HARNESS_NATIVE, bytes + spare, 0);
}

static void fill(const pattern *self, int round)
{
    for (int i = 0; i < self->count; i++) {
        harness_fill(stream, self->out[i], self->bytes[i], seed_of(rank, i, round));
        guarded_poison(&self->in[i]);
    }
}

static void start(pattern *self)
{
    for (int turn = 0; turn < self->count; turn++) {
        const int i = self->receive_order[turn];
        OK(MPIX_GpuIrecv(self->in[i].data, (MPI_Count)self->in[i].bytes, MPI_BYTE, source_of(i),
                         self->tags[i], QUEUE, &self->requests[i]));
    }
    for (int i = 0; i < self->count; i++)
        OK(MPIX_GpuIsend(self->out[i], (MPI_Count)self->bytes[i], MPI_BYTE,
                         (rank + 1 + i % (size - 1)) % size, self->tags[i], QUEUE,
                         &self->requests[self->count + i]));
}

static void finish(pattern *self)
{
    OK(MPIX_GpuWaitall(2 * self->count, self->requests, self->statuses));
}

/* Some receives one by one or none, then the sends, whose buffers are used again, then the rest. */
static void finish_in_parts(pattern *self, uint64_t *seed)
{
    const int first = draw(seed, 2) ? (int)draw(seed, (uint64_t)self->count + 1) : 0;
    for (int i = 0; i < first; i++)
        OK(MPIX_GpuWait(&self->requests[i], &self->statuses[i]));
    OK(MPIX_GpuWaitall(self->count, self->requests + self->count, MPI_STATUSES_IGNORE));
    for (int i = 0; i < self->count; i++)
        harness_fill(stream, self->out[i], self->bytes[i], OLD_SEED);
    OK(MPIX_GpuWaitall(self->count - first, self->requests + first, self->statuses + first));
}

static void check(const pattern *self, int round)
{
    for (int i = 0; i < self->count; i++)
        guarded_check(&self->in[i], self->bytes[i], seed_of(source_of(i), i, round));
}

static long launches(void)
{
    return (long)info_number(QUEUE, rank, "launches");
}

static bool has_batches(void)
{
    return !has_network() && !getenv("MPIX_GPU_STATS");
}

/* A queue whose starts the service thread has had to post launches them sooner from then on. That
 * can happen whenever this thread is held up, so each try has a new queue. */
TEST(starts_and_their_wait_are_one_launch)
{
    NEED(has_batches());
    long fewest = MOST;
    for (int tries = 0; tries < 20 && fewest > 1; tries++) {
        pattern all = {.count = 20};
        reopen_with("name", "batch");
        char *memory = harness_alloc(stream, HARNESS_NATIVE, 40 * KIB);
        for (int i = 0; i < all.count; i++) {
            all.receive_order[i] = all.tags[i] = i;
            all.bytes[i] = all.in[i].bytes = KIB;
            all.out[i] = memory + 2 * KIB * (size_t)i;
            all.in[i].data = all.out[i] + KIB;
        }
        start(&all);
        finish(&all);
        fewest = launches();
        if (fewest == 1)
            assert_string_equal(info_get(QUEUE, rank, "last_kernel").text, "batch");
        OK(MPIX_GpuQueue_wait(QUEUE));
        harness_free(stream, HARNESS_NATIVE, memory);
        harness_allreduce(&fewest, 1, MPI_LONG, MPI_MIN);
    }
    assert_int_equal(fewest, 1);
}

TEST(a_later_start_of_a_run_is_refused_past_the_end_of_the_allocation)
{
    NEED_GPU();
    char *data = buffer(2 * MIB);
    MPIX_GpuRequest requests[2];
    OK(MPIX_GpuIrecv(data, 8, MPI_BYTE, previous, 0, QUEUE, &requests[0]));
    FAILS(MPIX_GpuIsend(data + 2 * MIB - 8, 9, MPI_BYTE, next, 0, QUEUE, &requests[1]),
          MPI_ERR_BUFFER, "its allocation ends after 8");
    OK(MPIX_GpuIsend(data + 2 * MIB - 8, 8, MPI_BYTE, next, 0, QUEUE, &requests[1]));
    OK(MPIX_GpuWaitall(2, requests, MPI_STATUSES_IGNORE));
    OK(MPIX_GpuQueue_wait(QUEUE));
}

/* Messages with one tag stay in their order. Any other two receives may change places. */
static void shuffle_receives(pattern *self, uint64_t *seed)
{
    for (int swaps = 0; swaps < 4 * self->count && self->count > 1; swaps++) {
        int *first = &self->receive_order[draw(seed, (uint64_t)self->count - 1)];
        const int earlier = first[0];
        if (self->tags[earlier] != self->tags[first[1]]) {
            first[0] = first[1];
            first[1] = earlier;
        }
    }
}

static void draw_pattern(pattern *self, uint64_t *seed)
{
    static const size_t largest[] = {0, 9, 3 * KIB, 32 * KIB, 200 * KIB};
    const uint64_t kinds = 1 + draw(seed, COUNT_OF(largest)), tags = 1 + draw(seed, MOST);
    *self = (pattern){0};
    for (uint64_t count = 1 + draw(seed, MOST); count; count--) {
        const size_t bytes = draw(seed, largest[draw(seed, kinds)] + 1);
        const size_t spare = draw(seed, 4) ? 0 : draw(seed, 80 * KIB);
        add_message(self, bytes, spare, (int)draw(seed, tags));
    }
    shuffle_receives(self, seed);
}

TEST(random_runs_match_as_single_calls_do)
{
    uint64_t seed = 20;
    pattern all;
    for (int program = 0; program < rounds(8); program++) {
        draw_pattern(&all, &seed);
        for (int round = 0; round < 10; round++) {
            fill(&all, round);
            /* A rank is late, or the starts have a launch of their own. */
            if (round % 5 == 3 && rank == program % size)
                harness_delay(stream, 3000);
            start(&all);
            if (round % 5 == 4)
                OK(MPIX_GpuQueue_mark(QUEUE));
            if (round < 5)
                finish(&all);
            else
                finish_in_parts(&all, &seed);
            check(&all, round);
            if (round % 2 == 0)
                continue;
            EXPECT_DATA();
            for (int i = 0; i < all.count; i++)
                EXPECT_STATUS(&all.statuses[i], source_of(i), all.tags[i], all.bytes[i]);
        }
    }
}

TEST(runs_replay_with_and_without_kernels_among_them)
{
    NEED_GPU();
    uint64_t seed = 21;
    pattern all;
    for (int program = 0; program < rounds(6); program++) {
        draw_pattern(&all, &seed);
        harness_capture(stream);
        start(&all);
        if (program % 2)
            harness_delay(stream, 5);
        finish(&all);
        void *graph = harness_capture_end(stream);
        for (int round = 0; round < 3; round++) {
            fill(&all, round);
            harness_replay(stream, graph);
            check(&all, round);
        }
        EXPECT_DATA();
        harness_graph_free(stream, graph);
    }
}

/* Each send must see what the kernel ahead of it has written. */
TEST(a_captured_start_does_not_pass_a_kernel)
{
    NEED_GPU();
    pattern two = {0};
    add_message(&two, KIB, 0, 0);
    add_message(&two, KIB, 0, 0);
    harness_capture(stream);
    for (int i = 0; i < 2; i++) {
        OK(MPIX_GpuIrecv(two.in[i].data, KIB, MPI_BYTE, previous, 0, QUEUE, &two.requests[i]));
        harness_fill(stream, two.out[i], KIB, (uint64_t)i);
        OK(MPIX_GpuIsend(two.out[i], KIB, MPI_BYTE, next, 0, QUEUE, &two.requests[2 + i]));
    }
    finish(&two);
    void *graph = harness_capture_end(stream);
    fill(&two, OLD_SEED);
    harness_replay(stream, graph);
    for (int i = 0; i < 2; i++)
        guarded_check(&two.in[i], KIB, (uint64_t)i);
    EXPECT_DATA();
    harness_graph_free(stream, graph);
}

/* The graph is captured after the Isend in the first round, and before it in the second. */
TEST(a_graph_does_not_overtake_an_earlier_start)
{
    NEED_GPU();
    pattern two = {0};
    void *graph = NULL;
    add_message(&two, KIB, 0, 0);
    add_message(&two, KIB, 0, 0);
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 2; i++)
            harness_fill(stream, two.out[i], KIB, seed_of(0, i, round));
        OK(MPIX_GpuIsend(two.out[0], KIB, MPI_BYTE, next, 0, QUEUE, two.requests));
        if (!graph) {
            harness_capture(stream);
            OK(MPIX_GpuSend(two.out[1], KIB, MPI_BYTE, next, 0, QUEUE));
            graph = harness_capture_end(stream);
        }
        harness_replay(stream, graph);
        OK(MPIX_GpuWait(two.requests, MPI_STATUS_IGNORE));
        for (int i = 0; i < 2; i++) {
            OK(MPIX_GpuRecv(two.in[i].data, KIB, MPI_BYTE, previous, 0, QUEUE, MPI_STATUS_IGNORE));
            guarded_check(&two.in[i], KIB, seed_of(0, i, round));
        }
        EXPECT_DATA();
    }
    harness_graph_free(stream, graph);
}

/* Sends the buffer to the next rank until that has mapped it. A mapped buffer's send is a batch. */
static void await_mapping(const ring *link)
{
    const MPI_Count bytes = (MPI_Count)link->in.bytes;
    int mapped = false;
    for (int tries = 0; tries < 500 && !mapped; tries++) {
        OK(MPIX_GpuSendrecv(link->out, bytes, MPI_BYTE, next, 9, link->in.data, bytes, MPI_BYTE,
                            previous, 9, QUEUE, MPI_STATUS_IGNORE));
        mapped = info_is(QUEUE, rank, "last_kernel", "batch");
        OK(MPIX_GpuQueue_wait(QUEUE));
        harness_allreduce(&mapped, 1, MPI_INT, MPI_MIN);
        usleep(1000);
    }
    assert_true(mapped);
}

#define NEED_GETS() NEED(has_batches() && maps_buffers() && size <= 16)

/* The receiver's batch releases the first send, and gives up while it waits for the second. */
TEST(a_get_is_not_repeated_once_its_sender_has_gone_on)
{
    NEED_GETS();
    const ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 300 * KIB, 0);
    const guarded second = guarded_create(HARNESS_NATIVE, 300 * KIB, 0);
    MPIX_GpuRequest requests[2];
    await_mapping(&link);
    for (uint64_t round = 0; round < 10; round += 2) {
        for (uint64_t i = 0; rank == 0 && i < 2; i++) {
            harness_fill(stream, link.out, 300 * KIB, round + i);
            harness_delay(stream, i ? 20000 : 0);
            OK(MPIX_GpuSend(link.out, 300 * KIB, MPI_BYTE, 1, 0, QUEUE));
        }
        if (rank == 1) {
            usleep(5000);
            OK(MPIX_GpuIrecv(link.in.data, 300 * KIB, MPI_BYTE, 0, 0, QUEUE, &requests[0]));
            OK(MPIX_GpuIrecv(second.data, 300 * KIB, MPI_BYTE, 0, 0, QUEUE, &requests[1]));
            OK(MPIX_GpuWaitall(2, requests, MPI_STATUSES_IGNORE));
            harness_check(stream, link.in.data, 300 * KIB, round, 0);
            harness_check(stream, second.data, 300 * KIB, round + 1, 0);
        }
        EXPECT_DATA();
    }
}

/* Rank 1's wait for its send also gets the first message, and gives up on the second. */
TEST(a_get_before_its_wait_is_not_repeated)
{
    NEED_GETS();
    NEED(size == 2);
    const ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 300 * KIB, 0);
    const guarded second = guarded_create(HARNESS_NATIVE, 300 * KIB, 0);
    MPIX_GpuRequest requests[3];
    await_mapping(&link);
    for (uint64_t round = 0; round < 10; round += 2) {
        harness_fill(stream, link.out, 300 * KIB, round);
        if (rank == 0) {
            OK(MPIX_GpuSend(link.out, 300 * KIB, MPI_BYTE, 1, 0, QUEUE));
            OK(MPIX_GpuRecv(link.in.data, 300 * KIB, MPI_BYTE, 1, 0, QUEUE, MPI_STATUS_IGNORE));
            harness_fill(stream, link.out, 300 * KIB, round + 1);
            harness_delay(stream, 20000);
            OK(MPIX_GpuSend(link.out, 300 * KIB, MPI_BYTE, 1, 0, QUEUE));
        } else {
            usleep(5000);
            OK(MPIX_GpuIrecv(link.in.data, 300 * KIB, MPI_BYTE, 0, 0, QUEUE, &requests[0]));
            OK(MPIX_GpuIrecv(second.data, 300 * KIB, MPI_BYTE, 0, 0, QUEUE, &requests[1]));
            OK(MPIX_GpuSend(link.out, 300 * KIB, MPI_BYTE, 0, 0, QUEUE));
            OK(MPIX_GpuWaitall(2, requests, MPI_STATUSES_IGNORE));
            harness_check(stream, link.in.data, 300 * KIB, round, 0);
            harness_check(stream, second.data, 300 * KIB, round + 1, 0);
        }
        EXPECT_DATA();
    }
}

/* In odd rounds the receiver is so late that the sender's fast path gives up. */
TEST(a_blocking_send_from_a_mapped_buffer_ends_only_after_the_get)
{
    NEED_GETS();
    const ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 300 * KIB, 0);
    await_mapping(&link);
    for (int round = 0; round < 6; round++) {
        if (rank == 0) {
            ring_fill(&link, round);
            OK(MPIX_GpuSend(link.out, 300 * KIB, MPI_BYTE, 1, 0, QUEUE));
            assert_string_equal(info_get(QUEUE, rank, "last_kernel").text, "rndv");
            ring_fill(&link, OLD_SEED);
        } else if (rank == 1) {
            harness_delay(stream, round % 2 ? 10000 : 0);
            OK(MPIX_GpuRecv(link.in.data, 300 * KIB, MPI_BYTE, 0, 0, QUEUE, MPI_STATUS_IGNORE));
            ring_check(&link, round);
        }
    }
    EXPECT_DATA();
}

TEST(a_get_takes_any_alignment_and_any_receive_type)
{
    NEED_GETS();
    enum { BLOCK = 1001, BLOCKS = 99, BYTES = BLOCK * BLOCKS };
    const ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, (size_t)2 * BYTES, 0);
    MPI_Datatype spaced;
    MPI_Type_vector(BLOCKS, BLOCK, 2 * BLOCK, MPI_BYTE, &spaced);
    MPI_Type_commit(&spaced);
    await_mapping(&link);
    for (size_t skew = 0; skew <= 4; skew++) {
        harness_fill(stream, link.out + skew, BYTES, skew);
        OK(MPIX_GpuSendrecv(link.out + skew, BYTES, MPI_BYTE, next, 0, link.in.data, 1, spaced,
                            previous, 0, QUEUE, MPI_STATUS_IGNORE));
        for (size_t block = 0; block < BLOCKS; block += 7)
            harness_check(stream, link.in.data + 2 * block * BLOCK, BLOCK, skew, block * BLOCK);
        guarded_poison(&link.in);
        OK(MPIX_GpuSendrecv(link.out + skew, BYTES, MPI_BYTE, next, 0, link.in.data, BYTES,
                            MPI_BYTE, previous, 0, QUEUE, MPI_STATUS_IGNORE));
        guarded_check(&link.in, BYTES, skew);
    }
    EXPECT_DATA();
    MPI_Type_free(&spaced);
}

TEST(a_truncated_get_writes_nothing_past_its_buffer)
{
    NEED_GETS();
    const ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 300 * KIB, 0);
    await_mapping(&link);
    harness_fill(stream, link.out, 300 * KIB, 5);
    guarded_poison(&link.in);
    OK(MPIX_GpuSendrecv(link.out, 300 * KIB, MPI_BYTE, next, 0, link.in.data, 100001, MPI_BYTE,
                        previous, 0, QUEUE, MPI_STATUS_IGNORE));
    FAILS(MPIX_GpuQueue_wait(QUEUE), MPI_ERR_TRUNCATE, "has room for 100001");
    guarded_check(&link.in, 100001, 5);
    EXPECT_DATA();
}

/* As a rule the next allocation has the same address. */
TEST(a_freed_buffers_mapping_is_not_used_again)
{
    NEED_GETS();
    ring link = {.in = guarded_create(HARNESS_NATIVE, 2 * MIB, 0)};
    for (int round = 0; round < 3; round++) {
        link.out = harness_alloc(stream, HARNESS_NATIVE, 2 * MIB);
        ring_fill(&link, round);
        await_mapping(&link);
        ring_check(&link, round);
        EXPECT_DATA();
        barrier();
        harness_free(stream, HARNESS_NATIVE, link.out);
        barrier();
    }
}

static void start_around_a_kernel(ring *link, bool persistent)
{
    const MPI_Count bytes = (MPI_Count)link->in.bytes;
    MPIX_GpuRequest direct[2], *requests = persistent ? link->requests : direct;
    if (persistent) {
        OK(MPIX_GpuStartall(2, requests));
    } else {
        OK(MPIX_GpuIrecv(link->in.data, bytes, MPI_BYTE, previous, 0, QUEUE, &requests[0]));
        OK(MPIX_GpuIsend(link->out, bytes, MPI_BYTE, next, 0, QUEUE, &requests[1]));
    }
    harness_delay(stream, 100 * (unsigned)rank);
    usleep(10);
    OK(MPIX_GpuWaitall(2, requests, MPI_STATUSES_IGNORE));
}

TEST(messages_that_move_beside_a_kernel_are_whole_after_their_wait)
{
    NEED_GETS();
    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 17 * MIB, 0);
    await_mapping(&link);
    for (int round = 0; round < 8; round++) {
        void *graph = NULL;
        ring_fill(&link, round);
        if (on_gpu() && round >= 6)
            harness_capture(stream);
        start_around_a_kernel(&link, round % 2);
        if (on_gpu() && round >= 6)
            harness_replay(stream, graph = harness_capture_end(stream));
        ring_check(&link, round);
        if (graph) {
            EXPECT_DATA();
            harness_graph_free(stream, graph);
        }
    }
    EXPECT_DATA();
}

/* Rank 1 waits long enough for its helpers to leave, or else not at all. */
static void send_late(const ring *link, size_t room, int round)
{
    const size_t bytes = link->in.bytes;
    MPI_Status status;
    ring_fill(link, round);
    guarded_poison(&link->in);
    OK(MPIX_GpuQueue_wait(QUEUE));
    barrier();
    harness_delay(stream, rank == 0 && round % 2 == 0 ? 30000 : 0);
    const long before = launches();
    if (rank == 0)
        OK(MPIX_GpuSend(link->out, (MPI_Count)bytes, MPI_BYTE, 1, round, QUEUE));
    if (rank != 1)
        return;
    OK(MPIX_GpuRecv(link->in.data, (MPI_Count)room, MPI_BYTE, round % 4 < 2 ? 0 : MPI_ANY_SOURCE,
                    round, QUEUE, &status));
    assert_int_equal(launches() - before, 2);
    if (room < bytes) {
        FAILS(MPIX_GpuQueue_wait(QUEUE), MPI_ERR_TRUNCATE, "has room for");
        guarded_check(&link->in, room, 0);
        return;
    }
    ring_check(link, round);
    EXPECT_DATA();
    EXPECT_STATUS(&status, 0, round, bytes);
}

TEST(a_large_wait_resumes_when_its_message_comes)
{
    NEED_GETS();
    if (!on_gpu())
        reopen_with("blocks", "4");
    const ring mapped = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 17 * MIB, 0);
    const ring staged = ring_create(HARNESS_PINNED, HARNESS_NATIVE, 17 * MIB, 0);
    await_mapping(&mapped);
    for (int round = 0; round < 4; round++) {
        send_late(&mapped, 17 * MIB, round);
        send_late(&staged, 17 * MIB, round);
    }
    send_late(&mapped, 16 * MIB + 1, 0);
    EXPECT_DATA();
}

GROUP(batches, CASE(starts_and_their_wait_are_one_launch),
      CASE(a_later_start_of_a_run_is_refused_past_the_end_of_the_allocation),
      CASE(random_runs_match_as_single_calls_do),
      CASE(runs_replay_with_and_without_kernels_among_them),
      CASE(a_captured_start_does_not_pass_a_kernel),
      CASE(a_graph_does_not_overtake_an_earlier_start),
      CASE(a_get_is_not_repeated_once_its_sender_has_gone_on),
      CASE(a_get_before_its_wait_is_not_repeated),
      CASE(a_blocking_send_from_a_mapped_buffer_ends_only_after_the_get),
      CASE(a_get_takes_any_alignment_and_any_receive_type),
      CASE(a_truncated_get_writes_nothing_past_its_buffer),
      CASE(a_freed_buffers_mapping_is_not_used_again),
      CASE(a_large_wait_resumes_when_its_message_comes),
      CASE(messages_that_move_beside_a_kernel_are_whole_after_their_wait));
