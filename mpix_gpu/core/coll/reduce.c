/* Reductions across nodes. Each node reduces to its leader, the leaders reduce among themselves so
 * that each has the result, and they hand it on. Lower nodes always stand on the left, and so the
 * bits depend on nothing but the placement and the count. */
#include "core/coll/algorithms.h"
#include "core/coll/round.h"
#include "core/coll/team.h"
#include "core/plan/enqueue.h"

/* From this size on, recursive halving wins: it takes twice the stages, but moves fewer bytes. */
enum { HALVING_BYTES = 64 << 10 };
enum { UNIT_BYTES = 16 };

/* The leaders that take part in the stages, whose number is a power of two. The first `paired` of
 * them each stand for two nodes. */
typedef struct leader_group {
    const mg_collective *call;
    mg_span sum, inbox;
    int count, paired, place;
} leader_group;

typedef struct part {
    uint64_t offset, bytes;
} part;

static int leader_in_place(const leader_group *self, int place)
{
    return mg_node_map_leader(&self->call->node_map,
                              place < self->paired ? 2 * place : place + self->paired);
}

static int reduce_inbox(const leader_group *self, part where, bool is_lower)
{
    char *own = self->sum.start + where.offset, *theirs = self->inbox.start + where.offset;
    const mg_combination job = {.in = {is_lower ? own : theirs, is_lower ? theirs : own},
                                .out = {own},
                                .inputs = 2,
                                .outputs = 1,
                                .bytes = where.bytes,
                                .how = self->call->how};
    if (!where.bytes)
        return MPI_SUCCESS;
    if (self->call->user_defined)
        return mg_collective_apply(self->call, &job);
    const mg_launch_head head = mg_launch_for_items(self->call->context, MG_KERNEL_REDUCE_LOCAL,
                                                    (where.bytes + UNIT_BYTES - 1) / UNIT_BYTES);
    return mg_launch_with(self->call->context, &head, &job, sizeof job);
}

static int exchange(const leader_group *self, int bit, part sent, mg_span to, part received)
{
    const int partner = leader_in_place(self, self->place ^ bit);
    mg_round round = {.call = self->call};
    mg_round_add(&round, MG_SEND, partner, mg_span_part(self->sum, sent.offset, sent.bytes));
    mg_round_add(&round, MG_RECV, partner, mg_span_part(to, received.offset, received.bytes));
    return mg_round_run(&round);
}

static int reduce_by_doubling(const leader_group *self)
{
    const part all = {0, self->sum.bytes};
    for (int bit = 1; bit < self->count; bit *= 2) {
        MG_TRY(exchange(self, bit, all, self->inbox, all));
        MG_TRY(reduce_inbox(self, all, !(self->place & bit)));
    }
    return MPI_SUCCESS;
}

/* Each element is reduced by one leader alone, and then the results are gathered. */
static int reduce_by_halving(const leader_group *self)
{
    enum { MOST_STAGES = 31 };
    const uint64_t element = self->call->element_bytes,
                   unit = UNIT_BYTES % element ? element : UNIT_BYTES;
    part kept[MOST_STAGES + 1] = {{0, self->sum.bytes}}, given[MOST_STAGES];
    int stage = 0;
    for (; 1 << stage < self->count; stage++) {
        const part whole = kept[stage];
        const part lower = {whole.offset, whole.bytes / unit / 2 * unit};
        const part upper = {whole.offset + lower.bytes, whole.bytes - lower.bytes};
        const bool is_lower = !(self->place >> stage & 1);
        kept[stage + 1] = is_lower ? lower : upper;
        given[stage] = is_lower ? upper : lower;
        MG_TRY(exchange(self, 1 << stage, given[stage], self->inbox, kept[stage + 1]));
        MG_TRY(reduce_inbox(self, kept[stage + 1], is_lower));
    }
    while (stage--)
        MG_TRY(exchange(self, 1 << stage, kept[stage + 1], self->sum, given[stage]));
    return MPI_SUCCESS;
}

static int reduce_among_leaders(mg_collective *call, mg_span sum)
{
    const mg_config *config = &call->context->peers.config;
    const int node = mg_node_map_node(&call->node_map, call->rank);
    leader_group self = {.call = call, .sum = sum, .count = 1};
    while (self.count <= call->node_map.nodes / 2)
        self.count *= 2;
    self.paired = call->node_map.nodes - self.count;
    self.place = node < 2 * self.paired ? node / 2 : node - self.paired;
    const int twin = node < 2 * self.paired ? mg_node_map_leader(&call->node_map, node ^ 1) : -1;
    if (twin >= 0 && node % 2) {
        MG_TRY(mg_round_of_one(call, MG_SEND, twin, sum));
        return mg_round_of_one(call, MG_RECV, twin, sum);
    }
    MG_TRY(mg_collective_workspace(call, sum.bytes, &self.inbox));
    if (twin >= 0) {
        MG_TRY(mg_round_of_one(call, MG_RECV, twin, self.inbox));
        MG_TRY(reduce_inbox(&self, (part){0, sum.bytes}, true));
    }
    MG_TRY(sum.bytes >= HALVING_BYTES || (config->has_gpu && config->has_host)
               ? reduce_by_halving(&self)
               : reduce_by_doubling(&self));
    return twin >= 0 ? mg_round_of_one(call, MG_SEND, twin, sum) : MPI_SUCCESS;
}

static int distribute(const mg_collective *call, int node, mg_span sum, mg_span out)
{
    const mg_node_map *node_map = &call->node_map;
    const int first = mg_node_map_start(node_map, node),
              end = mg_node_map_start(node_map, node + 1);
    mg_round round = {.call = call};
    if (call->kind == MG_CALL_ALLREDUCE && end - first > 1)
        return mg_team_enqueue(
            call, &(mg_team_args){.receiver = MG_ANY, .piece = call->piece, .in = sum, .out = out});
    for (int place = first; sum.start && place < end; place++) {
        const int rank = mg_node_map_rank(node_map, place);
        if (!call->pattern->to_root || rank == call->root)
            mg_round_add(&round, MG_SEND, rank,
                         mg_span_part(sum,
                                      call->pattern->spreads ? (uint64_t)rank * call->piece : 0,
                                      call->piece));
    }
    mg_round_add(&round, MG_RECV, mg_node_map_rank(node_map, first), out);
    return mg_round_run(&round);
}

int mg_collective_reduce(mg_collective *call)
{
    const int node = mg_node_map_node(&call->node_map, call->rank);
    const bool leads = call->rank == mg_node_map_leader(&call->node_map, node);
    mg_span in, out, sum = {0};
    MG_TRY(mg_collective_span(call, true, &in));
    MG_TRY(mg_collective_span(call, false, &out));
    if (leads)
        MG_TRY(mg_collective_workspace(call, in.bytes, &sum));
    if (mg_node_map_start(&call->node_map, node + 1) - mg_node_map_start(&call->node_map, node) >
        1) {
        MG_TRY(mg_team_enqueue(
            call, &(mg_team_args){
                      .sender = MG_ANY, .reduces = true, .piece = in.bytes, .in = in, .out = sum}));
    } else {
        mg_round round = {.call = call};
        mg_round_copy(&round, sum, in);
        MG_TRY(mg_round_run(&round));
    }
    if (leads)
        MG_TRY(reduce_among_leaders(call, sum));
    return distribute(call, node, sum, out);
}
