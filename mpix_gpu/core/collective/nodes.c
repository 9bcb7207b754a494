/* Collectives that only move data, across nodes. Each node's first rank leads it, and only leaders
 * use the network: in a number of stages that is the logarithm of the number of nodes. */
#include "core/collective/errands.h"
#include "core/collective/team.h"

static int own_node(const mg_collective *call)
{
    return mg_tiers_node(&call->tiers, call->rank);
}

/* Of the node so many after this one, round a ring. */
static int leader_at(const mg_collective *call, int distance)
{
    const int nodes = call->tiers.nodes;
    return mg_tiers_leader(&call->tiers, (own_node(call) + distance % nodes + nodes) % nodes);
}

static bool leads(const mg_collective *call)
{
    return call->rank == leader_at(call, 0);
}

static bool has_company(const mg_collective *call)
{
    return call->queue->peers.node.size > 1;
}

static int meet_team(const mg_collective *call)
{
    return has_company(call) ? mg_team_play(call, &(mg_play){.sender = MG_ANY, .receiver = MG_ANY})
                             : MPI_SUCCESS;
}

static int share_with_team(const mg_collective *call, int owner, mg_span data)
{
    mg_play play = {.sender = mg_terms_find_near(&call->queue->peers.terms, owner),
                    .receiver = MG_ANY,
                    .keeps_own = true,
                    .piece = data.bytes};
    *(call->rank == owner ? &play.in : &play.out) = data;
    return has_company(call) && data.bytes ? mg_team_play(call, &play) : MPI_SUCCESS;
}

int mg_collective_barrier(mg_collective *call)
{
    mg_errands errands = {.call = call};
    MG_TRY(meet_team(call));
    for (int distance = 1; leads(call) && distance < call->tiers.nodes; distance *= 2) {
        mg_errands_add(&errands, MG_SEND, leader_at(call, distance), (mg_span){0});
        mg_errands_add(&errands, MG_RECV, leader_at(call, -distance), (mg_span){0});
        MG_TRY(mg_errands_run(&errands));
    }
    return meet_team(call);
}

/* A node in the binomial tree that starts at the root's. */
typedef struct branch {
    int place; /* counted from the root's node */
    int reach; /* a power of two: its parent lies so far back, and its children less far on */
} branch;

static branch find_branch(const mg_collective *call)
{
    const int nodes = call->tiers.nodes;
    branch self = {(own_node(call) - mg_tiers_node(&call->tiers, call->root) + nodes) % nodes, 1};
    while (self.reach < nodes && !(self.place & self.reach))
        self.reach *= 2;
    return self;
}

int mg_collective_broadcast(mg_collective *call)
{
    const branch self = find_branch(call);
    mg_errands errands = {.call = call};
    mg_span data;
    MG_TRY(mg_collective_span(call, false, &data));
    if (!self.place)
        MG_TRY(share_with_team(call, call->root, data));
    if (leads(call) && self.place)
        MG_TRY(mg_errand(call, MG_RECV, leader_at(call, -self.reach), data));
    for (int child = self.reach / 2; leads(call) && child; child /= 2)
        if (self.place + child < call->tiers.nodes)
            mg_errands_add(&errands, MG_SEND, leader_at(call, child), data);
    MG_TRY(mg_errands_run(&errands));
    return self.place ? share_with_team(call, leader_at(call, 0), data) : MPI_SUCCESS;
}

/* The ranks of so many nodes from one on, round the ring. */
static int count_ranks(const mg_collective *call, int node, int nodes)
{
    const mg_tiers *tiers = &call->tiers;
    const int end = node + nodes;
    return (end > tiers->nodes ? call->size + mg_tiers_start(tiers, end - tiers->nodes)
                               : mg_tiers_start(tiers, end)) -
           mg_tiers_start(tiers, node);
}

/* `packed` has every rank's piece in the tiers' order, from this node's on. It goes between the
 * leader and the pieces of `owner`, in one message for each run of pieces that lie end to end. */
static void add_runs(mg_errands *errands, const mg_pieces *pieces, int owner, int keeper,
                     mg_span packed, enum mg_role owners_role)
{
    const mg_collective *call = errands->call;
    const int start = mg_tiers_start(&call->tiers, own_node(call));
    uint64_t offset = 0;
    for (int place = 0; place < call->size;) {
        const int first = mg_tiers_rank(&call->tiers, (start + place) % call->size);
        MPI_Count elements = 0;
        uint64_t bytes = 0;
        for (int last = -1; place < call->size; place++) {
            const int rank = mg_tiers_rank(&call->tiers, (start + place) % call->size);
            if (last >= 0 &&
                !(pieces->varies ? mg_pieces_adjoin(pieces, last, rank) : rank == last + 1))
                break;
            elements += pieces->varies || call->rank == owner ? mg_pieces_count(pieces, rank) : 0;
            bytes += pieces->varies ? mg_pieces_bytes(pieces, rank) : call->piece;
            last = rank;
        }
        const bool receives = owners_role == MG_RECV;
        if (call->rank == keeper && receives)
            mg_errands_add(errands, MG_SEND, owner, mg_span_part(packed, offset, bytes));
        if (call->rank == owner)
            mg_errands_add_pieces(errands, owners_role, keeper, pieces, first, elements);
        if (call->rank == keeper && !receives)
            mg_errands_add(errands, MG_RECV, owner, mg_span_part(packed, offset, bytes));
        offset += bytes;
    }
}

/* Between each rank's own piece and the start of its leader's `packed`. `role` is the former's. */
static void add_members(mg_errands *errands, mg_span own, mg_span packed, enum mg_role role)
{
    const mg_collective *call = errands->call;
    const mg_terms *terms = &call->queue->peers.terms;
    uint64_t offset = 0;
    mg_errands_add(errands, role, leader_at(call, 0), own);
    for (int i = 0; leads(call) && i < terms->near_count; i++) {
        const uint64_t bytes =
            call->pattern->varies ? mg_pieces_bytes(&call->out, terms->near[i]) : call->piece;
        mg_errands_add(errands, role == MG_SEND ? MG_RECV : MG_SEND, terms->near[i],
                       mg_span_part(packed, offset, bytes));
        offset += bytes;
    }
}

static void add_children(mg_errands *errands, branch self, mg_span packed, enum mg_role role)
{
    const mg_collective *call = errands->call;
    const int node = own_node(call), left = call->tiers.nodes - self.place;
    for (int child = self.reach / 2; leads(call) && child; child /= 2) {
        if (child >= left)
            continue;
        const int before = count_ranks(call, node, child);
        const int after = count_ranks(call, node, 2 * child < left ? 2 * child : left);
        mg_errands_add(errands, role, leader_at(call, child),
                       mg_span_part(packed, (uint64_t)before * call->piece,
                                    (uint64_t)(after - before) * call->piece));
    }
}

/* A leader's stage with what is above it: its parent, or the root. */
static int run_upper_stage(const mg_collective *call, branch self, mg_span packed)
{
    const bool gathers = call->pattern->gathers;
    mg_errands errands = {.call = call};
    if (!self.place)
        add_runs(&errands, gathers ? &call->out : &call->in, call->root, leader_at(call, 0), packed,
                 gathers ? MG_RECV : MG_SEND);
    else if (leads(call))
        mg_errands_add(&errands, gathers ? MG_SEND : MG_RECV, leader_at(call, -self.reach), packed);
    return mg_errands_run(&errands);
}

int mg_collective_tree(mg_collective *call)
{
    const branch self = find_branch(call);
    const bool gathers = call->pattern->gathers;
    const int left = call->tiers.nodes - self.place;
    const int below = count_ranks(call, own_node(call), self.reach < left ? self.reach : left);
    mg_errands errands = {.call = call};
    mg_span own, packed = {0};
    /* A root that scatters in place may have a buffer that cannot be written. */
    MG_TRY(!gathers && call->in_place ? mg_collective_workspace(call, call->piece, &own)
                                      : mg_collective_span(call, gathers, &own));
    if (leads(call))
        MG_TRY(mg_collective_workspace(call, (uint64_t)below * call->piece, &packed));
    if (!gathers)
        MG_TRY(run_upper_stage(call, self, packed));
    add_members(&errands, own, packed, gathers ? MG_SEND : MG_RECV);
    add_children(&errands, self, packed, gathers ? MG_RECV : MG_SEND);
    MG_TRY(mg_errands_run(&errands));
    return gathers ? run_upper_stage(call, self, packed) : MPI_SUCCESS;
}

/* The bytes of so many nodes from this one on. */
static uint64_t count_bytes(const mg_collective *call, int nodes)
{
    const int start = mg_tiers_start(&call->tiers, own_node(call));
    const int ranks = count_ranks(call, own_node(call), nodes);
    uint64_t bytes = (uint64_t)ranks * call->piece;
    for (int i = 0; call->pattern->varies && i < ranks; i++)
        bytes += mg_pieces_bytes(&call->out, mg_tiers_rank(&call->tiers, (start + i) % call->size));
    return bytes;
}

/* In each stage a leader gets what the one ahead has, and so doubles its own. */
int mg_collective_allgather(mg_collective *call)
{
    const int nodes = call->tiers.nodes;
    mg_errands errands = {.call = call};
    mg_span own, packed;
    MG_TRY(mg_pieces_one(&call->in, 0, &own));
    MG_TRY(mg_collective_workspace(call, count_bytes(call, nodes), &packed));
    add_members(&errands, own, packed, MG_SEND);
    MG_TRY(mg_errands_run(&errands));
    for (int held = 1; leads(call) && held < nodes; held *= 2) {
        const int more = held < nodes - held ? held : nodes - held;
        const uint64_t offset = count_bytes(call, held);
        mg_errands_add(&errands, MG_SEND, leader_at(call, -held),
                       mg_span_part(packed, 0, count_bytes(call, more)));
        mg_errands_add(&errands, MG_RECV, leader_at(call, held),
                       mg_span_part(packed, offset, count_bytes(call, held + more) - offset));
        MG_TRY(mg_errands_run(&errands));
    }
    MG_TRY(share_with_team(call, leader_at(call, 0), packed));
    add_runs(&errands, &call->out, call->rank, call->rank, packed, MG_RECV);
    return mg_errands_run(&errands);
}
