/* Compares the ranks' patterns, so that a halo's errors are found when it is made. */
#include "core/halo/pattern.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

int mg_halo_pattern_reserve(mg_halo_pattern *pattern, size_t links, size_t segments)
{
    pattern->links = calloc(links + 1, sizeof *pattern->links);
    pattern->segments = calloc(segments + 1, sizeof *pattern->segments);
    return pattern->links && pattern->segments ? MPI_SUCCESS : MG_NO_MEMORY();
}

void mg_halo_pattern_destroy(mg_halo_pattern *pattern)
{
    mg_layout_builder_destroy(&pattern->builder);
    free(pattern->links);
    free(pattern->segments);
}

/* The peer has the same links in the opposite order. So the owned cells keep theirs, which is that
 * of the segments too, and the ghosts are turned round. */
static mg_link join_links_to(mg_halo_pattern *pattern, const mg_link links[], uint32_t count,
                             int peer)
{
    mg_layout_ref owned[MG_MAX_DIRECTIONS], ghosts[MG_MAX_DIRECTIONS];
    size_t found = 0;
    for (uint32_t i = 0; i < count; i++)
        if (links[i].peer == peer) {
            owned[found++] = links[i].owned;
            ghosts[MG_MAX_DIRECTIONS - found] = links[i].ghosts;
        }
    return (mg_link){peer, MG_HALO_TAG, MG_HALO_TAG,
                     mg_layout_join(&pattern->builder, owned, found),
                     mg_layout_join(&pattern->builder, ghosts + MG_MAX_DIRECTIONS - found, found)};
}

int mg_halo_pattern_join_remote(mg_halo_pattern *pattern, const int local_index[])
{
    mg_link links[MG_MAX_DIRECTIONS];
    const uint32_t count = pattern->link_count;
    memcpy(links, pattern->links, count * sizeof *links);
    pattern->link_count = 0;
    for (uint32_t i = 0; i < count; i++) {
        const bool is_remote = local_index[links[i].peer] < 0;
        uint32_t at = is_remote ? 0 : pattern->link_count;
        while (at < pattern->link_count && pattern->links[at].peer != links[i].peer)
            at++;
        if (at == pattern->link_count)
            pattern->links[pattern->link_count++] =
                is_remote ? join_links_to(pattern, links, count, links[i].peer) : links[i];
        pattern->segments[i].link = at;
    }
    return pattern->builder.status;
}

typedef struct basics {
    mg_cell cell;
    uint32_t fields, is_grid;
} basics;

static int compare_basics(const basics *first, const basics *other, int rank)
{
    if (other->is_grid != first->is_grid)
        return MG_FAIL(MPI_ERR_ARG,
                       "ranks 0 and %d disagree: one makes a grid's halo, and one an "
                       "indexed one",
                       rank);
    if (other->fields != first->fields)
        return MG_FAIL(MPI_ERR_ARG, "ranks 0 and %d disagree on nfields: %u and %u", rank,
                       first->fields, other->fields);
    if (other->cell.bytes != first->cell.bytes)
        return MG_FAIL(MPI_ERR_TYPE,
                       "ranks 0 and %d disagree on the cell: it has %" PRIu64 " and %" PRIu64
                       " bytes",
                       rank, first->cell.bytes, other->cell.bytes);
    if (other->cell.number.kind != first->cell.number.kind ||
        other->cell.number.bytes != first->cell.number.bytes)
        return MG_FAIL(MPI_ERR_TYPE, "ranks 0 and %d disagree on the cell's kind of number", rank);
    return MPI_SUCCESS;
}

int mg_halo_pattern_compare_basics(mg_bootstrap *bootstrap, const mg_halo_pattern *pattern,
                                   bool is_grid)
{
    int size;
    MPI_Comm_size(bootstrap->comm, &size);
    const basics mine = {pattern->cell, pattern->fields, is_grid};
    basics *all = calloc((size_t)size, sizeof *all);
    int status = mg_bootstrap_agree(bootstrap, all ? MPI_SUCCESS : MG_NO_MEMORY());
    MG_THEN(status, mg_bootstrap_allgather(bootstrap, &mine, sizeof mine, all));
    for (int rank = 1; status == MPI_SUCCESS && rank < size; rank++)
        status = compare_basics(&all[0], &all[rank], rank);
    free(all);
    return status;
}

/* What a rank tells another. */
typedef struct cell_counts {
    uint64_t owned, ghosts; /* cells */
} cell_counts;

static void count_cells(const mg_halo_pattern *pattern, cell_counts counts[])
{
    for (const mg_link *link = pattern->links; link < pattern->links + pattern->link_count;
         link++) {
        counts[link->peer].owned += link->owned.bytes / pattern->cell.bytes;
        counts[link->peer].ghosts += link->ghosts.bytes / pattern->cell.bytes;
    }
}

static int compare_cells(int owner, uint64_t owned, int other, uint64_t ghosts)
{
    if (owned == ghosts)
        return MPI_SUCCESS;
    return MG_FAIL(MPI_ERR_ARG,
                   "the neighbours disagree: rank %d has %" PRIu64 " owned cells for rank %d, "
                   "but that has %" PRIu64 " ghosts for it",
                   owner, owned, other, ghosts);
}

/* All ranks, since one that is not expected may name this one. */
int mg_halo_pattern_compare(mg_bootstrap *bootstrap, const mg_halo_pattern *pattern)
{
    int rank, size;
    MPI_Comm_rank(bootstrap->comm, &rank);
    MPI_Comm_size(bootstrap->comm, &size);
    cell_counts *mine = calloc(2 * (size_t)size, sizeof *mine);
    int status = mg_bootstrap_agree(bootstrap, mine ? MPI_SUCCESS : MG_NO_MEMORY());
    if (status == MPI_SUCCESS) {
        count_cells(pattern, mine);
        status = mg_bootstrap_alltoall(bootstrap, mine, sizeof *mine, mine + size);
    }
    for (int peer = 0; status == MPI_SUCCESS && peer < size; peer++)
        status = compare_cells(rank, mine[peer].owned, peer, mine[size + peer].ghosts);
    free(mine);
    return status;
}
