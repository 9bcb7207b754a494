/* Sorts the received ghosts by the owned cell that each belongs to. */
#include "core/halo/merge.h"

#include <stdlib.h>

#include "core/plan/launch.h"

typedef struct entry {
    int64_t offset; /* of the owned cell */
    uint32_t field; /* the first of its set */
    uint32_t index; /* its piece's, in the program's list */
    uint32_t set, order;
    mg_source source;
} entry;

typedef struct sorter {
    const mg_halo_pattern *pattern;
    uint64_t *cell_bytes; /* by set */
    uint64_t *listed;     /* by section: its cells so far */
    entry *entries;
    uint64_t count, targets;
    uint16_t merges; /* the sets that have entries */
} sorter;

static int by_cell(const void *left, const void *right)
{
    const entry *a = left, *b = right;
    if (a->set != b->set)
        return a->set < b->set ? -1 : 1;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

static int by_field(const void *left, const void *right)
{
    const entry *a = left, *b = right;
    if (a->field != b->field)
        return a->field < b->field ? -1 : 1;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static mg_contig locate(const mg_halo_pattern *pattern, mg_layout_ref cells, uint64_t at)
{
    const mg_view view = {mg_pointer((uint64_t)cells.offset),
                          mg_layout_at(pattern->layouts->words, cells)};
    return mg_locate(view, at);
}

/* Bytes that are only ever replaced go in the largest words that divide all their runs. */
static uint64_t choose_cell_bytes(const mg_halo_pattern *pattern, const mg_halo_piece *piece,
                                  uint64_t so_far)
{
    const mg_cell cell = pattern->sets[piece->set].cell;
    if (cell.bytes > 1 || cell.number.kind != MG_OPAQUE)
        return cell.bytes;
    uint64_t bits = so_far | sizeof(uint64_t);
    for (uint64_t at = 0, run; at < piece->cells.bytes; at += run) {
        const mg_contig contig = locate(pattern, piece->cells, at);
        run = mg_min(contig.run, piece->cells.bytes - at);
        bits |= contig.address | run;
    }
    return bits & -bits;
}

static void list_entries(sorter *self, const mg_halo_piece *piece)
{
    const mg_section *section = &self->pattern->sections[piece->section];
    const uint64_t bytes = self->cell_bytes[piece->set];
    for (uint64_t at = 0; at < piece->cells.bytes; at += bytes, self->count++) {
        const uint64_t cell = section->inbox_offset / bytes + self->listed[piece->section]++;
        self->entries[self->count] =
            (entry){(int64_t)locate(self->pattern, piece->cells, at).address,
                    self->pattern->sets[piece->set].first,
                    piece->index,
                    piece->set,
                    (uint32_t)self->count,
                    {(uint32_t)cell, (uint32_t)(section->cells.bytes / bytes)}};
    }
}

static bool begins_set(const sorter *self, uint64_t i)
{
    return i == 0 || i == self->count || self->entries[i].set != self->entries[i - 1].set;
}

static bool begins_target(const sorter *self, uint64_t i)
{
    return begins_set(self, i) || self->entries[i].offset != self->entries[i - 1].offset;
}

/* Each target has a thread of its own, so two targets must not have a byte in common. The entries
 * of each field are in the order of their offsets. */
static int check_overlaps(const sorter *self)
{
    for (uint64_t i = 1; i < self->count; i++) {
        const entry *one = &self->entries[i - 1], *other = one + 1;
        if (one->field == other->field && begins_target(self, i) &&
            other->offset < one->offset + (int64_t)self->cell_bytes[one->set])
            return MG_FAIL(MPI_ERR_TYPE,
                           "a scatter cannot combine owned[%u] and owned[%u]: they have numbers "
                           "that overlap, but differ in place or in kind",
                           (unsigned)mg_min(one->index, other->index),
                           (unsigned)mg_max(one->index, other->index));
    }
    return MPI_SUCCESS;
}

/* Most halos have one set in each field, and need only one sort. */
static int sort_and_check(const sorter *self)
{
    bool has_set[MG_MAX_FIELDS + 1] = {false}, shares_field = false;
    const mg_field_set *sets = self->pattern->sets;
    for (const mg_field_set *set = sets; set < sets + self->pattern->set_count; set++) {
        shares_field |= has_set[set->first] && set->inbox_bytes;
        has_set[set->first] |= set->inbox_bytes != 0;
    }
    qsort(self->entries, self->count, sizeof *self->entries, shares_field ? by_field : by_cell);
    MG_TRY(check_overlaps(self));
    if (shares_field)
        qsort(self->entries, self->count, sizeof *self->entries, by_cell);
    return MPI_SUCCESS;
}

static int sort_entries(sorter *self)
{
    const mg_halo_pattern *pattern = self->pattern;
    const mg_halo_piece *first = pattern->pieces[MG_OWNED],
                        *end = first + pattern->piece_counts[MG_OWNED];
    uint64_t count = 0;
    for (const mg_halo_piece *piece = first; piece < end; piece++)
        self->cell_bytes[piece->set] =
            choose_cell_bytes(pattern, piece, self->cell_bytes[piece->set]);
    for (const mg_halo_piece *piece = first; piece < end; piece++)
        count += piece->cells.bytes / self->cell_bytes[piece->set];
    if (!(self->entries = calloc(count + 1, sizeof *self->entries)))
        return MG_NO_MEMORY();
    for (const mg_halo_piece *piece = first; piece < end; piece++)
        list_entries(self, piece);
    MG_TRY(sort_and_check(self));
    for (uint64_t i = 0; i < count; i++) {
        self->targets += begins_target(self, i);
        if (begins_set(self, i) && ++self->merges == UINT16_MAX)
            return MG_FAIL(MPI_ERR_COUNT, "a scatter takes fewer than %d parts and kinds of field",
                           UINT16_MAX);
    }
    return MPI_SUCCESS;
}

/* Cells that are only ever replaced go in the largest pieces that divide them. */
static mg_number number_of(mg_cell cell, uint64_t bytes)
{
    const uint64_t sizes = bytes | sizeof(uint64_t);
    return cell.number.kind != MG_OPAQUE ? cell.number
                                         : (mg_number){MG_OPAQUE, (uint32_t)(sizes & -sizes)};
}

/* Where the table's parts begin. The merges come first. */
typedef struct table_parts {
    uint64_t offsets, sources, ends, inbox;
} table_parts;

static mg_merge describe_merge(const sorter *self, uint32_t set_number, char *address,
                               table_parts at, uint64_t first_target, uint64_t targets)
{
    const mg_field_set *set = &self->pattern->sets[set_number];
    const mg_number number = number_of(set->cell, self->cell_bytes[set_number]);
    return (mg_merge){(uint64_t *)(address + at.offsets) + first_target,
                      (uint32_t *)(address + at.ends) + first_target,
                      (mg_source *)(address + at.sources),
                      address + at.inbox + set->inbox_offset,
                      mg_divisor_of(targets),
                      mg_divisor_of(self->cell_bytes[set_number] / number.bytes),
                      set->first,
                      set->count,
                      number};
}

/* Returns how many numbers the merges have in all. */
static uint64_t fill(const sorter *self, table_parts at, char *address, char *image)
{
    mg_merge *merge = (mg_merge *)image;
    uint64_t numbers = 0;
    for (uint64_t i = 0, targets = 0, first_target = 0; i < self->count; i++) {
        targets += begins_target(self, i);
        ((uint64_t *)(image + at.offsets))[targets - 1] = (uint64_t)self->entries[i].offset;
        ((uint32_t *)(image + at.ends))[targets] = (uint32_t)(i + 1);
        ((mg_source *)(image + at.sources))[i] = self->entries[i].source;
        if (!begins_set(self, i + 1))
            continue;
        *merge = describe_merge(self, self->entries[i].set, address, at, first_target,
                                targets - first_target);
        numbers += merge->fields * merge->targets.value * merge->numbers.value;
        first_target = targets;
        merge++;
    }
    return numbers;
}

static int store(mg_context *context, const sorter *self, mg_merger *merger)
{
    table_parts at = {.offsets = self->merges * sizeof(mg_merge)};
    at.sources = at.offsets + self->targets * sizeof(uint64_t);
    at.ends = at.sources + self->count * sizeof(mg_source);
    at.inbox = mg_round_up(at.ends + (self->targets + 1) * sizeof(uint32_t), MG_PIECE_ALIGN);
    MG_TRY(mg_table_create(&context->mem.tables, at.inbox + self->pattern->inbox_bytes,
                           &merger->table));
    char *image = calloc(1, at.inbox), *address = merger->table->piece.address;
    if (!image)
        return MG_NO_MEMORY();
    merger->inbox = address + at.inbox;
    merger->head =
        mg_launch_for_items(context, MG_KERNEL_HALO_MERGE, fill(self, at, address, image));
    merger->head.merges = (mg_merge *)address;
    merger->head.count = self->merges;
    const int status = mg_table_write(&context->mem.tables, merger->table, image, at.inbox);
    free(image);
    return status;
}

int mg_merger_create(mg_context *context, const mg_halo_pattern *pattern, mg_merger *merger)
{
    if (!pattern->inbox_bytes)
        return MPI_SUCCESS;
    sorter self = {pattern, calloc(pattern->set_count, sizeof(uint64_t)),
                   .listed = calloc(pattern->piece_counts[MG_OWNED], sizeof(uint64_t))};
    int status = self.cell_bytes && self.listed ? sort_entries(&self) : MG_NO_MEMORY();
    MG_THEN(status, store(context, &self, merger));
    free(self.cell_bytes);
    free(self.listed);
    free(self.entries);
    if (status != MPI_SUCCESS && merger->table) {
        mg_table_discard(&context->mem.tables, merger->table);
        *merger = (mg_merger){0};
    }
    return status;
}
