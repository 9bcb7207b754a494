/* Compares the ranks' arguments, their numbers of cells or pieces, and the pieces' sizes. */
#include "core/halo/compare.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct basics {
    mg_cell cell;
    uint32_t kind, fields;
    uint64_t parts;
} basics;

static int compare_basics(const basics *first, const basics *other, int rank)
{
    static const char *const names[] = {"a grid's halo", "an indexed halo", "a halo of pieces",
                                        "a joined halo"};
    if (other->kind != first->kind)
        return MG_FAIL(MPI_ERR_ARG, "ranks 0 and %d disagree: one makes %s, and one %s", rank,
                       names[first->kind], names[other->kind]);
    if (other->parts != first->parts)
        return MG_FAIL(MPI_ERR_ARG, "ranks 0 and %d disagree on the parts, or on their order",
                       rank);
    if (other->fields != first->fields && first->kind < MG_HALO_OF_PIECES)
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

int mg_halo_compare_basics(mg_bootstrap *bootstrap, const mg_halo_spec *spec, mg_cell cell)
{
    int size;
    MPI_Comm_size(bootstrap->comm, &size);
    const basics mine = {cell, spec->kind, (uint32_t)spec->fields,
                         spec->kind == MG_JOINED_HALO ? spec->join.hash : 0};
    basics *all = calloc((size_t)size, sizeof *all);
    int status = mg_bootstrap_agree(bootstrap, all ? MPI_SUCCESS : MG_NO_MEMORY());
    MG_THEN(status, mg_bootstrap_allgather(bootstrap, &mine, sizeof mine, all));
    for (int rank = 1; status == MPI_SUCCESS && rank < size; rank++)
        status = compare_basics(&all[0], &all[rank], rank);
    free(all);
    return status;
}

typedef struct comparison {
    mg_bootstrap *bootstrap;
    const mg_halo_pattern *pattern;
    int rank, size;
    /* By rank: this one's cells or pieces for it, its own for this one, and a place in a list. */
    uint64_t *counts[MG_OWNERSHIPS], *theirs, *places;
    uint64_t
        *sizes[MG_OWNERSHIPS]; /* of this rank's ghost pieces and of its neighbours', by rank */
} comparison;

static int peer_of(const comparison *self, const mg_halo_piece *piece)
{
    return self->pattern->links[piece->link].peer;
}

static void count_by_rank(const comparison *self, bool of_pieces)
{
    const mg_halo_pattern *pattern = self->pattern;
    for (int ownership = 0; ownership < MG_OWNERSHIPS; ownership++)
        for (uint32_t i = 0; i < pattern->piece_counts[ownership]; i++) {
            const mg_halo_piece *piece = &pattern->pieces[ownership][i];
            self->counts[ownership][peer_of(self, piece)] +=
                of_pieces ? 1 : piece->cells.bytes / pattern->sets[piece->set].cell.bytes;
        }
}

/* With all ranks, since one that is not expected may name this one. */
static int fetch_counts(const comparison *self, enum mg_ownership theirs)
{
    return mg_bootstrap_alltoall(self->bootstrap, self->counts[theirs], sizeof(uint64_t),
                                 self->theirs);
}

static int compare_cells(const comparison *self)
{
    MG_TRY(fetch_counts(self, MG_GHOSTS));
    for (int peer = 0; peer < self->size; peer++)
        if (self->counts[MG_OWNED][peer] != self->theirs[peer])
            return MG_FAIL(MPI_ERR_ARG,
                           "the neighbours disagree: rank %d has %" PRIu64
                           " owned cells for rank %d, but that has %" PRIu64 " ghosts for it",
                           self->rank, self->counts[MG_OWNED][peer], peer, self->theirs[peer]);
    return MPI_SUCCESS;
}

static int find_unpaired_piece(const comparison *self, enum mg_ownership ownership)
{
    MG_TRY(fetch_counts(self, ownership == MG_OWNED ? MG_GHOSTS : MG_OWNED));
    memset(self->places, 0, (size_t)self->size * sizeof *self->places);
    for (uint32_t i = 0; i < self->pattern->piece_counts[ownership]; i++) {
        const mg_halo_piece *piece = &self->pattern->pieces[ownership][i];
        const int peer = peer_of(self, piece);
        if (self->places[peer]++ == self->theirs[peer])
            return MG_FAIL(MPI_ERR_ARG,
                           "the neighbours disagree: %s[%u] of rank %d has no partner at rank %d, "
                           "whose %s pieces for it number %" PRIu64,
                           mg_list_name(ownership), piece->index, self->rank, peer,
                           mg_list_name(ownership == MG_OWNED ? MG_GHOSTS : MG_OWNED),
                           self->theirs[peer]);
    }
    return MPI_SUCCESS;
}

static void rewind_places(const comparison *self, enum mg_ownership ownership)
{
    for (int peer = 0; peer < self->size; peer++)
        self->places[peer] = peer ? self->places[peer - 1] + self->counts[ownership][peer - 1] : 0;
}

static int compare_sizes(const comparison *self)
{
    const mg_halo_piece *owned = self->pattern->pieces[MG_OWNED],
                        *ghosts = self->pattern->pieces[MG_GHOSTS];
    rewind_places(self, MG_GHOSTS);
    for (uint32_t i = 0; i < self->pattern->piece_counts[MG_GHOSTS]; i++)
        self->sizes[MG_GHOSTS][self->places[peer_of(self, &ghosts[i])]++] = ghosts[i].cells.bytes;
    MG_TRY(mg_bootstrap_alltoallv(self->bootstrap, self->sizes[MG_GHOSTS], self->counts[MG_GHOSTS],
                                  self->sizes[MG_OWNED], self->counts[MG_OWNED]));
    rewind_places(self, MG_OWNED);
    for (uint32_t i = 0; i < self->pattern->piece_counts[MG_OWNED]; i++) {
        const int peer = peer_of(self, &owned[i]);
        const uint64_t theirs = self->sizes[MG_OWNED][self->places[peer]++];
        if (theirs != owned[i].cells.bytes)
            return MG_FAIL(MPI_ERR_ARG,
                           "the neighbours disagree: owned[%u] of rank %d has %" PRIu64
                           " bytes, but its ghost piece at rank %d has %" PRIu64,
                           owned[i].index, self->rank, owned[i].cells.bytes, peer, theirs);
    }
    return MPI_SUCCESS;
}

static int compare_pieces(const comparison *self)
{
    MG_TRY(mg_bootstrap_agree(self->bootstrap, find_unpaired_piece(self, MG_OWNED)));
    MG_TRY(mg_bootstrap_agree(self->bootstrap, find_unpaired_piece(self, MG_GHOSTS)));
    return compare_sizes(self);
}

/* A join's parts have been compared. */
int mg_halo_compare_patterns(mg_bootstrap *bootstrap, enum mg_halo_kind kind,
                             const mg_halo_pattern *pattern)
{
    if (kind == MG_JOINED_HALO)
        return MPI_SUCCESS;
    comparison self = {.bootstrap = bootstrap, .pattern = pattern};
    MPI_Comm_rank(bootstrap->comm, &self.rank);
    MPI_Comm_size(bootstrap->comm, &self.size);
    const size_t size = (size_t)self.size, owned = pattern->piece_counts[MG_OWNED];
    uint64_t *words = calloc(4 * size + owned + pattern->piece_counts[MG_GHOSTS], sizeof *words);
    int status = mg_bootstrap_agree(bootstrap, words ? MPI_SUCCESS : MG_NO_MEMORY());
    if (status != MPI_SUCCESS) {
        free(words);
        return status;
    }
    self = (comparison){bootstrap,
                        pattern,
                        self.rank,
                        self.size,
                        {words, words + size},
                        words + 2 * size,
                        words + 3 * size,
                        {words + 4 * size, words + 4 * size + owned}};
    count_by_rank(&self, kind == MG_HALO_OF_PIECES);
    status = kind == MG_HALO_OF_PIECES ? compare_pieces(&self) : compare_cells(&self);
    free(words);
    return status;
}
