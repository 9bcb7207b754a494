/* Sorts the received ghosts by the owned cell that each belongs to. */
#include "core/halo/merge.h"

#include <stdlib.h>

#include "core/plan/launch.h"

typedef struct entry {
    uint64_t offset; /* of the owned cell */
    uint64_t order;
    mg_source source;
} entry;

/* How far a link's cells have been listed, and where its message begins in the inbox. */
typedef struct progress {
    uint64_t listed, first;
} progress;

static int by_cell(const void *left, const void *right)
{
    const entry *a = left, *b = right;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

static int list_entries(const mg_halo_pattern *pattern, const mg_layout_table *layout_table,
                        entry entries[])
{
    const uint64_t bytes = pattern->cell.bytes;
    progress *links = calloc(pattern->link_count + 1, sizeof *links);
    if (!links)
        return MG_NO_MEMORY();
    for (uint32_t i = 0; i < pattern->link_count; i++)
        links[i + 1].first =
            links[i].first + pattern->links[i].owned.bytes / bytes * pattern->fields;
    uint64_t count = 0;
    for (uint32_t i = 0; i < pattern->segment_count; i++) {
        const mg_segment segment = pattern->segments[i];
        const mg_layout_ref owned = pattern->links[segment.link].owned;
        const mg_view view = {NULL, mg_layout_at(layout_table->words, owned)};
        progress *link = &links[segment.link];
        for (uint64_t k = 0; k < segment.cells; k++, link->listed++, count++) {
            const uint64_t at = link->listed * bytes;
            entries[count] =
                (entry){(uint64_t)owned.offset + mg_locate(view, at).address,
                        count,
                        {(uint32_t)(link->first + link->listed), (uint32_t)(owned.bytes / bytes)}};
        }
    }
    free(links);
    qsort(entries, count, sizeof *entries, by_cell);
    return MPI_SUCCESS;
}

/* Cells that are only ever replaced go in the largest pieces that divide them. */
static mg_number number_of(mg_cell cell)
{
    const uint64_t sizes = cell.bytes | sizeof(uint64_t);
    return cell.number.kind != MG_OPAQUE ? cell.number
                                         : (mg_number){MG_OPAQUE, (uint32_t)(sizes & -sizes)};
}

/* The table holds the mg_merge, the offsets, the sources, the ends, and the inbox. */
static int store(mg_context *context, const mg_halo_pattern *pattern, const entry entries[],
                 uint64_t count, mg_merger *merger)
{
    uint64_t targets = 0;
    for (uint64_t i = 0; i < count; i++)
        targets += i == 0 || entries[i].offset != entries[i - 1].offset;
    const uint64_t at_offsets = sizeof(mg_merge);
    const uint64_t at_sources = at_offsets + targets * sizeof(uint64_t);
    const uint64_t at_ends = at_sources + count * sizeof(mg_source);
    const uint64_t at_inbox =
        mg_round_up(at_ends + (targets + 1) * sizeof(uint32_t), MG_PIECE_ALIGN);
    MG_TRY(mg_table_create(&context->mem.tables,
                           at_inbox + count * pattern->fields * pattern->cell.bytes,
                           &merger->table));
    char *image = calloc(1, at_inbox), *address = merger->table->piece.address;
    if (!image)
        return MG_NO_MEMORY();
    uint64_t target = 0;
    for (uint64_t i = 0; i < count; i++) {
        target += i != 0 && entries[i].offset != entries[i - 1].offset;
        ((uint64_t *)(image + at_offsets))[target] = entries[i].offset;
        ((uint32_t *)(image + at_ends))[target + 1] = (uint32_t)(i + 1);
        ((mg_source *)(image + at_sources))[i] = entries[i].source;
    }
    const mg_number number = number_of(pattern->cell);
    const uint64_t numbers = pattern->cell.bytes / number.bytes;
    merger->inbox = address + at_inbox;
    *(mg_merge *)image = (mg_merge){(uint64_t *)(address + at_offsets),
                                    (uint32_t *)(address + at_ends),
                                    (mg_source *)(address + at_sources),
                                    merger->inbox,
                                    mg_divisor_of(targets),
                                    mg_divisor_of(numbers),
                                    pattern->fields,
                                    number};
    merger->head =
        mg_launch_for_items(context, MG_KERNEL_HALO_MERGE, pattern->fields * targets * numbers);
    merger->head.merge = (mg_merge *)address;
    const int status = mg_table_write(&context->mem.tables, merger->table, image, at_inbox);
    free(image);
    return status;
}

int mg_merger_create(mg_context *context, const mg_halo_pattern *pattern,
                     const mg_layout_table *layout_table, mg_merger *merger)
{
    uint64_t count = 0;
    for (uint32_t i = 0; i < pattern->segment_count; i++)
        count += pattern->segments[i].cells;
    if (!count)
        return MPI_SUCCESS;
    entry *entries = calloc(count, sizeof *entries);
    int status = entries ? list_entries(pattern, layout_table, entries) : MG_NO_MEMORY();
    MG_THEN(status, store(context, pattern, entries, count, merger));
    free(entries);
    if (status != MPI_SUCCESS && merger->table) {
        mg_table_discard(&context->mem.tables, merger->table);
        *merger = (mg_merger){0};
    }
    return status;
}
