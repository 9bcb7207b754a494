/* Prefix reductions, by recursive doubling. After the stage at distance d, a rank has the result of
 * the 2d ranks that end with it. Lower ranks always stand on the left. */
#include "core/coll/algorithms.h"
#include "core/coll/round.h"

/* Each rank sends to the one `distance` above it. The ranks below `first` take no part. */
static int shift(const mg_collective *call, int first, int distance, mg_span sent, mg_span received)
{
    mg_round round = {.call = call};
    if (distance < call->size - call->rank)
        mg_round_add(&round, MG_SEND, call->rank + distance, sent);
    if (distance <= call->rank - first)
        mg_round_add(&round, MG_RECV, call->rank - distance, received);
    return mg_round_run(&round);
}

/* An exclusive scan is an inclusive one among the ranks from 1 on, each with the vector of the rank
 * below. */
int mg_collective_scan(mg_collective *call)
{
    const int first = call->kind == MG_CALL_EXSCAN;
    mg_span in, out, sum, inbox;
    MG_TRY(mg_collective_span(call, true, &in));
    MG_TRY(mg_collective_span(call, false, &out));
    MG_TRY(mg_collective_workspace(call, in.bytes, &sum));
    MG_TRY(mg_collective_workspace(call, in.bytes, &inbox));
    MG_TRY(first ? shift(call, 0, 1, in, sum) : mg_round_of_copy(call, sum, in));
    if (call->rank < first)
        return MPI_SUCCESS;
    for (int64_t distance = 1; distance < call->size - first; distance *= 2) {
        MG_TRY(shift(call, first, (int)distance, sum, inbox));
        if (distance <= call->rank - first)
            MG_TRY(mg_collective_combine(call, inbox.start, sum.start, sum));
    }
    return mg_round_of_copy(call, out, sum);
}
