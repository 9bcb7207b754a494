/* Takes tables from a pool of device memory, and keeps one copy of each datatype's layouts. */
#include "core/mem/tables.h"

#include <stdlib.h>

enum { FIRST_SWEEP_BYTES = MG_FIRST_TABLES_BYTES / 4 };

int mg_tables_init(mg_tables *tables, mg_captures *captures, const mg_region *region,
                   uint64_t offset)
{
    tables->captures = captures;
    mg_pool_init(&tables->pool, captures->device, MG_MEMORY_DEVICE, MG_POOL_RELEASES);
    TAILQ_INIT(&tables->live);
    TAILQ_INIT(&tables->retiring);
    tables->sweep_at = FIRST_SWEEP_BYTES;
    return mg_pool_lend(&tables->pool, region, offset, MG_FIRST_TABLES_BYTES);
}

void mg_tables_destroy(mg_tables *tables)
{
    mg_device *device = tables->pool.device;
    if (!device)
        return;
    mg_table *table;
    TAILQ_FOREACH (table, &tables->retiring, link)
        device->ops->unmark(device, table->last_use);
    TAILQ_CONCAT(&tables->live, &tables->retiring, link);
    for (mg_table *each = TAILQ_FIRST(&tables->live), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each->layout_table)
            mg_layout_table_drop_weakly(each->layout_table);
        free(each);
    }
    mg_map_destroy(&tables->by_layout_table);
    mg_pool_destroy(&tables->pool);
}

int mg_tables_reclaim(mg_tables *tables)
{
    mg_device *device = tables->pool.device;
    for (mg_table *table = TAILQ_FIRST(&tables->retiring), *next; table; table = next) {
        bool passed;
        MG_TRY(device->ops->has_passed(device, table->last_use, &passed));
        if (!passed)
            break;
        next = TAILQ_NEXT(table, link);
        TAILQ_REMOVE(&tables->retiring, table, link);
        device->ops->unmark(device, table->last_use);
        mg_pool_give(&tables->pool, &table->piece);
        free(table);
    }
    return MPI_SUCCESS;
}

int mg_table_create(mg_tables *tables, uint64_t bytes, mg_table **table)
{
    MG_TRY(mg_tables_reclaim(tables));
    mg_table *self = calloc(1, sizeof *self);
    const int status = self ? mg_pool_take(&tables->pool, bytes, &self->piece) : MG_NO_MEMORY();
    if (status != MPI_SUCCESS) {
        free(self);
        return status;
    }
    TAILQ_INSERT_TAIL(&tables->live, self, link);
    *table = self;
    return MPI_SUCCESS;
}

int mg_table_write(mg_tables *tables, const mg_table *table, const void *data, uint64_t bytes)
{
    return bytes ? mg_device_write(tables->pool.device, table->piece.address, data, bytes)
                 : MPI_SUCCESS;
}

static void forget_layout(mg_tables *tables, mg_table *table)
{
    if (!table->layout_table)
        return;
    tables->layout_bytes -= table->piece.bytes;
    mg_map_remove(&tables->by_layout_table, (uintptr_t)table->layout_table);
    mg_layout_table_drop_weakly(table->layout_table);
    table->layout_table = NULL;
}

void mg_table_discard(mg_tables *tables, mg_table *table)
{
    forget_layout(tables, table);
    TAILQ_REMOVE(&tables->live, table, link);
    mg_pool_give(&tables->pool, &table->piece);
    free(table);
}

static int retire(mg_tables *tables, mg_table *table)
{
    mg_device *device = tables->pool.device;
    MG_TRY(device->ops->mark(device, &table->last_use));
    forget_layout(tables, table);
    TAILQ_REMOVE(&tables->live, table, link);
    TAILQ_INSERT_TAIL(&tables->retiring, table, link);
    return MPI_SUCCESS;
}

int mg_table_retire(mg_tables *tables, mg_table *table)
{
    for (; table; table = table->sibling)
        MG_TRY(retire(tables, table));
    return MPI_SUCCESS;
}

/* Retires the copies of freed datatypes, each time that the copies have doubled. */
static int sweep(mg_tables *tables, bool capturing)
{
    if (tables->layout_bytes < tables->sweep_at)
        return MPI_SUCCESS;
    for (mg_table *table = TAILQ_FIRST(&tables->live), *next; table; table = next) {
        next = TAILQ_NEXT(table, link);
        if (!table->layout_table || table->layout_table->holders || table->graphs)
            continue;
        if (!table->used_outside)
            mg_table_discard(tables, table);
        else if (!capturing)
            MG_TRY(mg_table_retire(tables, table));
    }
    tables->sweep_at = mg_max(FIRST_SWEEP_BYTES, 2 * tables->layout_bytes);
    return MPI_SUCCESS;
}

static int copy_layout(mg_tables *tables, mg_layout_table *layout_table, bool capturing,
                       mg_table **table)
{
    MG_TRY(sweep(tables, capturing));
    MG_TRY(mg_table_create(tables, layout_table->bytes, table));
    int status = mg_table_write(tables, *table, layout_table->words, layout_table->bytes);
    MG_THEN(status, mg_map_add(&tables->by_layout_table, (uintptr_t)layout_table,
                               (mg_value){.pointer = *table}));
    if (status != MPI_SUCCESS) {
        mg_table_discard(tables, *table);
        return status;
    }
    mg_layout_table_hold_weakly(layout_table);
    (*table)->layout_table = layout_table;
    tables->layout_bytes += (*table)->piece.bytes;
    return MPI_SUCCESS;
}

static void leave_graph(void *table)
{
    ((mg_table *)table)->graphs--;
}

int mg_table_of_layout(mg_tables *tables, mg_layout_table *layout_table, bool outlasts_call,
                       const char **address)
{
    mg_device *device = tables->pool.device;
    const bool capturing = device->ops->is_capturing(device);
    const mg_value *known = mg_map_find(&tables->by_layout_table, (uintptr_t)layout_table);
    mg_table *table = known ? known->pointer : NULL;
    if (!table)
        MG_TRY(copy_layout(tables, layout_table, capturing, &table));
    table->used_outside |= !capturing || outlasts_call;
    table->graphs += capturing;
    *address = table->piece.address;
    return capturing ? mg_captures_hold(tables->captures, leave_graph, table) : MPI_SUCCESS;
}
