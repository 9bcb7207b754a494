/* What the leader tells the host: statuses, truncations, stalls and timeouts. */
#ifndef MG_PROTOCOL_REPORT_H
#define MG_PROTOCOL_REPORT_H

#include "device/protocol/matching.h"
#include "device/protocol/pair.h"

MG_FN const mg_transfer *mg_step_transfer(const mg_op *op, const mg_step *step)
{
    return &op->head.engine->transfers[step->post.transfer];
}

MG_FN bool mg_step_is_truncated(const mg_op *op, const mg_step *step)
{
    return step->route == MG_ROUTE_RING && mg_step_transfer(op, step)->length > step->bytes;
}

MG_FN void mg_incident_write(mg_incident *incident, uint64_t *count, const mg_op *op,
                             const mg_step *step)
{
    const mg_transfer *transfer = step->route == MG_ROUTE_RING ? mg_step_transfer(op, step) : NULL;
    mg_notify(&incident->peer, (uint64_t)(transfer ? transfer->peer : step->peer));
    mg_notify(&incident->tag, (uint64_t)(transfer ? transfer->tag : step->tag));
    mg_notify(&incident->role, step->role);
    mg_notify(&incident->route, step->route);
    mg_notify(&incident->length, transfer ? transfer->length : 0);
    mg_notify(&incident->capacity, step->bytes);
    mg_notify(&incident->store_full, mg_store_is_full(op->head.engine, MG_EAGER_BYTES));
    mg_publish(count, mg_peek(count) + 1);
}

MG_COLD void mg_report_truncations(const mg_op *op)
{
    mg_report *report = op->head.engine->head.report;
    for (uint32_t i = 0; i < op->head.count; i++) {
        if (!mg_step_is_truncated(op, &op->steps[i]))
            continue;
        const uint64_t before = mg_peek(&report->truncations);
        if (before)
            mg_notify(&report->truncations, before + 1);
        else
            mg_incident_write(&report->truncation, &report->truncations, op, &op->steps[i]);
    }
}

MG_FN void mg_report_status(const mg_step *step, int32_t source, int32_t tag, uint64_t length)
{
    if (MG_RARELY(step->post.delivered))
        *step->post.delivered = mg_min(length, step->bytes);
    if (step->post.record)
        mg_note_put(mg_window_flat(step->post.record, step->post.ticket),
                    mg_join((uint32_t)source, (uint32_t)tag), length, step->bytes);
}

/* For an operation whose direct calls are all complete. */
MG_FN void mg_report_statuses(mg_group group, const mg_op *op)
{
    bool truncated = false;
    for (uint32_t i = mg_thread(group); i < op->head.count; i += mg_threads(group)) {
        const mg_step *step = &op->steps[i];
        if (step->route != MG_ROUTE_RING || step->role != MG_RECV)
            continue;
        const mg_transfer *receive = mg_step_transfer(op, step);
        truncated |= mg_step_is_truncated(op, step);
        mg_report_status(step, receive->peer, receive->tag, receive->length);
    }
    if (mg_any(group, truncated) && mg_thread(group) == 0)
        mg_report_truncations(op);
}

MG_FN bool mg_step_is_pending(const mg_op *op, const mg_step *step, uint32_t seat)
{
    if (step->route == MG_ROUTE_RING)
        return mg_step_transfer(op, step)->pending;
    const uint32_t lane = mg_seat_lane(op, step, seat);
    return lane < step->lanes && mg_state_stage(step->pair.mine[lane].state) != MG_STAGE_IDLE;
}

/* Names a request that the operation still waits for, among the lanes of this seat and those that
 * it has adopted. */
MG_COLD void mg_report_waiting(mg_incident *incident, uint64_t *count, const mg_op *op,
                               uint32_t own_seat, const uint64_t *orphans)
{
    for (uint32_t i = 0; i < op->head.count; i++)
        for (uint32_t seat = 0; seat < op->head.seats; seat++)
            if ((seat == own_seat || orphans[seat / 64] >> seat % 64 & 1) &&
                mg_step_is_pending(op, &op->steps[i], seat)) {
                mg_incident_write(incident, count, op, &op->steps[i]);
                return;
            }
    mg_incident_write(incident, count, op, &op->steps[0]);
}

#endif
