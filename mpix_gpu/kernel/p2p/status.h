/* What the leader tells the host about direct calls: statuses, truncations and wait records. */
#pragma once

#include "kernel/p2p/matching.h"
#include "kernel/prims/ll.h"
#include "kernel/prims/report.h"

MG_FN const mg_transfer *mg_step_transfer(const mg_launch *launch, const mg_step *step)
{
    return &launch->head.dev->transfers[step->post.transfer];
}

/* A launch that waits may also start direct calls that it does not wait for. */
MG_FN bool mg_step_awaits_transfer(const mg_step *step)
{
    return step->route == MG_ROUTE_DIRECT && step->actions & MG_WAIT;
}

/* For any step. Once a direct receive has matched, its transfer knows the channel of a wildcard. */
MG_FN int32_t mg_step_channel(const mg_launch *launch, const mg_step *step)
{
    return step->route == MG_ROUTE_DIRECT ? mg_step_transfer(launch, step)->channel : step->channel;
}

MG_FN int32_t mg_step_peer(const mg_launch *launch, const mg_step *step)
{
    if (step->peer != MG_ANY || mg_step_channel(launch, step) == MG_ANY)
        return step->peer;
    const mg_channel *channel =
        mg_channel_at(launch->head.dev, (uint32_t)mg_step_channel(launch, step));
    return channel->internode ? (int32_t)mg_load_relaxed(&channel->signals_in->rank)
                              : channel->rank;
}

/* The peer's index in mg_net_status, or -1 if the peer is on this node or is not known yet. */
MG_FN int32_t mg_step_net_number(const mg_launch *launch, const mg_step *step)
{
    mg_device_state *dev = launch->head.dev;
    const int32_t index = mg_step_channel(launch, step);
    if (step->internode && step->route != MG_ROUTE_DIRECT)
        return index;
    if (index < (int32_t)dev->head.local_channels)
        return -1;
    return (int32_t)mg_load_relaxed(&mg_channel_at(dev, (uint32_t)index)->signals_in->number);
}

MG_FN bool mg_step_peer_has_failed(const mg_launch *launch, const mg_step *step)
{
    const int32_t index = mg_step_channel(launch, step), number = mg_step_net_number(launch, step);
    if (number >= 0)
        return mg_load_relaxed(&launch->head.dev->head.net->failures[number]);
    return index != MG_ANY && mg_is_failure(mg_load_relaxed(&launch->head.failures[index]));
}

MG_FN mg_wait_record mg_transfer_record(const mg_launch *launch, const mg_step *step)
{
    const mg_device_state *dev = launch->head.dev;
    const mg_transfer *transfer = mg_step_transfer(launch, step);
    mg_wait_record record =
        mg_wait_record_new(mg_step_peer(launch, step), transfer->tag, step->role, MG_ROUTE_DIRECT);
    record.length = transfer->length;
    record.capacity = step->bytes;
    record.number = step->post.ordinal;
    for (uint32_t index = dev->head.match_queues[MG_UNEXPECTED_MESSAGES].head;
         index && step->role == MG_RECV; index = dev->transfers[index].next)
        if (mg_matches(transfer->channel, dev->transfers[index].channel) && !record.unexpected++)
            record.unexpected_tag = (uint64_t)dev->transfers[index].tag;
    return record;
}

MG_FN bool mg_step_is_truncated(const mg_launch *launch, const mg_step *step)
{
    return mg_step_awaits_transfer(step) && mg_step_transfer(launch, step)->length > step->bytes;
}

MG_COLD void mg_report_truncations(const mg_launch *launch)
{
    mg_report *report = launch->head.dev->head.main_report;
    for (uint32_t i = 0; i < launch->head.count; i++) {
        if (!mg_step_is_truncated(launch, &launch->steps[i]))
            continue;
        const uint64_t before = mg_load_relaxed(&report->truncations);
        if (!before) {
            const mg_wait_record record = mg_transfer_record(launch, &launch->steps[i]);
            mg_wait_record_store(&report->truncation, &record);
        }
        mg_store_release(&report->truncations, before + 1);
    }
}

MG_FN void mg_report_status(const mg_step *step, int32_t source, int32_t tag, uint64_t length)
{
    if (MG_RARELY(step->post.delivered))
        *step->post.delivered = mg_min(length, step->bytes);
    if (step->post.record)
        mg_ll_msg_put(mg_cursor_flat(step->post.record, step->post.seq),
                      mg_join((uint32_t)source, (uint32_t)tag), length, step->bytes);
}

/* For a launch whose direct calls are all complete. */
MG_FN void mg_report_statuses(mg_thread_group group, const mg_launch *launch)
{
    bool truncated = false;
    for (uint32_t i = mg_thread(group); i < launch->head.count; i += mg_threads(group)) {
        const mg_step *step = &mg_launch_steps(launch)[i];
        if (!mg_step_awaits_transfer(step) || step->role != MG_RECV)
            continue;
        const mg_transfer *receive = mg_step_transfer(launch, step);
        truncated |= mg_step_is_truncated(launch, step);
        mg_report_status(step, mg_step_peer(launch, step), receive->tag, receive->length);
    }
    if (mg_any(group, truncated) && mg_thread(group) == 0)
        mg_report_truncations(launch);
}
