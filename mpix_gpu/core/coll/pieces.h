/* A collective's buffer: one piece, or one for each rank or neighbour. */
#pragma once

#include "core/datatype/datatype.h"

typedef struct mg_pieces {
    const void *base;
    MPI_Datatype type;
    MPI_Count count; /* of each, unless they vary */
    bool varies;
    bool large_counts, large_displacements; /* they are MPI_Count and MPI_Aint, and not int */
    const void *counts, *displacements;
    bool has_types; /* each piece has its own, and its displacement is in bytes */
    const MPI_Datatype *types;
    int kept_types; /* how many of those are its own (kept_call.h) */

    MPI_Aint origin;        /* in elements; it is added to the displacements */
    uint64_t element_bytes; /* once it has been measured */
    bool padded;            /* an element's padding is part of it */
} mg_pieces;

/* Checks so many pieces' counts and types. */
int mg_pieces_measure(mg_pieces *pieces, int count, const char *name);
MPI_Count mg_pieces_count(const mg_pieces *pieces, int index);
uint64_t mg_pieces_bytes(const mg_pieces *pieces, int index);
/* Whether a piece begins where another ends. */
bool mg_pieces_adjoin(const mg_pieces *pieces, int first, int second);
/* That piece, as a buffer of its own. */
mg_pieces mg_pieces_pick(const mg_pieces *pieces, int index);
/* So many elements from a piece's start on. */
int mg_pieces_span(const mg_pieces *pieces, int index, MPI_Count elements, mg_span *span);

static inline int mg_pieces_one(const mg_pieces *pieces, int index, mg_span *span)
{
    return mg_pieces_span(pieces, index, mg_pieces_count(pieces, index), span);
}
