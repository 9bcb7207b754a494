/* Puts and gets of many slices at once. One thread for each slice decides what can move, the whole
 * block moves it, and one thread for each slice signals. So the polls and the fences of different
 * slices overlap. */
#pragma once

#include "kernel/prims/net.h"
#include "kernel/prims/wait.h"

/* The tasks beyond plain copies that a kernel is compiled for. */
enum mg_feature { MG_WITH_LL = 1, MG_WITH_LAYOUTS = 2, MG_WITH_NET_PAIRS = 4, MG_WITH_STAMPS = 8 };

#define MG_ONE_STRIPE (UINT64_MAX / 2)

/* Blocks that go through one region of memory side by side get more bandwidth than each would in a
 * region of its own. `aligned` is a constant. */
MG_FN void mg_copy_stripes(mg_thread_group group, char *to, const char *from, uint64_t bytes,
                           uint64_t stripe, uint64_t stride, bool aligned)
{
    for (uint64_t offset = 0; offset < bytes; offset += stride)
        if (aligned)
            mg_copy_aligned(group, to + offset, from + offset, mg_min(stripe, bytes - offset));
        else
            mg_copy(group, to + offset, from + offset, mg_min(stripe, bytes - offset));
}

MG_FN void mg_tasks_init(mg_thread_group group)
{
    if (mg_thread(group) == 0)
        mg_shared(group)->task_count = 0;
    mg_sync(group);
}

/* Returns null if this pass has no room for another task. */
MG_FN mg_task *mg_task_add(mg_thread_group group, mg_conn conn, mg_view_range user, bool sends,
                           uint64_t count)
{
    const uint32_t index = mg_increment_shared(&mg_shared(group)->task_count);
    if (index >= MG_MAX_TASKS)
        return NULL;
    const mg_task task = {conn, user, MG_ONE_STRIPE, MG_ONE_STRIPE, count, NULL, NULL,
                          NULL, 0,    sends};
    mg_shared(group)->tasks[index] = task;
    return &mg_shared(group)->tasks[index];
}

/* Returns whether this thread missed an LL line. */
MG_FN bool mg_task_move(mg_thread_group group, const mg_task *task, unsigned features)
{
    char *buffer = (char *)task->conn.buffer.words, *user = mg_view_range_start(task->user);
    const mg_cursor cursor = mg_cursor_flat(buffer, task->conn.buffer.flag);
    const bool ll = features & MG_WITH_LL && task->conn.ll, sends = task->sends;
    if (features & MG_WITH_LAYOUTS && task->user.view.layout)
        return mg_conn_move_layout(group, mg_conn_of(cursor, ll), task->user, sends);
    if (ll)
        return mg_conn_move_ll(group, cursor, mg_view_range_of(user, NULL, 0, task->user.bytes),
                               sends, 1, NULL);
    mg_copy_stripes(group, sends ? buffer : user, sends ? user : buffer, task->user.bytes,
                    task->stripe, task->stride, false);
    return false;
}

MG_FN void mg_task_commit(const mg_task *task, unsigned features)
{
    uint64_t count = task->count;
    if (features & MG_WITH_NET_PAIRS && MG_RARELY(task->net_step) &&
        !(count =
              mg_net_arrive(task->net_step, count, task->net_stripe, features & MG_WITH_STAMPS)))
        return;
    mg_conn_signal(task->conn, count - 1, count, task->sends);
    if (task->finished)
        mg_increment_relaxed(task->finished);
}

/* Carries out the tasks, if any thread has `added` one. MG_PENDING means that LL lines were still
 * on their way. That task is dropped, and its slice will add it again. */
MG_FN unsigned mg_tasks_run(mg_thread_group group, bool added, unsigned features)
{
    if (!mg_any(group, added))
        return 0;
    mg_scratch *scratch = mg_shared(group);
    const uint32_t count = (uint32_t)mg_min(scratch->task_count, MG_MAX_TASKS);
    uint64_t dropped = 0;
    for (uint32_t i = 0; i < count; i++) {
        const mg_task *task = &scratch->tasks[i];
        bool missed = mg_task_move(group, task, features);
        if (features & MG_WITH_STAMPS && MG_RARELY(task->net_step) && task->conn.ll &&
            mg_net_is_collective(task->net_step))
            missed |= mg_net_pad_lines(group, task);
        if (features & MG_WITH_LL && task->conn.ll && !task->sends && mg_any(group, missed))
            dropped |= (uint64_t)1 << i;
    }
    mg_sync(group);
    for (uint32_t i = mg_thread(group); i < count; i += mg_threads(group)) {
        const mg_task *task = &scratch->tasks[i];
        if (dropped >> i & 1)
            *task->state = mg_state(task->count, MG_STAGE_BEGUN);
        else
            mg_task_commit(task, features);
    }
    mg_tasks_init(group);
    return dropped ? MG_PENDING : MG_MOVED;
}
