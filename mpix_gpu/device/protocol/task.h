/* One thread for each lane decides what can move, the whole block moves it, and one thread for each
 * lane tells the peer. So the polls and the fences of different lanes overlap. */
#ifndef MG_PROTOCOL_TASK_H
#define MG_PROTOCOL_TASK_H

#include "device/protocol/packet.h"

/* What a pass over some lanes found. */
enum mg_finding { MG_PENDING = 1, MG_MOVED = 2 };

MG_FN uint32_t mg_lane_packets(uint64_t bytes)
{
    return bytes ? mg_packets_for((uint32_t)bytes) : 1;
}

#define MG_ONE_STRIPE (UINT64_MAX / 2)

/* Blocks that work side by side through one stretch of memory get more out of it than each in its
 * own. */
MG_FN void mg_copy_stripes(mg_group group, char *to, const char *from, uint64_t bytes,
                           uint64_t stripe, uint64_t stride)
{
    for (uint64_t offset = 0; offset < bytes; offset += stride)
        mg_copy(group, to + offset, from + offset, mg_min(stripe, bytes - offset));
}

MG_FN void mg_tasks_init(mg_group group)
{
    if (mg_thread(group) == 0)
        mg_shared(group)->task_count = 0;
    mg_sync(group);
}

/* Null if this pass is full. The caller fills in the rest. */
MG_FN mg_task *mg_task_add(mg_group group, uint64_t *signal, uint64_t value, bool publishes)
{
    uint32_t index = mg_next_index(&mg_shared(group)->task_count);
    if (index >= MG_MAX_STEPS)
        return NULL;
    mg_task *task = &mg_shared(group)->tasks[index];
    task->kind = MG_TASK_COPY;
    task->stripe = task->stride = MG_ONE_STRIPE;
    task->signal = signal;
    task->signal_value = value;
    task->publishes = publishes;
    task->state = NULL;
    task->tally = NULL;
    return task;
}

MG_FN void mg_signal(uint64_t *word, uint64_t value, bool publishes)
{
    if (publishes)
        mg_publish(word, value);
    else
        mg_notify(word, value);
}

MG_FN void mg_task_commit(const mg_task *task)
{
    if (task->signal)
        mg_signal(task->signal, task->signal_value, task->publishes);
    if (task->state)
        *task->state = task->state_value;
    if (task->tally)
        mg_tally(task->tally);
}

/* Carries out the tasks, if any thread `added` one. Pending means that packed words were still on
 * their way; that task is dropped, and its lane will ask again. `packed` says if there can be any.
 */
MG_FN unsigned mg_tasks_run(mg_group group, bool added, bool packed)
{
    if (!mg_any(group, added))
        return 0;
    mg_scratch *scratch = mg_shared(group);
    const uint32_t count = (uint32_t)mg_min(scratch->task_count, MG_MAX_STEPS);
    uint64_t dropped = 0;
    for (uint32_t i = 0; i < count; i++) {
        const mg_task *task = &scratch->tasks[i];
        const uint32_t bytes = (uint32_t)task->bytes;
        if (!packed || task->kind == MG_TASK_COPY)
            mg_copy_stripes(group, task->to, task->from, task->bytes, task->stripe, task->stride);
        else if (task->kind == MG_TASK_PACK)
            mg_pack(group, mg_window_flat(task->to, task->flag), task->from, bytes,
                    mg_lane_packets(bytes), 1, mg_pack_begin(group, task->from, bytes, 1));
        else if (mg_any(group, mg_unpack(group, mg_window_flat(task->from, task->flag), task->to,
                                         bytes, mg_lane_packets(bytes), 1)))
            dropped |= (uint64_t)1 << i;
    }
    mg_sync(group);
    for (uint32_t i = mg_thread(group); i < count; i += mg_threads(group))
        if (!(dropped >> i & 1))
            mg_task_commit(&scratch->tasks[i]);
    mg_tasks_init(group);
    return dropped ? MG_PENDING : MG_MOVED;
}

#endif
