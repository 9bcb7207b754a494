/* mpix-gpu-info --selftest, and its checks of the network. */
#include "selftest.h"

#include <stdio.h>
#include <unistd.h>

#include "proof-file.h"
#include "selftest-links.h"

enum { ORDER_ROUNDS = 400 }; /* the least for each size, however short the self-test is */
enum { LOADS = 7, LIMIT_MS = 3000, DELAY_US = 50000 };
/* Both are too long for LL. Zero copy needs a multiple of 4. */
enum { ZERO_COPY_BYTES = 128 << 10, STAGED_BYTES = ZERO_COPY_BYTES + 1 };

static finding reach_peers(trial *self)
{
    if (!info_is_inter_node(self->stream.queue, self->to))
        return trial_say(UNUSED, "start ranks on two nodes, or set MPIX_GPU_TRANSPORT");
    finding found = trial_result_of(
        MPIX_GpuQueue_connect(self->stream.queue, 2, (int[]){self->to, self->from}));
    if (found.result == HOLDS)
        snprintf(found.detail, sizeof found.detail, "%.32s on %.64s",
                 trial_ask(self, "provider").text, trial_ask(self, "nic").text);
    return found;
}

static finding have_slots(trial *self)
{
    if (!self->defers)
        return trial_say(UNUSED, "the path is not dwq");
    if (info_number(self->stream.queue, self->to, "slots") < 2)
        return trial_say(SLOWS, trial_ask(self, "cpu_cause").text);
    return trial_say(HOLDS, trial_ask(self, "slots").text);
}

static finding map_doorbells(trial *self)
{
    if (!self->defers || !self->slingshot)
        return trial_say(UNUSED, "only cxi has them");
    return info_is(self->stream.queue, self->to, "doorbells", "true")
               ? trial_say(HOLDS, "")
               : trial_say(SLOWS, trial_ask(self, "cpu_cause").text);
}

static finding register_gpu_memory(trial *self)
{
    const char *setting = getenv("MPIX_GPU_HMEM");
    if (self->stream.kind == MPIX_GPU_STREAM_HOST)
        return trial_say(UNUSED, "there is no GPU");
    if (info_is(self->stream.queue, self->to, "hmem", "true"))
        return trial_say(HOLDS, "");
    return trial_say(self->slingshot && !(setting && *setting) ? SLOWS : UNUSED,
                     trial_ask(self, "hmem_cause").text);
}

/* The work request is queued long before the stream gets there. The next check receives its
 * data. */
static finding ring_doorbell(trial *self)
{
    MPIX_GpuQueue queue = self->stream.queue;
    int status = trial_pair_up(self, 8);
    const long long waiting = info_number(queue, self->to, "slots_used");
    harness_delay(&self->stream, DELAY_US);
    harness_fill(&self->stream, self->out, 8, ++self->round);
    if (status == MPI_SUCCESS)
        status = MPIX_GpuExchange(1, &self->requests[SEND], MPI_STATUSES_IGNORE);
    if (status != MPI_SUCCESS || MPIX_GpuQueue_wait(queue) != MPI_SUCCESS)
        return trial_say(FAILS, MPIX_GpuLast_error());
    if (!info_is(queue, self->to, "doorbells", "true"))
        return trial_say(UNUSED, "no doorbell is in use");
    for (int waited = 0; waited < LIMIT_MS; waited++, usleep(1000))
        if (info_number(queue, self->to, "slots_used") <= waiting)
            return trial_say(HOLDS, "");
    return trial_say(FAILS, "the stream has rung, but the entry has not finished");
}

static finding read_in_time(trial *self)
{
    const int status = MPIX_GpuExchange(1, &self->requests[RECEIVE], MPI_STATUSES_IGNORE);
    harness_check(&self->stream, self->in, 8, self->round, 0);
    return trial_check_data(self, status);
}

static finding keep_words_whole(trial *self)
{
    return trial_run_under_load(self, 24, 96 << 10, PERSISTENT);
}

static finding signal_after_data(trial *self)
{
    return trial_run_under_load(self, STAGED_BYTES, LARGEST - 1, PERSISTENT);
}

static finding write_in_place(trial *self)
{
    return info_is(self->stream.queue, self->to, "zero_copy", "true")
               ? trial_run_under_load(self, ZERO_COPY_BYTES, LARGEST, PERSISTENT)
               : trial_say(UNUSED, "zero copy is off");
}

static finding carry_small_direct(trial *self)
{
    return trial_run_under_load(self, 8, 16 << 10, DIRECT);
}

static finding carry_large_direct(trial *self)
{
    return trial_run_under_load(self, 70001, LARGEST, DIRECT);
}

static finding replay_graphs(trial *self)
{
    return self->stream.kind == MPIX_GPU_STREAM_HOST
               ? trial_say(UNUSED, "there is no GPU")
               : trial_run_under_load(self, 24, 1 << 20, GRAPH);
}

static const struct assumption {
    const char *text;
    finding (*try)(trial *self);
} assumptions[] = {
    {"the network reaches the peers", reach_peers},
    {"each process has trigger slots", have_slots},
    {"the stream can map the counters' doorbells", map_doorbells},
    {"the NIC can register GPU memory", register_gpu_memory},
    {"a store to a doorbell fires its entry", ring_doorbell},
    {"the data is read when the stream has written it, and not before or from a cache",
     read_in_time},
    {"8-byte words arrive whole", keep_words_whole},
    {"data is visible before its signal", signal_after_data},
    {"the NIC writes from one of the program's buffers to another", write_in_place},
    {"entries of many lengths fire by their thresholds", carry_small_direct},
    {"a thread's writes and signals arrive", carry_large_direct},
    {"entries that are queued behind a running graph fire", replay_graphs},
};

/* The other checks have used the safe protocol, so a failure here only rules the faster one out. */
static finding prove_order(trial *self, int kind)
{
    finding found = trial_open(self, kind, "on");
    if (found.result != HOLDS)
        return trial_say(UNUSED, found.detail);
    const uint64_t key = strtoull(trial_ask(self, "order_key").text, NULL, 10), first = self->round;
    self->least_rounds = ORDER_ROUNDS;
    const bool holds = trial_all_say(
        trial_run_under_load(self, STAGED_BYTES, ZERO_COPY_BYTES, PERSISTENT).result == HOLDS);
    trial_close(self);
    found = trial_say(holds ? HOLDS : UNUSED, "");
    if (self->rank == 0)
        proof_file_update(key, holds, self->round - first, found.detail, sizeof found.detail);
    return found;
}

static bool try_all(trial *self)
{
    enum result worst = selftest_links(self);
    self->slingshot = info_is(self->stream.queue, self->to, "provider", "cxi");
    self->defers = info_is(self->stream.queue, self->to, "transport", "dwq");
    for (size_t i = 0; i < sizeof assumptions / sizeof *assumptions && worst != FAILS; i++) {
        const enum result result =
            trial_report(self->rank, assumptions[i].text, assumptions[i].try(self));
        worst = result > worst ? result : worst;
    }
    const int kind = self->stream.kind;
    const bool can_order =
        worst != FAILS && trial_all_say(self->slingshot && self->defers &&
                                        info_is_inter_node(self->stream.queue, self->to));
    trial_close(self);
    if (can_order)
        trial_report(self->rank, "a signal right behind its data lands after it",
                     prove_order(self, kind));
    return worst < SLOWS;
}

bool selftest(int kind, double seconds)
{
    int size;
    trial self = {.seconds = seconds / LOADS};
    MPI_Comm_rank(MPI_COMM_WORLD, &self.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    /* Launchers fill one node after another. */
    self.to = (self.rank + size / 2) % size;
    self.from = (self.rank + size - size / 2) % size;
    const char *timeout = getenv("MPIX_GPU_TIMEOUT");
    if (!timeout || strtod(timeout, NULL) == 0)
        setenv("MPIX_GPU_TIMEOUT", "10", 1);
    if (self.rank == 0)
        puts("\nSelf-test");
    const finding opened = trial_open(&self, kind, "off");
    const bool good =
        trial_report(self.rank, "a queue can be made", opened) == HOLDS && try_all(&self);
    if (self.rank == 0)
        puts(good ? "The self-test has passed." : "The self-test has FAILED.");
    return good;
}
