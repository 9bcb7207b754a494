/* How a kernel fails its queue, and how it tells the host what it is waiting for. */
#pragma once

#include "kernel/arch/arch.h"

MG_FN mg_wait_record mg_wait_record_new(int32_t peer, int32_t tag, unsigned role, unsigned route)
{
    mg_wait_record record;
    memset(&record, 0, sizeof record);
    record.peer = (uint64_t)peer;
    record.tag = (uint64_t)tag;
    record.role = role;
    record.route = route;
    return record;
}

/* The host may be reading the previous record, so each word is stored atomically. */
MG_FN void mg_wait_record_store(mg_wait_record *shared, const mg_wait_record *record)
{
    MG_UNROLL
    for (size_t i = 0; i < sizeof *record / sizeof(uint64_t); i++)
        mg_store_relaxed((uint64_t *)shared + i, ((const uint64_t *)record)[i]);
}

MG_FN bool mg_has_failed(const mg_launch *launch)
{
    return mg_load_relaxed(&launch->head.dev->head.failed);
}

/* For a word that has been loaded from mg_launch_head.failures. */
MG_FN bool mg_is_failure(uint64_t word)
{
    return MG_RARELY(word > 1) ? mg_load_acquire((const uint64_t *)mg_pointer(word)) : word;
}

/* The NIC may still read the buffers of zero-copy sends, which the program is about to get back.
 * Without its flag, no receiver believes such data. */
MG_FN void mg_net_withdraw_sends(mg_net_status *net)
{
    mg_store_seq_cst(&net->stream_failed, 1);
    MG_ROLLED
    for (uint64_t i = 2 * mg_load_relaxed(&net->zero_copy_pairs); i--;)
        mg_store_relaxed(&net->pairs[i / 2].zero_copy_flags[i % 2], 0);
    mg_fence_system();
}

MG_FN void mg_tell_peers_of_failure(mg_device_state *dev)
{
    if (dev->head.net)
        mg_net_withdraw_sends(dev->head.net);
    for (uint32_t peer = 0; peer < dev->head.local_channels; peer++)
        mg_store_seq_cst(mg_channel_at(dev, peer)->failure_out, 1);
}

/* Fails the queue. The record is null if the host has asked for that. The peers on the node are
 * told here, before the stream goes on and reuses buffers that they may take to be open. The host
 * tells the peers on other nodes. */
MG_FN void mg_fail(const mg_launch *launch, const mg_wait_record *record, enum mg_fault fault)
{
    mg_device_state *dev = launch->head.dev;
    if (mg_exchange_relaxed(&dev->head.failed, 1))
        return;
    if (record) {
        mg_wait_record_store(&dev->head.report->failure, record);
        mg_store_release(&dev->head.report->fault, fault);
    }
    mg_tell_peers_of_failure(dev);
    mg_device_state *twin =
        (mg_device_state *)mg_pointer(mg_load_relaxed((const uint64_t *)&dev->head.twin));
    if (twin && !mg_exchange_relaxed(&twin->head.failed, 1))
        mg_tell_peers_of_failure(twin);
}
