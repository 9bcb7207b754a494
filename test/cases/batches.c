/* Runs of Isend and Irecv, which share a launch with their wait. */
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
        fewest = (long)info_number(QUEUE, rank, "launches");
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

GROUP(batches, CASE(starts_and_their_wait_are_one_launch),
      CASE(a_later_start_of_a_run_is_refused_past_the_end_of_the_allocation),
      CASE(random_runs_match_as_single_calls_do),
      CASE(runs_replay_with_and_without_kernels_among_them),
      CASE(a_captured_start_does_not_pass_a_kernel),
      CASE(a_graph_does_not_overtake_an_earlier_start));
