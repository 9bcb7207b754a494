/* A small job may go to one block, which lingers for the next. Any other is a launch or a copy. */
#include "mpich/gpu/copy_stream.h"

#include "kernel/pack.h"
#include "util/pause.h"

enum {
    /* Up to these sizes one block is faster than the driver's copy. */
    SMALL_BUS_BYTES = 32 << 10,
    SMALL_DEVICE_BYTES = 256 << 10,
    SMALL_LAYOUT_BYTES = 16 << 10,

    PAYING_JOBS = 2,
    MOST_BACKOFF = 62,

    BLOCK_THREADS = 256,
    BLOCK_BYTES = 4 * MG_WORD_BYTES * BLOCK_THREADS, /* the least that a block packs */
    BLOCKS_PER_SM = 4,
    SPIN_NS = 200000,
};

typedef struct waiting {
    mg_stopwatch stopwatch;
    uint32_t pauses;
} waiting;

int mg_copy_stream_open(mg_copy_stream *stream, mg_device *device, double timeout)
{
    *stream = (mg_copy_stream){device, timeout, .serial = 0};
    return device->ops->create(device, MG_MEMORY_HOST, sizeof(mg_pack_mailbox), &stream->mailbox);
}

static mg_pack_mailbox *mailbox_of(const mg_copy_stream *self)
{
    return (mg_pack_mailbox *)self->mailbox.host;
}

/* A yield can take longer than the copy. But a host device needs the core. */
static bool is_long(const mg_copy_stream *self, waiting *wait)
{
    return mg_stopwatch_read(&wait->stopwatch) > SPIN_NS || !self->device->identity.processors;
}

static int pause_for(const mg_copy_stream *self, waiting *wait)
{
    mg_pause(wait->pauses++);
    return self->timeout && (double)wait->stopwatch.elapsed_ns > self->timeout * MG_NS_PER_SECOND
               ? MG_FAIL(MPI_ERR_OTHER, "the GPU has not run a copy within MPIX_GPU_TIMEOUT")
               : MPI_SUCCESS;
}

static int await_idle(const mg_copy_stream *self)
{
    for (waiting wait = {0};;) {
        bool idle;
        MG_TRY(self->device->ops->is_idle(self->device, &idle));
        if (idle)
            return MPI_SUCCESS;
        if (is_long(self, &wait))
            MG_TRY(pause_for(self, &wait));
    }
}

static void dismiss(mg_copy_stream *self)
{
    if (self->may_linger)
        mg_pack_job_put(mailbox_of(self), ++self->serial, (mg_pack_job){0});
    self->may_linger = false;
}

int mg_copy_stream_drain(mg_copy_stream *stream)
{
    dismiss(stream);
    return await_idle(stream);
}

void mg_copy_stream_close(mg_copy_stream *stream)
{
    mg_copy_stream_drain(stream);
    stream->device->ops->release(stream->device, &stream->mailbox);
    stream->device->ops->close(stream->device);
    stream->device = NULL;
}

static int launch(const mg_copy_stream *self, enum mg_kernel kernel, uint32_t blocks,
                  uint32_t threads, mg_launch *given, size_t argument_bytes)
{
    given->head = (mg_launch_head){
        .kernel = (uint8_t)kernel,
        .blocks = (uint16_t)blocks,
        .threads = (uint16_t)mg_min(threads, self->device->threads),
        .carried = (uint8_t)((argument_bytes + sizeof(mg_step) - 1) / sizeof(mg_step))};
    return self->device->ops->launch(self->device, given);
}

static uint32_t count_blocks(const mg_device *device, uint64_t bytes, uint64_t block_bytes)
{
    return (uint32_t)mg_min((bytes + block_bytes - 1) / block_bytes,
                            device->copy_blocks
                                ? device->copy_blocks
                                : (uint64_t)device->identity.processors * BLOCKS_PER_SM);
}

int mg_copy_stream_reduce(mg_copy_stream *stream, const mg_combination *job)
{
    mg_launch reduction;
    reduction.combination = *job;
    dismiss(stream);
    MG_TRY(launch(stream, MG_KERNEL_REDUCE_LOCAL,
                  count_blocks(stream->device, job->bytes, (uint64_t)MG_UNIT_BYTES * BLOCK_THREADS),
                  BLOCK_THREADS, &reduction, sizeof *job));
    return await_idle(stream);
}

/* Waits until the kernel has done the last job, or has ended without it. Only the driver knows of a
 * kernel that has failed. */
static int await_small(mg_copy_stream *self, bool *is_done)
{
    const mg_pack_mailbox *mailbox = mailbox_of(self);
    for (waiting wait = {0};;) {
        bool idle;
        *is_done = mg_load_acquire(&mailbox->done) == self->serial;
        if (*is_done || mg_load_acquire(&mailbox->refused) == self->serial)
            return MPI_SUCCESS;
        if (is_long(self, &wait)) {
            MG_TRY(self->device->ops->is_idle(self->device, &idle));
            MG_TRY(pause_for(self, &wait));
        }
    }
}

/* A launch takes longer than the driver's copy, and pays only if further jobs follow. After one
 * that has not paid, twice as many jobs as before go without. */
static bool should_launch(mg_copy_stream *self)
{
    if (self->launched) {
        const bool has_paid =
            mg_load_acquire(&mailbox_of(self)->done) >= self->launched + PAYING_JOBS;
        self->backoff = has_paid ? 0 : (uint32_t)mg_min(2 * self->backoff + 2, MOST_BACKOFF);
        self->jobs_to_skip = self->backoff;
        self->launched = 0;
    }
    if (!self->jobs_to_skip)
        return true;
    self->jobs_to_skip--;
    return false;
}

static int try_small(mg_copy_stream *self, mg_pack_job job, bool *is_done)
{
    if (self->may_linger) {
        __atomic_thread_fence(__ATOMIC_RELEASE); /* the data in host memory before the job */
        mg_pack_job_put(mailbox_of(self), ++self->serial, job);
        MG_TRY(await_small(self, is_done));
        self->may_linger = *is_done;
    }
    if (*is_done || !should_launch(self))
        return MPI_SUCCESS;
    mg_launch packing;
    self->launched = ++self->serial;
    packing.packing =
        (mg_packing){job, job.bytes, (mg_pack_mailbox *)self->mailbox.address, self->serial};
    self->may_linger = true;
    MG_TRY(launch(self, MG_KERNEL_PACK, 1, MG_MAX_THREADS, &packing, sizeof packing.packing));
    return await_small(self, is_done);
}

bool mg_copy_stream_keep_awake(mg_copy_stream *stream)
{
    mg_pack_mailbox *mailbox = mailbox_of(stream);
    if (stream->may_linger && mg_load_acquire(&mailbox->refused) > stream->serial) {
        stream->serial++;
        stream->may_linger = false;
    }
    if (stream->may_linger)
        mg_store_relaxed(&mailbox->host_polls, mailbox->host_polls + 1);
    return stream->may_linger;
}

int mg_copy_stream_move(mg_copy_stream *stream, mg_pack_job job, bool crosses_bus)
{
    mg_device *device = stream->device;
    bool is_done = false;
    if (job.bytes <= (job.layout    ? SMALL_LAYOUT_BYTES
                      : crosses_bus ? SMALL_BUS_BYTES
                                    : SMALL_DEVICE_BYTES))
        MG_TRY(try_small(stream, job, &is_done));
    if (is_done)
        return MPI_SUCCESS;
    dismiss(stream);
    if (job.layout) {
        const uint32_t blocks = count_blocks(device, job.bytes, BLOCK_BYTES);
        mg_launch packing;
        packing.packing = (mg_packing){
            job, .block_bytes = mg_round_up((job.bytes + blocks - 1) / blocks, MG_WORD_BYTES)};
        MG_TRY(launch(stream, MG_KERNEL_PACK, blocks, BLOCK_THREADS, &packing,
                      sizeof packing.packing));
    } else {
        char *start = job.base + job.offset;
        MG_TRY(device->ops->copy(device, job.unpacks ? start : job.packed,
                                 job.unpacks ? job.packed : start, job.bytes));
    }
    return await_idle(stream);
}
