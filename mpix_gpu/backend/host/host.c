/* The host back end: the stream is a thread, and the kernels run on the CPU. */
#include <stdlib.h>
#include <string.h>

#include "backend/device.h"
#include "backend/host/threads.h"
#include "mpix_gpu.h"
#include "util/pause.h"

enum { MAX_GRID_THREADS = 256 };

typedef struct host_device {
    mg_device base;
    mg_host_threads *threads;
} host_device;

typedef struct host_call {
    void (*function)(void *);
    void *argument;
} host_call;

static mg_host_threads *worker_of(mg_device *device)
{
    return ((host_device *)device)->threads;
}

static int push(mg_device *device, mg_job_function *run, const void *data, size_t bytes)
{
    for (uint32_t polls = 0; !mg_worker_push(worker_of(device), run, data, bytes); polls++)
        mg_device_pause(device, polls);
    return MPI_SUCCESS;
}

static int host_launch(mg_device *device, const mg_launch *launch)
{
    return push(device, mg_host_run_launch, launch,
                offsetof(mg_launch, steps) + launch->head.carried * sizeof(mg_step));
}

/* The calling thread runs it. */
static int host_launch_in_background(mg_device *device, const mg_launch *launch)
{
    (void)device;
    mg_host_run_alone(launch);
    return MPI_SUCCESS;
}

static int host_background_is_idle(mg_device *device, bool *idle)
{
    (void)device;
    *idle = true;
    return MPI_SUCCESS;
}

static void run_wait_flags(mg_host_threads *threads, const void *data)
{
    (void)threads;
    for (uint64_t *const *wait_flag = data; *wait_flag; wait_flag++)
        for (uint32_t polls = 0; __atomic_load_n(*wait_flag, __ATOMIC_ACQUIRE) != MG_WAIT_FLAG_SET;
             polls++)
            mg_pause(polls);
}

static int host_await_wait_flags(mg_device *device, uint32_t count, uint64_t *const wait_flags[])
{
    uint64_t *list[MG_MAX_STEPS + 1];
    memcpy(list, wait_flags, count * sizeof *list);
    list[count] = NULL;
    return push(device, run_wait_flags, list, (count + 1) * sizeof *list);
}

static void run_call(mg_host_threads *threads, const void *data)
{
    (void)threads;
    const host_call *call = data;
    call->function(call->argument);
}

static int host_call_in_order(mg_device *device, void (*function)(void *), void *argument)
{
    const host_call call = {function, argument};
    return push(device, run_call, &call, sizeof call);
}

typedef struct host_copy_job {
    void *to;
    const void *from;
    uint64_t bytes;
} host_copy_job;

static void run_copy(mg_host_threads *threads, const void *data)
{
    (void)threads;
    const host_copy_job *job = data;
    memcpy(job->to, job->from, job->bytes);
}

static int host_copy(mg_device *device, void *to, const void *from, uint64_t bytes)
{
    const host_copy_job job = {to, from, bytes};
    return push(device, run_copy, &job, sizeof job);
}

static int host_open_beside(mg_device *device, bool may_block, mg_device **beside)
{
    (void)may_block;
    MG_TRY(mg_host_open(
        NULL, &(mg_settings){.blocks = (int)device->max_blocks, .threads = (int)device->threads},
        beside));
    (*beside)->has_ipc = device->has_ipc;
    return MPI_SUCCESS;
}

typedef struct host_position {
    const mg_host_threads *worker;
    uint64_t position;
} host_position;

static void run_follow(mg_host_threads *threads, const void *data)
{
    (void)threads;
    const host_position *ahead = data;
    for (uint32_t polls = 0; mg_worker_finished(ahead->worker) < ahead->position; polls++)
        mg_pause(polls);
}

static int host_follow(mg_device *device, mg_device *other, const mg_marker *marker)
{
    const host_position ahead = {worker_of(other),
                                 marker ? marker->position : mg_worker_pushed(worker_of(other))};
    return push(device, run_follow, &ahead, sizeof ahead);
}

/* mpix_gpu.h turns NULL into the per-thread stream, if the program is compiled for that. */
static int host_check_stream(mg_device *device, void *stream)
{
    (void)device;
    return stream && stream != MPIX_GPU_PER_THREAD_STREAM
               ? MG_FAIL(MPI_ERR_ARG, "the stream of an MPIX_GPU_STREAM_HOST queue must be NULL")
               : MPI_SUCCESS;
}

static int host_mark(mg_device *device, mg_marker *marker)
{
    marker->position = mg_worker_pushed(worker_of(device));
    return MPI_SUCCESS;
}

static int host_has_passed(mg_device *device, mg_marker marker, bool *passed)
{
    *passed = mg_worker_finished(worker_of(device)) >= marker.position;
    return MPI_SUCCESS;
}

static void host_unmark(mg_device *device, mg_marker marker)
{
    (void)device, (void)marker;
}

static int host_is_idle(mg_device *device, bool *idle)
{
    *idle = mg_worker_finished(worker_of(device)) == mg_worker_pushed(worker_of(device));
    return MPI_SUCCESS;
}

static bool host_is_capturing(mg_device *device)
{
    (void)device;
    return false;
}

/* The host's releases take effect at once. */
static void host_collect(mg_device *device)
{
    (void)device;
}

static bool host_abandon(mg_device *device)
{
    bool idle = false;
    for (uint32_t polls = 0; host_is_idle(device, &idle) == MPI_SUCCESS && !idle; polls++)
        mg_pause(polls);
    return idle;
}

static void host_close(mg_device *device)
{
    host_device *self = (host_device *)device;
    if (self->threads)
        mg_host_threads_destroy(self->threads);
    free(self);
}

static int host_locate(mg_device *device, const void *buffer, uint64_t bytes, mg_location *location)
{
    (void)device, (void)bytes;
    *location = (mg_location){MG_REACH_BOTH, .address = (char *)buffer};
    return MPI_SUCCESS;
}

static uint64_t host_identify(mg_device *device, const void *buffer)
{
    (void)device;
    return mg_host_has_page(buffer);
}

static mg_deferred_releases host_count_deferred(mg_device *device)
{
    (void)device;
    return (mg_deferred_releases){0, 0};
}

/* With a simulated link, device memory is a shared segment under another name. */
static int host_create(mg_device *device, enum mg_memory memory, uint64_t bytes, mg_region *region)
{
    const bool is_simulated = device->has_ipc && memory == MG_MEMORY_DEVICE;
    MG_TRY(mg_segment_create(is_simulated ? MG_MEMORY_SHARED : memory, bytes, region));
    region->name.memory = memory;
    return MPI_SUCCESS;
}

static int host_import(mg_device *device, const mg_region_name *name, mg_region *region)
{
    (void)device;
    return mg_segment_open(name, region);
}

static void host_release(mg_device *device, mg_region *region)
{
    if (device->has_ipc && region->name.memory == MG_MEMORY_DEVICE)
        region->name.memory = MG_MEMORY_SHARED;
    mg_segment_close(region);
}

static int host_within(mg_device *device, int (*function)(void *), void *argument)
{
    (void)device;
    return function(argument);
}

static void host_defer(mg_device *device, int (*function)(void *), void *argument)
{
    host_within(device, function, argument);
}

static int host_map_doorbell(mg_device *device, void *doorbell, uint64_t **address)
{
    (void)device;
    *address = doorbell;
    return MPI_SUCCESS;
}

static int host_write(mg_device *device, void *address, const void *data, uint64_t bytes)
{
    (void)device;
    /* Store whole words, since the stream may be polling them. */
    for (uint64_t i = 0; i < bytes / sizeof(uint64_t); i++) {
        uint64_t word;
        memcpy(&word, (const char *)data + i * sizeof word, sizeof word);
        __atomic_store_n((uint64_t *)address + i, word, __ATOMIC_RELEASE);
    }
    return MPI_SUCCESS;
}

static int host_clear(mg_device *device, void *address, uint64_t bytes)
{
    (void)device;
    memset(address, 0, bytes);
    return MPI_SUCCESS;
}

static int host_settle(mg_device *device, bool wait, bool *settled)
{
    (void)device, (void)wait;
    *settled = true;
    return MPI_SUCCESS;
}

static int host_read(mg_device *device, const uint64_t *address, uint64_t *word)
{
    (void)device;
    *word = __atomic_load_n(address, __ATOMIC_ACQUIRE);
    return MPI_SUCCESS;
}

/* There is no export_buffer, since host_locate never gives MG_REACH_PEERS. There are no operations
 * on graphs, since nothing is captured, and no find_link. */
static const mg_device_ops host_ops = {
    .launch = host_launch,
    .launch_in_background = host_launch_in_background,
    .background_is_idle = host_background_is_idle,
    .await_wait_flags = host_await_wait_flags,
    .call = host_call_in_order,
    .copy = host_copy,
    .open_beside = host_open_beside,
    .follow = host_follow,
    .set_stream = host_check_stream,
    .await_stream = host_check_stream,
    .mark = host_mark,
    .is_idle = host_is_idle,
    .is_capturing = host_is_capturing,
    .collect = host_collect,
    .abandon = host_abandon,
    .close = host_close,
    .has_passed = host_has_passed,
    .unmark = host_unmark,
    .locate = host_locate,
    .identify = host_identify,
    .create = host_create,
    .import = host_import,
    .release = host_release,
    .count_deferred_releases = host_count_deferred,
    .within = host_within,
    .defer = host_defer,
    .map_doorbell = host_map_doorbell,
    .write = host_write,
    .clear = host_clear,
    .settle = host_settle,
    .read = host_read,
};

int mg_host_open(void *stream, const mg_settings *settings, mg_device **device)
{
    const uint32_t blocks = (uint32_t)mg_max(1, (uint64_t)settings->blocks);
    const uint32_t threads = (uint32_t)mg_max(1, (uint64_t)settings->threads);
    MG_TRY(host_check_stream(NULL, stream));
    if (blocks * threads > MAX_GRID_THREADS)
        return MG_FAIL(MPI_ERR_ARG,
                       "%u blocks of %u threads (MPIX_GPU_BLOCKS, MPIX_GPU_THREADS) are more than "
                       "the %d threads that a host queue may have",
                       blocks, threads, MAX_GRID_THREADS);
    host_device *self = calloc(1, sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    self->base = (mg_device){.ops = &host_ops,
                             .identity = {.name = "host", .kind = MPIX_GPU_STREAM_HOST},
                             .threads = threads,
                             .width = MG_MAX_THREADS,
                             .warp = threads,
                             .copy_blocks = blocks,
                             .max_blocks = blocks,
                             .max_steps = MG_MAX_STEPS,
                             .moves_beside = true,
                             .has_ipc = settings->simulated_link != MG_LINK_NONE};
    const int status = mg_host_threads_create(blocks, threads, &self->threads);
    if (status == MPI_SUCCESS)
        *device = &self->base;
    else
        host_close(&self->base);
    return status;
}
