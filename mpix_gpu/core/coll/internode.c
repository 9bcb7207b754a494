/* Collectives that only move data, across nodes. Each node's first rank leads it. Only leaders use
 * the network, or lanes in a large broadcast or allgather: in a number of stages that is the
 * logarithm of the number of nodes. */
#include "core/coll/algorithms.h"
#include "core/coll/lanes.h"
#include "core/coll/team.h"

enum { LANE_UNIT_BYTES = 16 };

static int own_node(const mg_collective *call)
{
    return mg_node_map_node(&call->node_map, call->rank);
}

/* The node that comes so many after this one, in a ring. */
static int node_at(const mg_collective *call, int distance)
{
    const int nodes = call->node_map.nodes;
    return (own_node(call) + distance % nodes + nodes) % nodes;
}

static int leader_at(const mg_collective *call, int distance)
{
    return mg_node_map_leader(&call->node_map, node_at(call, distance));
}

static bool leads(const mg_collective *call)
{
    return call->rank == leader_at(call, 0);
}

static bool shares_node(const mg_collective *call)
{
    return mg_node_map_count(&call->node_map, own_node(call)) > 1;
}

static int team_barrier(const mg_collective *call)
{
    return shares_node(call)
               ? mg_team_enqueue(call, &(mg_team_args){.sender = MG_ANY, .receiver = MG_ANY})
               : MPI_SUCCESS;
}

static int share_with_team(const mg_collective *call, int owner, mg_span data)
{
    mg_team_args args = {.sender = call->context->peers.config.local_index[owner],
                         .receiver = MG_ANY,
                         .keeps_own = true,
                         .piece = data.bytes};
    *(call->rank == owner ? &args.in : &args.out) = data;
    return shares_node(call) && data.bytes ? mg_team_enqueue(call, &args) : MPI_SUCCESS;
}

int mg_collective_barrier(mg_collective *call)
{
    mg_round round = {.call = call};
    MG_TRY(team_barrier(call));
    for (int distance = 1; leads(call) && distance < call->node_map.nodes; distance *= 2) {
        mg_round_add(&round, MG_SEND, leader_at(call, distance), (mg_span){0});
        mg_round_add(&round, MG_RECV, leader_at(call, -distance), (mg_span){0});
        MG_TRY(mg_round_run(&round));
    }
    return team_barrier(call);
}

/* A node in the binomial tree that starts at the root's. */
typedef struct branch {
    int place; /* counted from the root's node */
    int reach; /* a power of two: its parent lies so far back, and its children less far on */
} branch;

static branch find_branch(const mg_collective *call)
{
    const int nodes = call->node_map.nodes;
    branch self = {(own_node(call) - mg_node_map_node(&call->node_map, call->root) + nodes) % nodes,
                   1};
    while (self.reach < nodes && !(self.place & self.reach))
        self.reach *= 2;
    return self;
}

static int broadcast_in_lane(const mg_lanes *lanes, branch self, mg_span slice)
{
    const mg_collective *call = lanes->call;
    mg_round round = {.call = call};
    if (self.place)
        MG_TRY(mg_round_of_one(call, MG_RECV, mg_lanes_peer(lanes, node_at(call, -self.reach)),
                               slice));
    for (int child = self.reach / 2; child; child /= 2)
        if (self.place + child < call->node_map.nodes)
            mg_round_add(&round, MG_SEND, mg_lanes_peer(lanes, node_at(call, child)), slice);
    return mg_round_run(&round);
}

int mg_collective_broadcast(mg_collective *call)
{
    const branch self = find_branch(call);
    const mg_lanes lanes = mg_lanes_choose(call, call->piece, LANE_UNIT_BYTES);
    mg_span data;
    MG_TRY(mg_collective_span(call, false, &data));
    const bool packs = lanes.count > 1 && data.layout_table;
    mg_span packed = data;
    if (packs)
        MG_TRY(mg_collective_workspace(call, data.bytes, &packed));
    if (!self.place)
        MG_TRY(share_with_team(call, call->root, data));
    if (!self.place && packs)
        MG_TRY(mg_round_of_copy(call, packed, data));
    if (mg_lanes_carries(&lanes))
        MG_TRY(broadcast_in_lane(&lanes, self, mg_lanes_slice(&lanes, packed)));
    if (!self.place)
        return MPI_SUCCESS;
    if (lanes.count == 1)
        return share_with_team(call, leader_at(call, 0), data);
    MG_TRY(mg_lanes_share(&lanes, packed));
    return packs ? mg_round_of_copy(call, data, packed) : MPI_SUCCESS;
}

/* The ranks of so many nodes from one on, round the ring. */
static int count_ranks(const mg_collective *call, int node, int nodes)
{
    const mg_node_map *node_map = &call->node_map;
    const int end = node + nodes;
    return (end > node_map->nodes ? call->size + mg_node_map_start(node_map, end - node_map->nodes)
                                  : mg_node_map_start(node_map, end)) -
           mg_node_map_start(node_map, node);
}

/* `packed` has every rank's piece in the node map's order, from this node's on. It goes between the
 * leader and the pieces of `owner`, in one message for each run of pieces that lie end to end. */
static void add_runs(mg_round *round, const mg_pieces *pieces, int owner, int leader,
                     mg_span packed, enum mg_role owners_role)
{
    const mg_collective *call = round->call;
    const int start = mg_node_map_start(&call->node_map, own_node(call));
    uint64_t offset = 0;
    for (int place = 0; place < call->size;) {
        const int first = mg_node_map_rank(&call->node_map, (start + place) % call->size);
        MPI_Count elements = 0;
        uint64_t bytes = 0;
        for (int last = -1; place < call->size; place++) {
            const int rank = mg_node_map_rank(&call->node_map, (start + place) % call->size);
            if (last >= 0 &&
                !(pieces->varies ? mg_pieces_adjoin(pieces, last, rank) : rank == last + 1))
                break;
            elements += pieces->varies || call->rank == owner ? mg_pieces_count(pieces, rank) : 0;
            bytes += pieces->varies ? mg_pieces_bytes(pieces, rank) : call->piece;
            last = rank;
        }
        const bool receives = owners_role == MG_RECV;
        if (call->rank == leader && receives)
            mg_round_add(round, MG_SEND, owner, mg_span_part(packed, offset, bytes));
        if (call->rank == owner)
            mg_round_add_pieces(round, owners_role, leader, pieces, first, elements);
        if (call->rank == leader && !receives)
            mg_round_add(round, MG_RECV, owner, mg_span_part(packed, offset, bytes));
        offset += bytes;
    }
}

/* Between each rank's own piece and the start of its leader's `packed`. `role` is the former's. */
static void add_members(mg_round *round, mg_span own, mg_span packed, enum mg_role role)
{
    const mg_collective *call = round->call;
    const mg_node_map *node_map = &call->node_map;
    const int node = own_node(call);
    uint64_t offset = 0;
    mg_round_add(round, role, leader_at(call, 0), own);
    for (int i = 0; leads(call) && i < mg_node_map_count(node_map, node); i++) {
        const int member = mg_node_map_rank(node_map, mg_node_map_start(node_map, node) + i);
        const uint64_t bytes =
            call->pattern->varies ? mg_pieces_bytes(&call->out, member) : call->piece;
        mg_round_add(round, role == MG_SEND ? MG_RECV : MG_SEND, member,
                     mg_span_part(packed, offset, bytes));
        offset += bytes;
    }
}

static void add_children(mg_round *round, branch self, mg_span packed, enum mg_role role)
{
    const mg_collective *call = round->call;
    const int node = own_node(call), left = call->node_map.nodes - self.place;
    for (int child = self.reach / 2; leads(call) && child; child /= 2) {
        if (child >= left)
            continue;
        const int before = count_ranks(call, node, child);
        const int after = count_ranks(call, node, 2 * child < left ? 2 * child : left);
        mg_round_add(round, role, leader_at(call, child),
                     mg_span_part(packed, (uint64_t)before * call->piece,
                                  (uint64_t)(after - before) * call->piece));
    }
}

/* A leader's stage with what is above it: its parent, or the root. */
static int run_upper_stage(const mg_collective *call, branch self, mg_span packed)
{
    const bool gathers = call->pattern->gathers;
    mg_round round = {.call = call};
    if (!self.place)
        add_runs(&round, gathers ? &call->out : &call->in, call->root, leader_at(call, 0), packed,
                 gathers ? MG_RECV : MG_SEND);
    else if (leads(call))
        mg_round_add(&round, gathers ? MG_SEND : MG_RECV, leader_at(call, -self.reach), packed);
    return mg_round_run(&round);
}

int mg_collective_tree(mg_collective *call)
{
    const branch self = find_branch(call);
    const bool gathers = call->pattern->gathers;
    const int left = call->node_map.nodes - self.place;
    const int below = count_ranks(call, own_node(call), self.reach < left ? self.reach : left);
    mg_round round = {.call = call};
    mg_span own, packed = {0};
    /* A root that scatters in place may have a buffer that cannot be written. */
    MG_TRY(!gathers && call->in_place ? mg_collective_workspace(call, call->piece, &own)
                                      : mg_collective_span(call, gathers, &own));
    if (leads(call))
        MG_TRY(mg_collective_workspace(call, (uint64_t)below * call->piece, &packed));
    if (!gathers)
        MG_TRY(run_upper_stage(call, self, packed));
    add_members(&round, own, packed, gathers ? MG_SEND : MG_RECV);
    add_children(&round, self, packed, gathers ? MG_RECV : MG_SEND);
    MG_TRY(mg_round_run(&round));
    return gathers ? run_upper_stage(call, self, packed) : MPI_SUCCESS;
}

/* The bytes of so many nodes from this one on. */
static uint64_t count_bytes(const mg_collective *call, int nodes)
{
    const int start = mg_node_map_start(&call->node_map, own_node(call));
    const int ranks = count_ranks(call, own_node(call), nodes);
    uint64_t bytes = (uint64_t)ranks * call->piece;
    for (int i = 0; call->pattern->varies && i < ranks; i++)
        bytes += mg_pieces_bytes(&call->out,
                                 mg_node_map_rank(&call->node_map, (start + i) % call->size));
    return bytes;
}

/* In each stage a node gets what the one ahead has, and so doubles its own. Several lanes need all
 * of that after each stage, since they cut the next one elsewhere. */
int mg_collective_allgather(mg_collective *call)
{
    const int nodes = call->node_map.nodes;
    const uint64_t total = count_bytes(call, nodes);
    const mg_lanes lanes = mg_lanes_choose(call, total / (uint64_t)nodes, LANE_UNIT_BYTES);
    mg_round round = {.call = call};
    mg_span own, packed;
    MG_TRY(mg_pieces_one(&call->in, 0, &own));
    MG_TRY(mg_collective_workspace(call, total, &packed));
    add_members(&round, own, packed, MG_SEND);
    MG_TRY(mg_round_run(&round));
    if (lanes.count > 1)
        MG_TRY(share_with_team(call, leader_at(call, 0),
                               mg_span_part(packed, 0, count_bytes(call, 1))));
    for (int held = 1; held < nodes; held *= 2) {
        const int more = held < nodes - held ? held : nodes - held;
        const uint64_t offset = count_bytes(call, held);
        const mg_span sent = mg_span_part(packed, 0, count_bytes(call, more));
        const mg_span received =
            mg_span_part(packed, offset, count_bytes(call, held + more) - offset);
        if (mg_lanes_carries(&lanes)) {
            mg_round_add(&round, MG_SEND, mg_lanes_peer(&lanes, node_at(call, -held)),
                         mg_lanes_slice(&lanes, sent));
            mg_round_add(&round, MG_RECV, mg_lanes_peer(&lanes, node_at(call, held)),
                         mg_lanes_slice(&lanes, received));
        }
        MG_TRY(mg_round_run(&round));
        if (lanes.count > 1)
            MG_TRY(mg_lanes_share(&lanes, received));
    }
    if (lanes.count == 1)
        MG_TRY(share_with_team(call, leader_at(call, 0), packed));
    add_runs(&round, &call->out, call->rank, call->rank, packed, MG_RECV);
    return mg_round_run(&round);
}
