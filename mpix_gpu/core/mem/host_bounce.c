/* Takes bounce buffers from a pool of pinned memory, and copies with host functions. */
#include "core/mem/host_bounce.h"

#include <stdlib.h>
#include <string.h>

#include "util/log.h"
#include "util/pause.h"

enum { HEADER_BYTES = 64, SMALL_BYTES = 4 << 10, SHORT_WAIT_NS = 1000000, MOST_MISSES = 8 };

typedef struct mg_host_bounce_copy {
    mg_span span; /* it holds the layout */
    mg_host_bounce bounce;
    bool drains, measured, once;
} mg_host_bounce_copy;

typedef struct held_piece {
    mg_pool *pool;
    mg_piece piece;
} held_piece;

static void free_copy(void *copy)
{
    mg_layout_table_drop(((mg_host_bounce_copy *)copy)->span.layout_table);
    free(copy);
}

void mg_host_bounces_init(mg_host_bounces *bounces, mg_captures *captures)
{
    bounces->captures = captures;
    mg_pool_init(&bounces->pool, captures->device, MG_MEMORY_SHARED, MG_POOL_KEEPS);
}

void mg_host_bounces_destroy(mg_host_bounces *bounces)
{
    mg_pool_destroy(&bounces->pool);
}

int mg_host_bounce_create(mg_host_bounces *bounces, char *original, uint64_t bytes, bool mirrors,
                          mg_host_bounce *bounce)
{
    if (!bounces->logged)
        mg_log(MG_LOG_INFO,
               "the buffer %p is pageable host memory: it goes through staging, which "
               "needs the CPU",
               (void *)original);
    bounces->logged = true;
    MG_TRY(mg_pool_take(&bounces->pool, HEADER_BYTES + bytes, &bounce->piece));
    bounce->original = original;
    bounce->mirrors = mirrors;
    return MPI_SUCCESS;
}

char *mg_host_bounce_address(const mg_host_bounce *bounce)
{
    return bounce->piece.address + HEADER_BYTES;
}

uint64_t *mg_host_bounce_length(const mg_host_bounce *bounce)
{
    return (uint64_t *)bounce->piece.address;
}

/* `other` has the range's bytes packed, or else each at its distance from `mirrored`. */
static void copy_runs(mg_view_range range, char *other, const char *mirrored, bool writes_range)
{
    for (uint64_t done = 0, run; done < range.bytes; done += run) {
        const mg_contig contig = mg_locate(range.view, range.offset + done);
        char *own = mg_pointer(contig.address);
        char *twin = other + (mirrored ? contig.address - (uintptr_t)mirrored : done);
        run = mg_min(contig.run, range.bytes - done);
        memcpy(writes_range ? own : twin, writes_range ? twin : own, run);
    }
}

void mg_host_copy_range(mg_view_range range, char *packed, bool unpacks)
{
    copy_runs(range, packed, NULL, unpacks);
}

static void run_copy(void *argument)
{
    mg_host_bounce_copy *copy = argument;
    const mg_host_bounce *bounce = &copy->bounce;
    const uint64_t bytes =
        mg_min(copy->span.bytes, copy->measured ? *(uint64_t *)bounce->piece.host : UINT64_MAX);
    copy_runs(mg_view_range_of(copy->span.start, mg_span_layout(&copy->span), 0, bytes),
              bounce->piece.host + HEADER_BYTES, bounce->mirrors ? bounce->original : NULL,
              copy->drains);
    if (copy->once)
        free_copy(copy);
}

/* The wait outlasts the host functions of peers, which would otherwise keep each other on that way.
 * Each one that is in vain doubles the calls until the next. */
static int await_stream_briefly(mg_host_bounces *bounces, bool *passed)
{
    mg_device *device = bounces->pool.device;
    mg_marker marker = {0};
    if (bounces->skips) {
        bounces->skips--;
        return MPI_SUCCESS;
    }
    MG_TRY(device->ops->mark(device, &marker));
    int status = MPI_SUCCESS;
    for (const uint64_t end = mg_clock_ns() + SHORT_WAIT_NS;
         status == MPI_SUCCESS && !*passed && mg_clock_ns() < end;)
        status = device->ops->has_passed(device, marker, passed);
    device->ops->unmark(device, marker);
    bounces->misses = *passed ? 0 : (uint32_t)mg_min(bounces->misses + 1, MOST_MISSES);
    bounces->skips = (1U << bounces->misses) / 2;
    return status;
}

static int enqueue(mg_host_bounces *bounces, mg_host_bounce_copy wanted)
{
    mg_device *device = bounces->pool.device;
    const bool captured = device->ops->is_capturing(device);
    bool passed = false;
    if (!captured && wanted.span.bytes <= SMALL_BYTES)
        MG_TRY(await_stream_briefly(bounces, &passed));
    if (passed) {
        run_copy(&wanted);
        return MPI_SUCCESS;
    }
    mg_host_bounce_copy *copy = malloc(sizeof *copy);
    if (!copy)
        return MG_NO_MEMORY();
    wanted.once = !captured;
    *copy = wanted;
    mg_layout_table_hold(wanted.span.layout_table);
    int status = device->ops->call(device, run_copy, copy);
    if (status != MPI_SUCCESS)
        free_copy(copy);
    else if (!wanted.once)
        status = mg_captures_hold(bounces->captures, free_copy, copy);
    return status;
}

int mg_host_bounce_fill(mg_host_bounces *bounces, const mg_host_bounce *bounce, mg_span span)
{
    return enqueue(bounces, (mg_host_bounce_copy){.span = span, .bounce = *bounce});
}

int mg_host_bounce_drain(mg_host_bounces *bounces, const mg_host_bounce *bounce, mg_span span,
                         bool measured)
{
    return enqueue(bounces,
                   (mg_host_bounce_copy){
                       .span = span, .bounce = *bounce, .drains = true, .measured = measured});
}

static void give_back(void *argument)
{
    held_piece *held = argument;
    mg_pool_give(held->pool, &held->piece);
    free(held);
}

/* Where that fails, the piece stays taken until the queue ends. */
static void leave_to_graph(mg_host_bounces *bounces, const mg_piece *piece)
{
    held_piece *held = malloc(sizeof *held);
    if (!held)
        return;
    *held = (held_piece){&bounces->pool, *piece};
    if (mg_captures_hold(bounces->captures, give_back, held) != MPI_SUCCESS)
        free(held);
}

void mg_host_bounce_destroy(mg_host_bounces *bounces, mg_host_bounce *bounce, bool captured)
{
    if (captured)
        leave_to_graph(bounces, &bounce->piece);
    else
        mg_pool_give(&bounces->pool, &bounce->piece);
    *bounce = (mg_host_bounce){0};
}
