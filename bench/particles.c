/* Each rank sends a few particles, from and into buffers that could hold many more. */
#include "particles.h"

#include <stdlib.h>

enum { PARTICLE_BYTES = 32, LEAST_CAPACITY_BYTES = 64 << 20, NEIGHBORS = 6, STALE_SEED = 1 << 30 };

/* What one direction of the exchange needs. */
typedef struct side {
    char *particles, *staged;
    MPI_Count *counts, *staged_counts;
    int *known, *displs;
} side;

typedef struct exchange {
    const call_row *row;
    int peers;
    MPI_Count capacity;
    MPI_Datatype particle;
    side send, recv;
} exchange;

static bool is_local(const exchange *self)
{
    return self->row->pattern == PATTERN_NEIGHBORS;
}

/* The blocks of a rank are a quarter above and below the mean in turn. */
static int count_of(const exchange *self, int sender, int block)
{
    const int mean = (int)(self->row->size / PARTICLE_BYTES) / self->peers;
    return (sender + block) % 2 ? mean + mean / 4 : mean - mean / 4;
}

static size_t bytes_before(const exchange *self, int sender, int block)
{
    size_t count = 0;
    while (block--)
        count += (size_t)count_of(self, sender, block);
    return count * PARTICLE_BYTES;
}

/* Returns the sender of a received block, and gives the block's number there. */
static int source_of(const exchange *self, int block, int *senders_block)
{
    int sides[2];
    *senders_block = is_local(self) ? block ^ 1 : self->row->rank;
    if (!is_local(self))
        return block;
    MPI_Cart_shift(self->row->comm, block / 2, 1, &sides[0], &sides[1]);
    return sides[block % 2];
}

static size_t counts_bytes(const exchange *self)
{
    return (size_t)self->peers * sizeof(MPI_Count);
}

/* Turns the staged counts into MPI's arrays, and returns the bytes of all particles. */
static size_t lay_out(const exchange *self, const side *half)
{
    int total = 0;
    for (int i = 0; i < self->peers; i++) {
        half->displs[i] = total;
        total += half->known[i] = (int)half->staged_counts[i];
    }
    return (size_t)total * PARTICLE_BYTES;
}

static void call_from_host(void *context)
{
    const exchange *self = context;
    const side *send = &self->send, *recv = &self->recv;
    harness *stream = self->row->stream;
    const bool staged = self->row->mode == MODE_STAGED;
    harness_copy(stream, (char *)send->staged_counts, (char *)send->counts, counts_bytes(self));
    harness_sync(stream);
    const size_t sent = lay_out(self, send);
    if (staged)
        harness_copy(stream, send->staged, send->particles, sent);
    MPI_Alltoall(send->staged_counts, 1, MPI_COUNT, recv->staged_counts, 1, MPI_COUNT,
                 self->row->comm);
    const size_t received = lay_out(self, recv);
    if (staged)
        harness_sync(stream);
    MPI_Alltoallv(staged ? send->staged : send->particles, send->known, send->displs,
                  self->particle, staged ? recv->staged : recv->particles, recv->known,
                  recv->displs, self->particle, self->row->comm);
    if (staged)
        harness_copy(stream, recv->particles, recv->staged, received);
    harness_copy(stream, (char *)recv->counts, (char *)recv->staged_counts, counts_bytes(self));
}

static void call_known(void *context)
{
    const exchange *self = context;
    (is_local(self) ? MPIX_GpuNeighbor_alltoallv : MPIX_GpuAlltoallv)(
        self->send.particles, self->send.known, self->send.displs, self->particle,
        self->recv.particles, self->recv.known, self->recv.displs, self->particle,
        self->row->stream->queue);
}

static void call_counted(void *context)
{
    const exchange *self = context;
    (is_local(self) ? MPIX_GpuNeighbor_alltoallv_counted : MPIX_GpuAlltoallv_counted)(
        self->send.particles, self->send.counts, self->capacity, self->recv.particles,
        self->recv.counts, self->capacity, self->particle, self->row->stream->queue);
}

static void open_side(const exchange *self, side *half, bool sends)
{
    harness *stream = self->row->stream;
    const size_t used = 2 * self->row->size;
    half->particles =
        harness_alloc(stream, HARNESS_NATIVE, (size_t)self->capacity * PARTICLE_BYTES);
    half->staged = harness_alloc(stream, HARNESS_PINNED, self->row->mode == MODE_STAGED ? used : 1);
    half->staged_counts = (MPI_Count *)harness_alloc(stream, HARNESS_PINNED, counts_bytes(self));
    half->known = harness_calloc((size_t)self->peers, sizeof(int));
    half->displs = harness_calloc((size_t)self->peers, sizeof(int));
    for (int i = 0; i < self->peers; i++) {
        int block = i;
        const int sender = sends ? self->row->rank : source_of(self, i, &block);
        half->staged_counts[i] = count_of(self, sender, block);
    }
    lay_out(self, half);
    for (int i = 0; !sends && i < self->peers; i++)
        half->staged_counts[i] = -1;
    harness_fill(stream, half->particles, used, sends ? (uint64_t)self->row->rank : STALE_SEED);
    half->counts = (MPI_Count *)call_upload(self->row, half->staged_counts, counts_bytes(self));
}

static void close_side(harness *stream, const side *half)
{
    harness_free(stream, HARNESS_NATIVE, half->particles);
    harness_free(stream, HARNESS_NATIVE, (char *)half->counts);
    harness_free(stream, HARNESS_PINNED, half->staged);
    harness_free(stream, HARNESS_PINNED, (char *)half->staged_counts);
    free(half->known);
    free(half->displs);
}

static size_t count_wrong(const exchange *self)
{
    MPI_Count *counts = call_download(self->row, (char *)self->recv.counts, counts_bytes(self));
    const char *at = self->recv.particles;
    size_t wrong = 0;
    for (int i = 0, block; i < self->peers; i++) {
        const int sender = source_of(self, i, &block), count = count_of(self, sender, block);
        harness_check(self->row->stream, at, (size_t)count * PARTICLE_BYTES, (uint64_t)sender,
                      bytes_before(self, sender, block));
        at += (size_t)count * PARTICLE_BYTES;
        wrong += self->row->mode != MODE_DIRECT && counts[i] != count;
    }
    free(counts);
    return wrong + harness_mismatches(self->row->stream);
}

summary particles_measure(call_row *row)
{
    exchange self = {.row = row};
    self.peers = is_local(&self) ? NEIGHBORS : row->ranks;
    const size_t unit = (size_t)self.peers * PARTICLE_BYTES;
    row->size = (row->size + unit - 1) / unit * unit;
    const size_t room = 2 * row->size > LEAST_CAPACITY_BYTES ? 2 * row->size : LEAST_CAPACITY_BYTES;
    self.capacity = (MPI_Count)(room / PARTICLE_BYTES);
    MPI_Type_contiguous(PARTICLE_BYTES / sizeof(double), MPI_DOUBLE, &self.particle);
    MPI_Type_commit(&self.particle);
    open_side(&self, &self.send, true);
    open_side(&self, &self.recv, false);
    const summary time = call_time(row,
                                   row->mode == MODE_COUNTED  ? call_counted
                                   : row->mode == MODE_DIRECT ? call_known
                                                              : call_from_host,
                                   &self);
    call_verify(row, count_wrong(&self));
    close_side(row->stream, &self.send);
    close_side(row->stream, &self.recv);
    MPI_Type_free(&self.particle);
    return time;
}
