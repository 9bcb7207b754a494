/* Finds out how the stream can reach a span. */
#include "core/mem/operand.h"

#include "core/datatype/locate.h"

int mg_operand_open(mg_mem *mem, const mg_span *span, bool persistent, mg_operand *operand)
{
    *operand = (mg_operand){.span = *span, .reach = MG_REACH_STREAM};
    if (!span->bytes)
        return MPI_SUCCESS;
    mg_device *device = mem->captures.device;
    MG_TRY(span->derived || span->layout_table
               ? mg_span_locate(device, span, &operand->reach, &operand->view.base)
               : device->ops->locate(device, span->start, span->bytes, &operand->reach,
                                     &operand->view.base));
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

void mg_operand_close(mg_mem *mem, mg_operand *operand)
{
    mg_device *device = mem->captures.device;
    if (operand->bounce.original)
        mg_host_bounce_destroy(&mem->bounces, &operand->bounce, device->ops->is_capturing(device));
}
