/* An allgather or an alltoall of one node, by copy engines. A rank cannot know where the others'
 * buffers are without waiting for their hosts. So the data goes through the two halves of the
 * team's outboxes in turn, with a barrier for each round. */
#include "core/coll/algorithms.h"
#include "core/coll/round.h"
#include "core/coll/team.h"
#include "core/datatype/locate.h"
#include "mpix_gpu.h"
#include "transport/ipc/arena.h"

static int team_barrier(const mg_collective *call)
{
    return mg_team_enqueue(call, &(mg_team_args){.sender = MG_ANY, .receiver = MG_ANY});
}

/* A copy engine needs contiguous device memory: a copy within host memory would block the calling
 * thread. Any other span goes through a workspace. */
static int find_run(mg_collective *call, const mg_span *span, mg_span *run, bool *is_staged)
{
    mg_location location;
    *run = (mg_span){.bytes = span->bytes};
    MG_TRY(mg_span_locate(call->context->device, span, &location));
    run->start = location.address;
    *is_staged =
        span->layout_table || (location.reach < MG_REACH_STREAM &&
                               call->context->device->identity.kind != MPIX_GPU_STREAM_HOST);
    return *is_staged ? mg_collective_workspace(call, span->bytes, run) : MPI_SUCCESS;
}

static int run_round(const mg_collective *call, const char *in, char *out, uint64_t half,
                     uint64_t bytes)
{
    const mg_ipc *node = (const mg_ipc *)call->context->peers.node;
    mg_device *device = call->context->device;
    const uint64_t outbox = call->colls->team.outboxes_at + half, rank = (uint64_t)call->rank;
    const bool spreads = call->pattern->spreads;
    for (uint64_t to = 0; to < (spreads ? (uint64_t)call->size : 1); to++)
        if (!spreads || to != rank)
            MG_TRY(device->ops->copy(device, call->colls->team.own_area + outbox + to * bytes,
                                     in + to * call->piece, bytes));
    MG_TRY(team_barrier(call));
    for (int turn = 1; turn < call->size; turn++) {
        const int from = (call->rank + turn) % call->size;
        MG_TRY(device->ops->copy(
            device, out + (uint64_t)from * call->piece,
            mg_ipc_team_area(node, from) + outbox + (spreads ? rank * bytes : 0), bytes));
    }
    return MPI_SUCCESS;
}

static int run_rounds(const mg_collective *call, const char *in, char *out)
{
    mg_device *device = call->context->device;
    const uint64_t half =
        (uint64_t)call->context->peers.config.fewest_slices * call->colls->team.outbox_bytes;
    const uint64_t most = half / (call->pattern->spreads ? (uint64_t)call->size : 1) / 16 * 16;
    const uint64_t own = (uint64_t)call->rank * call->piece;
    const char *own_in = in + (call->pattern->spreads ? own : 0);
    /* The slices of the collectives before and after this one have the same outboxes. */
    MG_TRY(team_barrier(call));
    if (own_in != out + own)
        MG_TRY(device->ops->copy(device, out + own, own_in, call->piece));
    for (uint64_t at = 0; at < call->piece; at += most)
        MG_TRY(run_round(call, in + at, out + at, at / most % 2 * half,
                         mg_min(most, call->piece - at)));
    return team_barrier(call);
}

int mg_collective_by_copy_engines(mg_collective *call)
{
    mg_span in, out, in_run, out_run;
    bool packs, unpacks;
    MG_TRY(mg_collective_span(call, true, &in));
    MG_TRY(mg_collective_span(call, false, &out));
    MG_TRY(find_run(call, &in, &in_run, &packs));
    MG_TRY(find_run(call, &out, &out_run, &unpacks));
    if (packs)
        MG_TRY(mg_round_of_copy(call, in_run, in));
    MG_TRY(run_rounds(call, in_run.start, out_run.start));
    return unpacks ? mg_round_of_copy(call, out, out_run) : MPI_SUCCESS;
}
