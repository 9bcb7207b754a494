/* Persistent pairs, as a group of the program's own threads runs them. It has all their lanes, and
 * touches nothing that the queue's leader keeps. The group's barriers stand where a launch has its
 * start and end. */
#ifndef MG_KERNEL_PERSISTENT_DEVICE_REQUEST_H
#define MG_KERNEL_PERSISTENT_DEVICE_REQUEST_H

#include "kernel/abi/device_request.h"
#include "kernel/grid.h"
#include "kernel/persistent/halo_merge.h"
#include "kernel/persistent/ready_check.h"

/* As the public header has them. */
enum mg_device_result { MG_DONE, MG_NOT_YET, MG_HAS_FAILED, MG_IS_ACTIVE, MG_WRONG_VERSION };

enum { MG_TESTS_PER_LOOK = 256 };

/* A plan's operation is only its head. */
MG_FN const mg_launch *mg_launch_of(const mg_launch_head *head)
{
    return (const mg_launch *)(const void *)head;
}

MG_FN bool mg_device_request_has_failed(mg_thread_group group,
                                        const mg_device_request *device_request)
{
    return mg_any(group, mg_load_relaxed(device_request->failed));
}

MG_FN unsigned mg_device_request_pass(mg_thread_group group, const mg_launch_head *head,
                                      bool first_pass)
{
    unsigned found = 0;
    MG_ROLLED
    for (uint32_t block = 0; block < head->blocks; block++)
        found |= mg_pairs_advance(group, mg_launch_of(head), block, first_pass, true);
    return found;
}

MG_COLD unsigned mg_device_request_advance(mg_thread_group group, const mg_launch_head *head,
                                           bool first_pass)
{
    mg_tasks_init(group);
    return mg_device_request_pass(group, head, first_pass);
}

MG_FN bool mg_device_request_is_active(mg_thread_group group,
                                       const mg_device_request *device_request)
{
    bool active = device_request->active;
    for (uint32_t i = mg_thread(group); i < device_request->start.count; i += mg_threads(group))
        active |=
            mg_state_stage(mg_load_relaxed(&device_request->start.plan[i].pair.mine->state)) !=
            MG_STAGE_IDLE;
    return mg_any(group, active);
}

MG_COLD enum mg_device_result mg_device_request_start_any(mg_thread_group group,
                                                          mg_device_request *device_request)
{
    if (device_request->way >> 8 != MG_PROTOCOL_VERSION)
        return MG_WRONG_VERSION;
    if (mg_device_request_has_failed(group, device_request))
        return MG_HAS_FAILED;
    if (mg_device_request_is_active(group, device_request))
        return MG_IS_ACTIVE;
    if (mg_thread(group) == 0) {
        device_request->active = true;
        if (device_request->checks)
            mg_check_start(mg_launch_of(&device_request->start), device_request->start.plan);
    }
    /* A start may open the buffer to the peer. */
    mg_fence_system();
    mg_sync(group);
    for (bool first = true;
         mg_device_request_advance(group, &device_request->start, first) & MG_PENDING;)
        first = false;
    mg_pairs_set_wait_flags(group, mg_launch_of(&device_request->start));
    return mg_device_request_has_failed(group, device_request) ? MG_HAS_FAILED : MG_DONE;
}

MG_COLD void mg_device_request_diagnose(const mg_device_request *device_request, uint64_t waited)
{
    const uint64_t all_blocks[MG_MAX_BLOCKS / 64] = {UINT64_MAX, UINT64_MAX};
    const mg_launch *launch = mg_launch_of(&device_request->wait);
    const mg_step *steps = device_request->wait.plan, *awaited = steps, *peer_failed = NULL;
    for (const mg_step *step = steps; step < steps + launch->head.count; step++) {
        if (!mg_step_is_pending(launch, step, 0, all_blocks))
            continue;
        awaited = step;
        peer_failed = mg_peer_has_failed(launch, step) ? step : peer_failed;
    }
    mg_wait_check(launch, awaited, peer_failed, waited);
}

MG_FN void mg_device_request_finish(mg_thread_group group, mg_device_request *device_request)
{
    /* The program's plain loads must see what the peer has put into its buffer. */
    mg_fence_system();
    if (device_request->merge.blocks && device_request->active)
        mg_merge_numbers(*device_request->merge.merge, device_request->merge.reduction,
                         device_request->fields, mg_thread(group), mg_threads(group));
    mg_sync(group);
    if (mg_thread(group) == 0)
        device_request->active = false;
}

/* A test has no timeout, since the program is not waiting. But it learns of a failure in the end.
 */
MG_FN enum mg_device_result mg_device_request_pending(mg_thread_group group,
                                                      mg_device_request *device_request)
{
    if (mg_thread(group) == 0 && ++device_request->tests % MG_TESTS_PER_LOOK == 0)
        mg_device_request_diagnose(device_request, 0);
    return mg_device_request_has_failed(group, device_request) ? MG_HAS_FAILED : MG_NOT_YET;
}

MG_COLD enum mg_device_result
mg_device_request_wait_any(mg_thread_group group, mg_device_request *device_request, bool waits)
{
    if (device_request->way >> 8 != MG_PROTOCOL_VERSION)
        return MG_WRONG_VERSION;
    mg_backoff backoff = {0, 0};
    unsigned found;
    while ((found = mg_device_request_advance(group, &device_request->wait, false)) & MG_PENDING) {
        if (found & MG_MOVED) {
            backoff.since = 0;
            backoff.polls = 0;
        }
        if (!waits)
            return mg_device_request_pending(group, device_request);
        if (mg_backoff_is_due(&backoff) && mg_thread(group) == 0) {
            const uint64_t waited = mg_backoff_waited(&backoff);
            if (waited >= MG_LONG_WAIT_NS)
                mg_device_request_diagnose(device_request, waited);
        }
    }
    mg_sync(group);
    if (mg_device_request_has_failed(group, device_request))
        return MG_HAS_FAILED;
    mg_device_request_finish(group, device_request);
    return MG_DONE;
}

MG_FN mg_ll_cursor mg_device_request_cursor(const mg_device_request *device_request, uint64_t round)
{
    return mg_ll_cursor_flat(device_request->bounce + (round % 2 ? device_request->stride : 0),
                             (uint32_t)round);
}

MG_FN bool mg_device_request_is_short(uint32_t way)
{
    return way == MG_WAY_SEND || way == MG_WAY_RECEIVE;
}

MG_FN enum mg_device_result mg_device_request_start(mg_thread_group group,
                                                    mg_device_request *device_request)
{
    const uint32_t way = device_request->way, bytes = device_request->bytes;
    mg_sync(group);
    if (!mg_device_request_is_short(way))
        return mg_device_request_start_any(group, device_request);
    const bool sends = way == MG_WAY_SEND;
    const char *buffer = device_request->buffer;
    mg_slice *mine = device_request->mine;
    const uint32_t whole = sends ? mg_aligned_words(buffer, bytes) : 0;
    const mg_batch batch = {{mg_thread(group) < whole
                                 ? mg_load_cached(buffer + (size_t)mg_thread(group) * MG_WORD_BYTES)
                                 : 0}};
    /* Another group's failure may be seen late: the two are in no order anyway. */
    const uint64_t state = mg_load_cached(&mine->state),
                   failed = mg_load_cached(device_request->failed);
    const uint64_t round = (state >> MG_STAGE_BITS) + 1;
    const bool refuses = failed || mg_state_stage(state) != MG_STAGE_IDLE;
    if (sends && !refuses)
        mg_ll_write(group, mg_device_request_cursor(device_request, round), buffer, bytes,
                    mg_slice_ll_lines(bytes), 1, batch);
    if (MG_RARELY(mg_any(group, refuses)))
        return mg_any(group, failed) ? MG_HAS_FAILED : MG_IS_ACTIVE;
    if (mg_thread(group) == 0)
        mine->state = mg_state(round, sends ? MG_STAGE_MOVED : MG_STAGE_BEGUN);
    return MG_DONE;
}

MG_FN enum mg_device_result mg_device_request_wait(mg_thread_group group,
                                                   mg_device_request *device_request, bool waits)
{
    const uint32_t way = device_request->way, bytes = device_request->bytes;
    mg_sync(group);
    if (!mg_device_request_is_short(way))
        return mg_device_request_wait_any(group, device_request, waits);
    char *buffer = device_request->buffer;
    mg_slice *mine = device_request->mine;
    uint64_t *tell = &device_request->theirs->signal;
    const uint64_t state = mg_load_cached(&mine->state), round = state >> MG_STAGE_BITS;
    if (MG_RARELY(mg_any(group, mg_load_cached(device_request->failed))))
        return MG_HAS_FAILED;
    if (mg_state_stage(state) == MG_STAGE_IDLE)
        return MG_DONE;
    const mg_ll_cursor cursor = mg_device_request_cursor(device_request, round);
    for (uint32_t polls = 1;
         mg_any(group, way == MG_WAY_SEND
                           ? !mg_pair_has_credit(mg_load_relaxed(&mine->signal), round)
                           : mg_ll_read(group, cursor, buffer, bytes, mg_slice_ll_lines(bytes), 1));
         polls++) {
        if (!waits)
            return mg_device_request_pending(group, device_request);
        if (MG_RARELY(polls == MG_QUICK_POLLS))
            return mg_device_request_wait_any(group, device_request, waits);
    }
    if (mg_thread(group) == 0) {
        if (way == MG_WAY_RECEIVE)
            mg_store_relaxed(tell, round);
        mine->state = mg_state(round, MG_STAGE_IDLE);
    }
    return MG_DONE;
}

#endif
