/* One thread for each lane decides what can move, the whole block moves it, and one thread for each
 * lane tells the peer. So the polls and the fences of different lanes overlap. */
#ifndef MG_KERNEL_PRIMS_TASK_H
#define MG_KERNEL_PRIMS_TASK_H

#include "kernel/prims/layout_copy.h"
#include "kernel/prims/net.h"

/* What a pass over some lanes found. */
enum mg_progress { MG_PENDING = 1, MG_MOVED = 2 };

/* The tasks beyond plain copies that a kernel is compiled for. */
enum mg_feature { MG_WITH_LL = 1, MG_WITH_LAYOUTS = 2 };

MG_FN uint32_t mg_slice_ll_lines(uint64_t bytes)
{
    return bytes ? mg_ll_lines_for((uint32_t)bytes) : 1;
}

#define MG_ONE_STRIPE (UINT64_MAX / 2)

/* Blocks that work side by side through one stretch of memory get more out of it than each in its
 * own. */
MG_FN void mg_copy_stripes(mg_thread_group group, char *to, const char *from, uint64_t bytes,
                           uint64_t stripe, uint64_t stride)
{
    for (uint64_t offset = 0; offset < bytes; offset += stride)
        mg_copy(group, to + offset, from + offset, mg_min(stripe, bytes - offset));
}

MG_FN void mg_tasks_init(mg_thread_group group)
{
    if (mg_thread(group) == 0)
        mg_shared(group)->task_count = 0;
    mg_sync(group);
}

/* Null if this pass is full. The caller fills in the rest. */
MG_FN mg_task *mg_task_add(mg_thread_group group, uint64_t *signal, uint64_t value, bool releases)
{
    uint32_t index = mg_increment_shared(&mg_shared(group)->task_count);
    if (index >= MG_MAX_TASKS)
        return NULL;
    mg_task *task = &mg_shared(group)->tasks[index];
    task->kind = MG_TASK_COPY;
    task->layout = NULL;
    task->stripe = task->stride = MG_ONE_STRIPE;
    task->signal = signal;
    task->signal_value = value;
    task->releases = releases;
    task->state = NULL;
    task->tally = NULL;
    task->net_step = NULL;
    return task;
}

/* Says that the task moves the user's bytes from `offset` on, to or from `other`. */
MG_FN void mg_task_aim(mg_task *task, mg_view user, uint64_t offset, char *other)
{
    char *own = user.layout ? user.base : mg_pointer((uintptr_t)user.base + offset);
    task->to = task->releases ? other : own;
    task->from = task->releases ? own : other;
    task->layout = user.layout;
    task->offset = offset;
}

MG_FN void mg_signal(uint64_t *word, uint64_t value, bool releases)
{
    if (releases)
        mg_store_release(word, value);
    else
        mg_store_relaxed(word, value);
}

MG_FN void mg_task_commit(const mg_task *task)
{
    if (task->signal)
        mg_signal(task->signal, task->signal_value, task->releases);
    if (task->state)
        *task->state = task->state_value;
    if (task->tally)
        mg_increment_relaxed(task->tally);
    if (MG_RARELY(task->net_step))
        mg_net_commit(task->net_step, task->signal_value, task->net_stripe);
}

/* These two return whether this thread missed a packet. */
MG_FN bool mg_task_move_layout(mg_thread_group group, const mg_task *task)
{
    const bool ll = task->kind != MG_TASK_COPY, sends = task->releases;
    const uint64_t words = ll ? mg_slice_ll_lines(task->bytes) : mg_words_for(task->bytes);
    const mg_conn_buffer buffer =
        mg_conn_buffer_of(mg_ll_cursor_flat(sends ? task->to : task->from, task->flag), words, ll);
    const mg_view_range range = mg_view_range_of(sends ? (char *)task->from : task->to,
                                                 task->layout, task->offset, task->bytes);
    if (sends)
        mg_view_read(group, range, buffer);
    return !sends && mg_view_write(group, range, buffer);
}

MG_FN bool mg_task_move(mg_thread_group group, const mg_task *task, unsigned features)
{
    const uint32_t bytes = (uint32_t)task->bytes;
    if (features & MG_WITH_LAYOUTS && task->layout)
        return mg_task_move_layout(group, task);
    if (!(features & MG_WITH_LL) || task->kind == MG_TASK_COPY)
        mg_copy_stripes(group, task->to, task->from, task->bytes, task->stripe, task->stride);
    else if (task->kind == MG_TASK_LL_WRITE)
        mg_ll_write(group, mg_ll_cursor_flat(task->to, task->flag), task->from, bytes,
                    mg_slice_ll_lines(bytes), 1, mg_ll_prefetch(group, task->from, bytes, 1));
    else
        return mg_ll_read(group, mg_ll_cursor_flat(task->from, task->flag), task->to, bytes,
                          mg_slice_ll_lines(bytes), 1);
    return false;
}

/* Carries out the tasks, if any thread `added` one. Pending means that packed words were still on
 * their way; that task is dropped, and its lane will ask again. */
MG_FN unsigned mg_tasks_run(mg_thread_group group, bool added, unsigned features)
{
    if (!mg_any(group, added))
        return 0;
    mg_scratch *scratch = mg_shared(group);
    const uint32_t count = (uint32_t)mg_min(scratch->task_count, MG_MAX_TASKS);
    uint64_t dropped = 0;
    for (uint32_t i = 0; i < count; i++) {
        const mg_task *task = &scratch->tasks[i];
        const bool missed = mg_task_move(group, task, features);
        if (features & MG_WITH_LL && task->kind == MG_TASK_LL_READ && mg_any(group, missed))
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
