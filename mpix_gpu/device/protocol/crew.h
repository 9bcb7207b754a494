/* The blocks of one operation, and how long they wait.
 *
 * Blocks that spin keep other kernels off the GPU, perhaps the very kernel that they wait for. So
 * only one block, the leader, waits without limit. The others linger for a while and then leave
 * their lanes to it, and no block depends on another being resident. The leader is block 0 of a led
 * operation; otherwise it is the first block that has waited long, and most operations need none.
 */
#ifndef MG_PROTOCOL_CREW_H
#define MG_PROTOCOL_CREW_H

#include "device/protocol/pair.h"

/* From here on a wait is long: it is worth a leader, and a look at host memory. */
#define MG_LONG_WAIT_NS 500000U

typedef struct mg_patience {
    uint64_t since; /* thread 0's; 0 until the first look at the clock */
    uint32_t polls;
} mg_patience;

enum mg_verdict { MG_VERDICT_STAY, MG_VERDICT_LEAD, MG_VERDICT_LEAVE, MG_VERDICT_FAIL };

/* Among the lanes of the leader's own seat and of those that it has adopted. */
MG_FN bool mg_step_is_pending(const mg_op *op, const mg_step *step, uint32_t own_seat,
                              const uint64_t *orphans)
{
    if (step->route == MG_ROUTE_RING)
        return mg_step_transfer(op, step)->pending;
    for (uint32_t lane = 0; lane < step->lanes; lane++) {
        const uint32_t seat = (step->first_seat + lane) % op->head.seats;
        if ((seat == own_seat || orphans[seat / 64] >> seat % 64 & 1) &&
            mg_state_stage(step->pair.mine[lane].state) != MG_STAGE_IDLE)
            return true;
    }
    return false;
}

/* A stream that waits for a bell takes no direct messages, and this step needs it to. */
MG_FN void mg_rouse_peer(const mg_op *op, const mg_step *step)
{
    if (step->route != MG_ROUTE_RING ||
        (step->role == MG_RECV && !mg_step_transfer(op, step)->length))
        return;
    uint64_t *bells =
        mg_engine_channel(op->head.engine, (uint32_t)mg_step_channel(op, step))->bells_out;
    for (uint64_t i = 0, used = bells ? mg_peek(&bells[MG_BELLS]) : 0; i < used; i++)
        mg_notify(&bells[i], MG_BELL_RUNG);
}

/* On a long wait for a step. `forsaken` is one whose peer has failed, or null. */
MG_FN enum mg_verdict mg_leader_rule(const mg_op *op, const mg_step *awaited,
                                     const mg_step *forsaken, uint64_t waited)
{
    const mg_engine_head *head = &op->head.engine->head;
    const uint64_t aborts = mg_peek(&head->report->abort), asked = mg_peek(&head->report->asked);
    if (aborts) {
        mg_fail(op, NULL, MG_FAULT_NONE);
    } else if (forsaken) {
        mg_fail(op, forsaken, MG_FAULT_PEER);
    } else if (asked == MG_ASK_WAIT_OR_TIME_OUT && waited > head->timeout_ns) {
        mg_fail(op, awaited, MG_FAULT_TIMEOUT);
    } else if (asked) {
        mg_incident_write(&head->report->waiting, op, awaited, waited);
        mg_publish(&head->report->asked, 0);
    }
    return mg_peek(&head->failed) ? MG_VERDICT_FAIL : MG_VERDICT_STAY;
}

MG_FN enum mg_verdict mg_leader_judge(const mg_op *op, uint32_t seat, const uint64_t *orphans,
                                      uint64_t waited)
{
    const mg_step *steps = mg_op_steps(op), *awaited = NULL, *forsaken = NULL;
    for (const mg_step *step = steps; step < steps + op->head.count; step++) {
        if (!mg_step_is_pending(op, step, seat, orphans))
            continue;
        awaited = awaited ? awaited : step;
        if (mg_peer_has_failed(op, step))
            forsaken = step;
        mg_rouse_peer(op, step);
    }
    awaited = awaited ? awaited : steps;
    mg_far_find_channels(op->head.engine);
    return mg_leader_rule(op, awaited, forsaken, waited);
}

MG_COLD enum mg_verdict mg_crew_judge(const mg_op *op, uint32_t seat, const uint64_t *orphans,
                                      bool leads, uint64_t waited)
{
    mg_engine *engine = op->head.engine;
    if (mg_peek(&engine->head.failed))
        return MG_VERDICT_FAIL;
    if (waited < MG_LONG_WAIT_NS)
        return MG_VERDICT_STAY;
    if (leads)
        return mg_leader_judge(op, seat, orphans, waited);
    if (!(op->head.flags & MG_OP_LED) && !mg_swap(&engine->crew.heir, 1))
        return MG_VERDICT_LEAD;
    return waited > op->head.linger_ns ? MG_VERDICT_LEAVE : MG_VERDICT_STAY;
}

/* After a fruitless poll: whether it is time for a look at the clock. */
MG_FN bool mg_patience_is_due(mg_patience *patience)
{
    mg_relax(patience->polls++);
    return patience->polls % MG_PATIENT_POLLS == 0;
}

MG_FN uint64_t mg_patience_waited(mg_patience *patience)
{
    const uint64_t now = mg_now();
    if (!patience->since || now < patience->since)
        patience->since = now;
    return now - patience->since;
}

/* Called after each pass in which none of the block's lanes moved. */
MG_FN enum mg_verdict mg_crew_idle(mg_group group, const mg_op *op, mg_patience *patience,
                                   bool leads)
{
    if (!mg_patience_is_due(patience))
        return MG_VERDICT_STAY;
    enum mg_verdict verdict = MG_VERDICT_STAY;
    if (mg_thread(group) == 0)
        verdict = mg_crew_judge(op, mg_seat(group), mg_shared(group)->orphans, leads,
                                mg_patience_waited(patience));
    return (enum mg_verdict)mg_broadcast(group, verdict);
}

/* The leader adopts the seats that were left. Returns whether it is the only block still there. */
MG_FN bool mg_crew_survey(mg_group group, const mg_op *op)
{
    const mg_crew *crew = &op->head.engine->crew;
    bool alone = false;
    mg_sync(group);
    if (mg_thread(group) == 0) {
        /* In this order: a block marks its seat before it counts as gone. */
        alone = mg_acquire32(&crew->gone) % MG_DISMISSED + 1 == op->head.seats;
        for (uint32_t i = 0; i < MG_MAX_SEATS / 64; i++)
            mg_shared(group)->orphans[i] = mg_acquire(&crew->orphans[i]);
    }
    return mg_any(group, alone);
}

/* For a block that has finished in an operation whose leader, if it has one, leaves last. */
MG_FN void mg_crew_slip_out(mg_group group, const mg_op *op)
{
    if (op->head.seats > 1 && op->head.flags & MG_OP_WAITS && mg_thread(group) == 0)
        mg_count_to(&op->head.engine->crew.gone, op->head.seats - 1U);
}

/* The leader of a led operation needs no more help. */
MG_FN void mg_crew_dismiss(mg_group group, const mg_op *op)
{
    if (op->head.seats > 1 && mg_thread(group) == 0)
        mg_add(&op->head.engine->crew.gone, MG_DISMISSED);
}

/* The last block to leave tidies up for the next operation. */
MG_FN void mg_crew_leave(mg_group group, const mg_op *op, bool orphans_seat)
{
    mg_crew *crew = &op->head.engine->crew;
    const uint32_t seat = mg_seat(group), last = op->head.seats - 1U;
    if (last == 0 || mg_thread(group) != 0)
        return;
    if (orphans_seat)
        mg_set_bits(&crew->orphans[seat / 64], (uint64_t)1 << seat % 64);
    if (mg_add(&crew->gone, 1) % MG_DISMISSED != last)
        return;
    mg_notify(&crew->heir, 0);
    mg_count_to(&crew->gone, 0);
    for (uint32_t i = 0; i < MG_MAX_SEATS / 64; i++)
        mg_notify(&crew->orphans[i], 0);
}

#endif
