/* On each hop a kernel adds 1 to the first byte that came in, so the last one shows that every hop
 * happened, in order. The other bytes are checked at the end. Errors go to MPI's fatal handler. */
#include "pingpong.h"

#include <inttypes.h>

#include "harness/user-kernel.h"

enum { MOST_TRIPS = 200, SAMPLE_US = 50000, RECEIVE = 0, SEND = 1 };

typedef struct row {
    pingpong setup;
    enum mode mode;
    int trips;
    char *staging;
    MPIX_GpuRequest requests[2];
    MPI_Comm stream_comm;
    void *graph;
    user_kernel kernel;
    unsigned hops; /* so far */
} row;

#ifdef MG_GRAFT
static void open_stream_comm(row *self)
{
    const harness *stream = self->setup.stream;
    MPIX_Stream given;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "type",
                 stream->kind == MPIX_GPU_STREAM_CUDA ? "cudaStream_t" : "hipStream_t");
    MPIX_Info_set_hex(info, "value", (const void *)&stream->stream, sizeof stream->stream);
    MPIX_Stream_create(info, &given);
    MPIX_Stream_comm_create(self->setup.comm, given, &self->stream_comm);
    MPIX_Stream_free(&given);
    MPI_Info_free(&info);
}
#endif

static void send_one(const row *self)
{
    const pingpong *setup = &self->setup;
    if (self->mode == MODE_DIRECT) {
        MPIX_GpuSend(setup->out, (MPI_Count)setup->bytes, MPI_BYTE, !setup->rank, 0,
                     setup->stream->queue);
        return;
    }
#ifdef MG_GRAFT
    if (self->mode == MODE_ENQUEUE) {
        MPIX_Send_enqueue(setup->out, (int)setup->bytes, MPI_BYTE, !setup->rank, 0,
                          self->stream_comm);
        return;
    }
#endif
    if (self->staging)
        harness_copy(setup->stream, self->staging, setup->out, setup->bytes);
    harness_sync(setup->stream);
    MPI_Send(self->staging ? self->staging : setup->out, (int)setup->bytes, MPI_BYTE, !setup->rank,
             0, setup->comm);
}

static void receive_one(const row *self)
{
    const pingpong *setup = &self->setup;
    if (self->mode == MODE_DIRECT) {
        MPIX_GpuRecv(setup->in, (MPI_Count)setup->bytes, MPI_BYTE, !setup->rank, 0,
                     setup->stream->queue, MPI_STATUS_IGNORE);
        return;
    }
#ifdef MG_GRAFT
    if (self->mode == MODE_ENQUEUE) {
        MPIX_Recv_enqueue(setup->in, (int)setup->bytes, MPI_BYTE, !setup->rank, 0,
                          self->stream_comm, MPI_STATUS_IGNORE);
        return;
    }
#endif
    MPI_Recv(self->staging ? self->staging : setup->in, (int)setup->bytes, MPI_BYTE, !setup->rank,
             0, setup->comm, MPI_STATUS_IGNORE);
    if (self->staging)
        harness_copy(setup->stream, setup->in, self->staging, setup->bytes);
}

static void hop_by_messages(const row *self)
{
    const pingpong *setup = &self->setup;
    for (int trip = 0; trip < self->trips; trip++) {
        if (setup->rank)
            receive_one(self);
        harness_step(setup->stream, setup->out, setup->in);
        send_one(self);
        if (!setup->rank)
            receive_one(self);
    }
}

static void exchange(row *self, int count, MPIX_GpuRequest *requests)
{
    if (self->mode >= MODE_EXCHANGE) {
        MPIX_GpuExchange(count, requests, MPI_STATUSES_IGNORE);
        return;
    }
    MPIX_GpuStartall(count, requests);
    MPIX_GpuWaitall(count, requests, MPI_STATUSES_IGNORE);
}

/* Each hop sends and awaits the answer, but for rank 1's first receive and its last send. */
static void hop_by_requests(row *self)
{
    const pingpong *setup = &self->setup;
    if (setup->rank && self->mode == MODE_READY)
        MPIX_GpuWait(&self->requests[RECEIVE], MPI_STATUS_IGNORE);
    else if (setup->rank)
        exchange(self, 1, &self->requests[RECEIVE]);
    for (int trip = 0; trip < self->trips; trip++) {
        const bool last = setup->rank && trip == self->trips - 1;
        harness_step(setup->stream, setup->out, setup->in);
        exchange(self, last ? 1 : 2, &self->requests[last ? SEND : RECEIVE]);
    }
}

static void hop_by_copies(const row *self)
{
    const pingpong *setup = &self->setup;
    for (int hop = 0; !setup->rank && hop < 2 * self->trips; hop++) {
        harness_step(setup->stream, setup->out, setup->in);
        harness_copy(setup->stream, setup->in, setup->out, setup->bytes);
    }
}

static double sample(row *self)
{
    const pingpong *setup = &self->setup;
    if (self->mode == MODE_GRAPH && !self->graph) {
        harness_capture(setup->stream);
        hop_by_requests(self);
        self->graph = harness_capture_end(setup->stream);
    }
    if (setup->rank && self->mode == MODE_READY)
        MPIX_GpuStart(&self->requests[RECEIVE]);
    harness_sync(setup->stream);
    MPI_Barrier(setup->comm);

    const double start = MPI_Wtime();
    if (self->graph)
        harness_replay(setup->stream, self->graph);
    else if (self->mode == MODE_KERNEL)
        user_kernel_launch(setup->stream, self->kernel);
    else if (self->mode >= MODE_PERSISTENT)
        hop_by_requests(self);
    else if (self->mode == MODE_COPY)
        hop_by_copies(self);
    else
        hop_by_messages(self);
    harness_sync(setup->stream);
    const double microseconds = (MPI_Wtime() - start) * 1e6 / (2 * self->trips);
    self->hops += 2 * (unsigned)self->trips;
    harness_barrier(setup->comm);
    return microseconds;
}

static void set_trips(row *self, int trips)
{
    if (self->graph)
        harness_graph_free(self->setup.stream, self->graph);
    self->graph = NULL;
    self->trips = self->kernel.rounds = trips;
}

static int choose_trips(row *self)
{
    set_trips(self, 1);
    sample(self);
    const double fitting = SAMPLE_US / (2 * sample(self));
    /* A long-running kernel needs more trips, to make up for its one launch. */
    const int most = self->mode == MODE_KERNEL ? 25 * MOST_TRIPS : MOST_TRIPS;
    int trips = fitting > most ? most : fitting < 1 ? 1 : (int)fitting;
    MPI_Bcast(&trips, 1, MPI_INT, 0, self->setup.comm);
    return trips;
}

static char first_byte_in(const pingpong *setup)
{
    char *seen = harness_alloc(setup->stream, HARNESS_PINNED, 1);
    harness_copy(setup->stream, seen, setup->in, 1);
    harness_sync(setup->stream);
    const char value = *seen;
    harness_free(setup->stream, HARNESS_PINNED, seen);
    return value;
}

static void verify(const row *self, char first)
{
    const pingpong *setup = &self->setup;
    if (self->mode == MODE_COPY && setup->rank)
        return;
    const int origin = self->mode == MODE_COPY ? 0 : !setup->rank;
    harness_check(setup->stream, setup->in + 1, setup->bytes - 1, (uint64_t)origin, 1);
    const uint64_t wrong = harness_mismatches(setup->stream) +
                           (first_byte_in(setup) != (char)(first + (int)self->hops - setup->rank));
    if (wrong)
        harness_die("mpix-gpu-bench: %" PRIu64 " of %zu bytes are wrong on rank %d in mode %s",
                    wrong, setup->bytes, setup->rank, mode_names[self->mode]);
}

static void pair_up(row *self)
{
    const pingpong *setup = &self->setup;
    const MPI_Count count = (MPI_Count)setup->bytes;
    MPIX_GpuQueue queue = setup->stream->queue;
    MPIX_GpuRecv_init(setup->in, count, MPI_BYTE, !setup->rank, 0, queue, &self->requests[RECEIVE]);
    (self->mode == MODE_READY ? MPIX_GpuRsend_init : MPIX_GpuSend_init)(
        setup->out, count, MPI_BYTE, !setup->rank, 0, queue, &self->requests[SEND]);
    MPIX_GpuMatchall(2, self->requests);
    if (self->mode != MODE_KERNEL)
        return;
    self->kernel =
        (user_kernel){.scope = setup->bytes <= 8     ? SCOPE_THREAD
                               : setup->bytes <= 256 ? SCOPE_WARP
                                                     : SCOPE_BLOCK,
                      .loop = setup->rank ? LOOP_PONG : LOOP_PING,
                      .out = setup->out,
                      .in = setup->in,
                      .answer = (int *)harness_alloc(setup->stream, HARNESS_PINNED, sizeof(int))};
    MPIX_GpuRequest_get_device(self->requests[RECEIVE], &self->kernel.receive);
    MPIX_GpuRequest_get_device(self->requests[SEND], &self->kernel.send);
}

summary pingpong_measure(const pingpong *setup, enum mode mode, int samples, int *trips)
{
    enum { STALE_SEED = 2 };
    row self = {.setup = *setup, .mode = mode};
    harness_fill(setup->stream, setup->out, setup->bytes, (uint64_t)setup->rank);
    harness_fill(setup->stream, setup->in, setup->bytes, STALE_SEED);
    const char first = first_byte_in(setup);
    if (mode == MODE_STAGED)
        self.staging = harness_alloc(setup->stream, HARNESS_PINNED, setup->bytes);
    if (mode >= MODE_PERSISTENT)
        pair_up(&self);
#ifdef MG_GRAFT
    if (mode == MODE_ENQUEUE)
        open_stream_comm(&self);
#endif

    double times[MOST_SAMPLES];
    if (!*trips)
        *trips = choose_trips(&self);
    set_trips(&self, *trips);
    sample(&self);
    for (int i = 0; i < samples; i++)
        times[i] = sample(&self);
    verify(&self, first);

    set_trips(&self, 0);
    for (int i = 0; mode >= MODE_PERSISTENT && i < 2; i++)
        MPIX_GpuRequest_free(&self.requests[i]);
    if (mode == MODE_ENQUEUE)
        MPI_Comm_free(&self.stream_comm);
    if (self.kernel.answer)
        harness_free(setup->stream, HARNESS_PINNED, (char *)self.kernel.answer);
    if (self.staging)
        harness_free(setup->stream, HARNESS_PINNED, self.staging);
    return summarise(times, samples);
}
