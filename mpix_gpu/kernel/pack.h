/* The kernel that packs, unpacks or copies a part of one buffer. It belongs to no queue.
 *
 * A launch takes several times as long as a small copy, and such copies come in bursts. So a launch
 * of one block may linger, and take further jobs from the host. It ends by itself, within
 * microseconds of the last job. */
#pragma once

#include "kernel/prims/layout_copy.h"

enum { MG_PACK_LINGER_NS = 20000, MG_PACK_LIFETIME_NS = 500000 };

MG_FN void mg_pack_part(mg_thread_group group, mg_pack_job job)
{
    const mg_view_range user = mg_view_range_of(job.base, job.layout, job.offset, job.bytes);
    const mg_packed packed = {mg_cursor_flat(job.packed, 0),
                              (job.bytes + MG_WORD_BYTES - 1) / MG_WORD_BYTES, false};
    char *start = job.base + job.offset;
    if (!job.layout)
        mg_copy(group, job.unpacks ? start : job.packed, job.unpacks ? job.packed : start,
                job.bytes);
    else if (job.unpacks)
        mg_layout_unpack(group, user, packed);
    else
        mg_layout_pack(group, user, packed);
}

/* A job travels as two LL messages. One with no bytes ends the kernel. */
MG_FN mg_cursor mg_pack_job_cursor(const mg_pack_mailbox *mailbox, uint32_t half, uint64_t serial)
{
    return mg_cursor_flat(mailbox->job[half], (uint32_t)(serial % UINT32_MAX) + 1);
}

MG_FN void mg_pack_job_put(mg_pack_mailbox *mailbox, uint64_t serial, mg_pack_job job)
{
    mg_ll_msg_put(mg_pack_job_cursor(mailbox, 0, serial), (uintptr_t)job.base,
                  (uintptr_t)job.layout, (uintptr_t)job.packed);
    mg_ll_msg_put(mg_pack_job_cursor(mailbox, 1, serial), job.offset, job.bytes, job.unpacks);
}

MG_FN mg_pack_job mg_pack_job_await(mg_thread_group group, const mg_pack_mailbox *mailbox,
                                    uint64_t serial, uint64_t began)
{
    mg_ll_msg places = {{0}}, sizes = {{0}};
    bool is_here = false;
    const uint64_t until = mg_min(mg_now() + MG_PACK_LINGER_NS, began + MG_PACK_LIFETIME_NS);
    for (uint32_t polls = 0; mg_thread(group) == 0 && !is_here && mg_now() < until;
         mg_relax(polls++)) {
        is_here = mg_ll_msg_get(mg_pack_job_cursor(mailbox, 0, serial), &places);
        is_here &= mg_ll_msg_get(mg_pack_job_cursor(mailbox, 1, serial), &sizes);
    }
    mg_pack_job job;
    job.base = mg_pointer(mg_broadcast(group, places.word[0]));
    job.layout = (const mg_layout *)mg_pointer(mg_broadcast(group, places.word[1]));
    job.packed = mg_pointer(mg_broadcast(group, places.word[2]));
    job.offset = mg_broadcast(group, sizes.word[0]);
    job.bytes = mg_broadcast(group, is_here ? sizes.word[1] : 0);
    job.unpacks = mg_broadcast(group, sizes.word[2]);
    return job;
}

MG_FN void mg_run_pack(mg_thread_group group, const mg_launch *launch)
{
    const mg_packing *given = &launch->packing;
    const uint64_t skipped = mg_min(mg_block_index(group) * given->block_bytes, given->job.bytes);
    mg_pack_job job = given->job;
    job.offset += skipped;
    job.packed += skipped;
    job.bytes = mg_min(given->block_bytes, job.bytes - skipped);
    mg_await_stream(launch);
    const uint64_t began = mg_now();
    uint64_t serial = given->serial;
    while (job.bytes) {
        mg_pack_part(group, job);
        if (!given->mailbox)
            return;
        mg_sync(group);
        if (mg_thread(group) == 0)
            mg_store_release(&given->mailbox->done, serial);
        job = mg_pack_job_await(group, given->mailbox, ++serial, began);
    }
    if (given->mailbox && mg_thread(group) == 0)
        mg_store_release(&given->mailbox->refused, serial);
}
