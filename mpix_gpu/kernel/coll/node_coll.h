/* What a long wait needs of a team's collective, whichever kernel began it. */
#pragma once

#include "kernel/abi/kernels.h"
#include "kernel/coll/direct_read.h"
#include "kernel/coll/oneshot.h"

MG_FN bool mg_node_coll_is_small(uint8_t kernel)
{
    return kernel == MG_KERNEL_ONESHOT || kernel == MG_KERNEL_TINY;
}

MG_COLD_OR_INLINE unsigned mg_node_coll_advance(mg_thread_group group, const mg_launch *launch,
                                                uint32_t block, bool never_bulk)
{
    const unsigned found = never_bulk || mg_node_coll_is_small(launch->head.kernel)
                               ? mg_oneshot_advance(group, launch, block, false, 1)
                           : launch->head.kernel == MG_KERNEL_DIRECT_READ
                               ? mg_direct_read_advance(group, launch, block, false, 1)
                               : mg_bulk_advance_cold(group, launch, block, false, 1);
    mg_sync(group);
    return found;
}

/* The leader waits for the members that have not signalled one of the slices of these blocks. */
MG_COLD enum mg_wait_result mg_node_coll_report(const mg_launch *launch, const uint64_t *blocks,
                                                uint64_t waited_ns)
{
    const mg_team *team = &launch->team;
    const bool small = mg_node_coll_is_small(launch->head.kernel);
    const uint32_t first = small ? (uint32_t)MG_FIRST_ONESHOT_SLICE : 0;
    mg_awaited awaited = {team->rank, first, false, false};
    bool is_pending = false;
    for (uint32_t block = 0; block < launch->head.blocks; block++)
        if (mg_has_block(blocks, block) &&
            mg_state_stage(mg_team_slice(team, first + block)->state) != MG_STAGE_IDLE) {
            awaited.slice = first + block;
            is_pending = true;
        }
    for (uint32_t member = 0; is_pending && member < team->size; member++) {
        /* In this order, since a member may fail after it has signalled. */
        const bool failed = mg_is_failure(mg_load_acquire(&launch->head.failures[member]));
        if (!(small ? mg_oneshot_has_received(team, awaited.slice - first, member)
                    : mg_bulk_has_received(team, awaited.slice, member)))
            mg_awaited_note(&awaited, member, failed);
    }
    return mg_wait_report(launch, awaited, mg_team_record, waited_ns);
}
