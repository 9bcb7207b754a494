#include "core/datatype/layout_table.h"

#include <stdlib.h>

#include "util/error.h"

int mg_layout_table_create(mg_layout_builder *builder, mg_layout_table **layout_table)
{
    MG_TRY(builder->status);
    mg_layout_table *self = calloc(1, sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    self->words = builder->words;
    self->bytes = builder->count * sizeof(uint64_t);
    self->holders = self->weak_holders = 1;
    builder->words = NULL;
    *layout_table = self;
    return MPI_SUCCESS;
}

int mg_layout_table_of_type(mg_layout_builder *builder, mg_layout_ref one, int64_t extent,
                            mg_layout_table **layout_table)
{
    const mg_layout_ref many = mg_layout_repeat(builder, one, 2, extent);
    const int status = mg_layout_table_create(builder, layout_table);
    mg_layout_builder_destroy(builder);
    if (status == MPI_SUCCESS) {
        (*layout_table)->one = one;
        (*layout_table)->many = many;
    }
    return status;
}

mg_layout_table *mg_layout_table_hold(mg_layout_table *layout_table)
{
    if (layout_table)
        layout_table->holders++;
    return layout_table;
}

void mg_layout_table_drop(mg_layout_table *layout_table)
{
    if (layout_table && --layout_table->holders == 0)
        mg_layout_table_drop_weakly(layout_table);
}

void mg_layout_table_hold_weakly(mg_layout_table *layout_table)
{
    layout_table->weak_holders++;
}

void mg_layout_table_drop_weakly(mg_layout_table *layout_table)
{
    if (--layout_table->weak_holders)
        return;
    free(layout_table->words);
    free(layout_table);
}
