#include "core/shadow.h"

#include <stdlib.h>
#include <string.h>

#include "util/log.h"

enum { HEADER_BYTES = 64 };

typedef struct mg_shadow_copy {
    mg_span span; /* it holds the layout */
    mg_shadow shadow;
    bool drains, measured, once;
} mg_shadow_copy;

typedef struct held_piece {
    mg_pool *pool;
    mg_piece piece;
} held_piece;

static void free_copy(void *copy)
{
    mg_layout_drop(((mg_shadow_copy *)copy)->span.layout);
    free(copy);
}

void mg_shadows_init(mg_shadows *shadows, mg_captures *captures)
{
    shadows->captures = captures;
    mg_pool_init(&shadows->pool, captures->device, MG_MEMORY_SHARED, MG_POOL_KEEPS);
}

void mg_shadows_destroy(mg_shadows *shadows)
{
    mg_pool_destroy(&shadows->pool);
}

int mg_shadow_create(mg_shadows *shadows, char *original, uint64_t bytes, bool mirrors,
                     mg_shadow *shadow)
{
    if (!shadows->logged)
        mg_log(MG_LOG_INFO,
               "the buffer %p is pageable host memory: it goes through staging, which "
               "needs the CPU",
               (void *)original);
    shadows->logged = true;
    MG_TRY(mg_pool_take(&shadows->pool, HEADER_BYTES + bytes, &shadow->piece));
    shadow->original = original;
    shadow->mirrors = mirrors;
    return MPI_SUCCESS;
}

char *mg_shadow_address(const mg_shadow *shadow)
{
    return shadow->piece.address + HEADER_BYTES;
}

uint64_t *mg_shadow_length(const mg_shadow *shadow)
{
    return (uint64_t *)shadow->piece.address;
}

static void run_copy(void *argument)
{
    mg_shadow_copy *copy = argument;
    const mg_shadow *shadow = &copy->shadow;
    const mg_view view = {copy->span.start, mg_span_shape(&copy->span)};
    const uint64_t bytes =
        mg_min(copy->span.bytes, copy->measured ? *(uint64_t *)shadow->piece.host : UINT64_MAX);
    for (uint64_t done = 0, run; done < bytes; done += run) {
        const mg_spot spot = mg_locate(view, done);
        char *own = mg_pointer(spot.address);
        char *other = shadow->piece.host + HEADER_BYTES +
                      (shadow->mirrors ? spot.address - (uintptr_t)shadow->original : done);
        run = mg_min(spot.run, bytes - done);
        memcpy(copy->drains ? own : other, copy->drains ? other : own, run);
    }
    if (copy->once)
        free_copy(copy);
}

static int enqueue(mg_shadows *shadows, mg_shadow_copy wanted)
{
    mg_device *device = shadows->pool.device;
    mg_shadow_copy *copy = malloc(sizeof *copy);
    if (!copy)
        return MG_NO_MEMORY();
    wanted.once = !device->ops->is_capturing(device);
    *copy = wanted;
    mg_layout_hold(wanted.span.layout);
    int status = device->ops->call(device, run_copy, copy);
    if (status != MPI_SUCCESS)
        free_copy(copy);
    else if (!wanted.once)
        status = mg_captures_hold(shadows->captures, free_copy, copy);
    return status;
}

int mg_shadow_fill(mg_shadows *shadows, const mg_shadow *shadow, mg_span span)
{
    return enqueue(shadows, (mg_shadow_copy){.span = span, .shadow = *shadow});
}

int mg_shadow_drain(mg_shadows *shadows, const mg_shadow *shadow, mg_span span, bool measured)
{
    return enqueue(
        shadows,
        (mg_shadow_copy){.span = span, .shadow = *shadow, .drains = true, .measured = measured});
}

static void give_back(void *argument)
{
    held_piece *held = argument;
    mg_pool_give(held->pool, &held->piece);
    free(held);
}

/* Where that fails, the piece stays taken until the queue ends. */
static void leave_to_graph(mg_shadows *shadows, const mg_piece *piece)
{
    held_piece *held = malloc(sizeof *held);
    if (!held)
        return;
    *held = (held_piece){&shadows->pool, *piece};
    if (mg_captures_hold(shadows->captures, give_back, held) != MPI_SUCCESS)
        free(held);
}

void mg_shadow_destroy(mg_shadows *shadows, mg_shadow *shadow, bool captured)
{
    if (captured)
        leave_to_graph(shadows, &shadow->piece);
    else
        mg_pool_give(&shadows->pool, &shadow->piece);
    *shadow = (mg_shadow){0};
}
