/* MPIX_GPU_STATS. The stream keeps the figures, so those of graphs and wildcards are right too.
 * Only the leader runs this. */
#pragma once

#include "kernel/p2p/status.h"

MG_FN uint64_t mg_traffic_index(const mg_launch *launch, const mg_step *step)
{
    const mg_device_state_head *head = &launch->head.dev->head;
    const int32_t channel = mg_step_channel(launch, step),
                  number = mg_step_net_number(launch, step);
    return channel == MG_ANY ? head->wildcard_traffic
           : number >= 0     ? head->local_channels + (uint64_t)number
                             : (uint64_t)channel;
}

/* Adds the time since `before` once to each peer that is still waited for. Returns the time. */
MG_FN uint64_t mg_traffic_time(mg_thread_group group, const mg_launch *launch, uint64_t before)
{
    const uint64_t now = mg_broadcast(group, mg_now());
    for (uint32_t i = mg_thread(group); before && now > before && i < launch->head.count;
         i += mg_threads(group)) {
        const mg_step *step = &mg_launch_steps(launch)[i];
        const bool pending =
            step->route == MG_ROUTE_DIRECT
                ? step->actions & MG_WAIT && mg_step_transfer(launch, step)->pending
                : mg_state_stage(mg_load_racy(&step->pair.mine->state)) != MG_STAGE_IDLE;
        mg_traffic *traffic = &launch->head.dev->head.traffic[mg_traffic_index(launch, step)];
        if (pending && mg_exchange_relaxed(&traffic->timed_at, now) != now)
            traffic->waited_ns += now - before;
    }
    mg_sync(group);
    return now;
}

MG_FN void mg_traffic_publish(const mg_device_state_head *head, uint64_t index, int32_t rank)
{
    const mg_traffic traffic = head->traffic[index];
    mg_traffic *shown = &head->shown_traffic[index];
    mg_store_relaxed(&shown->rank, (uint64_t)rank);
    mg_store_relaxed(&shown->waited_ns, traffic.waited_ns);
    for (uint32_t direction = 0; direction < 2; direction++) {
        mg_store_relaxed(&shown->messages[direction], traffic.messages[direction]);
        mg_store_relaxed(&shown->bytes[direction], traffic.bytes[direction]);
    }
}

/* At the end of a wait. The messages of one that has failed do not count, but its time does. */
MG_FN void mg_traffic_count(mg_thread_group group, const mg_launch *launch)
{
    const mg_device_state_head *head = &launch->head.dev->head;
    const bool failed = mg_any(group, mg_load_relaxed(&head->failed));
    for (uint32_t i = 0; mg_thread(group) == 0 && i < launch->head.count; i++) {
        const mg_step *step = &mg_launch_steps(launch)[i];
        const bool receives = step->role == MG_RECV, direct = step->route == MG_ROUTE_DIRECT;
        const uint64_t index = mg_traffic_index(launch, step);
        if (!failed && step->actions & MG_WAIT) {
            head->traffic[index].messages[receives]++;
            head->traffic[index].bytes[receives] +=
                direct && receives ? mg_min(mg_step_transfer(launch, step)->length, step->bytes)
                                   : step->bytes;
        }
        mg_traffic_publish(head, index, mg_step_peer(launch, step));
        if (step->peer == MG_ANY)
            mg_traffic_publish(head, head->wildcard_traffic, MG_ANY);
    }
}
