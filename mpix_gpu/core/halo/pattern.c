/* Collects a pattern's pieces, and sorts them into the links' messages. */
#include "core/halo/pattern.h"

#include <inttypes.h>
#include <stdlib.h>

enum { INBOX_ALIGN = 16 };

int mg_halo_pattern_reserve(mg_halo_pattern *pattern, size_t sets, size_t links, size_t pieces)
{
    pattern->sets = calloc(sets + 1, sizeof *pattern->sets);
    pattern->links = calloc(mg_min(links, MG_MAX_LINKS) + 1, sizeof *pattern->links);
    for (int ownership = 0; ownership < MG_OWNERSHIPS; ownership++)
        pattern->pieces[ownership] = calloc(pieces + 1, sizeof(mg_halo_piece));
    return pattern->sets && pattern->links && pattern->pieces[MG_OWNED] &&
                   pattern->pieces[MG_GHOSTS]
               ? MPI_SUCCESS
               : MG_NO_MEMORY();
}

void mg_halo_pattern_destroy(mg_halo_pattern *pattern)
{
    mg_layout_builder_destroy(&pattern->builder);
    mg_layout_table_drop(pattern->layouts);
    mg_map_destroy(&pattern->link_numbers);
    mg_map_destroy(&pattern->set_numbers);
    for (int ownership = 0; ownership < MG_OWNERSHIPS; ownership++)
        free(pattern->pieces[ownership]);
    free(pattern->sets);
    free(pattern->links);
    free(pattern->sections);
    free(pattern->ranges);
}

uint32_t mg_halo_pattern_add_set(mg_halo_pattern *pattern, uint32_t first, uint32_t count,
                                 mg_cell cell)
{
    pattern->sets[pattern->set_count] = (mg_field_set){first, count, .cell = cell};
    pattern->has_addresses |= first == pattern->fields;
    return pattern->set_count++;
}

static uint64_t set_key(uint32_t field, mg_number kind)
{
    return ((uint64_t)field + 1) << 32 | kind.kind << 16 | kind.bytes;
}

int mg_halo_pattern_find_set(mg_halo_pattern *pattern, uint32_t field, mg_number kind,
                             uint32_t *number)
{
    const mg_value *known = mg_map_find(&pattern->set_numbers, set_key(field, kind));
    *number =
        known ? (uint32_t)known->number
              : mg_halo_pattern_add_set(pattern, field, 1, (mg_cell){mg_max(kind.bytes, 1), kind});
    return known ? MPI_SUCCESS
                 : mg_map_add(&pattern->set_numbers, set_key(field, kind),
                              (mg_value){.number = *number});
}

int mg_halo_pattern_find_link(mg_halo_pattern *pattern, mg_link wanted, uint32_t *number)
{
    const uint64_t key = (uint64_t)wanted.peer << 32 | (uint32_t)wanted.send_tag;
    const mg_value *known = mg_map_find(&pattern->link_numbers, key);
    *number = known ? (uint32_t)known->number : pattern->link_count;
    if (known)
        return MPI_SUCCESS;
    if (pattern->link_count == MG_MAX_LINKS)
        return MG_FAIL(MPI_ERR_ARG, "the halo has more neighbours than the limit, which is %d",
                       MG_MAX_LINKS);
    pattern->links[pattern->link_count++] =
        (mg_link){wanted.peer, wanted.send_tag, .receive_tag = wanted.receive_tag};
    return mg_map_add(&pattern->link_numbers, key, (mg_value){.number = *number});
}

void mg_halo_pattern_add_piece(mg_halo_pattern *pattern, enum mg_ownership ownership,
                               mg_halo_piece piece)
{
    pattern->pieces[ownership][pattern->piece_counts[ownership]++] = piece;
}

/* A field that has a piece of plain bytes can only be replaced. All its owned pieces then go into
 * that set, so that a scatter keeps their order however they overlap. */
static void prefer_sets_of_bytes(mg_halo_pattern *pattern)
{
    mg_halo_piece *first = pattern->pieces[MG_OWNED];
    for (mg_halo_piece *piece = first; piece < first + pattern->piece_counts[MG_OWNED]; piece++) {
        const uint64_t key = set_key(pattern->sets[piece->set].first, (mg_number){MG_OPAQUE, 0});
        const mg_value *bytes = mg_map_find(&pattern->set_numbers, key);
        piece->set = bytes ? (uint32_t)bytes->number : piece->set;
    }
}

static int check_size(const mg_halo_pattern *pattern, enum mg_ownership ownership)
{
    uint64_t cells = 0, bytes = 0;
    for (uint32_t i = 0; i < pattern->piece_counts[ownership]; i++) {
        const mg_halo_piece *piece = &pattern->pieces[ownership][i];
        const mg_field_set *set = &pattern->sets[piece->set];
        if (piece->cells.bytes / set->cell.bytes > (UINT32_MAX - cells) / set->count ||
            piece->cells.bytes > (MG_LAYOUT_REACH - bytes) / set->count)
            return MG_FAIL(MPI_ERR_COUNT,
                           "the halo moves more than %" PRIu32
                           " cells each way, over all fields, or more than memory can hold",
                           UINT32_MAX);
        cells += piece->cells.bytes / set->cell.bytes * set->count;
        bytes += piece->cells.bytes * set->count;
    }
    return MPI_SUCCESS;
}

/* For pointers into one array of pieces, whose order stays within a link or a set. */
static int by_link(const void *left, const void *right)
{
    const mg_halo_piece *a = *(mg_halo_piece *const *)left, *b = *(mg_halo_piece *const *)right;
    return a->link != b->link ? (a->link > b->link) - (a->link < b->link) : (a > b) - (a < b);
}

static int by_set(const void *left, const void *right)
{
    const mg_halo_piece *a = *(mg_halo_piece *const *)left, *b = *(mg_halo_piece *const *)right;
    return a->set != b->set ? (a->set > b->set) - (a->set < b->set) : (a > b) - (a < b);
}

/* One list of pieces, with room to sort them and to join their cells. */
typedef struct sorting {
    mg_halo_pattern *pattern;
    enum mg_ownership ownership;
    mg_halo_piece **sorted;
    mg_layout_ref *items;
    uint32_t count, sections;
} sorting;

/* Joins the cells of the pieces from `*at` on that have its set, and perhaps its link. */
static mg_layout_ref join_run(const sorting *self, uint32_t *at, bool within_link)
{
    const mg_halo_piece *first = self->sorted[*at];
    size_t count = 0;
    for (; *at < self->count && self->sorted[*at]->set == first->set &&
           (!within_link || self->sorted[*at]->link == first->link);
         ++*at)
        self->items[count++] = self->sorted[*at]->cells;
    return mg_layout_join(&self->pattern->builder, self->items, count);
}

static void make_sections(sorting *self)
{
    mg_halo_pattern *pattern = self->pattern;
    qsort((void *)self->sorted, self->count, sizeof(mg_halo_piece *), by_link);
    for (uint32_t at = 0, first = 0; at < self->count; self->sections++) {
        const mg_halo_piece *piece = self->sorted[at];
        mg_field_set *set = &pattern->sets[piece->set];
        struct mg_link_cells *link = &pattern->links[piece->link].cells[self->ownership];
        const mg_layout_ref cells = join_run(self, &at, true);
        pattern->sections[self->sections] = (mg_section){piece->set, cells, set->inbox_bytes};
        set->inbox_bytes += self->ownership == MG_OWNED ? cells.bytes * set->count : 0;
        link->first_section = self->sections - link->sections++;
        link->bytes += cells.bytes * set->count;
        while (first < at)
            self->sorted[first++]->section = self->sections;
    }
}

static void join_sets(const sorting *self)
{
    qsort((void *)self->sorted, self->count, sizeof(mg_halo_piece *), by_set);
    for (uint32_t at = 0; at < self->count;) {
        mg_field_set *set = &self->pattern->sets[self->sorted[at]->set];
        set->cells[self->ownership] = join_run(self, &at, false);
    }
}

static int sort_pieces(mg_halo_pattern *pattern)
{
    const size_t most =
        mg_max(pattern->piece_counts[MG_OWNED], pattern->piece_counts[MG_GHOSTS]) + 1;
    sorting self = {pattern, .sorted = (mg_halo_piece **)calloc(most, sizeof(mg_halo_piece *)),
                    .items = calloc(most, sizeof(mg_layout_ref))};
    pattern->sections = calloc(MG_OWNERSHIPS * most, sizeof *pattern->sections);
    const bool has_room = self.sorted && self.items && pattern->sections;
    for (; has_room && self.ownership < MG_OWNERSHIPS; self.ownership++) {
        self.count = pattern->piece_counts[self.ownership];
        for (uint32_t i = 0; i < self.count; i++)
            self.sorted[i] = &pattern->pieces[self.ownership][i];
        make_sections(&self);
        join_sets(&self);
    }
    free((void *)self.sorted);
    free(self.items);
    return has_room ? MPI_SUCCESS : MG_NO_MEMORY();
}

static void widen(const mg_halo_pattern *pattern, mg_bounds *range, mg_layout_ref cells)
{
    if (!cells.bytes)
        return;
    const mg_bounds within =
        mg_layout_bounds(mg_layout_at(pattern->layouts->words, cells), cells.bytes);
    const mg_bounds more = {cells.offset + within.low, cells.offset + within.high};
    const bool is_first = range->low == range->high;
    range->low = is_first || more.low < range->low ? more.low : range->low;
    range->high = is_first || more.high > range->high ? more.high : range->high;
}

int mg_halo_pattern_complete(mg_halo_pattern *pattern)
{
    MG_TRY(pattern->builder.status);
    prefer_sets_of_bytes(pattern);
    MG_TRY(check_size(pattern, MG_OWNED));
    MG_TRY(check_size(pattern, MG_GHOSTS));
    MG_TRY(sort_pieces(pattern));
    MG_TRY(mg_layout_table_create(&pattern->builder, &pattern->layouts));
    if (!(pattern->ranges = calloc(pattern->fields + 1, sizeof *pattern->ranges)))
        return MG_NO_MEMORY();
    for (mg_field_set *set = pattern->sets; set < pattern->sets + pattern->set_count; set++) {
        set->inbox_offset = pattern->inbox_bytes;
        pattern->inbox_bytes += mg_round_up(set->inbox_bytes, INBOX_ALIGN);
        for (uint32_t field = set->first; field < set->first + set->count; field++) {
            widen(pattern, &pattern->ranges[field], set->cells[MG_OWNED]);
            widen(pattern, &pattern->ranges[field], set->cells[MG_GHOSTS]);
        }
    }
    return MPI_SUCCESS;
}
