/* The pattern of a halo from index lists. All entries for one rank make one link. */
#include <stdlib.h>

#include "core/halo/pattern.h"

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

/* `link_of` has a place for each rank, which is left at 1 more than its link's number. */
static int find_links(int ranks, const mg_index_spec *lists, uint32_t link_of[],
                      mg_halo_pattern *pattern)
{
    for (int i = 0; i < lists->neighbours; i++) {
        const int peer = lists->ranks[i];
        if (peer == MPI_PROC_NULL)
            continue;
        if (peer < 0 || peer >= ranks)
            return MG_FAIL(MPI_ERR_RANK, "ranks[%d] is %d, but the queue has ranks 0 to %d", i,
                           peer, ranks - 1);
        if (!link_of[peer]) {
            pattern->links[pattern->link_count++] =
                (mg_link){.peer = peer, .send_tag = MG_HALO_TAG, .receive_tag = MG_HALO_TAG};
            link_of[peer] = pattern->link_count;
        }
        pattern->segments[pattern->segment_count++] =
            (mg_segment){link_of[peer] - 1, (uint64_t)lists->owned_counts[i]};
    }
    if (pattern->link_count > MG_MAX_LINKS)
        return MG_FAIL(MPI_ERR_ARG, "the halo has %u neighbours, but the limit is %d",
                       pattern->link_count, MG_MAX_LINKS);
    return MPI_SUCCESS;
}

/* Sorts the cells by link, and joins each link's. */
static int join_list(const mg_index_spec *lists, list cells, const uint32_t link_of[], bool ghosts,
                     mg_halo_pattern *pattern)
{
    mg_layout_builder *builder = &pattern->builder;
    const mg_layout_ref cell = mg_layout_run(pattern->cell.bytes);
    size_t *ends = calloc(pattern->link_count + 1, sizeof *ends);
    if (!ends)
        return MG_NO_MEMORY();
    for (int i = 0; i < lists->neighbours; i++)
        if (lists->ranks[i] != MPI_PROC_NULL)
            ends[link_of[lists->ranks[i]]] += (size_t)cells.counts[i];
    for (uint32_t link = 0; link < pattern->link_count; link++)
        ends[link + 1] += ends[link];

    mg_layout_ref *items = mg_layout_ref_array(builder, ends[pattern->link_count]);
    size_t at = 0;
    for (int i = 0; items && i < lists->neighbours; at += (size_t)cells.counts[i++])
        for (size_t k = at; lists->ranks[i] != MPI_PROC_NULL && k < at + (size_t)cells.counts[i];
             k++)
            items[ends[link_of[lists->ranks[i]] - 1]++] =
                mg_layout_move(builder, cell, cells.indices[k], (int64_t)cell.bytes);
    at = 0;
    for (uint32_t link = 0; items && link < pattern->link_count; at = ends[link++])
        *(ghosts ? &pattern->links[link].ghosts : &pattern->links[link].owned) =
            mg_layout_join(builder, items + at, ends[link] - at);
    free(items);
    free(ends);
    return builder->status;
}

int mg_indexed_pattern(int ranks, const mg_index_spec *lists, mg_halo_pattern *pattern)
{
    const list owned = {"owned", lists->owned_counts, lists->owned_indices};
    const list ghosts = {"ghost", lists->ghost_counts, lists->ghost_indices};
    MG_TRY(check_list(lists, owned));
    MG_TRY(check_list(lists, ghosts));
    MG_TRY(mg_halo_pattern_reserve(pattern, mg_min((uint64_t)lists->neighbours, (uint64_t)ranks),
                                   (size_t)lists->neighbours));
    uint32_t *link_of = calloc((size_t)ranks, sizeof *link_of);
    int status = link_of ? find_links(ranks, lists, link_of, pattern) : MG_NO_MEMORY();
    MG_THEN(status, join_list(lists, owned, link_of, false, pattern));
    MG_THEN(status, join_list(lists, ghosts, link_of, true, pattern));
    free(link_of);
    return status;
}
