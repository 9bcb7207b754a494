/* One operation, as each of its blocks runs it. */
#ifndef MG_PROTOCOL_RUN_H
#define MG_PROTOCOL_RUN_H

#include "device/protocol/combine.h"
#include "device/protocol/crew.h"
#include "device/protocol/express.h"
#include "device/protocol/gated.h"
#include "device/protocol/handoff.h"
#include "device/protocol/huddle.h"
#include "device/protocol/merge.h"
#include "device/protocol/ready.h"
#include "device/protocol/short.h"
#include "device/protocol/traffic.h"

enum { MG_PASSES_PER_SURVEY = 32 };

/* The paths that are not urgent share one copy of the code. */
MG_COLD unsigned mg_pairs_advance_cold(mg_group group, const mg_op *op, uint32_t seat,
                                       bool first_pass)
{
    return mg_pairs_advance(group, op, seat, first_pass, true);
}

MG_FN bool mg_transfers_pending(mg_group group, const mg_op *op)
{
    bool pending = false;
    for (uint32_t i = mg_thread(group); i < op->head.count; i += mg_threads(group))
        if (!op->head.plan && op->steps[i].route == MG_ROUTE_RING)
            pending |= mg_step_transfer(op, &op->steps[i])->pending != 0;
    return mg_any(group, pending);
}

MG_COLD unsigned mg_orphans_advance(mg_group group, const mg_op *op, bool pipes)
{
    unsigned found = 0;
    for (uint32_t seat = 0; seat < op->head.seats; seat++) {
        if (!(mg_shared(group)->orphans[seat / 64] >> seat % 64 & 1))
            continue;
        if (op->head.flags & MG_OP_PAIRS)
            found |= mg_pairs_advance_cold(group, op, seat, false);
        if (pipes)
            found |= mg_pipes_advance(group, op->head.engine, seat, op->head.seats);
    }
    return found;
}

/* The leader waits for the whole operation, and meanwhile advances all of the queue's direct calls.
 * In a `led` operation the other blocks serve their share of the pipes. `timed` is a constant. */
MG_FN void mg_lead(mg_group group, const mg_op *op, bool led, bool timed)
{
    mg_engine *engine = op->head.engine;
    const bool pairs = op->head.flags & MG_OP_PAIRS, company = op->head.seats > 1;
    bool alone = !company, adopts = false, dismissed = !led;
    bool large = op->head.posts && op->steps[0].far; /* an invited send has work at once */
    mg_patience patience = {0, 0};
    if (mg_thread(group) == 0)
        memset(mg_shared(group)->orphans, 0, sizeof mg_shared(group)->orphans);
    uint64_t timed_at = 0;

    for (uint32_t pass = 1;; pass++) {
        if (timed)
            timed_at = mg_traffic_time(group, op, timed_at);
        unsigned found = pairs ? mg_pairs_advance_cold(group, op, mg_seat(group), false) : 0;
        const bool own_done = !mg_transfers_pending(group, op) && !(found & MG_PENDING);
        if (own_done && !dismissed)
            mg_crew_dismiss(group, op);
        dismissed |= own_done;
        if (own_done && !pairs)
            break;

        if (!alone && (own_done || pass % MG_PASSES_PER_SURVEY == 0)) {
            alone = mg_crew_survey(group, op);
            for (uint32_t i = 0; i < MG_MAX_SEATS / 64; i++)
                adopts |= mg_shared(group)->orphans[i] != 0;
        }
        if (adopts)
            found |= mg_orphans_advance(group, op, led && large);
        if (own_done && alone && !(found & MG_PENDING))
            break;

        if (large)
            found |= mg_pipes_advance(group, engine, 0, led ? op->head.seats : 1);
        const unsigned rings = mg_rings_advance(group, engine);
        large = rings & MG_PENDING;

        if (found & MG_MOVED)
            patience.since = 0;
        if ((found | rings) & MG_MOVED)
            patience.polls %= MG_PATIENT_POLLS;
        if (mg_crew_idle(group, op, &patience, true) == MG_VERDICT_FAIL)
            return;
    }
    mg_report_statuses(group, op);
    mg_crew_leave(group, op, false);
}

/* Any other block. Returns whether it has become the leader. */
MG_FN bool mg_help(mg_group group, const mg_op *op, bool led)
{
    mg_engine *engine = op->head.engine;
    const bool pairs = op->head.flags & MG_OP_PAIRS;
    mg_patience patience = {0, 0};
    for (;;) {
        const bool needed =
            led && mg_thread(group) == 0 && mg_peek32(&engine->crew.gone) < MG_DISMISSED;
        unsigned found = pairs ? mg_pairs_advance_cold(group, op, mg_seat(group), false) : 0;
        if (led)
            found |= mg_pipes_advance(group, engine, mg_seat(group), op->head.seats);
        if (!mg_any(group, needed) && !(found & MG_PENDING)) {
            /* A leader that still waits for other seats' pairs needs this seat's pipes. */
            mg_crew_leave(group, op, led && pairs);
            return false;
        }
        if (found & MG_MOVED) {
            patience.since = 0;
            patience.polls = 0;
            continue;
        }
        const enum mg_verdict verdict = mg_crew_idle(group, op, &patience, false);
        if (verdict == MG_VERDICT_LEAVE)
            mg_crew_leave(group, op, true);
        if (verdict != MG_VERDICT_STAY)
            return verdict == MG_VERDICT_LEAD;
    }
}

/* For a block of an operation without a leader, when its peer has not answered quickly. */
MG_COLD void mg_wait_long(mg_group group, const mg_op *op)
{
    mg_tasks_init(group);
    if (mg_any(group, mg_peek(&op->head.engine->head.failed)))
        return;
    if (op->head.seats == 1 || mg_help(group, op, false))
        mg_lead(group, op, false, false);
}

MG_FN void mg_run_express(mg_group group, const mg_op *op, enum mg_kernel kernel)
{
    if (MG_RARELY(!mg_express(group, op, kernel)))
        mg_wait_long(group, op);
    else
        mg_crew_slip_out(group, op);
}

MG_FN void mg_run_pairs(mg_group group, const mg_op *op, bool shapes)
{
    mg_tasks_init(group);
    mg_await_stream(op);
    for (uint32_t polls = 0;
         mg_pairs_advance(group, op, mg_seat(group), polls == 0, shapes) & MG_PENDING; polls++) {
        if (polls == MG_QUICK_POLLS) {
            mg_wait_long(group, op);
            return;
        }
        mg_relax(polls);
    }
    if (op->head.flags & MG_OP_BELLS)
        mg_pairs_ring(group, op);
    mg_crew_slip_out(group, op);
}

/* The steps before `first` have been posted the short way. */
MG_FN void mg_run_led_from(mg_group group, const mg_op *op, uint32_t first, bool timed)
{
    mg_engine *engine = op->head.engine;
    const bool leads = mg_seat(group) == 0;
    if (mg_thread(group) == 0)
        mg_shared(group)->task_count = 0;
    if (mg_any(group, mg_peek(&engine->head.failed)))
        return;

    bool complete =
        op->head.seats == 1 && op->head.posts == op->head.count && first < op->head.posts;
    for (uint32_t i = first; leads && i < op->head.posts; i++) {
        if (op->steps[i].role == MG_RECV) {
            mg_post_receive(group, engine, &op->steps[i]);
            complete = false;
        } else {
            complete &= mg_post_send(group, engine, &op->steps[i]);
        }
    }
    if (complete || !(op->head.flags & MG_OP_WAITS))
        return;
    if (op->head.flags & MG_OP_PAIRS)
        mg_pairs_advance_cold(group, op, mg_seat(group), true);
    if (leads)
        mg_lead(group, op, true, timed);
    else
        mg_help(group, op, true);
}

MG_FN void mg_run_led(mg_group group, const mg_op *op, bool timed)
{
    mg_await_stream(op);
    /* In a queue that has failed nothing is posted, so there is no transfer to look at. */
    const bool counts =
        timed && mg_seat(group) == 0 && !mg_any(group, mg_peek(&op->head.engine->head.failed));
    mg_run_led_from(group, op, 0, timed);
    if (counts)
        mg_traffic_count(group, op);
}

MG_COLD void mg_run_led_cold(mg_group group, const mg_op *op, uint32_t first)
{
    mg_run_led_from(group, op, first, false);
}

/* The short kernel has a thread for each packet and no shape, which makes for much less code. */
MG_FN void mg_run_short(mg_group group, const mg_op *op, enum mg_kernel kernel)
{
    const bool gated = kernel == MG_KERNEL_GATED;
    const uint32_t depth = kernel == MG_KERNEL_SHORT ? 1 : (uint32_t)MG_PACKET_DEPTH;
    const bool sends = op->steps[0].role != MG_RECV, receives = op->head.count > sends;
    const mg_step *send = &op->steps[0], *receive = &op->steps[sends];
    mg_await_stream(op);
    uint32_t done = 0;
    if (sends)
        done += gated ? mg_gated_send(group, op, send)
                      : mg_short_send(group, op, send, depth, false) == MG_COMPLETE;
    if (receives && done == sends)
        done += gated ? mg_gated_receive(group, op, receive)
                      : mg_short_receive(group, op, receive, depth, false) == MG_COMPLETE;
    if (MG_RARELY(done < op->head.count))
        mg_run_led_cold(group, op, done);
}

/* There is a block for each lane that the message can have, so one that has finished its own is not
 * needed again. */
MG_FN void mg_run_long(mg_group group, const mg_op *op)
{
    const mg_step *step = &op->steps[0];
    const bool leads = mg_seat(group) == 0;
    mg_tasks_init(group);
    mg_await_stream(op);
    const enum mg_outcome outcome =
        !leads                  ? MG_IN_PIPE
        : step->role == MG_RECV ? mg_short_receive(group, op, step, MG_PACKET_DEPTH / 2, true)
                                : mg_short_send(group, op, step, 1, true);
    if (MG_RARELY(outcome == MG_DECLINED ||
                  (outcome == MG_IN_PIPE && !(mg_short_lane(group, op, step) &&
                                              (!leads || mg_short_finish(group, op, step)))))) {
        mg_run_led_cold(group, op, outcome != MG_DECLINED);
        return;
    }
    if (leads)
        mg_crew_dismiss(group, op);
    mg_crew_leave(group, op, false);
}

MG_FN void mg_run(mg_group group, const mg_op *op, enum mg_kernel kernel)
{
    if (kernel == MG_KERNEL_PACKED || kernel == MG_KERNEL_SHAPED || kernel == MG_KERNEL_MAPPED)
        mg_run_express(group, op, kernel);
    else if (kernel == MG_KERNEL_SHORT || kernel == MG_KERNEL_MEDIUM || kernel == MG_KERNEL_GATED)
        mg_run_short(group, op, kernel);
    else if (kernel == MG_KERNEL_LONG)
        mg_run_long(group, op);
    else if (kernel == MG_KERNEL_PAIRS || kernel == MG_KERNEL_PLAN)
        mg_run_pairs(group, op, kernel == MG_KERNEL_PLAN);
    else if (kernel == MG_KERNEL_MERGE)
        mg_run_merge(group, op);
    else if (kernel == MG_KERNEL_CHECK)
        mg_run_check(group, op);
    else if (kernel >= MG_KERNEL_ONESHOT && kernel <= MG_KERNEL_LOAN)
        mg_run_huddle(group, op, kernel);
    else if (kernel == MG_KERNEL_COMBINE)
        mg_run_combine(group, op);
    else if (kernel == MG_KERNEL_HANDOFF)
        mg_run_handoff(group, op);
    else
        mg_run_led(group, op, kernel == MG_KERNEL_TIMED);
}

#endif
