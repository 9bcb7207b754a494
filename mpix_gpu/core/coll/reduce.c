/* Reductions across nodes. Each node reduces to its lanes, each lane reduces its slice so that all
 * its ranks have the result, and they hand it on. Lower nodes always stand on the left, and so the
 * bits depend on nothing but the placement and the count. */
#include "core/coll/algorithms.h"
#include "core/coll/lanes.h"
#include "core/coll/team.h"
#include "core/plan/enqueue.h"

/* From this size on, recursive halving wins: it takes twice the stages, but moves fewer bytes. */
enum { HALVING_BYTES = 64 << 10 };

/* The ranks of a lane that take part in the stages, whose number is a power of two. The first
 * `paired` of them each stand for two nodes. */
typedef struct lane_group {
    const mg_collective *call;
    const mg_lanes *lanes;
    mg_span sum, inbox;
    int count, paired, place;
} lane_group;

typedef struct part {
    uint64_t offset, bytes;
} part;

static int rank_in_place(const lane_group *self, int place)
{
    return mg_lanes_peer(self->lanes, place < self->paired ? 2 * place : place + self->paired);
}

int mg_combination_enqueue(mg_context *context, const mg_combination *job)
{
    const mg_launch_head head = mg_launch_for_items(
        context, MG_KERNEL_REDUCE_LOCAL, (job->bytes + MG_UNIT_BYTES - 1) / MG_UNIT_BYTES);
    return mg_launch_with(context, &head, job, sizeof *job);
}

int mg_collective_combine(const mg_collective *call, const char *lower, const char *higher,
                          mg_span out)
{
    const mg_combination job = {.in = {lower, higher},
                                .out = {out.start},
                                .inputs = 2,
                                .outputs = 1,
                                .bytes = out.bytes,
                                .how = call->how};
    if (!out.bytes)
        return MPI_SUCCESS;
    return call->user_defined ? mg_collective_apply(call, &job)
                              : mg_combination_enqueue(call->context, &job);
}

static int reduce_inbox(const lane_group *self, part where, bool is_lower)
{
    const mg_span own = mg_span_part(self->sum, where.offset, where.bytes);
    const char *theirs = self->inbox.start + where.offset;
    return mg_collective_combine(self->call, is_lower ? own.start : theirs,
                                 is_lower ? theirs : own.start, own);
}

static int exchange(const lane_group *self, int bit, part sent, mg_span to, part received)
{
    const int partner = rank_in_place(self, self->place ^ bit);
    mg_round round = {.call = self->call};
    mg_round_add(&round, MG_SEND, partner, mg_span_part(self->sum, sent.offset, sent.bytes));
    mg_round_add(&round, MG_RECV, partner, mg_span_part(to, received.offset, received.bytes));
    return mg_round_run(&round);
}

static int reduce_by_doubling(const lane_group *self)
{
    const part all = {0, self->sum.bytes};
    for (int bit = 1; bit < self->count; bit *= 2) {
        MG_TRY(exchange(self, bit, all, self->inbox, all));
        MG_TRY(reduce_inbox(self, all, !(self->place & bit)));
    }
    return MPI_SUCCESS;
}

/* Each element is reduced by one rank alone, and then the results are gathered. */
static int reduce_by_halving(const lane_group *self)
{
    enum { MOST_STAGES = 31 };
    const uint64_t unit = self->lanes->unit;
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

static int reduce_in_lane(mg_collective *call, const mg_lanes *lanes, mg_span sum)
{
    const mg_config *config = &call->context->peers.config;
    const int node = lanes->node;
    lane_group self = {.call = call, .lanes = lanes, .sum = sum, .count = 1};
    while (self.count <= call->node_map.nodes / 2)
        self.count *= 2;
    self.paired = call->node_map.nodes - self.count;
    self.place = node < 2 * self.paired ? node / 2 : node - self.paired;
    const int twin = node < 2 * self.paired ? mg_lanes_peer(lanes, node ^ 1) : -1;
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

int mg_collective_reduce(mg_collective *call)
{
    const uint64_t element = call->element_bytes;
    mg_span in, out;
    MG_TRY(mg_collective_span(call, true, &in));
    MG_TRY(mg_collective_span(call, false, &out));
    const mg_lanes lanes =
        mg_lanes_choose(call, in.bytes, MG_UNIT_BYTES % element ? element : MG_UNIT_BYTES);
    const bool shares_node = mg_node_map_count(&call->node_map, lanes.node) > 1;
    const bool has_sum = lanes.count > 1 || mg_lanes_carries(&lanes);
    mg_span sum = {.bytes = in.bytes};
    if (has_sum)
        MG_TRY(mg_collective_workspace(call, in.bytes, &sum));
    if (shares_node) {
        MG_TRY(mg_team_enqueue(call, &(mg_team_args){.sender = MG_ANY,
                                                     .receiver = lanes.count > 1 ? MG_ANY : 0,
                                                     .reduces = true,
                                                     .piece = in.bytes,
                                                     .in = in,
                                                     .out = has_sum ? sum : (mg_span){0}}));
    } else {
        MG_TRY(mg_round_of_copy(call, sum, in));
    }
    if (mg_lanes_carries(&lanes))
        MG_TRY(reduce_in_lane(call, &lanes, mg_lanes_slice(&lanes, sum)));
    if (call->kind != MG_CALL_ALLREDUCE || !shares_node || lanes.count > 1)
        return mg_lanes_distribute(&lanes, sum, mg_collective_wanted_by, out);
    return mg_team_enqueue(call, &(mg_team_args){.receiver = MG_ANY,
                                                 .piece = call->piece,
                                                 .in = has_sum ? sum : (mg_span){0},
                                                 .out = out});
}
