/* The kernel that packs or unpacks a part of one buffer. It belongs to no queue. */
#pragma once

#include "kernel/prims/layout_copy.h"

MG_FN void mg_run_pack(mg_thread_group group, const mg_launch *launch)
{
    const mg_packing *job = &launch->packing;
    const uint64_t skipped = mg_block_index(group) * job->block_bytes;
    mg_await_stream(launch);
    if (skipped >= job->bytes)
        return;
    const mg_view_range part = mg_view_range_of(job->base, job->layout, job->offset + skipped,
                                                mg_min(job->block_bytes, job->bytes - skipped));
    const mg_packed packed = {mg_cursor_flat(job->packed + skipped, 0),
                              (part.bytes + MG_WORD_BYTES - 1) / MG_WORD_BYTES, false};
    if (job->unpacks)
        mg_layout_unpack(group, part, packed);
    else
        mg_layout_pack(group, part, packed);
}
