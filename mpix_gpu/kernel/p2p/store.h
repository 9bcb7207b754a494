/* The store of unexpected messages. One thread of the leader uses it. A message that it does not
 * take stays in its FIFO and holds up its sender, which is what keeps a fast sender in check. But a
 * receive may be waiting for a later message in that FIFO. The store then grows, by slabs that the
 * host allocates. */
#pragma once

#include "kernel/arch/arch.h"

MG_FN uint32_t mg_cell_size_index(uint64_t bytes)
{
    uint32_t index = 0;
    while ((uint64_t)MG_SMALLEST_CELL << index < bytes)
        index++;
    return index;
}

MG_FN uint64_t mg_cell_bytes(uint64_t bytes)
{
    return bytes ? (uint64_t)MG_SMALLEST_CELL << mg_cell_size_index(bytes) : 0;
}

MG_FN bool mg_store_is_full(const mg_device_state *dev, uint64_t bytes)
{
    return dev->store.count >= MG_USUAL_UNEXPECTED ||
           dev->store.bytes + mg_cell_bytes(bytes) > MG_USUAL_STORE_BYTES;
}

/* Returns whether the next slab is there. */
MG_FN bool mg_store_grow(mg_device_state *dev)
{
    mg_store *store = &dev->store;
    mg_report *report = dev->head.report;
    char *slab = dev->first_slab;
    uint64_t bytes = sizeof dev->first_slab;
    if (store->slabs) {
        mg_store_relaxed(&report->slabs_asked, store->slabs);
        if (mg_load_acquire(&report->slabs_given) < store->slabs)
            return false;
        slab = mg_pointer(mg_load_relaxed(&report->slab));
        bytes = mg_load_relaxed(&report->slab_bytes);
    }
    store->is_at_limit = !bytes;
    if (!bytes)
        return false;
    store->slab = slab;
    store->slab_end = slab + bytes;
    store->slabs++;
    return true;
}

MG_FN char *mg_store_take_cell(mg_device_state *dev, uint64_t bytes)
{
    mg_store *store = &dev->store;
    char **free_cells = &store->free_cells[mg_cell_size_index(bytes)], *cell = *free_cells;
    if (cell) {
        *free_cells = mg_pointer(mg_load_user(cell));
        return cell;
    }
    if ((uintptr_t)store->slab_end - (uintptr_t)store->slab < mg_cell_bytes(bytes) &&
        !mg_store_grow(dev))
        return NULL;
    cell = store->slab;
    store->slab += mg_cell_bytes(bytes);
    return cell;
}

/* Returns a transfer with room for `bytes` of data, or 0. */
MG_FN uint32_t mg_store_take(mg_device_state *dev, uint64_t bytes, bool may_grow)
{
    mg_store *store = &dev->store;
    if (!may_grow && mg_store_is_full(dev, bytes))
        return 0;
    if (store->count == MG_MAX_UNEXPECTED) {
        store->is_at_limit = true;
        return 0;
    }
    char *cell = bytes ? mg_store_take_cell(dev, bytes) : NULL;
    if (bytes && !cell)
        return 0;
    const uint32_t index =
        store->returned ? store->returned : MG_FIRST_UNEXPECTED + store->issued++;
    mg_transfer *entry = &dev->transfers[index];
    store->returned = store->returned ? entry->next : 0;
    store->count++;
    store->bytes += mg_cell_bytes(bytes);
    entry->capacity = bytes;
    entry->buffer = cell;
    return index;
}

/* After a barrier that follows the last use of its data. */
MG_FN void mg_store_give(mg_device_state *dev, uint32_t index)
{
    mg_store *store = &dev->store;
    mg_transfer *entry = &dev->transfers[index];
    if (entry->capacity) {
        char **free_cells = &store->free_cells[mg_cell_size_index(entry->capacity)];
        mg_store_user(entry->buffer, (uintptr_t)*free_cells);
        *free_cells = entry->buffer;
    }
    entry->next = store->returned;
    store->returned = index;
    store->count--;
    store->bytes -= mg_cell_bytes(entry->capacity);
    store->is_at_limit = false;
}
