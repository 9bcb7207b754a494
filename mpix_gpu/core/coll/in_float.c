/* Widens a vector of half precision, reduces the floats in place, and rounds the result. */
#include "core/coll/algorithms.h"
#include "core/coll/round.h"

enum { WIDENING = sizeof(float) / sizeof(uint16_t) };

static int convert(const mg_collective *call, enum mg_conversion conversion, mg_span to,
                   mg_span from, uint64_t bytes)
{
    const mg_combination job = {{from.start}, {to.start}, 1, 1, bytes, call->how, conversion};
    return mg_combination_enqueue(call->context, &job);
}

static mg_pieces widen(mg_pieces pieces, mg_span floats)
{
    pieces.base = floats.start;
    pieces.element_bytes *= WIDENING;
    return pieces;
}

int mg_collective_in_float(mg_collective *call, mg_algorithm *algorithm)
{
    mg_collective wide = *call;
    mg_span in, out, halves, floats;
    MG_TRY(mg_collective_span(call, true, &in));
    MG_TRY(mg_collective_span(call, false, &out));
    MG_TRY(mg_collective_workspace(call, in.bytes, &halves));
    MG_TRY(mg_collective_workspace(call, WIDENING * in.bytes, &floats));
    MG_TRY(mg_round_of_copy(call, halves, in));
    MG_TRY(convert(call, MG_HALF_TO_FLOAT, floats, halves, in.bytes));

    wide.in = widen(call->in, floats);
    wide.out = widen(call->out, floats);
    wide.piece *= WIDENING;
    wide.element_bytes *= WIDENING;
    wide.how.number = (mg_number){MG_REAL, sizeof(float)};
    const int status = algorithm(&wide);
    mg_collective_give_workspaces(&wide);
    if (status != MPI_SUCCESS || (call->kind == MG_CALL_EXSCAN && call->rank == 0))
        return status;
    MG_TRY(convert(call, MG_FLOAT_TO_HALF, halves, floats, out.bytes));
    return mg_round_of_copy(call, out, mg_span_part(halves, 0, out.bytes));
}
