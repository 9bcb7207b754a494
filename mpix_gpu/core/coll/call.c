/* Checks a collective's arguments, and finds its buffers. */
#include "core/coll/call.h"

#include <inttypes.h>

#include "core/datatype/arithmetic.h"
#include "core/datatype/locate.h"

static int count_pieces(const mg_collective *call, bool in)
{
    const mg_topology *topology = &call->colls->topology;
    if (!(in ? call->pattern->spreads : call->pattern->gathers))
        return 1;
    return !call->pattern->of_neighbours ? call->size
           : in                          ? topology->outdegree
                                         : topology->indegree;
}

static int check_topology(const mg_collective *call)
{
    MG_TRY(mg_topology_read(call->context->comm, &call->colls->topology));
    if (!call->colls->topology.exists)
        return MG_FAIL(MPI_ERR_TOPOLOGY,
                       "the queue's communicator has no neighbours: make it with MPI_Cart_create, "
                       "MPI_Dist_graph_create_adjacent or the like");
    return MPI_SUCCESS;
}

/* A reduce-scatter reduces one vector of all the shares. */
static int check_shares(mg_collective *call)
{
    if (!call->shares.counts)
        return MG_FAIL(MPI_ERR_ARG, "the receive counts are null");
    for (int rank = 0; rank < call->size; rank++) {
        const MPI_Count share = mg_pieces_count(&call->shares, rank);
        if (share < 0)
            return MG_FAIL(MPI_ERR_COUNT, "the count for rank %d is %lld, but must not be negative",
                           rank, (long long)share);
        if (__builtin_add_overflow(call->in.count, share, &call->in.count))
            return MG_FAIL(MPI_ERR_COUNT, "the receive counts are more than memory can hold");
    }
    call->out.count = mg_pieces_count(&call->shares, call->rank);
    return MPI_SUCCESS;
}

static int check_operation(mg_collective *call)
{
    const bool on_gpu = call->context->peers.config.has_gpu;
    call->user_defined = mg_op_is_user_defined(call->op);
    call->in.padded = call->out.padded = !call->user_defined;
    return call->user_defined ? MPI_SUCCESS
                              : mg_arithmetic_of(call->op, call->in.type, on_gpu, &call->how,
                                                 &call->element_bytes);
}

/* The side that is MPI_IN_PLACE becomes what it stands for. */
static int check_buffers(mg_collective *call)
{
    const mg_pattern *pattern = call->pattern;
    const bool scatters = pattern->from_root && pattern->spreads,
               both = call->sends && call->receives && !pattern->of_neighbours;
    mg_pieces *in = &call->in, *out = &call->out;
    call->in_place =
        both && (call->kind == MG_CALL_BCAST || (scatters ? out : in)->base == MPI_IN_PLACE);
    if (call->receives && !(call->in_place && scatters))
        MG_TRY(mg_pieces_measure(out, count_pieces(call, false), "receive"));
    if (call->in_place && call->pattern->has_shares)
        in->base = out->base;
    else if (call->in_place && !scatters)
        *in = pattern->gathers && !pattern->spreads ? mg_pieces_pick(out, call->rank) : *out;
    if (call->sends)
        MG_TRY(mg_pieces_measure(in, count_pieces(call, true), "send"));
    if (call->in_place && scatters)
        *out = mg_pieces_pick(in, call->rank);
    return MPI_SUCCESS;
}

static int check_own_piece(const mg_collective *call)
{
    const mg_pattern *pattern = call->pattern;
    const uint64_t sent = mg_pieces_bytes(&call->in, pattern->spreads ? call->rank : 0);
    const uint64_t room = mg_pieces_bytes(&call->out, pattern->gathers ? call->rank : 0);
    if (sent != room && !call->pattern->has_shares)
        return MG_FAIL(sent > room ? MPI_ERR_TRUNCATE : MPI_ERR_COUNT,
                       "this rank sends itself %" PRIu64 " bytes, but receives %" PRIu64, sent,
                       room);
    if (room && !call->in_place && call->in.base == call->out.base &&
        call->in.type == call->out.type && (pattern->reduces || call->kind == MG_CALL_ALLTOALL))
        return MG_FAIL(MPI_ERR_BUFFER, "the two buffers are the same: use MPI_IN_PLACE");
    return MPI_SUCCESS;
}

/* The blocks of a `v` or `w` call may well lie in one array. */
static int check_neighbours_buffers(const mg_collective *call)
{
    if (call->kind == MG_CALL_NEIGHBOR_ALLTOALL && call->in.base == call->out.base &&
        call->in.type == call->out.type && count_pieces(call, true) && count_pieces(call, false) &&
        mg_pieces_bytes(&call->in, 0) && mg_pieces_bytes(&call->out, 0))
        return MG_FAIL(MPI_ERR_BUFFER, "the two buffers are the same, but must not overlap");
    return MPI_SUCCESS;
}

/* A hash of all that the ranks must agree on. */
static uint32_t sign(const mg_collective *call)
{
    const uint64_t words[] = {(uint64_t)call->root, call->piece, call->how.reduction,
                              call->how.number.kind, call->how.number.bytes};
    uint64_t hash = 0;
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        hash = mg_hash_word(hash, words[i]);
    for (int rank = 0; call->shares.counts && rank < call->size; rank++)
        hash = mg_hash_word(hash, (uint64_t)mg_pieces_count(&call->shares, rank) *
                                      call->in.element_bytes);
    return (uint32_t)(hash >> (64 - MG_SIGNATURE_BITS)) / MG_CALL_KINDS * MG_CALL_KINDS +
           call->kind;
}

int mg_collective_check(mg_colls *colls, mg_collective *call)
{
    call->colls = colls;
    call->context = colls->p2p->context;
    call->rank = call->context->peers.config.rank;
    call->size = call->context->peers.config.size;
    const mg_pattern *pattern = call->pattern = mg_pattern_of(call->kind);
    if (call->root < 0 || call->root >= call->size)
        return MG_FAIL(MPI_ERR_ROOT, "the root is rank %d, but the queue has ranks 0 to %d",
                       call->root, call->size - 1);
    call->sends = !pattern->from_root || call->rank == call->root;
    call->receives = !pattern->to_root || call->rank == call->root;
    if (call->kind == MG_CALL_EXSCAN && call->rank == 0)
        call->receives = call->in.base == MPI_IN_PLACE;
    if (pattern->of_neighbours)
        MG_TRY(check_topology(call));
    if (call->pattern->has_shares)
        MG_TRY(check_shares(call));
    if (pattern->reduces)
        MG_TRY(check_operation(call));
    if (call->kind != MG_CALL_BARRIER)
        MG_TRY(check_buffers(call));
    if (call->sends && call->receives)
        MG_TRY(pattern->of_neighbours ? check_neighbours_buffers(call) : check_own_piece(call));
    if (call->user_defined)
        call->element_bytes = call->in.element_bytes;
    call->piece = pattern->varies ? 0 : mg_pieces_bytes(call->sends ? &call->in : &call->out, 0);
    call->signature = sign(call);
    return MPI_SUCCESS;
}

int mg_collective_check_capture(const mg_collective *call)
{
    mg_device *device = call->context->device;
    if (call->user_defined && device->ops->is_capturing(device))
        return MG_FAIL(
            MPI_ERR_UNSUPPORTED_OPERATION,
            "a user-defined operation cannot be captured, since the calling thread applies it");
    return MPI_SUCCESS;
}

int mg_collective_span(const mg_collective *call, bool in, mg_span *span)
{
    const mg_pieces *pieces = in ? &call->in : &call->out;
    *span = (mg_span){0};
    if (!call->piece || !(in ? call->sends : call->receives))
        return MPI_SUCCESS;
    return mg_pieces_span(pieces, 0, pieces->count * count_pieces(call, in), span);
}

static int locate(const mg_collective *call, bool in)
{
    const bool varies = call->pattern->varies && (in ? call->sends : call->receives);
    for (int i = 0; i < (varies ? count_pieces(call, in) : 1); i++) {
        mg_span span;
        mg_location location;
        MG_TRY(varies ? mg_pieces_one(in ? &call->in : &call->out, i, &span)
                      : mg_collective_span(call, in, &span));
        if (span.bytes)
            MG_TRY(mg_span_locate(call->context->device, &span, &location));
    }
    return MPI_SUCCESS;
}

int mg_collective_locate(const mg_collective *call)
{
    MG_TRY(locate(call, true));
    return locate(call, false);
}

int mg_collective_count_given(const mg_collective *checked, const mg_pieces *given, bool in)
{
    const bool is_used =
        checked->kind != MG_CALL_BARRIER &&
        (in ? checked->sends && checked->kind != MG_CALL_BCAST : checked->receives);
    return is_used && given->base != MPI_IN_PLACE ? count_pieces(checked, in) : 0;
}

static mg_pool *workspace_pool(const mg_collective *call)
{
    return call->user_defined ? &call->context->mem.bounces.pool : &call->colls->workspace;
}

int mg_collective_workspace(mg_collective *call, uint64_t bytes, mg_span *span)
{
    mg_piece *piece = call->workspaces + (call->workspaces->slab != NULL);
    MG_TRY(mg_pool_take(workspace_pool(call), bytes, piece));
    *span = (mg_span){.start = piece->address, .bytes = bytes};
    return MPI_SUCCESS;
}

void mg_collective_give_workspaces(mg_collective *call)
{
    for (int i = 0; i < MG_MOST_WORKSPACES; i++)
        mg_pool_give(workspace_pool(call), &call->workspaces[i]);
}

static mg_wanted share_of(const mg_collective *call, int rank)
{
    uint64_t before = 0;
    for (int lower = 0; lower < rank; lower++)
        before += (uint64_t)mg_pieces_count(&call->shares, lower);
    return (mg_wanted){before * call->in.element_bytes,
                       (uint64_t)mg_pieces_count(&call->shares, rank) * call->in.element_bytes};
}

mg_wanted mg_collective_wanted_by(const mg_collective *call, int rank)
{
    if (call->pattern->has_shares)
        return share_of(call, rank);
    return (mg_wanted){call->pattern->spreads ? (uint64_t)rank * call->piece : 0,
                       !call->pattern->to_root || rank == call->root ? call->piece : 0};
}
