#include "core/launch.h"

#include <string.h>

enum {
    PACKED_BYTES_PER_THREAD = 8,
    COPY_BYTES_PER_THREAD = 64,
    MERGE_THREADS = 256,
    MERGE_BLOCKS_ON_AN_SM = 4,
    /* Idle blocks stay so long that leaving the copy to one block adds about 1% to the wait. */
    LINGER_NS = 20000000,
    LINGER_NS_PER_BYTE = 4,
};

/* An operation whose steps may lie apart from its head. */
typedef struct draft {
    mg_op_head *head;
    mg_step *steps;
} draft;

/* What the steps ask for. */
typedef struct demand {
    uint32_t lanes; /* of the pairs */
    uint64_t bytes;
    uint64_t largest_direct;
    uint64_t threads;
    unsigned routes; /* a bit for each */
    bool far;
    bool narrow; /* only far pipes have work, and they have few lanes */
    bool shapes; /* or a plan, which the same kernels read */
} demand;

static demand survey(draft *op)
{
    demand need = {0};
    op->head->flags = op->head->posts = 0;
    for (const mg_step *step = op->steps; step < op->steps + op->head->count; step++) {
        need.bytes += step->bytes;
        need.routes |= 1U << step->route;
        need.far |= step->far;
        need.shapes |= step->shape != NULL;
        if (step->actions & MG_WAIT)
            op->head->flags |= MG_OP_WAITS;
        if (step->route == MG_ROUTE_RING) {
            need.largest_direct = mg_max(need.largest_direct, step->bytes);
            op->head->posts += (step->actions & MG_START) != 0;
            continue;
        }
        op->head->flags |= MG_OP_PAIRS;
        if (step->actions & MG_START && step->pair.my_bell)
            op->head->flags |= MG_OP_BELLS;
        need.lanes += step->lanes;
        need.threads = mg_max(need.threads, mg_min(step->bytes, step->pair.lane_bytes) /
                                                (step->route == MG_ROUTE_PACKED || step->shape
                                                     ? PACKED_BYTES_PER_THREAD
                                                     : COPY_BYTES_PER_THREAD));
    }
    return need;
}

/* As a rule it is the senders that copy. The first blocks of a launch spread over the idle SMs, and
 * the later ones may crowd into a few, which costs a fifth of the rate. */
static void put_sends_first(draft *op)
{
    mg_step *first = op->steps;
    for (mg_step *step = op->steps; step < op->steps + op->head->count; step++) {
        if (step->role == MG_RECV)
            continue;
        const mg_step send = *step;
        *step = *first;
        *first++ = send;
    }
}

static uint64_t threads_for(const mg_device *device, uint64_t wanted)
{
    return mg_min(mg_round_up(mg_max(wanted, 1), device->warp), device->threads);
}

static bool plan_express(const mg_queue *queue, draft *op, const demand *need)
{
    const uint32_t seats = need->lanes;
    /* Of blocks that send, as many again may be there to receive. More could keep the senders of
     * other ranks off a shared GPU. */
    const uint64_t most = 2 * (uint64_t)queue->peers.terms.lanes;
    const bool packed = need->routes == 1U << MG_ROUTE_PACKED &&
                        seats * threads_for(queue->device, need->threads) <= most * MG_MAX_THREADS;
    const bool mapped = need->routes == 1U << MG_ROUTE_MAPPED && seats <= most;
    if (!(packed || mapped) || need->far || op->head->flags & MG_OP_BELLS ||
        seats > queue->device->seats)
        return false;
    put_sends_first(op);
    op->head->kernel = mapped         ? MG_KERNEL_MAPPED
                       : need->shapes ? MG_KERNEL_SHAPED
                                      : MG_KERNEL_PACKED;
    op->head->seats = (uint16_t)seats;
    memset(op->head->first_seats, 0, sizeof op->head->first_seats);
    for (uint32_t i = 0, seat = 0; i < op->head->count; seat += op->steps[i++].lanes) {
        op->steps[i].first_seat = (uint8_t)seat;
        op->head->first_seats[seat / 64] |= UINT64_C(1) << seat % 64;
    }
    return true;
}

/* No pair has more lanes than there are seats, so a seat has at most one lane of each. */
static void deal_lanes(const mg_queue *queue, draft *op, uint64_t wanted)
{
    const uint32_t seats = (uint32_t)mg_max(1, mg_min(wanted, queue->peers.terms.lanes));
    uint32_t seat = 0;
    op->head->seats = (uint16_t)seats;
    for (mg_step *step = op->steps; step < op->steps + op->head->count; step++) {
        step->first_seat = (uint8_t)seat;
        seat += step->lanes;
        seat -= seat >= seats ? seats : 0;
    }
}

/* Whether the operation only starts a send, a receive or both in that order, and waits for its
 * receive. Its peers are named, and all are far or none. */
static bool is_plain(const draft *op)
{
    const uint32_t count = op->head->count;
    const mg_step *first = op->steps, *last = first + count - 1;
    if (op->head->posts != count || count > 2 || first->far != last->far ||
        (count == 2 && (first->role == MG_RECV || last->role != MG_RECV)))
        return false;
    return last->role != MG_RECV || (last->peer != MG_ANY && last->actions & MG_WAIT);
}

static void find_rings(const mg_queue *queue, draft *op)
{
    for (mg_step *step = op->steps; step < op->steps + op->head->count; step++)
        step->post.ring = mg_node_ring(&queue->peers.node, step->channel, step->role != MG_RECV);
}

static uint32_t count_pipe_lanes(const mg_queue *queue, const demand *need, uint64_t bytes)
{
    return need->narrow ? mg_lanes_for(bytes, MG_FAR_LANE_BYTES, MG_FAR_LANES)
                        : mg_lanes_for(bytes, MG_LANE_BYTES, queue->peers.terms.pipe_lanes);
}

static void plan_led(const mg_queue *queue, draft *op, demand *need)
{
    const bool waits = op->head->flags & MG_OP_WAITS;
    const uint64_t largest = mg_max(need->largest_direct, waits ? queue->direct.largest : 0);
    const bool large = largest > MG_EAGER_BYTES;
    const bool plain = is_plain(op), near = plain && !need->far;
    need->narrow = plain && need->far && !queue->direct.count;
    const uint32_t pipe_lanes = waits && large ? count_pipe_lanes(queue, need, largest) : 1;
    deal_lanes(queue, op, mg_max(need->lanes, pipe_lanes));
    need->bytes += largest;
    need->threads = mg_max(need->threads, large ? largest / pipe_lanes / COPY_BYTES_PER_THREAD
                                                : (largest + PACKED_BYTES_PER_THREAD - 1) /
                                                      PACKED_BYTES_PER_THREAD);
    op->head->flags |= MG_OP_LED;
    if (near)
        find_rings(queue, op);
    if (near && !large) {
        op->head->kernel = need->threads <= queue->device->threads && !need->shapes
                               ? MG_KERNEL_SHORT
                               : MG_KERNEL_MEDIUM;
    } else if (plain && !large && queue->peers.net->gated) {
        op->head->kernel = MG_KERNEL_GATED;
    } else if (near && waits && op->head->count == 1 && !queue->direct.count && !need->shapes) {
        op->head->kernel = MG_KERNEL_LONG;
    } else {
        op->head->kernel = MG_KERNEL_LED;
    }
}

static void complete(const mg_queue *queue, mg_op_head *head, uint64_t threads, uint64_t bytes)
{
    head->engine = (mg_engine *)queue->engine.address;
    head->failures = mg_node_failures(&queue->peers.node);
    head->threads = (uint16_t)threads_for(queue->device, threads);
    head->linger_ns = LINGER_NS + mg_min(bytes, UINT64_C(1) << 40) * LINGER_NS_PER_BYTE;
    if (queue->timeout_ns)
        head->linger_ns = mg_min(head->linger_ns, queue->timeout_ns / 2);
}

static void plan(const mg_queue *queue, draft *op, bool stored)
{
    mg_op_head *head = op->head;
    demand need = survey(op);
    need.shapes |= stored;
    /* Any wait advances the direct calls in the end, but large ones deserve help from the start. */
    const bool timed = queue->settings.stats && head->flags & MG_OP_WAITS;
    if (timed || need.routes & 1U << MG_ROUTE_RING ||
        (head->flags & MG_OP_WAITS && queue->direct.large && !stored)) {
        plan_led(queue, op, &need);
    } else if (!plan_express(queue, op, &need)) {
        head->kernel = need.shapes ? MG_KERNEL_PLAN : MG_KERNEL_PAIRS;
        deal_lanes(queue, op, need.lanes);
    }
    if (timed)
        head->kernel = MG_KERNEL_TIMED;
    /* These have twice the registers for each thread. */
    if ((head->kernel == MG_KERNEL_LED || head->kernel == MG_KERNEL_PLAN || timed) &&
        head->seats > 1 && !need.narrow)
        need.threads = mg_min(need.threads, MG_MAX_THREADS / 2);
    complete(queue, head, need.threads, need.bytes);
}

static int hand_over(mg_queue *queue, const mg_op *op)
{
    mg_ledger_count(&queue->ledger.launches);
    return queue->device->ops->launch(queue->device, op);
}

static uint8_t steps_holding(size_t bytes)
{
    return (uint8_t)((bytes + sizeof(mg_step) - 1) / sizeof(mg_step));
}

static int carry_steps(mg_queue *queue, mg_op *op)
{
    op->head.plan = NULL;
    op->head.carried = (uint8_t)op->head.count;
    const int status = hand_over(queue, op);
    op->head.count = 0;
    return status;
}

int mg_launch(mg_queue *queue, mg_op *op)
{
    if (!op->head.count)
        return MPI_SUCCESS;
    plan(queue, &(draft){&op->head, op->steps}, false);
    return carry_steps(queue, op);
}

int mg_launch_check(mg_queue *queue, mg_op *op)
{
    if (!op->head.count)
        return MPI_SUCCESS;
    op->head = (mg_op_head){.engine = (mg_engine *)queue->engine.address,
                            .kernel = MG_KERNEL_CHECK,
                            .threads = (uint16_t)queue->device->warp,
                            .seats = 1,
                            .count = op->head.count};
    return carry_steps(queue, op);
}

mg_op_head mg_launch_plan(const mg_queue *queue, mg_step steps[], uint16_t count)
{
    mg_op_head head = {.count = count};
    if (count)
        plan(queue, &(draft){&head, steps}, true);
    return head;
}

mg_op_head mg_launch_plan_merge(const mg_queue *queue, uint64_t numbers)
{
    const mg_device *device = queue->device;
    const uint64_t threads = threads_for(device, mg_min(numbers, MERGE_THREADS));
    /* These blocks never wait, so they may fill a GPU. */
    const uint64_t most = device->blocks
                              ? device->blocks
                              : (uint64_t)device->identity.processors * MERGE_BLOCKS_ON_AN_SM;
    const uint64_t seats = mg_min((numbers + threads - 1) / threads, most);
    return (mg_op_head){.engine = (mg_engine *)queue->engine.address,
                        .kernel = MG_KERNEL_MERGE,
                        .threads = (uint16_t)threads,
                        .seats = (uint16_t)seats};
}

int mg_launch_stored(mg_queue *queue, const mg_op_head *head, char *const fields[], uint32_t count)
{
    if (!head->seats)
        return MPI_SUCCESS;
    mg_op op;
    op.head = *head;
    op.head.carried = steps_holding(count * sizeof *fields);
    memcpy(op.fields, fields, count * sizeof *fields);
    return hand_over(queue, &op);
}

int mg_launch_handoff(mg_queue *queue, mg_device *device, const mg_step *step, unsigned actions)
{
    mg_op op;
    op.head = (mg_op_head){.kernel = MG_KERNEL_HANDOFF, .seats = 1, .count = 1, .carried = 1};
    complete(queue, &op.head, 1, 0);
    op.steps[0] = *step;
    op.steps[0].actions = (uint8_t)actions;
    op.steps[0].first_seat = 0;
    mg_ledger_count(&queue->ledger.launches);
    return device->ops->launch(device, &op);
}

mg_op_head mg_launch_plan_resident(const mg_queue *queue, const mg_step steps[], uint16_t count)
{
    mg_op_head head = {.count = count};
    for (const mg_step *step = steps; step < steps + count; step++)
        head.seats = (uint16_t)mg_max(head.seats, step->lanes);
    complete(queue, &head, 1, 0);
    return head;
}

int mg_launch_team(mg_queue *queue, mg_op *op, uint64_t threads)
{
    complete(queue, &op->head, threads, op->team.piece * op->team.size);
    op->head.flags = MG_OP_WAITS;
    op->head.carried = steps_holding(sizeof op->team);
    return hand_over(queue, op);
}

int mg_launch_combination(mg_queue *queue, const mg_combination *job)
{
    enum { BYTES_PER_THREAD = 16 };
    mg_op op;
    op.head = mg_launch_plan_merge(queue, (job->bytes + BYTES_PER_THREAD - 1) / BYTES_PER_THREAD);
    op.head.kernel = MG_KERNEL_COMBINE;
    op.head.carried = steps_holding(sizeof *job);
    op.combination = *job;
    return hand_over(queue, &op);
}
