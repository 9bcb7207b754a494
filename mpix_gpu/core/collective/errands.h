/* The direct messages of one stage of a collective, which start together and are waited for
 * together. An error is kept until they are run, so a stage reads as a plain list. */
#ifndef MG_CORE_COLLECTIVE_ERRANDS_H
#define MG_CORE_COLLECTIVE_ERRANDS_H

#include "core/collective/collective.h"

/* All zero but for the call, at first and after each run. */
typedef struct mg_errands {
    const mg_collective *call;
    mg_message_spec *specs;
    int count, room, status;
} mg_errands;

/* An empty one is left out, as it is on the other side, unless the call is a barrier. */
void mg_errands_add(mg_errands *errands, enum mg_role role, int peer, mg_span span);
/* So many elements, from a piece's start on. */
void mg_errands_add_pieces(mg_errands *errands, enum mg_role role, int peer,
                           const mg_pieces *pieces, int index, MPI_Count elements);
/* Within this rank, between any shapes and kinds of memory. */
void mg_errands_copy(mg_errands *errands, mg_span to, mg_span from);
int mg_errands_run(mg_errands *errands);

static inline void mg_errands_add_piece(mg_errands *errands, enum mg_role role, int peer,
                                        const mg_pieces *pieces, int index)
{
    mg_errands_add_pieces(errands, role, peer, pieces, index, mg_pieces_count(pieces, index));
}

/* A stage of one message. */
static inline int mg_errand(const mg_collective *call, enum mg_role role, int peer, mg_span span)
{
    mg_errands errands = {.call = call};
    mg_errands_add(&errands, role, peer, span);
    return mg_errands_run(&errands);
}

#endif
