/* The checks of mpix-gpu-info --selftest. */
#include "selftest.h"

#include <stdio.h>
#include <unistd.h>

#include "harness/harness.h"
#include "harness/queue-info.h"
#include "proof-file.h"

enum { ORDER_ROUNDS = 400 }; /* the least for each size, however short the self-test is */
enum { LARGEST = 4 << 20, LOADS = 7, BATCH = 20, LIMIT_MS = 3000, DELAY_US = 50000 };
/* Both are too long for LL. Zero copy needs a multiple of 4. */
enum { ZERO_COPY_BYTES = 128 << 10, STAGED_BYTES = ZERO_COPY_BYTES + 1 };
enum { RECEIVE, SEND };

/* From the best to the worst. After the last, the queue is of no more use. */
enum result { UNUSED, HOLDS, SLOWS, FAILS };

typedef struct finding {
    enum result result;
    char detail[MPI_MAX_INFO_VAL + 256];
} finding;

typedef struct trial {
    harness stream;
    int rank, to, from;
    double seconds; /* of each load */
    char *out, *in;
    MPIX_GpuRequest requests[2];
    uint64_t round, least_rounds; /* of each size under load */
    bool slingshot, defers;
} trial;

static finding say(enum result result, const char *detail)
{
    finding said = {result, ""};
    snprintf(said.detail, sizeof said.detail, "%s", detail);
    return said;
}

static info_value ask(const trial *self, const char *key)
{
    return info_get(self->stream.queue, self->to, key);
}

static finding result_of(int status)
{
    return status == MPI_SUCCESS ? say(HOLDS, "") : say(FAILS, MPIX_GpuLast_error());
}

static finding check_data(trial *self, int status)
{
    if (status != MPI_SUCCESS || MPIX_GpuQueue_wait(self->stream.queue) != MPI_SUCCESS)
        return say(FAILS, MPIX_GpuLast_error());
    return harness_mismatches(&self->stream) ? say(FAILS, "wrong bytes have arrived")
                                             : say(HOLDS, "");
}

static finding reach_peers(trial *self)
{
    if (!info_is_inter_node(self->stream.queue, self->to))
        return say(UNUSED, "start ranks on two nodes, or set MPIX_GPU_TRANSPORT");
    finding found =
        result_of(MPIX_GpuQueue_connect(self->stream.queue, 2, (int[]){self->to, self->from}));
    if (found.result == HOLDS)
        snprintf(found.detail, sizeof found.detail, "%.32s on %.64s", ask(self, "provider").text,
                 ask(self, "nic").text);
    return found;
}

static finding have_slots(trial *self)
{
    if (!self->defers)
        return say(UNUSED, "the path is not dwq");
    if (info_number(self->stream.queue, self->to, "slots") < 2)
        return say(SLOWS, ask(self, "cpu_cause").text);
    return say(HOLDS, ask(self, "slots").text);
}

static finding map_doorbells(trial *self)
{
    if (!self->defers || !self->slingshot)
        return say(UNUSED, "only cxi has them");
    return info_is(self->stream.queue, self->to, "doorbells", "true")
               ? say(HOLDS, "")
               : say(SLOWS, ask(self, "cpu_cause").text);
}

static finding register_gpu_memory(trial *self)
{
    const char *setting = getenv("MPIX_GPU_HMEM");
    if (self->stream.kind == MPIX_GPU_STREAM_HOST)
        return say(UNUSED, "there is no GPU");
    if (info_is(self->stream.queue, self->to, "hmem", "true"))
        return say(HOLDS, "");
    return say(self->slingshot && !(setting && *setting) ? SLOWS : UNUSED,
               ask(self, "hmem_cause").text);
}

static int pair_up(trial *self, int bytes)
{
    MPIX_GpuQueue queue = self->stream.queue;
    for (int i = 0; i < 2; i++)
        if (self->requests[i] != MPIX_GPU_REQUEST_NULL)
            MPIX_GpuRequest_free(&self->requests[i]);
    int status = MPIX_GpuRecv_init(self->in, bytes, MPI_BYTE, self->from, 0, queue,
                                   &self->requests[RECEIVE]);
    if (status == MPI_SUCCESS)
        status = MPIX_GpuSend_init(self->out, bytes, MPI_BYTE, self->to, 0, queue,
                                   &self->requests[SEND]);
    return status == MPI_SUCCESS ? MPIX_GpuMatchall(2, self->requests) : status;
}

/* The work request is queued long before the stream gets there. The next check receives its
 * data. */
static finding ring_doorbell(trial *self)
{
    MPIX_GpuQueue queue = self->stream.queue;
    int status = pair_up(self, 8);
    const long long waiting = info_number(queue, self->to, "slots_used");
    harness_delay(&self->stream, DELAY_US);
    harness_fill(&self->stream, self->out, 8, ++self->round);
    if (status == MPI_SUCCESS)
        status = MPIX_GpuExchange(1, &self->requests[SEND], MPI_STATUSES_IGNORE);
    if (status != MPI_SUCCESS || MPIX_GpuQueue_wait(queue) != MPI_SUCCESS)
        return say(FAILS, MPIX_GpuLast_error());
    if (!info_is(queue, self->to, "doorbells", "true"))
        return say(UNUSED, "no doorbell is in use");
    for (int waited = 0; waited < LIMIT_MS; waited++, usleep(1000))
        if (info_number(queue, self->to, "slots_used") <= waiting)
            return say(HOLDS, "");
    return say(FAILS, "the stream has rung, but the entry has not finished");
}

static finding read_in_time(trial *self)
{
    const int status = MPIX_GpuExchange(1, &self->requests[RECEIVE], MPI_STATUSES_IGNORE);
    harness_check(&self->stream, self->in, 8, self->round, 0);
    return check_data(self, status);
}

enum style { PERSISTENT, DIRECT, GRAPH };

static int enqueue_batch(trial *self, int bytes, enum style style, void *graph)
{
    int status = MPI_SUCCESS;
    for (int i = 0; i < BATCH && status == MPI_SUCCESS; i++) {
        harness_fill(&self->stream, self->out, (size_t)bytes, ++self->round);
        if (style == GRAPH)
            harness_replay(&self->stream, graph);
        else if (style == PERSISTENT)
            status = MPIX_GpuExchange(2, self->requests, MPI_STATUSES_IGNORE);
        else
            status =
                MPIX_GpuSendrecv(self->out, bytes, MPI_BYTE, self->to, 0, self->in, bytes, MPI_BYTE,
                                 self->from, 0, self->stream.queue, MPI_STATUS_IGNORE);
        harness_check(&self->stream, self->in, (size_t)bytes, self->round, 0);
    }
    return status;
}

static bool all_say(bool yes)
{
    int all = yes;
    harness_allreduce(&all, 1, MPI_INT, MPI_LAND);
    return all;
}

/* Half of the time for each of two sizes. */
static finding run_under_load(trial *self, int smaller, int larger, enum style style)
{
    finding found = say(HOLDS, "");
    for (int half = 0; half < 2 && all_say(found.result == HOLDS); half++) {
        const int bytes = half ? larger : smaller;
        const double end = MPI_Wtime() + self->seconds / 2;
        const uint64_t last_round = self->round + self->least_rounds;
        void *graph = NULL;
        found = result_of(style == DIRECT ? MPI_SUCCESS : pair_up(self, bytes));
        if (!all_say(found.result == HOLDS))
            break;
        if (style == GRAPH) {
            harness_capture(&self->stream);
            MPIX_GpuExchange(2, self->requests, MPI_STATUSES_IGNORE);
            graph = harness_capture_end(&self->stream);
        }
        do
            found = check_data(self, enqueue_batch(self, bytes, style, graph));
        while (all_say(found.result == HOLDS && (MPI_Wtime() < end || self->round < last_round)));
        if (graph)
            harness_graph_free(&self->stream, graph);
    }
    return found;
}

static finding keep_words_whole(trial *self)
{
    return run_under_load(self, 24, 96 << 10, PERSISTENT);
}

static finding signal_after_data(trial *self)
{
    return run_under_load(self, STAGED_BYTES, LARGEST - 1, PERSISTENT);
}

static finding write_in_place(trial *self)
{
    return info_is(self->stream.queue, self->to, "zero_copy", "true")
               ? run_under_load(self, ZERO_COPY_BYTES, LARGEST, PERSISTENT)
               : say(UNUSED, "zero copy is off");
}

static finding carry_small_direct(trial *self)
{
    return run_under_load(self, 8, 16 << 10, DIRECT);
}

static finding carry_large_direct(trial *self)
{
    return run_under_load(self, 70001, LARGEST, DIRECT);
}

static finding replay_graphs(trial *self)
{
    return self->stream.kind == MPIX_GPU_STREAM_HOST ? say(UNUSED, "there is no GPU")
                                                     : run_under_load(self, 24, 1 << 20, GRAPH);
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

/* Prints the worst of the ranks' findings, and returns it. */
static enum result report(int rank, const char *text, finding mine)
{
    static const char *const words[] = {"unused", "holds", "FAILS", "FAILS"};
    struct {
        int result, rank;
    } worst = {(int)mine.result, rank};
    harness_allreduce(&worst, 1, MPI_2INT, MPI_MAXLOC);
    MPI_Bcast(mine.detail, sizeof mine.detail, MPI_CHAR, worst.rank, MPI_COMM_WORLD);
    if (rank == 0) {
        printf("  %-7s%s", words[worst.result], text);
        if (worst.result >= SLOWS)
            printf("\n         on rank %d: %s%s", worst.rank, mine.detail,
                   worst.result == SLOWS ? "\n         Messages are still right, but slower." : "");
        else if (*mine.detail)
            printf(" (%s)", mine.detail);
        putchar('\n');
        fflush(stdout);
    }
    return (enum result)worst.result;
}

static finding open_trial(trial *self, int kind, const char *ordered)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "ordered", ordered);
    const finding opened = result_of(harness_open(&self->stream, kind, MPI_COMM_WORLD, info));
    MPI_Info_free(&info);
    if (opened.result != HOLDS)
        return opened;
    self->requests[RECEIVE] = self->requests[SEND] = MPIX_GPU_REQUEST_NULL;
    self->out = harness_alloc(&self->stream, HARNESS_NATIVE, LARGEST);
    self->in = harness_alloc(&self->stream, HARNESS_NATIVE, LARGEST);
    return opened;
}

static void close_trial(trial *self)
{
    MPIX_GpuQueue_free(&self->stream.queue);
    harness_free(&self->stream, HARNESS_NATIVE, self->out);
    harness_free(&self->stream, HARNESS_NATIVE, self->in);
    harness_close(&self->stream);
}

/* The other checks have used the safe protocol, so a failure here only rules the faster one out. */
static finding prove_order(trial *self, int kind)
{
    finding found = open_trial(self, kind, "on");
    if (found.result != HOLDS)
        return say(UNUSED, found.detail);
    const uint64_t key = strtoull(ask(self, "order_key").text, NULL, 10), first = self->round;
    self->least_rounds = ORDER_ROUNDS;
    const bool holds =
        all_say(run_under_load(self, STAGED_BYTES, ZERO_COPY_BYTES, PERSISTENT).result == HOLDS);
    close_trial(self);
    found = say(holds ? HOLDS : UNUSED, "");
    if (self->rank == 0)
        proof_file_update(key, holds, self->round - first, found.detail, sizeof found.detail);
    return found;
}

static bool try_all(trial *self)
{
    enum result worst = UNUSED;
    self->slingshot = info_is(self->stream.queue, self->to, "provider", "cxi");
    self->defers = info_is(self->stream.queue, self->to, "transport", "dwq");
    for (size_t i = 0; i < sizeof assumptions / sizeof *assumptions && worst != FAILS; i++) {
        const enum result result =
            report(self->rank, assumptions[i].text, assumptions[i].try(self));
        worst = result > worst ? result : worst;
    }
    const int kind = self->stream.kind;
    const bool can_order =
        worst != FAILS && all_say(self->slingshot && self->defers &&
                                  info_is_inter_node(self->stream.queue, self->to));
    close_trial(self);
    if (can_order)
        report(self->rank, "a signal right behind its data lands after it",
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
    const finding opened = open_trial(&self, kind, "off");
    const bool good = report(self.rank, "a queue can be made", opened) == HOLDS && try_all(&self);
    if (self.rank == 0)
        puts(good ? "The self-test has passed." : "The self-test has FAILED.");
    return good;
}
