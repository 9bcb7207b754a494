/* Works out each step's place among those of its channel, and deals the steps to blocks. */
#include "core/plan/batch.h"

#include <string.h>

#include "core/plan/side_streams.h"

enum { MOST_CHANNELS = 256, BYTES_PER_THREAD = 8 };
enum { THREADS_PER_STEP = 4 }; /* for the copy of the launch that each block makes */

/* The kernel's order of steps. */
enum part { STARTED_SENDS, RECEIVES, OTHER_SENDS, PARTS };

static enum part part_of(const mg_step *step)
{
    return step->role == MG_RECV      ? RECEIVES
           : step->actions & MG_START ? STARTED_SENDS
                                      : OTHER_SENDS;
}

enum { UNSUITED = 4 };

/* Returns the one thing that a batch can do for all of the receives, or UNSUITED. */
static unsigned choose_receive_actions(const mg_step steps[], uint32_t count)
{
    unsigned any = 0, all = MG_START | MG_WAIT;
    uint64_t unawaited_bytes = 0;
    bool polls = false;
    for (const mg_step *step = steps; step < steps + count; step++) {
        const bool receives = step->role == MG_RECV;
        polls |= step->actions == (MG_START | MG_WAIT) && (receives || step->post.mapped);
        any |= receives ? step->actions : 0;
        all &= receives ? step->actions : all;
        unawaited_bytes += receives && step->actions == MG_START ? step->bytes : 0;
    }
    if (any && all == MG_START && polls && unawaited_bytes < MG_OVERLAP_BYTES)
        return MG_START | MG_WAIT;
    return !any || any == all ? any : UNSUITED;
}

bool mg_batch_suits(const mg_step steps[], uint32_t count)
{
    for (const mg_step *step = steps; step < steps + count; step++)
        if (step->route != MG_ROUTE_DIRECT || step->internode || step->channel >= MOST_CHANNELS ||
            step->peer == MG_ANY || step->tag == MG_ANY ||
            (step->role != MG_RECV && mg_batch_eager_bytes(step) > MG_EAGER_BYTES))
            return false;
    return choose_receive_actions(steps, count) != UNSUITED;
}

/* The steps of a part keep their order, which is that of matching. */
static void put_in_order(mg_step steps[], mg_launch_head *head)
{
    mg_step given[MG_MAX_STEPS];
    uint32_t counts[PARTS] = {0};
    memcpy(given, steps, head->count * sizeof *steps);
    for (uint32_t i = 0; i < head->count; i++)
        counts[part_of(&given[i])]++;
    head->batch.sends = (uint8_t)counts[STARTED_SENDS];
    head->batch.receives = (uint8_t)counts[RECEIVES];
    uint32_t places[PARTS] = {0, head->batch.sends,
                              (uint32_t)head->batch.sends + head->batch.receives};
    for (uint32_t i = 0; i < head->count; i++)
        steps[places[part_of(&given[i])]++] = given[i];
}

/* For the steps of one part. */
static void describe_siblings(mg_step steps[], uint32_t count)
{
    /* These two are indices plus 1. */
    uint8_t last[MOST_CHANNELS] = {0}, previous[MG_MAX_STEPS], siblings[MOST_CHANNELS] = {0};
    for (uint32_t i = 0; i < count; i++) {
        mg_step *step = &steps[i];
        uint32_t before = previous[i] = last[step->channel];
        while (before && step->role == MG_RECV && steps[before - 1].tag != step->tag)
            before = previous[before - 1];
        const mg_step *earlier = before ? &steps[before - 1] : NULL;
        step->post.earlier = earlier ? earlier->post.earlier + 1 : 0;
        step->post.offset =
            earlier && step->role != MG_RECV
                ? earlier->post.offset + mg_fifo_words(false, mg_batch_eager_bytes(earlier))
                : 0;
        last[step->channel] = (uint8_t)(i + 1);
        siblings[step->channel]++;
    }
    for (uint32_t i = 0; i < count; i++)
        steps[i].post.siblings = siblings[steps[i].channel];
}

/* The large receives share the blocks by their sizes. Returns the slices of all. A single receive
 * has as many as if it were staged, since its launch has those blocks in case it is. */
static uint32_t cut_receives(mg_step steps[], uint32_t count, bool takes, uint32_t most_blocks)
{
    const uint64_t slice_bytes = count == 1 ? MG_SLICE_BYTES : MG_GET_SLICE_BYTES;
    double total = 0;
    uint32_t slices = 0;
    for (const mg_step *step = steps; step < steps + count; step++)
        total += step->bytes > MG_SMALL_BYTES ? (double)step->bytes : 0;
    for (mg_step *step = steps; step < steps + count; step++) {
        const uint32_t share = step->bytes > MG_SMALL_BYTES
                                   ? (uint32_t)((double)step->bytes / total * most_blocks)
                                   : 1;
        step->slices = takes ? (uint8_t)mg_slices_for(step->bytes, slice_bytes, share) : 0;
        slices += step->slices;
    }
    return slices;
}

uint64_t mg_batch_arrange(mg_step steps[], mg_launch_head *head, uint32_t least_blocks,
                          uint32_t most_blocks)
{
    head->batch.receive_actions = (uint8_t)choose_receive_actions(steps, head->count);
    const bool takes = head->batch.receive_actions & MG_WAIT;
    put_in_order(steps, head);
    mg_step *receives = steps + head->batch.sends, *end = receives + head->batch.receives;
    describe_siblings(steps, head->batch.sends);
    describe_siblings(receives, head->batch.receives);
    uint32_t puts = 0;
    uint64_t largest = 0;
    for (const mg_step *step = steps; step < end; step++) {
        const uint64_t bytes = step < receives ? mg_batch_eager_bytes(step)
                               : takes         ? step->bytes
                                               : 0;
        puts += step < receives && bytes;
        largest = mg_max(largest, bytes);
    }
    const uint32_t slices = cut_receives(receives, head->batch.receives, takes, most_blocks);
    const uint32_t blocks =
        mg_slices_for(mg_max(least_blocks, mg_max(puts, slices)), 1, most_blocks);
    head->kernel = MG_KERNEL_BATCH;
    head->blocks = (uint16_t)blocks;
    /* Every block first sends and then receives. A header alone needs only a thread of the leader.
     */
    puts = 0;
    for (mg_step *step = steps; step < receives; step++)
        step->first_block = mg_batch_eager_bytes(step) ? (uint8_t)(puts++ % blocks) : 0;
    uint32_t block = 0;
    for (mg_step *step = receives; step < end; block += step++->slices)
        step->first_block = (uint8_t)(block % blocks);
    return least_blocks > 1 ? MG_MAX_THREADS
                            : mg_max((uint64_t)head->count * THREADS_PER_STEP,
                                     (largest + BYTES_PER_THREAD - 1) / BYTES_PER_THREAD);
}
