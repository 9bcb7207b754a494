/* The workspace has the ranks' packed vectors in their order, and the first takes the result. */
#include "core/coll/gathered.h"

#include "core/coll/algorithms.h"
#include "core/coll/round.h"

int mg_gathered_begin(mg_collective *call, mg_collective *gather)
{
    const MPI_Count count = call->in.count * (call->pattern->spreads ? call->size : 1);
    const uint64_t bytes = (uint64_t)count * call->in.element_bytes;
    mg_span all = {0};
    if (bytes > MG_LAYOUT_REACH / (uint64_t)call->size)
        return MG_FAIL(MPI_ERR_COUNT, "all ranks' vectors are more than memory can hold");
    if (bytes && (call->receives || !call->pattern->to_root))
        MG_TRY(mg_collective_workspace(call, bytes * (uint64_t)call->size, &all));
    *gather = (mg_collective){call->pattern->to_root ? MG_CALL_GATHER : MG_CALL_ALLGATHER,
                              {call->in.base, call->in.type, .count = count},
                              {all.start, MPI_BYTE, .count = (MPI_Count)bytes},
                              .root = call->root};
    return MPI_SUCCESS;
}

int mg_gathered_reduce(const mg_collective *call)
{
    const int ranks =
        !call->pattern->scans ? call->size : call->rank + (call->kind == MG_CALL_SCAN);
    const mg_wanted wanted = mg_collective_wanted_by(call, call->rank);
    mg_span in, out;
    if (!ranks || !wanted.bytes)
        return MPI_SUCCESS;
    MG_TRY(mg_collective_span(call, true, &in));
    MG_TRY(mg_collective_span(call, false, &out));
    const mg_span sum = {.start = call->workspaces->address + wanted.offset, .bytes = wanted.bytes};
    for (int rank = 1; rank < ranks; rank++)
        MG_TRY(mg_collective_combine(call, sum.start, sum.start + (uint64_t)rank * in.bytes, sum));
    return mg_round_of_copy(call, out, sum);
}
