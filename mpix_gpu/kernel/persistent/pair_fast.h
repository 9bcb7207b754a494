/* The short way through pair.h for a block that has one lane and nothing else. For a packed one,
 * every thread works out the same state for itself, and asks for all that it needs before it uses
 * any of it, so a message costs one trip to memory on each side. */
#ifndef MG_KERNEL_PERSISTENT_PAIR_FAST_H
#define MG_KERNEL_PERSISTENT_PAIR_FAST_H

#include "kernel/persistent/pair.h"

typedef struct mg_ll_slice {
    mg_slice *mine;
    char *buffer, *bounce; /* the first of the two */
    uint32_t bytes, stride;
    bool layouts; /* a constant: `stretch` stands for `buffer` */
    mg_view_range range;
} mg_ll_slice;

MG_FN mg_ll_cursor mg_slice_cursor(const mg_ll_slice *slice, uint64_t round)
{
    return mg_ll_cursor_flat(slice->bounce + (round % 2 ? slice->stride : 0), (uint32_t)round);
}

/* A thread finds its first word ahead of all waiting. On a GPU it seldom has a second. */
MG_FN mg_word mg_slice_word(const mg_ll_slice *slice, uint32_t index)
{
    const mg_word none = {0, 0};
    mg_layout_cursor cursor = mg_layout_cursor_new(true);
    return slice->layouts ? mg_word_find(&cursor, slice->range, index) : none;
}

MG_FN mg_batch mg_slice_load(mg_thread_group group, const mg_ll_slice *slice, mg_word word,
                             bool starts)
{
    if (!slice->layouts)
        return mg_ll_prefetch(group, slice->buffer, starts ? slice->bytes : 0, 1);
    const mg_batch batch = {
        {starts ? mg_word_load(word, slice->range, mg_thread(group), true) : 0}};
    return batch;
}

MG_FN void mg_ll_slice_write(mg_thread_group group, const mg_ll_slice *slice, mg_ll_cursor cursor,
                             mg_batch batch)
{
    const uint32_t lines = mg_slice_ll_lines(slice->bytes);
    if (!slice->layouts) {
        mg_ll_write(group, cursor, slice->buffer, slice->bytes, lines, 1, batch);
        return;
    }
    if (mg_thread(group) < lines)
        mg_ll_put(cursor, mg_thread(group), batch.data[0]);
    MG_ROLLED
    for (uint32_t i = mg_thread(group) + mg_threads(group); MG_RARELY(i < lines);
         i += mg_threads(group))
        mg_ll_put(cursor, i, mg_word_load(mg_slice_word(slice, i), slice->range, i, true));
}

/* Returns whether this thread missed a packet. */
MG_FN bool mg_ll_slice_read(mg_thread_group group, const mg_ll_slice *slice, mg_ll_cursor cursor,
                            mg_word word)
{
    const uint32_t lines = mg_slice_ll_lines(slice->bytes);
    if (!slice->layouts)
        return mg_ll_read(group, cursor, slice->buffer, slice->bytes, lines, 1);
    MG_ROLLED
    for (uint32_t i = mg_thread(group); i < lines; i += mg_threads(group)) {
        const mg_vec line = mg_load_vec(mg_ll_line(cursor, i));
        if (!mg_ll_has_flag(line, cursor.flag))
            return true;
        if (MG_RARELY(i != mg_thread(group)))
            word = mg_slice_word(slice, i);
        mg_word_store(word, slice->range, i, mg_ll_data(line), true);
    }
    return false;
}

/* These return the lane's new state. */
MG_FN uint64_t mg_pair_fast_send(mg_thread_group group, const mg_launch *launch,
                                 const mg_ll_slice *slice, unsigned actions)
{
    const bool starts = actions & MG_START, waits = actions & MG_WAIT;
    const uint64_t *failure = &launch->head.dev->head.failed;
    const mg_word word = mg_slice_word(slice, mg_thread(group));
    mg_await_stream(launch);
    const mg_batch batch = mg_slice_load(group, slice, word, starts);
    const uint64_t state = mg_load_relaxed(&slice->mine->state), failed = mg_load_relaxed(failure);
    uint64_t emptied = mg_load_relaxed(&slice->mine->signal);

    const uint64_t round = (state >> MG_STAGE_BITS) + starts;
    if (starts && !failed)
        mg_ll_slice_write(group, slice, mg_slice_cursor(slice, round), batch);
    for (uint32_t polls = 0; mg_any(group, !waits || !mg_pair_has_credit(emptied, round));
         polls++) {
        if (!waits || polls == MG_QUICK_POLLS)
            return mg_state(round, MG_STAGE_MOVED);
        mg_relax(polls);
        emptied = mg_load_relaxed(&slice->mine->signal);
    }
    return mg_state(round, MG_STAGE_IDLE);
}

/* The start of a buffered receive does nothing, so this always waits. */
MG_FN uint64_t mg_pair_fast_receive(mg_thread_group group, const mg_launch *launch,
                                    const mg_ll_slice *slice, unsigned actions,
                                    uint64_t *their_signal)
{
    const mg_word word = mg_slice_word(slice, mg_thread(group));
    mg_await_stream(launch);
    const uint64_t state = mg_load_relaxed(&slice->mine->state);
    const uint64_t failed = mg_load_relaxed(&launch->head.dev->head.failed);
    const uint64_t round = (state >> MG_STAGE_BITS) + ((actions & MG_START) != 0);
    const mg_ll_cursor cursor = mg_slice_cursor(slice, round);
    const uint32_t most_polls = mg_any(group, failed) ? 0 : (uint32_t)MG_QUICK_POLLS;
    for (uint32_t polls = 0; polls < most_polls; polls++) {
        if (!mg_any(group, mg_ll_slice_read(group, slice, cursor, word))) {
            if (mg_thread(group) == 0)
                mg_store_relaxed(their_signal, round);
            return mg_state(round, MG_STAGE_IDLE);
        }
        mg_relax(polls);
    }
    return mg_state(round, MG_STAGE_BEGUN);
}

/* These two return whether the block is done. If not, its lane is in a state that pair.h goes on
 * from. */
MG_FN bool mg_pair_fast_mapped(mg_thread_group group, const mg_launch *launch, const mg_step *step,
                               uint32_t slice)
{
    const bool sends = step->role != MG_RECV, decides = mg_thread(group) == 0;
    const uint64_t offset = slice * step->pair.slice_bytes;
    const uint64_t bytes = mg_bytes_from(step->bytes, offset, UINT64_MAX);
    char *own = step->buffer + offset, *other = step->pair.remote + offset;
    mg_slice *mine = &step->pair.mine[slice];
    mg_slice_pass pass = {step, NULL, slice, 0, 0, MG_STAGE_IDLE, false};
    unsigned found = 0;
    mg_await_stream(launch);
    if (decides) {
        const uint64_t state = mg_load_relaxed(&mine->state), seen = mg_load_relaxed(&mine->signal);
        const uint64_t failed = mg_load_relaxed(&launch->head.dev->head.failed);
        uint64_t peer_failed = mg_load_relaxed(&launch->head.failures[step->channel]);
        pass = mg_slice_pass_begin(step, NULL, slice, state, seen, true);
        for (uint32_t polls = 0; !failed && pass.stage != MG_STAGE_IDLE; mg_relax(polls++)) {
            found = mg_slice_pass_decide(&pass, peer_failed);
            if (found != MG_PENDING || polls == MG_QUICK_POLLS)
                break;
            pass.seen = mg_load_relaxed(&mine->signal);
            peer_failed = mg_load_relaxed(&launch->head.failures[step->channel]);
        }
        mine->state = mg_state(pass.round, pass.stage);
    }
    if (!mg_any(group, found == MG_MOVED))
        return !mg_any(group, found == MG_PENDING);
    mg_copy_stripes(group, sends ? other : own, sends ? own : other, bytes, step->pair.slice_bytes,
                    step->slices * step->pair.slice_bytes);
    mg_sync(group);
    if (decides)
        mg_signal(&step->pair.theirs[slice].signal, mg_state(pass.round, MG_STAGE_MOVED), sends);
    if (decides && !sends)
        mg_pull_confirm(launch, step);
    return true;
}

MG_FN bool mg_pair_fast_ll(mg_thread_group group, const mg_launch *launch, const mg_step *step,
                           uint32_t slice, bool layouts)
{
    /* Packed messages are small, and 32-bit sums are fewer instructions. */
    const uint32_t slice_bytes = (uint32_t)step->pair.slice_bytes, offset = slice * slice_bytes;
    const uint32_t left = (uint32_t)step->bytes > offset ? (uint32_t)step->bytes - offset : 0;
    const uint32_t bytes = left < slice_bytes ? left : slice_bytes;
    const mg_ll_slice own = {
        &step->pair.mine[slice],
        left && !layouts ? step->buffer + offset : NULL,
        step->pair.remote + (size_t)(2 * offset),
        bytes,
        2 * slice_bytes * step->slices,
        layouts,
        mg_view_range_of(mg_step_base(launch, step), step->layout, offset, bytes)};
    const unsigned actions = step->actions;
    const uint64_t state =
        step->role != MG_RECV
            ? mg_pair_fast_send(group, launch, &own, actions)
            : mg_pair_fast_receive(group, launch, &own, actions, &step->pair.theirs[slice].signal);
    if (mg_thread(group) == 0)
        own.mine->state = state;
    return !(actions & MG_WAIT) || mg_state_stage(state) == MG_STAGE_IDLE;
}

MG_FN bool mg_pair_fast(mg_thread_group group, const mg_launch *launch, enum mg_kernel kernel)
{
    const bool layouts = kernel == MG_KERNEL_LL_PAIRS_LAYOUT;
    const uint32_t block = mg_block_index(group);
    const uint32_t begun =
        (block < 64 ? 0 : mg_count_bits(launch->head.first_blocks[0])) +
        mg_count_bits(launch->head.first_blocks[block / 64] << (63 - block % 64));
    const mg_step *step = (layouts ? mg_launch_steps(launch) : launch->steps) + (begun - 1);
    const uint32_t slice = block - step->first_block;
    return kernel == MG_KERNEL_MAPPED_PAIRS ? mg_pair_fast_mapped(group, launch, step, slice)
                                            : mg_pair_fast_ll(group, launch, step, slice, layouts);
}

#endif
