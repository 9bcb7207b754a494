/* Persistent pairs, as a group of the program's own threads runs them. The group has all their
 * slices, and touches nothing that the queue's leader keeps. Its barriers stand where a launch
 * would have its start and its end. */
#pragma once

#include "kernel/coll/device_reduction.h"
#include "kernel/coll/reduce_local.h"
#include "kernel/persistent/halo_merge.h"
#include "kernel/persistent/pair.h"
#include "kernel/persistent/ready_check.h"

/* mpix_gpu_device.h gives these their public names. */
enum mg_device_result { MG_DONE, MG_NOT_YET, MG_HAS_FAILED, MG_IS_ACTIVE, MG_WRONG_VERSION };

enum { MG_TESTS_PER_CHECK = 256 };

/* A launch with a stored plan needs only its head. */
MG_FN const mg_launch *mg_launch_of(const mg_launch_head *head)
{
    return (const mg_launch *)(const void *)head;
}

MG_FN bool mg_device_has_failed(mg_thread_group group, const mg_device_request *request)
{
    return mg_any(group, mg_load_relaxed(request->failed));
}

MG_COLD unsigned mg_device_advance(mg_thread_group group, const mg_launch *launch, bool first_pass)
{
    unsigned found = 0;
    mg_tasks_init(group);
    MG_ROLLED
    for (uint32_t block = 0; block < launch->head.blocks; block++)
        found |= mg_pairs_advance(group, launch, block, first_pass, true);
    return found;
}

MG_FN bool mg_device_is_active(mg_thread_group group, const mg_device_request *request)
{
    bool active = request->active;
    for (uint32_t i = mg_thread(group); i < request->start.count; i += mg_threads(group))
        active |= mg_state_stage(mg_load_relaxed(&request->start.plan[i].pair.mine->state)) !=
                  MG_STAGE_IDLE;
    return mg_any(group, active);
}

MG_FN void mg_device_start_stage(mg_thread_group group, const mg_device_request *stage)
{
    const mg_launch *launch = mg_launch_of(&stage->start);
    /* A start may open the buffer to the peer, which must see the program's plain stores. */
    mg_fence_system();
    mg_sync(group);
    for (bool first = true; mg_device_advance(group, launch, first) & MG_PENDING;)
        first = false;
    mg_pairs_set_wait_flags(group, launch);
}

MG_COLD enum mg_device_result mg_device_start_any(mg_thread_group group, mg_device_request *request)
{
    if (request->way >> 8 != MG_PROTOCOL_VERSION)
        return MG_WRONG_VERSION;
    if (mg_device_has_failed(group, request))
        return MG_HAS_FAILED;
    if (mg_device_is_active(group, request))
        return MG_IS_ACTIVE;
    if (mg_thread(group) == 0) {
        request->active = true;
        if (request->checks)
            mg_check_start(mg_launch_of(&request->start), request->start.plan);
    }
    mg_device_start_stage(group, request);
    return mg_device_has_failed(group, request) ? MG_HAS_FAILED : MG_DONE;
}

MG_FN mg_wait_record mg_device_describe(const mg_launch *launch, mg_awaited awaited)
{
    return mg_pair_record(&launch->head.plan[awaited.index]);
}

MG_COLD enum mg_wait_result mg_device_report(const mg_launch *launch, uint64_t waited_ns)
{
    const uint64_t all_blocks[MG_MAX_BLOCKS / 64] = {UINT64_MAX, UINT64_MAX};
    mg_awaited awaited = {0, 0, false, false};
    for (uint32_t i = 0; i < launch->head.count; i++)
        if (mg_pair_is_pending(launch, &launch->head.plan[i], all_blocks))
            mg_awaited_note(&awaited, i, mg_pair_peer_has_failed(launch, &launch->head.plan[i]));
    return mg_wait_report(launch, awaited, mg_device_describe, waited_ns);
}

MG_FN unsigned mg_device_pass(mg_thread_group group, mg_waiter *waiter)
{
    return mg_device_advance(group, waiter->launch, false);
}

MG_FN enum mg_wait_result mg_device_check(mg_thread_group group, const mg_waiter *waiter,
                                          uint64_t waited_ns)
{
    (void)group;
    return mg_device_report(waiter->launch, waited_ns);
}

/* A test has no timeout, since the program is not waiting. But it learns of a failure in the end.
 */
MG_FN enum mg_device_result mg_device_pending(mg_thread_group group, mg_device_request *request)
{
    if (mg_thread(group) == 0 && ++request->tests % MG_TESTS_PER_CHECK == 0)
        mg_device_report(mg_launch_of(&request->wait), 0);
    return mg_device_has_failed(group, request) ? MG_HAS_FAILED : MG_NOT_YET;
}

MG_FN enum mg_device_result mg_device_wait_stage(mg_thread_group group, mg_device_request *stage,
                                                 bool waits)
{
    mg_waiter waiter = {mg_launch_of(&stage->wait), 0};
    if (waits)
        mg_wait(group, &waiter, mg_device_pass, mg_device_check);
    else if (mg_device_pass(group, &waiter) & MG_PENDING)
        return mg_device_pending(group, stage);
    mg_sync(group);
    if (mg_device_has_failed(group, stage))
        return MG_HAS_FAILED;
    /* The program's plain loads must see what the peer has put into its buffer. */
    mg_fence_system();
    return MG_DONE;
}

MG_FN void mg_device_end_stage(mg_thread_group group, const mg_device_request *stage)
{
    const mg_combination *job = &stage->combination;
    if (stage->merge.blocks)
        mg_merge_numbers(&stage->merge, *stage->merge.merges, stage->fields, mg_thread(group),
                         mg_threads(group));
    else if (job->inputs && mg_is_half(job->how.number))
        mg_reduce_vector(MG_HALF, job, mg_thread(group), mg_threads(group));
    else if (job->inputs)
        mg_reduce_vector(MG_OTHER_ELEMENT, job, mg_thread(group), mg_threads(group));
}

MG_COLD enum mg_device_result mg_device_wait_any(mg_thread_group group, mg_device_request *request,
                                                 bool waits)
{
    if (request->way >> 8 != MG_PROTOCOL_VERSION)
        return MG_WRONG_VERSION;
    for (mg_device_request *stage = request->current ? request->current : request; stage;) {
        const enum mg_device_result result = mg_device_wait_stage(group, stage, waits);
        if (result != MG_DONE || !request->active)
            return result;
        mg_device_end_stage(group, stage);
        stage = stage->next;
        mg_sync(group);
        if (mg_thread(group) == 0) {
            request->current = stage;
            request->active = stage != NULL;
        }
        if (stage)
            mg_device_start_stage(group, stage);
    }
    return MG_DONE;
}

MG_FN enum mg_device_result mg_device_start_reduction(mg_thread_group group,
                                                      mg_device_request *request)
{
    const uint64_t state = mg_load_cached(&request->mine->state),
                   failed = mg_load_cached(request->failed),
                   active = mg_load_cached(&request->active);
    const uint64_t first_word = mg_device_reduction_load(request, mg_thread(group) * MG_WORD_BYTES),
                   round = (state >> MG_STAGE_BITS) + 1;
    if (MG_RARELY(mg_any(group, failed || active)))
        return mg_any(group, failed) ? MG_HAS_FAILED : MG_IS_ACTIVE;
    mg_device_reduction_put(group, request, round, first_word);
    if (mg_thread(group) == 0)
        request->active = mg_state(round, MG_STAGE_BEGUN);
    mg_sync(group);
    return MG_DONE;
}

MG_FN enum mg_device_result mg_device_wait_reduction(mg_thread_group group,
                                                     mg_device_request *request, bool waits)
{
    const uint64_t active = mg_load_cached(&request->active);
    if (MG_RARELY(mg_any(group, mg_load_cached(request->failed))))
        return MG_HAS_FAILED;
    if (!active)
        return MG_DONE;
    if (MG_RARELY(!mg_device_reduction_take(group, request, active >> MG_STAGE_BITS,
                                            waits ? (uint32_t)MG_QUICK_POLLS : 0))) {
        mg_sync(group);
        return waits ? mg_device_wait_any(group, request, true) : mg_device_pending(group, request);
    }
    if (mg_thread(group) == 0)
        request->active = false;
    return MG_DONE;
}

MG_FN mg_ll_slice mg_device_slice(const mg_device_request *request)
{
    const mg_ll_slice own = {mg_view_range_of(request->buffer, NULL, 0, request->bytes),
                             request->bounce,
                             request->stride,
                             0,
                             request->mine,
                             request->theirs,
                             false,
                             {0, 0},
                             {{0}}};
    return own;
}

MG_FN enum mg_device_result mg_device_start(mg_thread_group group, mg_device_request *request)
{
    const uint32_t way = request->way, thread = mg_thread(group);
    const bool sends = way == MG_WAY_SEND;
    mg_sync(group);
    if (!sends && way != MG_WAY_RECEIVE)
        return way == MG_WAY_REDUCE ? mg_device_start_reduction(group, request)
                                    : mg_device_start_any(group, request);
    mg_ll_slice own = mg_device_slice(request);
    if (sends && thread < mg_aligned_words(own.user.view.base, (uint32_t)own.user.bytes))
        own.batch.data[0] = mg_load_cached(own.user.view.base + (size_t)thread * MG_WORD_BYTES);
    /* Another group's failure may be seen late, since the two groups are in no order anyway. */
    const uint64_t state = mg_load_cached(&own.mine->state),
                   failed = mg_load_cached(request->failed);
    const bool refuses = failed || mg_state_stage(state) != MG_STAGE_IDLE;
    mg_slice_pass pass = mg_slice_pass_begin(state, 0, sends, MG_START);
    if (!refuses)
        mg_buffered_advance(group, &pass, &own);
    if (MG_RARELY(mg_any(group, refuses)))
        return mg_any(group, failed) ? MG_HAS_FAILED : MG_IS_ACTIVE;
    if (thread == 0)
        own.mine->state = mg_slice_pass_state(&pass);
    return MG_DONE;
}

/* A wait, or else a test. */
MG_FN enum mg_device_result mg_device_wait(mg_thread_group group, mg_device_request *request,
                                           bool waits)
{
    const uint32_t way = request->way;
    const bool sends = way == MG_WAY_SEND;
    mg_sync(group);
    if (!sends && way != MG_WAY_RECEIVE)
        return way == MG_WAY_REDUCE ? mg_device_wait_reduction(group, request, waits)
                                    : mg_device_wait_any(group, request, waits);
    const mg_ll_slice own = mg_device_slice(request);
    const uint64_t state = mg_load_cached(&own.mine->state);
    if (MG_RARELY(mg_any(group, mg_load_cached(request->failed))))
        return MG_HAS_FAILED;
    if (mg_state_stage(state) == MG_STAGE_IDLE)
        return MG_DONE;
    mg_slice_pass pass =
        mg_slice_pass_begin(state, sends ? mg_load_relaxed(&own.mine->signal) : 0, sends, MG_WAIT);
    /* This is the stage that the start has left. As a constant, it keeps the put out of the code.
     */
    pass.stage = sends ? MG_STAGE_MOVED : MG_STAGE_BEGUN;
    if (MG_RARELY(!mg_ll_slice_run(group, &pass, &own, waits ? (uint32_t)MG_QUICK_POLLS : 0)))
        return waits ? mg_device_wait_any(group, request, true) : mg_device_pending(group, request);
    if (mg_thread(group) == 0)
        own.mine->state = mg_slice_pass_state(&pass);
    return MG_DONE;
}
