/* A round: the messages of one stage of a collective, which start together and are waited for
 * together. An error is kept until they are run, so a stage reads as a plain list. */
#pragma once

#include "core/coll/call.h"

/* All zero but for the call, at first and after each run. */
typedef struct mg_round {
    const mg_collective *call;
    mg_message_spec *specs;
    int count, room, status;
    bool is_mutual; /* data goes both ways between this rank and the peer that is added next */
} mg_round;

/* An empty one is left out, as it is on the other side, unless the call is a barrier. */
void mg_round_add(mg_round *round, enum mg_role role, int peer, mg_span span);
/* So many elements, from a piece's start on. */
void mg_round_add_pieces(mg_round *round, enum mg_role role, int peer, const mg_pieces *pieces,
                         int index, MPI_Count elements);
/* Within this rank, between any layouts and kinds of memory. */
void mg_round_copy(mg_round *round, mg_span to, mg_span from);
int mg_round_run(mg_round *round);

static inline void mg_round_add_piece(mg_round *round, enum mg_role role, int peer,
                                      const mg_pieces *pieces, int index)
{
    mg_round_add_pieces(round, role, peer, pieces, index, mg_pieces_count(pieces, index));
}

/* A stage of one message. */
static inline int mg_round_of_one(const mg_collective *call, enum mg_role role, int peer,
                                  mg_span span)
{
    mg_round round = {.call = call};
    mg_round_add(&round, role, peer, span);
    return mg_round_run(&round);
}

/* A stage of one copy. */
static inline int mg_round_of_copy(const mg_collective *call, mg_span to, mg_span from)
{
    mg_round round = {.call = call};
    mg_round_copy(&round, to, from);
    return mg_round_run(&round);
}
