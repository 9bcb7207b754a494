#include "core/mem/operand.h"

#include "core/datatype/locate.h"

int mg_operand_open(mg_queue *queue, const mg_span *span, bool persistent, mg_operand *operand)
{
    *operand = (mg_operand){.span = *span, .reach = MG_REACH_STREAM};
    if (!span->bytes)
        return MPI_SUCCESS;
    MG_TRY(mg_span_locate(queue->device, span, &operand->reach, &operand->view.base));
    if (operand->reach == MG_REACH_HOST) {
        MG_TRY(mg_host_bounce_create(&queue->bounces, span->start, span->bytes, false,
                                     &operand->bounce));
        operand->view.base = mg_host_bounce_address(&operand->bounce);
        return MPI_SUCCESS;
    }
    const char *table = NULL;
    if (span->layout_table)
        MG_TRY(mg_table_of_layout(&queue->tables, span->layout_table, persistent, &table));
    operand->view.layout = mg_layout_at(table, span->ref);
    return MPI_SUCCESS;
}

void mg_operand_close(mg_queue *queue, mg_operand *operand)
{
    if (operand->bounce.original)
        mg_host_bounce_destroy(&queue->bounces, &operand->bounce,
                               queue->device->ops->is_capturing(queue->device));
}
