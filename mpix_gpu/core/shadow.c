#include "core/shadow.h"

#include <stdlib.h>
#include <string.h>

#include "util/log.h"

enum { HEADER_BYTES = 64 };

typedef struct mg_shadow_copy {
    SLIST_ENTRY(mg_shadow_copy) link;
    char *to;
    const char *from;
    uint64_t bytes;
    const uint64_t *length;
    bool once;
} mg_shadow_copy;

void mg_shadows_init(mg_shadows *shadows, mg_device *device)
{
    mg_pool_init(&shadows->pool, device, MG_MEMORY_SHARED, false);
}

void mg_shadows_destroy(mg_shadows *shadows)
{
    for (mg_shadow_copy *copy = SLIST_FIRST(&shadows->captured), *next; copy; copy = next) {
        next = SLIST_NEXT(copy, link);
        free(copy);
    }
    mg_pool_destroy(&shadows->pool);
}

int mg_shadow_create(mg_shadows *shadows, char *original, uint64_t bytes, mg_shadow *shadow,
                     char **address)
{
    if (!shadows->logged)
        mg_log(MG_LOG_INFO,
               "the buffer %p is pageable host memory: it goes through staging, which "
               "needs the CPU",
               (void *)original);
    shadows->logged = true;
    MG_TRY(mg_pool_take(&shadows->pool, HEADER_BYTES + bytes, &shadow->piece));
    shadow->original = original;
    *address = shadow->piece.address + HEADER_BYTES;
    return MPI_SUCCESS;
}

uint64_t *mg_shadow_length(const mg_shadow *shadow)
{
    return (uint64_t *)shadow->piece.address;
}

static void run_copy(void *argument)
{
    mg_shadow_copy *copy = argument;
    memcpy(copy->to, copy->from, copy->length ? mg_min(*copy->length, copy->bytes) : copy->bytes);
    if (copy->once)
        free(copy);
}

static int enqueue(mg_shadows *shadows, mg_shadow_copy wanted)
{
    mg_device *device = shadows->pool.device;
    mg_shadow_copy *copy = malloc(sizeof *copy);
    if (!copy)
        return MG_NO_MEMORY();
    wanted.once = !device->ops->is_capturing(device);
    *copy = wanted;
    const int status = device->ops->call(device, run_copy, copy);
    if (status != MPI_SUCCESS)
        free(copy);
    else if (!wanted.once)
        SLIST_INSERT_HEAD(&shadows->captured, copy, link);
    return status;
}

int mg_shadow_fill(mg_shadows *shadows, const mg_shadow *shadow, uint64_t bytes)
{
    return enqueue(shadows, (mg_shadow_copy){.to = shadow->piece.host + HEADER_BYTES,
                                             .from = shadow->original,
                                             .bytes = bytes});
}

int mg_shadow_drain(mg_shadows *shadows, const mg_shadow *shadow, uint64_t bytes, bool measured)
{
    return enqueue(shadows,
                   (mg_shadow_copy){.to = shadow->original,
                                    .from = shadow->piece.host + HEADER_BYTES,
                                    .bytes = bytes,
                                    .length = measured ? (uint64_t *)shadow->piece.host : NULL});
}

void mg_shadow_destroy(mg_shadows *shadows, mg_shadow *shadow, bool stays)
{
    if (!stays)
        mg_pool_give(&shadows->pool, &shadow->piece);
    *shadow = (mg_shadow){0};
}
