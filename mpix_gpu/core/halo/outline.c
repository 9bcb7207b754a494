#include "core/halo/outline.h"

#include <inttypes.h>
#include <stdlib.h>

int mg_outline_reserve(mg_outline *outline, size_t links, size_t segments)
{
    outline->links = calloc(links + 1, sizeof *outline->links);
    outline->segments = calloc(segments + 1, sizeof *outline->segments);
    return outline->links && outline->segments ? MPI_SUCCESS : MG_NO_MEMORY();
}

void mg_outline_destroy(mg_outline *outline)
{
    mg_forms_destroy(&outline->forms);
    free(outline->links);
    free(outline->segments);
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

int mg_outline_compare_basics(mg_company *company, const mg_outline *outline, bool is_grid)
{
    int size;
    MPI_Comm_size(company->comm, &size);
    const basics mine = {outline->cell, outline->fields, is_grid};
    basics *all = calloc((size_t)size, sizeof *all);
    int status = mg_together_agree(company, all ? MPI_SUCCESS : MG_NO_MEMORY());
    if (status == MPI_SUCCESS)
        status = mg_together_gather(company, &mine, sizeof mine, all);
    for (int rank = 1; status == MPI_SUCCESS && rank < size; rank++)
        status = compare_basics(&all[0], &all[rank], rank);
    free(all);
    return status;
}

/* What a rank tells another. */
typedef struct claim {
    uint64_t owned, ghosts; /* cells */
} claim;

static void make_claims(const mg_outline *outline, claim claims[])
{
    for (const mg_link *link = outline->links; link < outline->links + outline->link_count;
         link++) {
        claims[link->peer].owned += link->owned.bytes / outline->cell.bytes;
        claims[link->peer].ghosts += link->ghosts.bytes / outline->cell.bytes;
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
int mg_outline_compare(mg_company *company, const mg_outline *outline)
{
    int rank, size;
    MPI_Comm_rank(company->comm, &rank);
    MPI_Comm_size(company->comm, &size);
    claim *mine = calloc(2 * (size_t)size, sizeof *mine);
    int status = mg_together_agree(company, mine ? MPI_SUCCESS : MG_NO_MEMORY());
    if (status == MPI_SUCCESS) {
        make_claims(outline, mine);
        status = mg_together_trade(company, mine, sizeof *mine, mine + size);
    }
    for (int peer = 0; status == MPI_SUCCESS && peer < size; peer++)
        status = compare_cells(rank, mine[peer].owned, peer, mine[size + peer].ghosts);
    free(mine);
    return status;
}
