/* Finds out how the stream can reach a span. */
#include "core/mem/operand.h"

#include "core/datatype/locate.h"

int mg_operand_open(mg_mem *mem, const mg_span *span, bool persistent, mg_operand *operand)
{
    *operand = (mg_operand){.span = *span, .reach = MG_REACH_STREAM};
    if (!span->bytes)
        return MPI_SUCCESS;
    mg_device *device = mem->captures.device;
    mg_location location;
    MG_TRY(mg_span_locate(device, span, &location));
    operand->reach = location.reach;
    operand->allocation = location.allocation;
    operand->is_registrable = location.is_registrable;
    operand->view.base = location.address;
    if (operand->reach == MG_REACH_HOST) {
        MG_TRY(mg_host_bounce_create(&mem->bounces, span->start, span->bytes, false,
                                     &operand->bounce));
        operand->view.base = mg_host_bounce_address(&operand->bounce);
        return MPI_SUCCESS;
    }
    const char *table;
    if (!span->layout_table)
        return MPI_SUCCESS;
    MG_TRY(mg_table_of_layout(&mem->tables, span->layout_table, persistent, &table));
    operand->view.layout = mg_layout_at(table, span->ref);
    return MPI_SUCCESS;
}

void mg_operand_open_within(const mg_allocation *allocation, const mg_span *span,
                            mg_operand *operand)
{
    operand->span = *span;
    operand->view = (mg_view){span->start, NULL};
    operand->bounce = (mg_host_bounce){0};
    operand->reach = MG_REACH_PEERS;
    operand->allocation = *allocation;
    operand->is_registrable = true;
}

void mg_operand_close(mg_mem *mem, mg_operand *operand)
{
    mg_device *device = mem->captures.device;
    if (operand->bounce.original)
        mg_host_bounce_destroy(&mem->bounces, &operand->bounce, device->ops->is_capturing(device));
}
