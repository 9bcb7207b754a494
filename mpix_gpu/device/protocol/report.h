/* What the leader tells the host: statuses, truncations, long waits and failures. */
#ifndef MG_PROTOCOL_REPORT_H
#define MG_PROTOCOL_REPORT_H

#include "device/protocol/matching.h"
#include "device/protocol/packet.h"

MG_FN const mg_transfer *mg_step_transfer(const mg_op *op, const mg_step *step)
{
    return &op->head.engine->transfers[step->post.transfer];
}

MG_FN bool mg_step_is_truncated(const mg_op *op, const mg_step *step)
{
    return step->route == MG_ROUTE_RING && mg_step_transfer(op, step)->length > step->bytes;
}

/* Once a direct receive has matched, its transfer knows better than the step. */
MG_FN int32_t mg_step_channel(const mg_op *op, const mg_step *step)
{
    return step->route == MG_ROUTE_RING ? mg_step_transfer(op, step)->channel : step->channel;
}

MG_FN int32_t mg_step_peer(const mg_op *op, const mg_step *step)
{
    if (step->peer != MG_ANY || mg_step_channel(op, step) == MG_ANY)
        return step->peer;
    const mg_channel *channel =
        mg_engine_channel(op->head.engine, (uint32_t)mg_step_channel(op, step));
    return channel->far ? (int32_t)mg_peek(&channel->port_in->rank) : channel->rank;
}

/* The peer's place among the far failures, or -1 if it is near or not known yet. */
MG_FN int32_t mg_step_far_number(const mg_op *op, const mg_step *step)
{
    mg_engine *engine = op->head.engine;
    const int32_t index = mg_step_channel(op, step);
    if (step->far && step->route != MG_ROUTE_RING)
        return index;
    if (index < (int32_t)engine->head.near_channels)
        return -1;
    return (int32_t)mg_peek(&mg_engine_channel(engine, (uint32_t)index)->port_in->number);
}

MG_FN bool mg_peer_has_failed(const mg_op *op, const mg_step *step)
{
    const int32_t index = mg_step_channel(op, step), number = mg_step_far_number(op, step);
    if (number >= 0)
        return mg_peek(&op->head.engine->head.far->failures[number]);
    return index != MG_ANY && mg_peek(&op->head.failures[index]);
}

MG_FN void mg_incident_write_strays(mg_incident *incident, const mg_engine *engine,
                                    const mg_transfer *receive)
{
    uint64_t count = 0;
    for (uint32_t index = receive ? engine->head.rolls[MG_UNMATCHED_MESSAGES].head : 0; index;
         index = engine->transfers[index].next)
        if (mg_fits(receive->channel, engine->transfers[index].channel) && !count++)
            mg_notify(&incident->stray_tag, (uint64_t)engine->transfers[index].tag);
    mg_notify(&incident->strays, count);
}

/* A direct call's step is only for the leader. */
MG_COLD void mg_incident_write(mg_incident *incident, const mg_op *op, const mg_step *step,
                               uint64_t waited_ns)
{
    const mg_engine *engine = op->head.engine;
    const mg_transfer *transfer = step->route == MG_ROUTE_RING ? mg_step_transfer(op, step) : NULL;
    mg_notify(&incident->peer, (uint64_t)mg_step_peer(op, step));
    mg_notify(&incident->tag, (uint64_t)(transfer ? transfer->tag : step->tag));
    mg_notify(&incident->role, step->role);
    mg_notify(&incident->route, step->route);
    mg_notify(&incident->length, transfer ? transfer->length : 0);
    mg_notify(&incident->capacity, step->bytes);
    mg_notify(&incident->waited_ns, waited_ns);
    mg_notify(&incident->number,
              transfer ? step->post.ordinal : mg_glance(&step->pair.mine->state) >> MG_STAGE_BITS);
    mg_notify(&incident->lanes, transfer ? 0 : (uintptr_t)step->pair.mine);
    mg_notify(&incident->store_full, transfer && mg_store_is_full(engine, MG_EAGER_BYTES));
    mg_incident_write_strays(incident, engine, step->role == MG_RECV ? transfer : NULL);
}

MG_COLD void mg_report_truncations(const mg_op *op)
{
    mg_report *report = op->head.engine->head.report;
    for (uint32_t i = 0; i < op->head.count; i++) {
        if (!mg_step_is_truncated(op, &op->steps[i]))
            continue;
        const uint64_t before = mg_peek(&report->truncations);
        if (!before)
            mg_incident_write(&report->truncation, op, &op->steps[i], 0);
        mg_publish(&report->truncations, before + 1);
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
        const mg_step *step = &mg_op_steps(op)[i];
        if (step->route != MG_ROUTE_RING || step->role != MG_RECV)
            continue;
        const mg_transfer *receive = mg_step_transfer(op, step);
        truncated |= mg_step_is_truncated(op, step);
        mg_report_status(step, mg_step_peer(op, step), receive->tag, receive->length);
    }
    if (mg_any(group, truncated) && mg_thread(group) == 0)
        mg_report_truncations(op);
}

/* Fails the queue, on account of this step unless it is null. The near peers are told before the
 * stream goes on and reuses the buffers that they may still take to be open. The host tells the far
 * ones. */
MG_COLD void mg_fail(const mg_op *op, const mg_step *step, enum mg_fault fault)
{
    mg_engine *engine = op->head.engine;
    mg_report *report = engine->head.report;
    if (mg_swap(&engine->head.failed, 1))
        return;
    if (step) {
        mg_incident_write(&report->failure, op, step, 0);
        mg_publish(&report->fault, fault);
    }
    for (uint32_t peer = 0; peer < engine->head.near_channels; peer++)
        mg_store_ordered(mg_engine_channel(engine, peer)->failure_out, 1);
}

#endif
