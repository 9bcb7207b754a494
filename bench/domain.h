/* A case of the halo benchmark on some ranks: who has which cells, and who sends what to whom. */
#ifndef BENCH_DOMAIN_H
#define BENCH_DOMAIN_H

#include "harness/harness.h"
#include "options.h"
#include "tile.h"

typedef struct domain {
    harness *stream;
    MPI_Comm comm;
    enum pattern pattern;
    int dimensions; /* the last of the tile's three */
    int below[3], above[3];
    int origin[3], global[3];
    tile part;
    size_t bytes; /* of a field */
    /* Message k goes from out.at[k] to to[k], and comes from from[k] into in.at[k]. */
    boxes out, in;
    int to[MOST_BOXES], from[MOST_BOXES];
} domain;

/* Collective. The caller frees it. */
MPI_Comm domain_arrange(MPI_Comm ranks, enum pattern pattern);
/* `side` is a tile's, or else the whole grid's. Returns false if that leaves a rank no cells. */
bool domain_cut(harness *stream, MPI_Comm comm, enum pattern pattern, int side, bool of_tile,
                domain *self);

/* Numbers the owned cells, and poisons the ghosts. */
void domain_fill(const domain *self, double *field);
/* Checks the ghosts, after that numbering and one exchange. */
size_t domain_count_wrong(const domain *self, const double *field);

#endif
