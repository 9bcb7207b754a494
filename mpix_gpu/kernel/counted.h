/* The data of a counted exchange, whose counts have been exchanged. Each block makes a copy of the
 * launch and fills in what the host could not know: the steps' places and lengths, and their
 * blocks. The copy then runs as a batch, or as in the general kernel. All blocks come to the same
 * copy. */
#pragma once

#include "kernel/abi/abi.h"
#include "kernel/progress.h"

MG_FN const mg_counted *mg_counted_of(const mg_launch *launch)
{
    return (const mg_counted *)(const void *)&launch->steps[launch->head.count];
}

/* The counts that a thread loads at once. */
enum { MG_COUNTS_DEPTH = 8 };

/* A count that is out of all range gives sums that are so too. */
typedef struct mg_count_sums {
    uint64_t before, own, all;
} mg_count_sums;

/* Sums the counts ahead of `end`, among which is the one at `index`. */
MG_FN mg_count_sums mg_counts_sum(const int64_t *counts, uint32_t index, uint32_t end)
{
    const uint64_t too_much = UINT64_C(1) << 62;
    mg_count_sums sums = {0, 0, 0};
    MG_ROLLED
    for (uint32_t first = 0; first < end; first += MG_COUNTS_DEPTH) {
        uint64_t loaded[MG_COUNTS_DEPTH];
        MG_UNROLL
        for (uint32_t i = 0; i < MG_COUNTS_DEPTH; i++)
            loaded[i] = first + i < end ? mg_load_user((const char *)&counts[first + i]) : 0;
        MG_UNROLL
        for (uint32_t i = 0; i < MG_COUNTS_DEPTH; i++) {
            sums.before = first + i == index ? sums.all : sums.before;
            sums.own = first + i == index ? loaded[i] : sums.own;
            sums.all = mg_min(sums.all + mg_min(loaded[i], too_much), too_much);
        }
    }
    return sums;
}

/* Returns whether the send counts are invalid. A receive gets as much as is left of its buffer. If
 * its sender's counts are invalid, it waits until that rank has failed. */
MG_FN bool mg_counted_place(const mg_counted *counted, mg_step *step)
{
    const bool receives = step->role == MG_RECV;
    const mg_count_sums sums = mg_counts_sum(counted->counts[receives], step->post.seq,
                                             receives ? step->post.seq + 1 : counted->outdegree);
    const uint64_t capacity = counted->capacities[receives], first = mg_min(sums.before, capacity);
    const uint64_t offset = first * (uint64_t)counted->extents[receives];
    step->bytes = mg_min(sums.own, capacity - first) * counted->element_bytes;
    step->buffer = mg_pointer((uintptr_t)step->buffer + offset);
    if (receives)
        return false;
    step->post.mapped =
        step->post.mapped && step->bytes > MG_SMALL_BYTES ? step->post.mapped + offset : NULL;
    return sums.all > capacity;
}

MG_COLD void mg_counted_fail(const mg_launch *launch)
{
    const mg_counted *counted = mg_counted_of(launch);
    mg_wait_record record =
        mg_wait_record_new(MG_ANY, launch->steps->tag, MG_SEND, MG_ROUTE_DIRECT);
    record.capacity = counted->capacities[0];
    record.length = mg_counts_sum(counted->counts[0], 0, counted->outdegree).all;
    for (uint32_t i = counted->outdegree; i--;)
        if (counted->counts[0][i] < 0) {
            record.length = (uint64_t)counted->counts[0][i];
            record.number = i;
        }
    mg_fail(launch, &record, MG_FAULT_COUNT);
}

/* Does for one step what core/plan/batch.c does. The receives share the blocks equally. */
MG_FN void mg_counted_deal(mg_launch *launch, uint32_t i, uint32_t blocks)
{
    const mg_launch_head *head = &launch->head;
    mg_step *step = &launch->steps[i];
    if (i < head->batch.sends) {
        step->first_block = (uint8_t)(mg_batch_eager_bytes(step) ? i % blocks : 0);
        step->post.offset = 0;
        for (const mg_step *each = launch->steps; step->post.earlier && each < step; each++)
            if (each->channel == step->channel)
                step->post.offset += mg_fifo_words(false, mg_batch_eager_bytes(each));
    } else if (i < (uint32_t)head->batch.sends + head->batch.receives) {
        const uint32_t share = (uint32_t)mg_max(blocks / head->batch.receives, 1);
        step->first_block = (uint8_t)((i - head->batch.sends) * share % blocks);
        step->slices = (uint8_t)(head->batch.receive_actions & MG_WAIT
                                     ? mg_slices_for(step->bytes, MG_GET_SLICE_BYTES, share)
                                     : 0);
    }
}

MG_FN mg_launch *mg_counted_copy(mg_thread_group group, const mg_launch *argument)
{
    mg_launch *launch = mg_shared_launch(group);
    const char *given = (const char *)mg_argument_in_memory(argument);
    const size_t bytes = sizeof(mg_launch_head) + argument->head.carried * sizeof(mg_step);
    for (size_t at = (size_t)mg_thread(group) * MG_WORD_BYTES; at < bytes;
         at += (size_t)mg_threads(group) * MG_WORD_BYTES)
        memcpy(__builtin_assume_aligned((char *)launch + at, MG_WORD_BYTES),
               __builtin_assume_aligned(given + at, MG_WORD_BYTES), MG_WORD_BYTES);
    mg_sync(group);
    return launch;
}

/* Returns the launch to run, or null if this block has nothing to do. */
MG_FN const mg_launch *mg_counted_resolve(mg_thread_group group, const mg_launch *argument)
{
    mg_launch *launch = mg_counted_copy(group, argument);
    const mg_launch_head *head = &argument->head;
    const uint8_t usual = mg_counted_of(launch)->kernel;
    bool invalid = false, large = false, is_staged = false;
    mg_await_stream(argument);
    for (uint32_t i = mg_thread(group); i < head->count; i += mg_threads(group)) {
        mg_step *step = &launch->steps[i];
        invalid |= mg_counted_place(mg_counted_of(launch), step);
        large |= step->bytes > MG_SMALL_BYTES;
        is_staged |= step->role != MG_RECV && mg_batch_eager_bytes(step) > MG_EAGER_BYTES;
    }
    if (MG_RARELY(mg_any(group, invalid))) {
        if (mg_thread(group) == 0 && mg_block_index(group) == 0)
            mg_counted_fail(launch);
        return NULL;
    }
    large = mg_any(group, large);
    const bool batches = !mg_any(group, is_staged) && usual == MG_KERNEL_BATCH;
    const uint32_t needed =
        batches ? (uint32_t)mg_max(mg_max(head->batch.sends, head->batch.receives), 1) : 1;
    const uint32_t blocks = large && head->flags & MG_LAUNCH_WAITS
                                ? head->blocks
                                : (uint32_t)mg_min(needed, head->blocks);
    if (mg_block_index(group) >= blocks)
        return NULL;
    for (uint32_t i = mg_thread(group); batches && i < head->count; i += mg_threads(group))
        mg_counted_deal(launch, i, blocks);
    mg_sync(group);
    if (mg_thread(group) == 0) {
        launch->head.blocks = (uint16_t)blocks;
        launch->head.kernel =
            batches || usual == MG_KERNEL_GENERAL_STATS ? usual : (uint8_t)MG_KERNEL_GENERAL;
        launch->head.linger_us = batches && !large ? 0 : head->linger_us;
    }
    mg_sync(group);
    return launch;
}
