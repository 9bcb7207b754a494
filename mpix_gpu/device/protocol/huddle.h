/* A team's collective, as each of its blocks runs it. A long wait follows the rules of crew.h. */
#ifndef MG_PROTOCOL_HUDDLE_H
#define MG_PROTOCOL_HUDDLE_H

#include "device/protocol/crew.h"
#include "device/protocol/loan.h"
#include "device/protocol/ring.h"
#include "device/protocol/tiny.h"

MG_FN bool mg_huddle_is_small(const mg_op *op)
{
    return op->head.kernel == MG_KERNEL_ONESHOT || op->head.kernel == MG_KERNEL_TINY;
}

MG_COLD unsigned mg_huddle_advance(mg_group group, const mg_op *op, uint32_t seat)
{
    const unsigned found = mg_huddle_is_small(op) ? mg_oneshot_advance(group, op, false, 1)
                           : op->head.kernel == MG_KERNEL_LOAN
                               ? mg_loan_advance(group, op, seat, false, 1)
                               : mg_bulk_advance_cold(group, op, seat, false, 1);
    mg_sync(group);
    return found;
}

/* On the members that one of the leader's lanes has not heard from. */
MG_COLD enum mg_verdict mg_huddle_judge(const mg_op *op, uint32_t seat, uint64_t waited)
{
    const mg_team *team = &op->team;
    const bool small = mg_huddle_is_small(op);
    const uint32_t lane = small ? (uint32_t)MG_ONESHOT_LANE : seat;
    uint32_t awaited = team->rank;
    bool forsaken = false;
    if (waited < MG_LONG_WAIT_NS)
        return mg_peek(&op->head.engine->head.failed) ? MG_VERDICT_FAIL : MG_VERDICT_STAY;
    for (uint32_t member = team->size; member-- && !forsaken;) {
        /* In this order: a member may fail after it has been heard. */
        const bool failed = mg_acquire(&op->head.failures[member]);
        if (small ? mg_oneshot_has_heard(team, member) : mg_bulk_has_heard(team, lane, member))
            continue;
        awaited = member;
        forsaken = failed;
    }
    const mg_step step = mg_team_step(op, lane, awaited);
    mg_far_find_channels(op->head.engine);
    return mg_leader_rule(op, &step, forsaken ? &step : NULL, waited);
}

/* Like any long wait, it advances the queue's direct calls: a member may need one to get here. */
MG_FN void mg_huddle_lead(mg_group group, const mg_op *op)
{
    mg_engine *engine = op->head.engine;
    const uint64_t *orphans = mg_shared(group)->orphans;
    mg_patience patience = {0, 0};
    for (bool large = false;;) {
        const bool alone = op->head.seats == 1 || mg_crew_survey(group, op);
        uint32_t pending = mg_seat(group);
        unsigned found = mg_huddle_advance(group, op, pending);
        for (uint32_t seat = 0; op->head.seats > 1 && seat < op->head.seats; seat++) {
            const unsigned news =
                orphans[seat / 64] >> seat % 64 & 1 ? mg_huddle_advance(group, op, seat) : 0;
            pending = news & MG_PENDING ? seat : pending;
            found |= news;
        }
        if (alone && !(found & MG_PENDING))
            break;
        const unsigned pipes = large ? mg_pipes_advance(group, engine, 0, 1) : 0;
        const unsigned rings = mg_rings_advance(group, engine);
        large = rings & MG_PENDING;
        if (found & MG_MOVED || !(found & MG_PENDING))
            patience.since = 0;
        if ((found | pipes | rings) & MG_MOVED)
            patience.polls %= MG_PATIENT_POLLS;
        if (!mg_patience_is_due(&patience))
            continue;
        const enum mg_verdict verdict =
            mg_thread(group) == 0 ? mg_huddle_judge(op, pending, mg_patience_waited(&patience))
                                  : MG_VERDICT_STAY;
        if (mg_broadcast(group, verdict) == MG_VERDICT_FAIL)
            return;
    }
    mg_crew_leave(group, op, false);
}

MG_COLD void mg_huddle_wait_long(mg_group group, const mg_op *op)
{
    mg_patience patience = {0, 0};
    enum mg_verdict verdict = op->head.seats == 1 ? MG_VERDICT_LEAD : MG_VERDICT_STAY;
    mg_tasks_init(group);
    while (verdict == MG_VERDICT_STAY) {
        const unsigned found = mg_huddle_advance(group, op, mg_seat(group));
        if (!(found & MG_PENDING)) {
            mg_crew_leave(group, op, false);
            return;
        }
        if (found & MG_MOVED) {
            patience.since = 0;
            patience.polls = 0;
        }
        verdict = mg_crew_idle(group, op, &patience, false);
    }
    if (verdict == MG_VERDICT_LEAVE)
        mg_crew_leave(group, op, true);
    if (verdict == MG_VERDICT_LEAD)
        mg_huddle_lead(group, op);
}

MG_FN unsigned mg_huddle_begin(mg_group group, const mg_op *op, enum mg_kernel kernel)
{
    if (kernel == MG_KERNEL_TINY)
        return mg_tiny(group, op) ? 0 : (unsigned)MG_PENDING;
    mg_await_stream(op);
    return kernel == MG_KERNEL_ONESHOT ? mg_oneshot_advance(group, op, true, MG_QUICK_POLLS)
           : kernel == MG_KERNEL_LOAN
               ? mg_loan_advance(group, op, mg_seat(group), true, MG_QUICK_POLLS)
               : mg_bulk_advance(group, op, mg_seat(group), true, MG_QUICK_POLLS);
}

MG_FN void mg_run_huddle(mg_group group, const mg_op *op, enum mg_kernel kernel)
{
    const unsigned found = mg_huddle_begin(group, op, kernel);
    if (MG_RARELY(found & MG_PENDING))
        mg_huddle_wait_long(group, op);
    else
        mg_crew_slip_out(group, op);
}

#endif
