/* MPIX_GPU_STATS. The stream keeps the figures, so those of graphs and wildcards are right too.
 * Only the leader runs this. */
#ifndef MG_PROTOCOL_TRAFFIC_H
#define MG_PROTOCOL_TRAFFIC_H

#include "device/protocol/report.h"

MG_FN uint64_t mg_traffic_place(const mg_op *op, const mg_step *step)
{
    const mg_engine_head *head = &op->head.engine->head;
    const int32_t channel = mg_step_channel(op, step), number = mg_step_far_number(op, step);
    return channel == MG_ANY ? head->wildcard_traffic
           : number >= 0     ? head->near_channels + (uint64_t)number
                             : (uint64_t)channel;
}

/* Adds the time since `before` once to each peer that is still waited for. Returns the time. */
MG_FN uint64_t mg_traffic_time(mg_group group, const mg_op *op, uint64_t before)
{
    const uint64_t now = mg_broadcast(group, mg_now());
    for (uint32_t i = mg_thread(group); before && now > before && i < op->head.count;
         i += mg_threads(group)) {
        const mg_step *step = &mg_op_steps(op)[i];
        const bool pending =
            step->route == MG_ROUTE_RING
                ? mg_step_transfer(op, step)->pending != 0
                : mg_state_stage(mg_glance(&step->pair.mine->state)) != MG_STAGE_IDLE;
        mg_traffic *traffic = &op->head.engine->head.traffic[mg_traffic_place(op, step)];
        if (pending && mg_swap(&traffic->timed_at, now) != now)
            traffic->waited_ns += now - before;
    }
    mg_sync(group);
    return now;
}

MG_FN void mg_traffic_show(const mg_engine_head *head, uint64_t place, int32_t rank)
{
    const mg_traffic traffic = head->traffic[place];
    mg_traffic *shown = &head->shown_traffic[place];
    mg_notify(&shown->rank, (uint64_t)rank);
    mg_notify(&shown->waited_ns, traffic.waited_ns);
    for (uint32_t way = 0; way < 2; way++) {
        mg_notify(&shown->messages[way], traffic.messages[way]);
        mg_notify(&shown->bytes[way], traffic.bytes[way]);
    }
}

/* At the end of a wait. The messages of one that has failed do not count, but its time does. */
MG_FN void mg_traffic_count(mg_group group, const mg_op *op)
{
    const mg_engine_head *head = &op->head.engine->head;
    const bool failed = mg_any(group, mg_peek(&head->failed));
    for (uint32_t i = 0; mg_thread(group) == 0 && i < op->head.count; i++) {
        const mg_step *step = &mg_op_steps(op)[i];
        const bool receives = step->role == MG_RECV, direct = step->route == MG_ROUTE_RING;
        const uint64_t place = mg_traffic_place(op, step);
        if (!failed) {
            head->traffic[place].messages[receives]++;
            head->traffic[place].bytes[receives] +=
                direct && receives ? mg_min(mg_step_transfer(op, step)->length, step->bytes)
                                   : step->bytes;
        }
        mg_traffic_show(head, place, mg_step_peer(op, step));
        if (step->peer == MG_ANY)
            mg_traffic_show(head, head->wildcard_traffic, MG_ANY);
    }
}

#endif
