/* The fast kernels for persistent pairs on the node, which have a block for each slice. Each
 * function returns whether the block is done. If it is not, pair.h goes on from the slice's state.
 */
#pragma once

#include "kernel/persistent/pair.h"

enum { MG_SETTLING_POLLS = 16 };

MG_FN const mg_step *mg_block_step(mg_thread_group group, const mg_launch *launch,
                                   const mg_step *steps)
{
    const uint32_t block = mg_block_index(group);
    const uint32_t begun =
        (block < 64 ? 0 : mg_count_bits(launch->head.first_blocks[0])) +
        mg_count_bits(launch->head.first_blocks[block / 64] << (63 - block % 64));
    return steps + (begun - 1);
}

/* Where all is `aligned`, the copy makes no call and so spills no register, which saves 0.1 us. */
MG_FN bool mg_mapped_pairs_fast(mg_thread_group group, const mg_launch *launch, bool aligned)
{
    const mg_step *step = mg_block_step(group, launch, launch->steps);
    const uint32_t slice = mg_block_index(group) - step->first_block;
    const bool sends = step->role != MG_RECV, decides = mg_thread(group) == 0;
    const uint64_t offset = slice * step->pair.slice_bytes;
    const uint64_t bytes = mg_bytes_from(step->bytes, offset, UINT64_MAX);
    const mg_conn conn = mg_mapped_conn(step, slice);
    char *own = step->buffer + offset, *other = (char *)conn.buffer.words;
    uint64_t *state = &step->pair.mine[slice].state, round = 0;
    unsigned found = 0;
    /* The slow wait's passes take bandwidth from a copy, so these polls outlast a long one. */
    const uint32_t most_polls = MG_QUICK_POLLS * (1 + (uint32_t)mg_min(step->bytes >> 28, 16));
    mg_await_stream(launch);
    if (decides) {
        const uint64_t before = mg_load_relaxed(state), seen = mg_conn_poll(conn);
        const bool failed = mg_has_failed(launch);
        uint64_t peer_failed = mg_load_relaxed(&launch->head.failures[step->channel]);
        mg_slice_pass pass = mg_slice_pass_begin(before, seen, sends, step->actions);
        pass.step = step;
        pass.slice = slice;
        for (uint32_t polls = 0; !failed && pass.stage != MG_STAGE_IDLE; mg_relax(polls++)) {
            found = mg_mapped_advance(&pass, peer_failed);
            /* The message waits for this test, so it comes ahead of the longer one. */
            if (found == MG_MOVED || pass.stage == MG_STAGE_IDLE)
                break;
            /* Beside the stream, a sender looks for a start that has just missed its own. */
            const bool looks = launch->head.flags & MG_LAUNCH_BESIDE && sends &&
                               pass.stage == MG_STAGE_OPEN && polls < MG_SETTLING_POLLS;
            if ((found != MG_PENDING && !looks) || polls == most_polls)
                break;
            pass.seen = mg_conn_poll(conn);
            peer_failed = mg_load_relaxed(&launch->head.failures[step->channel]);
        }
        *state = mg_slice_pass_state(&pass);
        round = pass.round;
    }
    if (mg_any(group, found == MG_MOVED))
        mg_copy_stripes(group, sends ? other : own, sends ? own : other, bytes,
                        step->pair.slice_bytes, step->slices * step->pair.slice_bytes, aligned);
    const bool done = !mg_any(group, found == MG_PENDING);
    if (found == MG_MOVED)
        mg_conn_signal(conn, 0, mg_state(round, MG_STAGE_MOVED), sends);
    if (found == MG_MOVED && !sends)
        mg_mapped_confirm(launch, step);
    return done;
}

/* LL messages are small, and 32-bit sums are fewer instructions. */
MG_FN mg_ll_slice mg_ll_slice_of(mg_thread_group group, const mg_launch *launch,
                                 const mg_step *step, uint32_t slice, bool layouts)
{
    const uint32_t slice_bytes = (uint32_t)step->pair.slice_bytes, offset = slice * slice_bytes;
    const uint32_t left = (uint32_t)step->bytes > offset ? (uint32_t)step->bytes - offset : 0;
    mg_ll_slice own = {mg_view_range_of(layouts ? mg_step_base(launch, step) : step->buffer,
                                        layouts ? step->layout : NULL, offset,
                                        left < slice_bytes ? left : slice_bytes),
                       step->pair.remote + (size_t)(2 * offset),
                       2 * slice_bytes * step->slices,
                       slice_bytes,
                       &step->pair.mine[slice],
                       &step->pair.theirs[slice],
                       layouts,
                       {0, 0},
                       {{0}}};
    mg_layout_cursor cursor = mg_layout_cursor_new(true);
    if (layouts)
        own.word = mg_word_find(&cursor, own.user, mg_thread(group));
    return own;
}

/* `sends` is a constant. Every load is issued before the first is used. The start of a buffered
 * receive has nothing to do, so the host leaves it to the launch that waits. */
MG_FN bool mg_ll_slice_fast(mg_thread_group group, const mg_launch *launch, mg_ll_slice *own,
                            bool sends, unsigned actions, uint32_t most_polls)
{
    mg_view_range loaded = own->user;
    loaded.bytes = actions & MG_START ? loaded.bytes : 0;
    mg_await_stream(launch);
    const uint64_t state = mg_load_relaxed(&own->mine->state);
    const bool failed = mg_has_failed(launch);
    const uint64_t seen = sends ? mg_load_relaxed(&own->mine->signal) : 0;
    if (sends && !own->by_words)
        own->batch = mg_conn_prefetch_put(group, true, loaded, 1);
    else if (sends && actions & MG_START)
        own->batch.data[0] = mg_word_load(own->word, own->user, mg_thread(group), true);
    mg_slice_pass pass =
        mg_slice_pass_begin(state, seen, sends, sends ? actions : actions | MG_WAIT);
    /* A put has no barrier, so a sender's threads need not agree that the queue has failed. */
    if (sends && failed)
        pass.stage = MG_STAGE_MOVED;
    if (!sends && MG_RARELY(mg_any(group, failed || pass.stage == MG_STAGE_IDLE)))
        return true;
    const bool done = mg_ll_slice_run(group, &pass, own, most_polls);
    if (!pass.waits)
        mg_sync(group);
    if (mg_thread(group) == 0)
        own->mine->state = mg_slice_pass_state(&pass);
    return done;
}

/* A host queue may have one block only, which then takes the steps in turn, sends first. */
MG_FN bool mg_ll_pairs_fast(mg_thread_group group, const mg_launch *launch, bool layouts)
{
    const mg_step *step =
        mg_block_step(group, launch, layouts ? mg_launch_steps(launch) : launch->steps);
    const uint32_t turns = MG_MAX_TURNS > 1 && launch->head.blocks == 1 ? launch->head.count : 1;
    bool done = true;
    for (uint32_t turn = 0; turn < turns; turn++, step++) {
        mg_ll_slice own =
            mg_ll_slice_of(group, launch, step, mg_block_index(group) - step->first_block, layouts);
        const uint32_t polls = done ? (uint32_t)MG_QUICK_POLLS : 0;
        done &= step->role != MG_RECV
                    ? mg_ll_slice_fast(group, launch, &own, true, step->actions, polls)
                    : mg_ll_slice_fast(group, launch, &own, false, step->actions, polls);
    }
    return done;
}
