#include "core/shadow.h"

#include <stdlib.h>
#include <string.h>

#include "util/log.h"

enum { HEADER_BYTES = 64 };

typedef struct mg_shadow_copy {
    SLIST_ENTRY(mg_shadow_copy) link;
    mg_span span; /* it holds the layout */
    mg_shadow shadow;
    bool drains, measured, once;
} mg_shadow_copy;

static void free_copy(mg_shadow_copy *copy)
{
    mg_layout_drop(copy->span.layout);
    free(copy);
}

void mg_shadows_init(mg_shadows *shadows, mg_device *device)
{
    mg_pool_init(&shadows->pool, device, MG_MEMORY_SHARED, MG_POOL_KEEPS);
}

void mg_shadows_destroy(mg_shadows *shadows)
{
    for (mg_shadow_copy *copy = SLIST_FIRST(&shadows->captured), *next; copy; copy = next) {
        next = SLIST_NEXT(copy, link);
        free_copy(copy);
    }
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
    const int status = device->ops->call(device, run_copy, copy);
    if (status != MPI_SUCCESS)
        free_copy(copy);
    else if (!wanted.once)
        SLIST_INSERT_HEAD(&shadows->captured, copy, link);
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

void mg_shadow_destroy(mg_shadows *shadows, mg_shadow *shadow, bool stays)
{
    if (!stays)
        mg_pool_give(&shadows->pool, &shadow->piece);
    *shadow = (mg_shadow){0};
}
