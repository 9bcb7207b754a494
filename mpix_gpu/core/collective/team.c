#include "core/collective/team.h"

#include <stdlib.h>

#include "core/launch.h"
#include "core/operand.h"
#include "device/wrap.h"

enum {
    LEAST_LOAN_BYTES = 1 << 20,
    LEAST_CHUNK_BYTES = 2 << 10,
    UNIT_BYTES = 16,
};

static int store_areas(mg_queue *queue, char **areas)
{
    const mg_node *node = &queue->peers.node;
    const uint64_t bytes = (uint64_t)node->size * sizeof *areas;
    mg_table *table;
    for (int member = 0; member < node->size; member++)
        areas[member] = mg_node_team_area(node, member);
    MG_TRY(mg_table_create(&queue->tables, bytes, &table));
    queue->team = mg_node_team(node);
    queue->team.areas = (char *const *)table->piece.address;
    return mg_table_write(&queue->tables, table, (const void *)areas, bytes);
}

int mg_team_init(mg_queue *queue)
{
    char **areas = (char **)calloc((size_t)queue->peers.node.size, sizeof *areas);
    const int status = areas ? store_areas(queue, areas) : MG_NO_MEMORY();
    free((void *)areas);
    MG_TRY(status);
    if (!queue->peers.terms.wraps)
        return MPI_SUCCESS;
    mg_lane *lanes = (mg_lane *)queue->team.own_area;
    MG_TRY(mg_wrap_lanes(queue->device, lanes, MG_MAX_SEATS));
    return mg_wrap_lanes(queue->device, lanes + MG_ONESHOT_LANE, 1);
}

/* These choices depend only on what all members have in common. */
static void plan_bulk(const mg_queue *queue, mg_op *op)
{
    mg_team *team = &op->team;
    if (team->reduces && !team->spreads) {
        team->spreads = team->gathers = team->regathers = true;
        team->piece = mg_round_up((team->total + team->size - 1) / team->size, UNIT_BYTES);
    }
    const uint64_t lanes = queue->peers.terms.lanes;
    const uint64_t most = team->outbox_bytes / (team->spreads ? team->size : 1);
    const uint64_t fair = mg_max((team->piece + lanes - 1) / lanes, LEAST_CHUNK_BYTES);
    const uint64_t unit = most >= MG_LANE_ALIGN ? MG_LANE_ALIGN : UNIT_BYTES;
    team->chunk = (uint32_t)mg_min(mg_round_up(fair, unit), most / unit * unit);
    op->head.kernel = MG_KERNEL_BULK;
    op->head.seats = (uint16_t)mg_lanes_for(team->piece, team->chunk, (uint32_t)lanes);
}

static uint64_t count_bulk_threads(const mg_queue *queue, mg_team *team)
{
    const uint64_t threads = team->chunk / UNIT_BYTES;
    const uint64_t bits =
        (uintptr_t)team->in | (uintptr_t)team->out | team->in_offset | team->piece | team->total;
    team->by_units = threads <= queue->device->threads && bits % UNIT_BYTES == 0 &&
                     !team->in_shape && !team->out_shape;
    return threads;
}

static uint64_t count_small_threads(const mg_queue *queue, mg_op *op)
{
    mg_team *team = &op->team;
    while ((uint64_t)UNIT_BYTES << team->unit_shift < team->piece)
        team->unit_shift++;
    const uint64_t units = (uint64_t)team->size << team->unit_shift;
    if (team->in_shape || team->out_shape || units > mg_min(MG_TINY_UNITS, queue->device->threads))
        return (team->piece + sizeof(uint64_t) - 1) / sizeof(uint64_t);
    op->head.kernel = MG_KERNEL_TINY;
    return units;
}

/* A member that cannot take part in a loan leaves its addresses null. */
static void plan_loan(mg_queue *queue, const mg_play *play, const mg_operand *in, mg_op *op)
{
    mg_team *team = &op->team;
    op->head.kernel = MG_KERNEL_LOAN;
    if (team->in_shape || team->out_shape || in->shadow.original ||
        (play->in_place && play->spreads))
        return;
    /* Nobody else reads the piece of a gather's root. */
    const bool lends = in->span.bytes && team->receiver != (int32_t)team->rank;
    if (lends)
        mg_loans_use(queue, in, team->lent);
    for (uint32_t member = 0; member < team->size; member++) {
        if (!lends)
            team->lent[member] = in->span.bytes ? in->view.base : team->own_area;
        if (team->lent[member])
            team->lent[member] += play->in_offset;
    }
}

static int launch(const mg_collective *call, const mg_play *play, const mg_operand *in, mg_view out)
{
    mg_queue *queue = call->queue;
    const mg_terms *terms = &queue->peers.terms;
    mg_op op;
    mg_team *team = &op.team;
    op.head = (mg_op_head){.kernel = MG_KERNEL_ONESHOT, .seats = 1};
    *team = queue->team;
    team->in = in->view.base;
    team->in_shape = in->view.shape;
    team->in_offset = play->in_offset;
    team->out = out.base;
    team->out_shape = out.shape;
    team->piece = team->total = play->piece;
    team->sender = play->sender;
    team->receiver = play->receiver;
    team->spreads = play->spreads;
    team->gathers = play->gathers;
    team->keeps_own = play->keeps_own;
    team->reduces = play->reduces;
    team->how = call->how;
    team->signature = call->signature;
    team->ordinal = mg_ledger_count(&queue->ledger.team_calls);
    /* A host and a GPU may round differently, so between them each result is worked out once. */
    if (play->piece > MG_ONESHOT_BYTES || (play->reduces && terms->has_gpu && terms->has_host))
        plan_bulk(queue, &op);
    const uint64_t threads = op.head.kernel == MG_KERNEL_BULK ? count_bulk_threads(queue, team)
                                                              : count_small_threads(queue, &op);
    if (!play->reduces && play->piece >= LEAST_LOAN_BYTES && team->size > 1 &&
        team->size <= MG_MOST_BORROWERS)
        plan_loan(queue, play, in, &op);
    return mg_launch_team(queue, &op, threads);
}

static int stage_and_launch(const mg_collective *call, const mg_play *play, mg_operand *in,
                            mg_operand *out)
{
    mg_queue *queue = call->queue;
    /* In place, the larger of the two stands for both. */
    MG_TRY(mg_operand_open(queue, play->in_place && !play->reduces ? &play->out : &play->in, false,
                           in));
    if (!play->in_place)
        MG_TRY(mg_operand_open(queue, &play->out, false, out));
    const mg_operand *result = play->in_place ? in : out;
    if (in->shadow.original)
        MG_TRY(mg_shadow_fill(&queue->shadows, &in->shadow, in->span));
    MG_TRY(launch(call, play, in, result->view));
    return result->shadow.original && play->out.bytes
               ? mg_shadow_drain(&queue->shadows, &result->shadow, play->out, false)
               : MPI_SUCCESS;
}

int mg_team_play(const mg_collective *call, const mg_play *play)
{
    mg_operand in = {0}, out = {0};
    const int status = stage_and_launch(call, play, &in, &out);
    mg_operand_close(call->queue, &in);
    mg_operand_close(call->queue, &out);
    return status;
}

int mg_collective_in_team(mg_collective *call)
{
    const mg_pattern *pattern = call->pattern;
    mg_play play = {.sender = pattern->from_root ? call->root : MG_ANY,
                    .receiver = pattern->to_root ? call->root : MG_ANY,
                    .spreads = pattern->spreads,
                    .gathers = pattern->gathers,
                    .keeps_own = call->in_place && !pattern->reduces,
                    .reduces = pattern->reduces,
                    .piece = call->piece,
                    .in_place = call->in_place && !pattern->from_root};
    MG_TRY(mg_collective_span(call, true, &play.in));
    if (!(call->in_place && pattern->from_root))
        MG_TRY(mg_collective_span(call, false, &play.out));
    if (play.in_place && pattern->gathers && !pattern->spreads)
        play.in_offset = (uint64_t)call->rank * call->piece;
    return mg_team_play(call, &play);
}
