/* The general pass over the slices of a launch's persistent pairs, whatever their routes. */
#pragma once

#include "kernel/persistent/buffered.h"
#include "kernel/persistent/mapped.h"
#include "kernel/persistent/zero_copy.h"

/* One thread takes a slice as far as it goes without waiting. MG_MOVED means that it added a task.
 */
MG_FN unsigned mg_slice_advance(mg_thread_group group, const mg_launch *launch, const mg_step *step,
                                const mg_step *stored, uint32_t slice, bool first_pass, bool stamps)
{
    mg_slice *mine = &step->pair.mine[slice];
    const uint64_t state = mine->state, seen = mg_load_relaxed(&mine->signal);
    const bool failed = mg_has_failed(launch);
    /* Only the mapped route needs this, but the load must be in flight with the others. */
    const bool peer_failed =
        mg_load_relaxed(&launch->head.failures[step->internode ? 0 : step->channel]);
    mg_slice_pass pass = mg_slice_pass_begin(state, seen, step->role != MG_RECV,
                                             first_pass ? step->actions : step->actions & MG_WAIT);
    pass.step = step;
    pass.stored = stored;
    pass.base = mg_step_base(launch, step);
    pass.slice = slice;
    pass.stamps = stamps;
    if (failed || pass.stage == MG_STAGE_IDLE)
        return 0;
    unsigned found;
    if (stamps && MG_RARELY(step->route == MG_ROUTE_ZERO_COPY))
        found = mg_zero_copy_advance(launch, &pass);
    else if (step->route != MG_ROUTE_MAPPED)
        found = mg_buffered_advance(group, &pass, NULL);
    else if ((found = mg_mapped_advance(&pass, peer_failed)) == MG_MOVED)
        mg_mapped_add_task(group, &pass);
    if (mg_slice_pass_state(&pass) != state)
        mine->state = mg_slice_pass_state(&pass);
    return found;
}

/* The slice of a step that a block owns. It owns none if this is not below step->slices. */
MG_FN uint32_t mg_block_slice(const mg_launch *launch, const mg_step *step, uint32_t block)
{
    return block - step->first_block + (block < step->first_block ? launch->head.blocks : 0);
}

/* For at most MG_MAX_TASKS steps. */
MG_FN unsigned mg_steps_advance(mg_thread_group group, const mg_launch *launch,
                                const mg_step *steps, uint32_t count, uint32_t block,
                                bool first_pass, unsigned features)
{
    unsigned mine = 0;
    uint64_t gets = 0; /* a bit for each mapped receive that copies */
    for (uint32_t i = mg_thread(group); i < count; i += mg_threads(group)) {
        /* A step in device memory is loaded whole, since each later load would wait for the one
         * before. */
        const mg_step copy = steps[i], *step = features & MG_WITH_LAYOUTS ? &copy : &steps[i];
        const uint32_t slice = mg_block_slice(launch, step, block);
        const unsigned found = slice < step->slices
                                   ? mg_slice_advance(group, launch, step, &steps[i], slice,
                                                      first_pass, features & MG_WITH_STAMPS)
                                   : 0;
        if (found == MG_MOVED && step->route == MG_ROUTE_MAPPED && step->role == MG_RECV)
            gets |= (uint64_t)1 << i;
        mine |= found;
    }
    const unsigned found =
        mg_tasks_run(group, mine & MG_MOVED, features | MG_WITH_LL | MG_WITH_NET_PAIRS);
    for (; gets; gets >>= 1, steps++)
        if (gets & 1)
            mg_mapped_confirm(launch, steps);
    return mg_any(group, mine & MG_PENDING) ? found | MG_PENDING : found;
}

/* One pass over a block's slices. The starts take place in the first. `layouts` is a constant, and
 * is false only for a launch that has no layout, no stamp and no stored plan. */
MG_FN unsigned mg_pairs_advance(mg_thread_group group, const mg_launch *launch, uint32_t block,
                                bool first_pass, bool layouts)
{
    if (!layouts)
        return mg_steps_advance(group, launch, mg_argument_in_memory(launch)->steps,
                                launch->head.count, block, first_pass, 0);
    unsigned found = 0;
    for (uint32_t first = 0; first < launch->head.count; first += MG_MAX_TASKS)
        found |= mg_steps_advance(group, launch, mg_launch_steps(launch) + first,
                                  (uint32_t)mg_min(launch->head.count - first, MG_MAX_TASKS), block,
                                  first_pass, MG_WITH_LAYOUTS | MG_WITH_STAMPS);
    return found;
}

/* Whether a pair has a slice that is not idle in one of these blocks, given as a bit for each. */
MG_FN bool mg_pair_is_pending(const mg_launch *launch, const mg_step *step, const uint64_t *blocks)
{
    for (uint32_t slice = 0; slice < step->slices; slice++) {
        const uint32_t block = (step->first_block + slice) % launch->head.blocks;
        if (mg_has_block(blocks, block) &&
            mg_state_stage(step->pair.mine[slice].state) != MG_STAGE_IDLE)
            return true;
    }
    return false;
}

/* With MPIX_GPU_WAIT=stream, the stream itself waits for the pair's wait flag, which says that the
 * peer has started this round. A stream can only compare with a constant, so each start clears the
 * flag again. A kernel follows that does the real waiting, so setting the flag early is harmless.
 */
MG_FN void mg_pairs_set_wait_flags(mg_thread_group group, const mg_launch *launch)
{
    for (uint32_t i = mg_thread(group); i < launch->head.count; i += mg_threads(group)) {
        const mg_step *step = &mg_launch_steps(launch)[i];
        if (step->first_block != mg_block_index(group) || !step->pair.my_wait_flag ||
            mg_has_failed(launch))
            continue;
        const uint64_t round = step->pair.mine->state >> MG_STAGE_BITS;
        /* Either this side sees that the peer has started, or the peer sets the flag after this
         * side has cleared it. */
        mg_store_seq_cst(step->pair.my_wait_flag, round << 1);
        mg_store_seq_cst(&step->pair.theirs->reached, round);
        mg_store_relaxed(step->pair.their_wait_flag, MG_WAIT_FLAG_SET);
        if (mg_load_seq_cst(&step->pair.mine->reached) >= round)
            mg_store_relaxed(step->pair.my_wait_flag, MG_WAIT_FLAG_SET);
    }
}
