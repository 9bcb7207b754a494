/* A user's buffer as the stream sees it: itself, perhaps with a layout, or else a bounce buffer. */
#pragma once

#include "core/mem/host_bounce.h"
#include "core/mem/tables.h"

/* What a queue holds for the operands of its calls. */
typedef struct mg_mem {
    mg_captures captures;
    mg_host_bounces bounces;
    mg_tables tables;
} mg_mem;

typedef struct mg_operand {
    mg_span span;
    mg_view view;
    mg_host_bounce bounce;
    enum mg_reach reach;
    /* As in mg_location. */
    mg_allocation allocation;
    bool is_registrable;
} mg_operand;

/* Enqueues nothing. An empty span has an empty view. */
int mg_operand_open(mg_mem *mem, const mg_span *span, bool persistent, mg_operand *operand);
/* Whether a span has no layout, and lies in that allocation. */
static inline bool mg_span_is_within(const mg_span *span, const mg_allocation *allocation)
{
    const uint64_t offset = (uintptr_t)span->start - (uintptr_t)allocation->start;
    return !span->layout_table && span->bytes && offset < allocation->bytes &&
           span->bytes <= allocation->bytes - offset;
}
/* mg_operand_open for such a span, without asking the driver. */
void mg_operand_open_within(const mg_allocation *allocation, const mg_span *span,
                            mg_operand *operand);
/* Its last use must be enqueued. Does nothing to one that is all zero. */
void mg_operand_close(mg_mem *mem, mg_operand *operand);
