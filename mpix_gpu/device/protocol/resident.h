/* Persistent pairs, as a group of the program's own threads runs them. It has all their lanes, and
 * touches nothing that the queue's leader keeps. The group's barriers stand where a launch has its
 * start and end. */
#ifndef MG_PROTOCOL_RESIDENT_H
#define MG_PROTOCOL_RESIDENT_H

#include "device/protocol/crew.h"
#include "device/protocol/merge.h"
#include "device/protocol/ready.h"
#include "device/protocol/warrant.h"

/* As the public header has them. */
enum mg_answer { MG_DONE, MG_NOT_YET, MG_HAS_FAILED, MG_IS_ACTIVE, MG_IS_FOREIGN };

enum { MG_TESTS_PER_LOOK = 256 };

/* A plan's operation is only its head. */
MG_FN const mg_op *mg_op_of(const mg_op_head *head)
{
    return (const mg_op *)(const void *)head;
}

MG_FN bool mg_resident_has_failed(mg_group group, const mg_warrant *warrant)
{
    return mg_any(group, mg_peek(warrant->failed));
}

MG_FN unsigned mg_resident_pass(mg_group group, const mg_op_head *head, bool first_pass)
{
    unsigned found = 0;
    MG_ROLLED
    for (uint32_t seat = 0; seat < head->seats; seat++)
        found |= mg_pairs_advance(group, mg_op_of(head), seat, first_pass, true);
    return found;
}

MG_COLD unsigned mg_resident_advance(mg_group group, const mg_op_head *head, bool first_pass)
{
    mg_tasks_init(group);
    return mg_resident_pass(group, head, first_pass);
}

MG_FN bool mg_resident_is_active(mg_group group, const mg_warrant *warrant)
{
    bool active = warrant->active;
    for (uint32_t i = mg_thread(group); i < warrant->start.count; i += mg_threads(group))
        active |=
            mg_state_stage(mg_peek(&warrant->start.plan[i].pair.mine->state)) != MG_STAGE_IDLE;
    return mg_any(group, active);
}

MG_COLD enum mg_answer mg_resident_start_any(mg_group group, mg_warrant *warrant)
{
    if (warrant->way >> 8 != MG_PROTOCOL_VERSION)
        return MG_IS_FOREIGN;
    if (mg_resident_has_failed(group, warrant))
        return MG_HAS_FAILED;
    if (mg_resident_is_active(group, warrant))
        return MG_IS_ACTIVE;
    if (mg_thread(group) == 0) {
        warrant->active = true;
        if (warrant->checks)
            mg_check_start(mg_op_of(&warrant->start), warrant->start.plan);
    }
    /* A start may open the buffer to the peer. */
    mg_fence();
    mg_sync(group);
    for (bool first = true; mg_resident_advance(group, &warrant->start, first) & MG_PENDING;)
        first = false;
    mg_pairs_ring(group, mg_op_of(&warrant->start));
    return mg_resident_has_failed(group, warrant) ? MG_HAS_FAILED : MG_DONE;
}

MG_COLD void mg_resident_judge(const mg_warrant *warrant, uint64_t waited)
{
    const uint64_t all_seats[MG_MAX_SEATS / 64] = {UINT64_MAX, UINT64_MAX};
    const mg_op *op = mg_op_of(&warrant->wait);
    const mg_step *steps = warrant->wait.plan, *awaited = steps, *forsaken = NULL;
    for (const mg_step *step = steps; step < steps + op->head.count; step++) {
        if (!mg_step_is_pending(op, step, 0, all_seats))
            continue;
        awaited = step;
        forsaken = mg_peer_has_failed(op, step) ? step : forsaken;
    }
    mg_leader_rule(op, awaited, forsaken, waited);
}

MG_FN void mg_resident_finish(mg_group group, mg_warrant *warrant)
{
    /* The program's plain loads must see what the peer has put into its buffer. */
    mg_fence();
    if (warrant->merge.seats && warrant->active)
        mg_merge_numbers(*warrant->merge.merge, warrant->merge.reduction, warrant->fields,
                         mg_thread(group), mg_threads(group));
    mg_sync(group);
    if (mg_thread(group) == 0)
        warrant->active = false;
}

/* A test has no timeout, since the program is not waiting. But it learns of a failure in the end.
 */
MG_FN enum mg_answer mg_resident_put_off(mg_group group, mg_warrant *warrant)
{
    if (mg_thread(group) == 0 && ++warrant->tests % MG_TESTS_PER_LOOK == 0)
        mg_resident_judge(warrant, 0);
    return mg_resident_has_failed(group, warrant) ? MG_HAS_FAILED : MG_NOT_YET;
}

MG_COLD enum mg_answer mg_resident_wait_any(mg_group group, mg_warrant *warrant, bool waits)
{
    if (warrant->way >> 8 != MG_PROTOCOL_VERSION)
        return MG_IS_FOREIGN;
    mg_patience patience = {0, 0};
    unsigned found;
    while ((found = mg_resident_advance(group, &warrant->wait, false)) & MG_PENDING) {
        if (found & MG_MOVED) {
            patience.since = 0;
            patience.polls = 0;
        }
        if (!waits)
            return mg_resident_put_off(group, warrant);
        if (mg_patience_is_due(&patience) && mg_thread(group) == 0) {
            const uint64_t waited = mg_patience_waited(&patience);
            if (waited >= MG_LONG_WAIT_NS)
                mg_resident_judge(warrant, waited);
        }
    }
    mg_sync(group);
    if (mg_resident_has_failed(group, warrant))
        return MG_HAS_FAILED;
    mg_resident_finish(group, warrant);
    return MG_DONE;
}

MG_FN mg_window mg_warrant_window(const mg_warrant *warrant, uint64_t round)
{
    return mg_window_flat(warrant->bounce + (round % 2 ? warrant->stride : 0), (uint32_t)round);
}

MG_FN bool mg_warrant_is_short(uint32_t way)
{
    return way == MG_WAY_SEND || way == MG_WAY_RECEIVE;
}

MG_FN enum mg_answer mg_resident_start(mg_group group, mg_warrant *warrant)
{
    const uint32_t way = warrant->way, bytes = warrant->bytes;
    mg_sync(group);
    if (!mg_warrant_is_short(way))
        return mg_resident_start_any(group, warrant);
    const bool sends = way == MG_WAY_SEND;
    const char *buffer = warrant->buffer;
    mg_lane *mine = warrant->mine;
    const uint32_t whole = sends ? mg_whole_packets(buffer, bytes) : 0;
    const mg_batch batch = {{mg_thread(group) < whole
                                 ? mg_recall(buffer + (size_t)mg_thread(group) * MG_PACKET_BYTES)
                                 : 0}};
    /* Another group's failure may be seen late: the two are in no order anyway. */
    const uint64_t state = mg_recall(&mine->state), failed = mg_recall(warrant->failed);
    const uint64_t round = (state >> MG_STAGE_BITS) + 1;
    const bool refuses = failed || mg_state_stage(state) != MG_STAGE_IDLE;
    if (sends && !refuses)
        mg_pack(group, mg_warrant_window(warrant, round), buffer, bytes, mg_lane_packets(bytes), 1,
                batch);
    if (MG_RARELY(mg_any(group, refuses)))
        return mg_any(group, failed) ? MG_HAS_FAILED : MG_IS_ACTIVE;
    if (mg_thread(group) == 0)
        mine->state = mg_state(round, sends ? MG_STAGE_MOVED : MG_STAGE_BEGUN);
    return MG_DONE;
}

MG_FN enum mg_answer mg_resident_wait(mg_group group, mg_warrant *warrant, bool waits)
{
    const uint32_t way = warrant->way, bytes = warrant->bytes;
    mg_sync(group);
    if (!mg_warrant_is_short(way))
        return mg_resident_wait_any(group, warrant, waits);
    char *buffer = warrant->buffer;
    mg_lane *mine = warrant->mine;
    uint64_t *tell = &warrant->theirs->signal;
    const uint64_t state = mg_recall(&mine->state), round = state >> MG_STAGE_BITS;
    if (MG_RARELY(mg_any(group, mg_recall(warrant->failed))))
        return MG_HAS_FAILED;
    if (mg_state_stage(state) == MG_STAGE_IDLE)
        return MG_DONE;
    const mg_window window = mg_warrant_window(warrant, round);
    for (uint32_t polls = 1;
         mg_any(group, way == MG_WAY_SEND
                           ? !mg_pair_has_credit(mg_peek(&mine->signal), round)
                           : mg_unpack(group, window, buffer, bytes, mg_lane_packets(bytes), 1));
         polls++) {
        if (!waits)
            return mg_resident_put_off(group, warrant);
        if (MG_RARELY(polls == MG_QUICK_POLLS))
            return mg_resident_wait_any(group, warrant, waits);
    }
    if (mg_thread(group) == 0) {
        if (way == MG_WAY_RECEIVE)
            mg_notify(tell, round);
        mine->state = mg_state(round, MG_STAGE_IDLE);
    }
    return MG_DONE;
}

#endif
