/* On each hop a kernel adds 1 to the first byte that came in, so the last one shows that every hop
 * happened, in order. The other bytes are checked at the end. Errors go to MPI's fatal handler. */
#include "pingpong.h"

#include <inttypes.h>

#include "rig/routine.h"

enum { MOST_TRIPS = 200, SAMPLE_US = 50000, RECEIVE = 0, SEND = 1 };

typedef struct row {
    pingpong game;
    enum mode mode;
    int trips;
    char *staging;
    MPIX_GpuRequest requests[2];
    void *graph;
    rig_routine routine;
    unsigned hops; /* so far */
} row;

static void send_one(const row *self)
{
    const pingpong *game = &self->game;
    if (self->mode == MODE_DIRECT) {
        MPIX_GpuSend(game->out, (MPI_Count)game->bytes, MPI_BYTE, !game->rank, 0, game->rig->queue);
        return;
    }
    if (self->staging)
        rig_copy(game->rig, self->staging, game->out, game->bytes);
    rig_sync(game->rig);
    MPI_Send(self->staging ? self->staging : game->out, (int)game->bytes, MPI_BYTE, !game->rank, 0,
             game->comm);
}

static void receive_one(const row *self)
{
    const pingpong *game = &self->game;
    if (self->mode == MODE_DIRECT) {
        MPIX_GpuRecv(game->in, (MPI_Count)game->bytes, MPI_BYTE, !game->rank, 0, game->rig->queue,
                     MPI_STATUS_IGNORE);
        return;
    }
    MPI_Recv(self->staging ? self->staging : game->in, (int)game->bytes, MPI_BYTE, !game->rank, 0,
             game->comm, MPI_STATUS_IGNORE);
    if (self->staging)
        rig_copy(game->rig, game->in, self->staging, game->bytes);
}

static void play_messages(const row *self)
{
    const pingpong *game = &self->game;
    for (int trip = 0; trip < self->trips; trip++) {
        if (game->rank)
            receive_one(self);
        rig_step(game->rig, game->out, game->in);
        send_one(self);
        if (!game->rank)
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
static void play_requests(row *self)
{
    const pingpong *game = &self->game;
    if (game->rank && self->mode == MODE_READY)
        MPIX_GpuWait(&self->requests[RECEIVE], MPI_STATUS_IGNORE);
    else if (game->rank)
        exchange(self, 1, &self->requests[RECEIVE]);
    for (int trip = 0; trip < self->trips; trip++) {
        const bool last = game->rank && trip == self->trips - 1;
        rig_step(game->rig, game->out, game->in);
        exchange(self, last ? 1 : 2, &self->requests[last ? SEND : RECEIVE]);
    }
}

static void play_copies(const row *self)
{
    const pingpong *game = &self->game;
    for (int hop = 0; !game->rank && hop < 2 * self->trips; hop++) {
        rig_step(game->rig, game->out, game->in);
        rig_copy(game->rig, game->in, game->out, game->bytes);
    }
}

static double sample(row *self)
{
    const pingpong *game = &self->game;
    if (self->mode == MODE_GRAPH && !self->graph) {
        rig_capture(game->rig);
        play_requests(self);
        self->graph = rig_capture_end(game->rig);
    }
    if (game->rank && self->mode == MODE_READY)
        MPIX_GpuStart(&self->requests[RECEIVE]);
    rig_sync(game->rig);
    MPI_Barrier(game->comm);

    const double start = MPI_Wtime();
    if (self->graph)
        rig_replay(game->rig, self->graph);
    else if (self->mode == MODE_KERNEL)
        rig_perform(game->rig, self->routine);
    else if (self->mode >= MODE_PERSISTENT)
        play_requests(self);
    else if (self->mode == MODE_COPY)
        play_copies(self);
    else
        play_messages(self);
    rig_sync(game->rig);
    const double microseconds = (MPI_Wtime() - start) * 1e6 / (2 * self->trips);
    self->hops += 2 * (unsigned)self->trips;
    rig_barrier(game->comm);
    return microseconds;
}

static void set_trips(row *self, int trips)
{
    if (self->graph)
        rig_graph_free(self->game.rig, self->graph);
    self->graph = NULL;
    self->trips = self->routine.rounds = trips;
}

static int choose_trips(row *self)
{
    set_trips(self, 1);
    sample(self);
    const double fitting = SAMPLE_US / (2 * sample(self));
    /* A resident kernel has one launch to make up for. */
    const int most = self->mode == MODE_KERNEL ? 25 * MOST_TRIPS : MOST_TRIPS;
    int trips = fitting > most ? most : fitting < 1 ? 1 : (int)fitting;
    MPI_Bcast(&trips, 1, MPI_INT, 0, self->game.comm);
    return trips;
}

static char first_byte_in(const pingpong *game)
{
    char *seen = rig_alloc(game->rig, RIG_PINNED, 1);
    rig_copy(game->rig, seen, game->in, 1);
    rig_sync(game->rig);
    const char value = *seen;
    rig_free(game->rig, RIG_PINNED, seen);
    return value;
}

static void verify(const row *self, char first)
{
    const pingpong *game = &self->game;
    if (self->mode == MODE_COPY && game->rank)
        return;
    const int origin = self->mode == MODE_COPY ? 0 : !game->rank;
    rig_check(game->rig, game->in + 1, game->bytes - 1, (uint64_t)origin, 1);
    const uint64_t wrong = rig_mismatches(game->rig) +
                           (first_byte_in(game) != (char)(first + (int)self->hops - game->rank));
    if (wrong)
        rig_die("mpix-gpu-bench: %" PRIu64 " of %zu bytes are wrong on rank %d in mode %s", wrong,
                game->bytes, game->rank, mode_names[self->mode]);
}

static void pair_up(row *self)
{
    const pingpong *game = &self->game;
    const MPI_Count count = (MPI_Count)game->bytes;
    MPIX_GpuQueue queue = game->rig->queue;
    MPIX_GpuRecv_init(game->in, count, MPI_BYTE, !game->rank, 0, queue, &self->requests[RECEIVE]);
    (self->mode == MODE_READY ? MPIX_GpuRsend_init : MPIX_GpuSend_init)(
        game->out, count, MPI_BYTE, !game->rank, 0, queue, &self->requests[SEND]);
    MPIX_GpuMatchall(2, self->requests);
    if (self->mode != MODE_KERNEL)
        return;
    self->routine = (rig_routine){.scope = game->bytes <= 8     ? RIG_THREAD
                                           : game->bytes <= 256 ? RIG_WARP
                                                                : RIG_BLOCK,
                                  .plot = game->rank ? RIG_RETURN : RIG_SERVE,
                                  .out = game->out,
                                  .in = game->in,
                                  .answer = (int *)rig_alloc(game->rig, RIG_PINNED, sizeof(int))};
    MPIX_GpuRequest_get_device(self->requests[RECEIVE], &self->routine.receive);
    MPIX_GpuRequest_get_device(self->requests[SEND], &self->routine.send);
}

summary pingpong_measure(const pingpong *game, enum mode mode, int samples, int *trips)
{
    enum { STALE_SEED = 2 };
    row self = {.game = *game, .mode = mode};
    rig_fill(game->rig, game->out, game->bytes, (uint64_t)game->rank);
    rig_fill(game->rig, game->in, game->bytes, STALE_SEED);
    const char first = first_byte_in(game);
    if (mode == MODE_STAGED)
        self.staging = rig_alloc(game->rig, RIG_PINNED, game->bytes);
    if (mode >= MODE_PERSISTENT)
        pair_up(&self);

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
    if (self.routine.answer)
        rig_free(game->rig, RIG_PINNED, (char *)self.routine.answer);
    if (self.staging)
        rig_free(game->rig, RIG_PINNED, self.staging);
    return summarise(times, samples);
}
