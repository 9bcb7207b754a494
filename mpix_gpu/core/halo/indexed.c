/* The pattern of a halo from index lists. All entries for one rank make one link. */
#include <stdlib.h>

#include "core/halo/spec.h"

/* The owned cells or the ghosts. */
typedef struct list {
    const char *name;
    const int *counts;
    const MPI_Aint *indices;
} list;

static int check_list(const mg_index_spec *lists, list cells)
{
    size_t at = 0;
    for (int i = 0; i < lists->neighbours; at += (size_t)cells.counts[i++]) {
        if (cells.counts[i] < 0)
            return MG_FAIL(MPI_ERR_COUNT, "%s_counts[%d] is %d, but must not be negative",
                           cells.name, i, cells.counts[i]);
        if (lists->ranks[i] == MPI_PROC_NULL)
            continue;
        if (cells.counts[i] && !cells.indices)
            return MG_FAIL(MPI_ERR_ARG, "the argument %s_indices is null", cells.name);
        for (size_t k = at; k < at + (size_t)cells.counts[i]; k++)
            if (cells.indices[k] < 0)
                return MG_FAIL(MPI_ERR_ARG,
                               "the index %s_indices[%zu], for rank %d, is %lld, but must not be "
                               "negative",
                               cells.name, k, lists->ranks[i], (long long)cells.indices[k]);
    }
    return MPI_SUCCESS;
}

static int add_pieces(const mg_index_spec *lists, list cells, enum mg_ownership ownership,
                      mg_halo_pattern *pattern)
{
    mg_layout_builder *builder = &pattern->builder;
    const mg_layout_ref cell = mg_layout_run(pattern->sets->cell.bytes);
    size_t at = 0;
    for (int i = 0; i < lists->neighbours; at += (size_t)cells.counts[i++]) {
        const size_t count = (size_t)cells.counts[i];
        mg_halo_piece piece = {0};
        if (lists->ranks[i] == MPI_PROC_NULL || !count)
            continue;
        MG_TRY(mg_halo_pattern_find_link(pattern, mg_link_to(lists->ranks[i]), &piece.link));
        mg_layout_ref *items = mg_layout_ref_array(builder, count);
        for (size_t k = 0; items && k < count; k++)
            items[k] = mg_layout_move(builder, cell, cells.indices[at + k], (int64_t)cell.bytes);
        piece.cells = mg_layout_join(builder, items, count);
        free(items);
        mg_halo_pattern_add_piece(pattern, ownership, piece);
    }
    return MPI_SUCCESS;
}

int mg_indexed_pattern(int ranks, const mg_index_spec *lists, mg_cell cell,
                       mg_halo_pattern *pattern)
{
    const list owned = {"owned", lists->owned_counts, lists->owned_indices};
    const list ghosts = {"ghost", lists->ghost_counts, lists->ghost_indices};
    MG_TRY(check_list(lists, owned));
    MG_TRY(check_list(lists, ghosts));
    for (int i = 0; i < lists->neighbours; i++)
        if (lists->ranks[i] != MPI_PROC_NULL && (lists->ranks[i] < 0 || lists->ranks[i] >= ranks))
            return MG_FAIL(MPI_ERR_RANK, "ranks[%d] is %d, but the queue has ranks 0 to %d", i,
                           lists->ranks[i], ranks - 1);
    MG_TRY(
        mg_halo_pattern_reserve(pattern, 1, (size_t)lists->neighbours, (size_t)lists->neighbours));
    mg_halo_pattern_add_set(pattern, 0, pattern->fields, cell);
    MG_TRY(add_pieces(lists, owned, MG_OWNED, pattern));
    return add_pieces(lists, ghosts, MG_GHOSTS, pattern);
}
