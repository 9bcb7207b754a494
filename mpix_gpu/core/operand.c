#include "core/operand.h"

#include "core/types/reach.h"

int mg_operand_open(mg_queue *queue, const mg_span *span, bool persistent, mg_operand *operand)
{
    *operand = (mg_operand){.span = *span, .reach = MG_REACH_STREAM};
    if (!span->bytes)
        return MPI_SUCCESS;
    MG_TRY(mg_span_locate(queue->device, span, &operand->reach, &operand->view.base));
    if (operand->reach == MG_REACH_HOST) {
        MG_TRY(
            mg_shadow_create(&queue->shadows, span->start, span->bytes, false, &operand->shadow));
        operand->view.base = mg_shadow_address(&operand->shadow);
        return MPI_SUCCESS;
    }
    const char *table = NULL;
    if (span->layout)
        MG_TRY(mg_table_of_layout(&queue->tables, span->layout, persistent, &table));
    operand->view.shape = mg_form_shape(table, span->form);
    return MPI_SUCCESS;
}

void mg_operand_close(mg_queue *queue, mg_operand *operand)
{
    if (operand->shadow.original)
        mg_shadow_destroy(&queue->shadows, &operand->shadow,
                          queue->device->ops->is_capturing(queue->device));
}
