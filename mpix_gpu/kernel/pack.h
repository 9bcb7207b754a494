/* The kernel that packs, unpacks or copies a part of one buffer. It belongs to no queue.
 *
 * A launch takes several times as long as a small copy, and such copies come in bursts. So a launch
 * of one block may linger, and take further jobs from the host. It ends by itself, and soon, since
 * the program may synchronise with the device. */
#pragma once

#include "kernel/prims/layout_copy.h"

enum {
    MG_PACK_GRACE_NS = 8000, /* after the last job, or the host's last poll in an MPI call */
    MG_PACK_IDLE_NS = 60000, /* after the last job, at most */
    MG_PACK_LIFETIME_NS = 1000000,
};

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

/* A job travels in the LL format. One with no bytes ends the kernel. */
MG_FN mg_cursor mg_pack_job_cursor(const mg_pack_mailbox *mailbox, uint64_t serial)
{
    return mg_cursor_flat(mailbox->job, (uint32_t)(serial % UINT32_MAX) + 1);
}

MG_FN void mg_pack_job_put(mg_pack_mailbox *mailbox, uint64_t serial, mg_pack_job job)
{
    const uint64_t words[MG_PACK_JOB_LINES] = {
        (uintptr_t)job.base, (uintptr_t)job.layout, job.offset,
        job.bytes,           (uintptr_t)job.packed, job.unpacks};
    for (uint32_t line = 0; line < MG_PACK_JOB_LINES; line++)
        mg_ll_put(mg_pack_job_cursor(mailbox, serial), line, words[line]);
}

/* Each thread loads one line, so a poll crosses the bus once. The line after the job's has the
 * host's count of polls. */
MG_FN mg_pack_job mg_pack_job_await(mg_thread_group group, const mg_pack_mailbox *mailbox,
                                    uint64_t serial, uint64_t began)
{
    const mg_cursor cursor = mg_pack_job_cursor(mailbox, serial);
    const uint64_t latest = mg_min(mg_now() + MG_PACK_IDLE_NS, began + MG_PACK_LIFETIME_NS);
    uint64_t(*words)[2] = mg_shared(group)->units;
    uint64_t host_polls = UINT64_MAX, until = 0;
    mg_pack_job job = {NULL, NULL, 0, 0, NULL, false};
    for (uint32_t polls = 0;; mg_relax(polls++)) {
        bool is_missing = false, is_over = false;
        for (uint32_t i = mg_thread(group); i <= MG_PACK_JOB_LINES; i += mg_threads(group)) {
            const mg_vec line = mg_load_vec(mg_ll_line(cursor, i));
            words[i][0] = mg_ll_data(line);
            if (i < MG_PACK_JOB_LINES) {
                is_missing |= !mg_ll_has_flag(line, cursor.flag);
                continue;
            }
            const uint64_t now = mg_now();
            until = line.low == host_polls ? until : mg_min(now + MG_PACK_GRACE_NS, latest);
            host_polls = line.low;
            is_over = now >= until;
        }
        if (!mg_any(group, is_missing))
            break;
        if (mg_any(group, is_over))
            return job;
    }
    job.base = mg_pointer(words[0][0]);
    job.layout = (const mg_layout *)mg_pointer(words[1][0]);
    job.offset = words[2][0];
    job.bytes = words[3][0];
    job.packed = mg_pointer(words[4][0]);
    job.unpacks = words[5][0];
    /* Some loads of a layout's copy are cached, and the memory may have changed since the last. */
    if (job.layout)
        mg_fence_device();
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
