/* What the leader tells the host: statuses, truncations, long waits and failures. */
#ifndef MG_KERNEL_PRIMS_REPORT_H
#define MG_KERNEL_PRIMS_REPORT_H

#include "kernel/p2p/matching.h"
#include "kernel/prims/ll.h"

MG_FN const mg_transfer *mg_step_transfer(const mg_launch *launch, const mg_step *step)
{
    return &launch->head.dev->transfers[step->post.transfer];
}

MG_FN bool mg_step_is_truncated(const mg_launch *launch, const mg_step *step)
{
    return step->route == MG_ROUTE_DIRECT && mg_step_transfer(launch, step)->length > step->bytes;
}

/* Once a direct receive has matched, its transfer knows better than the step. */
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

/* The peer's place among the far failures, or -1 if it is near or not known yet. */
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

MG_FN bool mg_peer_has_failed(const mg_launch *launch, const mg_step *step)
{
    const int32_t index = mg_step_channel(launch, step), number = mg_step_net_number(launch, step);
    if (number >= 0)
        return mg_load_relaxed(&launch->head.dev->head.net->failures[number]);
    return index != MG_ANY && mg_load_relaxed(&launch->head.failures[index]);
}

MG_FN void mg_wait_record_write_unexpected(mg_wait_record *record, const mg_device_state *dev,
                                           const mg_transfer *receive)
{
    uint64_t count = 0;
    for (uint32_t index = receive ? dev->head.match_queues[MG_UNEXPECTED_MESSAGES].head : 0; index;
         index = dev->transfers[index].next)
        if (mg_matches(receive->channel, dev->transfers[index].channel) && !count++)
            mg_store_relaxed(&record->unexpected_tag, (uint64_t)dev->transfers[index].tag);
    mg_store_relaxed(&record->unexpected, count);
}

/* A direct call's step is only for the leader. */
MG_COLD void mg_wait_record_write(mg_wait_record *record, const mg_launch *launch,
                                  const mg_step *step, uint64_t waited_ns)
{
    const mg_device_state *dev = launch->head.dev;
    const mg_transfer *transfer =
        step->route == MG_ROUTE_DIRECT ? mg_step_transfer(launch, step) : NULL;
    mg_store_relaxed(&record->peer, (uint64_t)mg_step_peer(launch, step));
    mg_store_relaxed(&record->tag, (uint64_t)(transfer ? transfer->tag : step->tag));
    mg_store_relaxed(&record->role, step->role);
    mg_store_relaxed(&record->route, step->route);
    mg_store_relaxed(&record->length, transfer ? transfer->length : 0);
    mg_store_relaxed(&record->capacity, step->bytes);
    mg_store_relaxed(&record->waited_ns, waited_ns);
    mg_store_relaxed(&record->number, transfer
                                          ? step->post.ordinal
                                          : mg_load_racy(&step->pair.mine->state) >> MG_STAGE_BITS);
    mg_store_relaxed(&record->slices, transfer ? 0 : (uintptr_t)step->pair.mine);
    mg_store_relaxed(&record->store_full, transfer && mg_store_is_full(dev, MG_EAGER_BYTES));
    mg_wait_record_write_unexpected(record, dev, step->role == MG_RECV ? transfer : NULL);
}

MG_COLD void mg_report_truncations(const mg_launch *launch)
{
    mg_report *report = launch->head.dev->head.report;
    for (uint32_t i = 0; i < launch->head.count; i++) {
        if (!mg_step_is_truncated(launch, &launch->steps[i]))
            continue;
        const uint64_t before = mg_load_relaxed(&report->truncations);
        if (!before)
            mg_wait_record_write(&report->truncation, launch, &launch->steps[i], 0);
        mg_store_release(&report->truncations, before + 1);
    }
}

MG_FN void mg_report_status(const mg_step *step, int32_t source, int32_t tag, uint64_t length)
{
    if (MG_RARELY(step->post.delivered))
        *step->post.delivered = mg_min(length, step->bytes);
    if (step->post.record)
        mg_ll_msg_put(mg_ll_cursor_flat(step->post.record, step->post.seq),
                      mg_join((uint32_t)source, (uint32_t)tag), length, step->bytes);
}

/* For an operation whose direct calls are all complete. */
MG_FN void mg_report_statuses(mg_thread_group group, const mg_launch *launch)
{
    bool truncated = false;
    for (uint32_t i = mg_thread(group); i < launch->head.count; i += mg_threads(group)) {
        const mg_step *step = &mg_launch_steps(launch)[i];
        if (step->route != MG_ROUTE_DIRECT || step->role != MG_RECV)
            continue;
        const mg_transfer *receive = mg_step_transfer(launch, step);
        truncated |= mg_step_is_truncated(launch, step);
        mg_report_status(step, mg_step_peer(launch, step), receive->tag, receive->length);
    }
    if (mg_any(group, truncated) && mg_thread(group) == 0)
        mg_report_truncations(launch);
}

/* Fails the queue, on account of this step unless it is null. The near peers are told before the
 * stream goes on and reuses the buffers that they may still take to be open. The host tells the far
 * ones. */
MG_COLD void mg_fail(const mg_launch *launch, const mg_step *step, enum mg_fault fault)
{
    mg_device_state *dev = launch->head.dev;
    mg_report *report = dev->head.report;
    if (mg_exchange_relaxed(&dev->head.failed, 1))
        return;
    if (step) {
        mg_wait_record_write(&report->failure, launch, step, 0);
        mg_store_release(&report->fault, fault);
    }
    for (uint32_t peer = 0; peer < dev->head.local_channels; peer++)
        mg_store_seq_cst(mg_channel_at(dev, peer)->failure_out, 1);
}

#endif
