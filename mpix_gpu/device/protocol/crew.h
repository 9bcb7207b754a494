/* The blocks of one operation, and how long they wait.
 *
 * Blocks that spin keep other kernels off the GPU, perhaps the very kernel that they wait for. So
 * only one block, the leader, waits without limit. The others linger for a while and then leave
 * their lanes to it, and no block depends on another being resident. The leader is block 0 of a led
 * operation; otherwise it is the first block that has waited long, and most operations need none.
 */
#ifndef MG_PROTOCOL_CREW_H
#define MG_PROTOCOL_CREW_H

#include "device/protocol/report.h"

/* From here on a wait is long: it is worth a leader, and a look at host memory. */
#define MG_LONG_WAIT_NS 500000U

typedef struct mg_patience {
    uint64_t since; /* thread 0's; 0 until the first look at the clock */
    uint32_t polls;
    bool stalled; /* thread 0's */
} mg_patience;

enum mg_verdict { MG_VERDICT_STAY, MG_VERDICT_LEAD, MG_VERDICT_LEAVE, MG_VERDICT_FAIL };

MG_COLD enum mg_verdict mg_crew_judge(const mg_op *op, uint32_t seat, const uint64_t *orphans,
                                      bool leads, uint64_t waited, bool newly_stalled)
{
    mg_engine *engine = op->head.engine;
    mg_report *report = engine->head.report;
    if (mg_peek(&engine->head.failed))
        return MG_VERDICT_FAIL;
    if (waited < MG_LONG_WAIT_NS)
        return MG_VERDICT_STAY;
    if (!leads) {
        if (!(op->head.flags & MG_OP_LED) && !mg_swap(&engine->crew.heir, 1))
            return MG_VERDICT_LEAD;
        return waited > op->head.linger_ns ? MG_VERDICT_LEAVE : MG_VERDICT_STAY;
    }
    const bool timed_out = engine->head.timeout_ns && waited > engine->head.timeout_ns;
    if (timed_out)
        mg_report_waiting(&report->timeout, &report->timeouts, op, seat, orphans);
    else if (newly_stalled)
        mg_report_waiting(&report->stall, &report->stalls, op, seat, orphans);
    if (!timed_out && !mg_peek(&report->abort))
        return MG_VERDICT_STAY;
    mg_notify(&engine->head.failed, 1);
    return MG_VERDICT_FAIL;
}

/* Called after each pass in which none of the block's lanes moved. */
MG_FN enum mg_verdict mg_crew_idle(mg_group group, const mg_op *op, mg_patience *patience,
                                   bool leads)
{
    mg_relax(patience->polls++);
    if (patience->polls % MG_PATIENT_POLLS)
        return MG_VERDICT_STAY;
    enum mg_verdict verdict = MG_VERDICT_STAY;
    if (mg_thread(group) == 0) {
        const uint64_t now = mg_now();
        if (!patience->since || now < patience->since)
            patience->since = now;
        const uint64_t waited = now - patience->since;
        const bool stalls = leads && !patience->stalled && waited > op->head.engine->head.stall_ns;
        verdict =
            mg_crew_judge(op, mg_seat(group), mg_shared(group)->orphans, leads, waited, stalls);
        patience->stalled |= stalls && waited >= MG_LONG_WAIT_NS;
    }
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
