#include "core/datatype/locate.h"

/* The driver cannot list pageable ranges. But no GPU allocation is smaller than this, so a range of
 * this size with pageable ends is all pageable. */
enum { HOST_PROBE_BYTES = 2 << 20 };
/* After this many probes a span is assumed to be pageable, so that an absurd size ends quickly. */
enum { MAX_HOST_PROBES = 1 << 16 };

typedef struct search {
    mg_device *device;
    bool host_only, stream_only;
    uint32_t host_probes;
} search;

static int record(search *found, enum mg_reach reach, bool same_address)
{
    found->host_only |= reach == MG_REACH_HOST || (reach == MG_REACH_BOTH && !same_address);
    found->stream_only |= reach == MG_REACH_STREAM || reach == MG_REACH_PEERS;
    if (!found->host_only || !found->stream_only)
        return MPI_SUCCESS;
    return MG_FAIL(MPI_ERR_BUFFER,
                   "some of the data lies in the GPU's memory and some does not: the "
                   "buffer ends too early, or the datatype joins it to pageable memory");
}

static bool stays_pageable(search *found, const char *start, uint64_t length)
{
    mg_device *device = found->device;
    mg_location last;
    if (found->host_probes == MAX_HOST_PROBES)
        return true;
    found->host_probes++;
    return length <= HOST_PROBE_BYTES &&
           device->ops->locate(device, mg_pointer((uintptr_t)start + length - 1), 1, &last) ==
               MPI_SUCCESS &&
           last.reach == MG_REACH_HOST;
}

/* NOLINTBEGIN(misc-no-recursion): as deep as the layout, and 64 halvings for each stride or run */
static int visit(search *found, const mg_layout *layout, uintptr_t base, uint64_t bytes);

static int visit_items(search *found, const mg_layout *layout, uintptr_t base, uint64_t bytes)
{
    const mg_layout *item = mg_layout_item(layout, layout->item);
    const uint64_t each = layout->item_bytes.value;
    if (layout->kind == MG_LAYOUT_RAGGED) {
        const mg_part *parts = (const mg_part *)(layout + 1);
        for (const mg_part *part = parts; part < parts + each; part++)
            MG_TRY(visit(found, mg_layout_item(layout, part->item), base + (uint64_t)part->offset,
                         part[1].start - part->start));
        return MPI_SUCCESS;
    }
    if (layout->kind == MG_LAYOUT_INDEXED) {
        for (uint64_t i = 0; i < bytes / each; i++)
            MG_TRY(visit(found, item, base + ((const uint64_t *)(layout + 1))[i], each));
        return MPI_SUCCESS;
    }
    const uint64_t half = bytes / each / 2;
    if (!half)
        return visit(found, item, base, each);
    MG_TRY(visit(found, layout, base, half * each));
    return visit(found, layout, base + half * (uint64_t)layout->stride, bytes - half * each);
}

static int visit(search *found, const mg_layout *layout, uintptr_t base, uint64_t bytes)
{
    const mg_bounds range = mg_layout_bounds(layout, bytes);
    const uint64_t length = (uint64_t)(range.high - range.low);
    char *start = mg_pointer(base + (uint64_t)range.low);
    mg_location place;
    const int status = found->device->ops->locate(found->device, start, length, &place);
    if (status == MPI_SUCCESS &&
        (place.reach != MG_REACH_HOST || (!place.address && stays_pageable(found, start, length))))
        return record(found, place.reach, place.address == start);
    if (layout)
        return visit_items(found, layout, base, bytes);
    if (bytes == 1)
        return status;
    MG_TRY(visit(found, NULL, base, bytes / 2));
    return visit(found, NULL, base + bytes / 2, bytes - bytes / 2);
}
/* NOLINTEND(misc-no-recursion) */

int mg_span_locate(mg_device *device, const mg_span *span, mg_location *location)
{
    if (!span->layout_table) {
        const int status = device->ops->locate(device, span->start, span->bytes, location);
        if (!span->derived || (status == MPI_SUCCESS && location->reach != MG_REACH_HOST))
            return status;
    }
    search found = {.device = device};
    MG_TRY(visit(&found, mg_span_layout(span), (uintptr_t)span->start, span->bytes));
    *location =
        (mg_location){found.host_only ? MG_REACH_HOST : MG_REACH_STREAM, .address = span->start};
    return MPI_SUCCESS;
}
