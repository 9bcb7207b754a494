/* The batch kernel runs many direct calls side by side. Their peers are named and on this node, and
 * so are their tags. It has the same effect as posting them one by one.
 *
 * First all blocks work without changing the queue's state. A send's place in its FIFO follows from
 * the sends before it. A receive looks for its own message among the FIFO's first, which can only
 * be those that the batch's receives will take. Then the helpers vote, and the leader commits it
 * all. If anything else has turned up, or a peer is slow, the leader goes on as in the general
 * kernel. That finds the same matches, and takes their data once more.
 *
 * A batch that must poll anyway also takes the receives that it only starts, since programs often
 * wait for the sends first, or for one request at a time. */
#pragma once

#include "kernel/progress.h"

/* A search goes no further, since the sender may be waiting for room. */
enum { MG_SEARCH_WORDS = MG_FIFO_WORDS - MG_EAGER_BYTES / 2 };
/* A large block's first warp takes the lock while the others copy the launch. */
enum { MG_LOCK_THREADS = 32 };

/* Once it has all that it waits for, a batch polls this often for the other receives. */
enum { MG_SPARE_POLLS = 8 };

/* What is left to do for the receives: nothing, if an earlier launch has completed them all. */
MG_FN unsigned mg_batch_receive_actions(mg_thread_group group, const mg_launch *launch)
{
    const uint32_t first = launch->head.batch.sends, end = first + launch->head.batch.receives;
    bool pending = false;
    if (launch->head.batch.receive_actions != MG_WAIT)
        return launch->head.batch.receive_actions;
    for (uint32_t i = first + mg_thread(group); i < end; i += mg_threads(group))
        pending |= mg_step_transfer(launch, &launch->steps[i])->pending != 0;
    return mg_any(group, pending) ? MG_WAIT : 0;
}

/* The transfer of the receive after this one, or 0. */
MG_FN uint32_t mg_batch_next_receive(const mg_launch *launch, uint32_t i)
{
    return i + 1 < launch->head.batch.sends + launch->head.batch.receives
               ? launch->steps[i + 1].post.transfer
               : 0;
}

/* All blocks come to the same answer, since the state changes only after their votes. */
MG_FN bool mg_batch_can_run(mg_thread_group group, const mg_launch *launch, unsigned actions,
                            uint64_t held)
{
    mg_device_state *dev = launch->head.dev;
    const uint32_t sends = launch->head.batch.sends;
    bool hindered = actions & MG_START && dev->head.match_queues[MG_UNEXPECTED_MESSAGES].head;
    /* Nothing else may be open while the batch polls, since a peer could be waiting for that. */
    if (actions == (MG_START | MG_WAIT))
        hindered |= (held & MG_LOCK_OPEN) != 0;
    if (actions == MG_WAIT)
        hindered |=
            mg_transfers_need_work(group, dev) | (dev->head.last_indexed[MG_POSTED_RECEIVES] != 0) |
            (dev->head.match_queues[MG_POSTED_RECEIVES].head != launch->steps[sends].post.transfer);
    for (uint32_t i = mg_thread(group); i < sends + launch->head.batch.receives;
         i += mg_threads(group)) {
        const mg_step *step = &launch->steps[i];
        const mg_channel *channel = mg_channel_at(dev, step->channel);
        hindered |= mg_step_is_posted(launch, step, held);
        if (i < sends)
            hindered |= (channel->outbox.head != 0) |
                        (mg_fifo_room(channel) <
                         step->post.offset + mg_fifo_best_room(mg_batch_eager_bytes(step)));
        else if (actions == MG_WAIT)
            hindered |= mg_step_transfer(launch, step)->next != mg_batch_next_receive(launch, i) ||
                        mg_step_transfer(launch, step)->pending == MG_HAS_DATA;
    }
    return !mg_any(group, hindered);
}

MG_FN void mg_batch_mark_ready(mg_thread_group group, uint32_t i)
{
    mg_scratch *scratch = mg_shared(group);
    scratch->batch.ready[mg_increment_shared(&scratch->task_count)] = (uint8_t)i;
}

/* Ends the use of the steps that are ready. */
MG_FN void mg_batch_clear_ready(mg_thread_group group)
{
    mg_sync(group);
    mg_tasks_init(group);
}

MG_FN mg_cursor mg_batch_send_cursor(const mg_launch *launch, const mg_step *step, uint32_t words)
{
    return mg_fifo_cursor(step->post.fifo, mg_channel_at(launch->head.dev, step->channel)->sent +
                                               step->post.offset + words);
}

MG_FN void mg_batch_send(mg_thread_group group, const mg_launch *launch)
{
    const mg_scratch *scratch = mg_shared(group);
    bool any = false;
    for (uint32_t i = mg_thread(group); i < launch->head.batch.sends; i += mg_threads(group)) {
        const mg_step *step = &launch->steps[i];
        const uint64_t mapped = (uintptr_t)step->post.mapped;
        if (step->first_block != mg_block_index(group))
            continue;
        mg_header_put(mg_batch_send_cursor(launch, step, 0), step->tag,
                      mapped ? step->post.transfer : 0, step->bytes,
                      mapped ? mg_mapped_name(mapped) : 0);
        if (mg_batch_eager_bytes(step)) {
            mg_batch_mark_ready(group, i);
            any = true;
        }
    }
    if (!mg_any(group, any))
        return;
    for (uint32_t n = 0; n < scratch->task_count; n++) {
        const mg_step *step = &launch->steps[scratch->batch.ready[n]];
        mg_conn_put(group, mg_conn_of(mg_batch_send_cursor(launch, step, MG_LL_MSG_WORDS), true),
                    mg_view_range_of(step->buffer, step->layout, 0, step->bytes), MG_LL_DEPTH,
                    NULL);
    }
    mg_batch_clear_ready(group);
}

MG_FN uint64_t mg_header_eager_bytes(const mg_ll_msg *header)
{
    return mg_header_origin(header) ? 0 : header->word[1];
}

MG_FN uint64_t mg_search_position(const mg_launch *launch, const mg_step *step,
                                  const mg_search *search)
{
    return mg_channel_at(launch->head.dev, step->channel)->taken + search->offset;
}

/* One thread goes through the headers that have arrived. */
MG_FN void mg_batch_search(const mg_launch *launch, const mg_step *step, mg_search *search)
{
    mg_ll_msg header;
    while (mg_ll_msg_get(mg_fifo_cursor(step->post.fifo, mg_search_position(launch, step, search)),
                         &header)) {
        if (mg_header_tag(&header) == step->tag &&
            search->passed_with_tag++ == step->post.earlier) {
            const bool can_move =
                !mg_header_origin(&header) || (header.word[2] & MG_IS_MAPPED && !step->layout);
            search->header = header;
            search->stage = can_move && header.word[1] <= step->bytes ? MG_FOUND : MG_NOT_FOUND;
            return;
        }
        search->offset += mg_fifo_words(false, mg_header_eager_bytes(&header));
        if (++search->passed == step->post.siblings || search->offset > MG_SEARCH_WORDS) {
            search->stage = MG_NOT_FOUND;
            return;
        }
    }
}

/* The block moves its slice of a message. Returns whether it is all there. */
MG_FN bool mg_batch_take(mg_thread_group group, const mg_launch *launch, uint32_t i)
{
    const mg_step *step = &launch->steps[i];
    const mg_search *search = &mg_shared(group)->batch.searches[i];
    const uint64_t bytes = search->header.word[1];
    if (!mg_header_origin(&search->header)) {
        const mg_cursor data = mg_fifo_cursor(
            step->post.fifo, mg_search_position(launch, step, search) + MG_LL_MSG_WORDS);
        return !mg_any(group, mg_conn_get(group, mg_conn_of(data, true),
                                          mg_view_range_of(step->buffer, step->layout, 0, bytes),
                                          MG_LL_DEPTH, NULL));
    }
    const mg_get_source source = {search->header.word[2], mg_header_origin(&search->header),
                                  step->channel, step->tag};
    const mg_view to = {step->buffer, NULL};
    mg_get_slice(group, source.name, to, bytes, mg_block_slice(launch, step, mg_block_index(group)),
                 step->slices);
    mg_sync(group);
    /* The FIN cannot wait for the commit: the sender may send the next message only after it. */
    if (mg_thread(group) == 0 &&
        mg_fetch_add_relaxed(&launch->head.dev->batch_slices[i], 1) + 1 == step->slices)
        mg_get_finish(launch, source);
    return true;
}

/* One thread takes a receive as far as it can by itself. Returns its stage. */
MG_FN unsigned mg_batch_look(mg_thread_group group, const mg_launch *launch, uint32_t i)
{
    const mg_step *step = &launch->steps[i];
    mg_search *search = &mg_shared(group)->batch.searches[i];
    if (search->stage == MG_SEARCHING)
        mg_batch_search(launch, step, search);
    if (search->stage != MG_FOUND)
        return search->stage;
    const uint32_t slices =
        mg_header_origin(&search->header) ? step->slices : search->header.word[1] != 0;
    if (mg_block_slice(launch, step, mg_block_index(group)) < slices)
        mg_batch_mark_ready(group, i);
    else
        search->stage = MG_TAKEN;
    return search->stage;
}

/* Whether a call that the batch has started, and waits for, is still incomplete. */
MG_FN bool mg_batch_must_poll(mg_thread_group group, const mg_launch *launch)
{
    const uint32_t sends = launch->head.batch.sends;
    bool pending = false;
    for (uint32_t i = mg_thread(group); i < sends + launch->head.batch.receives;
         i += mg_threads(group)) {
        const mg_step *step = &launch->steps[i];
        if (step->actions & MG_WAIT)
            pending |= i < sends
                           ? step->post.mapped &&
                                 !mg_load_relaxed(&launch->head.dev->head.fins[step->post.transfer])
                           : mg_shared(group)->batch.searches[i].stage != MG_TAKEN;
    }
    return mg_any(group, pending);
}

/* The leader finds every message, and a helper those of which it has a slice. Returns whether the
 * block has done so and has moved its slices. */
MG_FN bool mg_batch_receive(mg_thread_group group, const mg_launch *launch)
{
    mg_scratch *scratch = mg_shared(group);
    const uint32_t block = mg_block_index(group), first = launch->head.batch.sends,
                   end = first + launch->head.batch.receives;
    for (uint32_t i = first + mg_thread(group); i < end; i += mg_threads(group)) {
        const bool looks =
            !block || mg_block_slice(launch, &launch->steps[i], block) < launch->steps[i].slices;
        const mg_search search = {{{0, 0, 0}}, 0, 0, 0, (uint8_t)(looks ? MG_SEARCHING : MG_TAKEN)};
        scratch->batch.searches[i] = search;
    }
    for (uint32_t polls = 0, spare = 0; polls < MG_QUICK_POLLS && spare < MG_SPARE_POLLS;
         mg_relax(polls++)) {
        const bool given_up = block && mg_thread(group) == mg_threads(group) - 1 &&
                              mg_load_relaxed(&launch->head.dev->grid.has_leader);
        unsigned stages = 0; /* a bit for each */
        for (uint32_t i = first + mg_thread(group); i < end; i += mg_threads(group))
            stages |= 1U << mg_batch_look(group, launch, i);
        if (mg_any(group, given_up || stages & 1U << MG_NOT_FOUND))
            return false;
        bool pending = stages & 1U << MG_SEARCHING;
        const uint32_t ready = scratch->task_count;
        for (uint32_t n = 0; n < ready; n++) {
            const uint32_t i = scratch->batch.ready[n];
            if (!mg_batch_take(group, launch, i))
                pending = true;
            else if (mg_thread(group) == 0)
                scratch->batch.searches[i].stage = MG_TAKEN;
        }
        if (!mg_any(group, pending))
            return true;
        if (ready)
            mg_tasks_init(group);
        if (!block && launch->head.flags & MG_LAUNCH_OPENS)
            spare += !mg_batch_must_poll(group, launch);
    }
    return false;
}

MG_FN void mg_batch_commit_sends(mg_thread_group group, const mg_launch *launch)
{
    mg_device_state *dev = launch->head.dev;
    /* The last threads do this, while the first commit the receives. */
    for (uint32_t i = mg_threads(group) - 1 - mg_thread(group); i < launch->head.batch.sends;
         i += mg_threads(group)) {
        const mg_step *step = &launch->steps[i];
        mg_channel *channel = mg_channel_at(dev, step->channel);
        mg_transfer_init(&dev->transfers[step->post.transfer], step, step->post.mapped);
        if (step->post.earlier + 1 == step->post.siblings) {
            channel->sent += step->post.offset + mg_fifo_words(false, mg_batch_eager_bytes(step));
            mg_fifo_poll_credit(channel);
        }
    }
}

MG_FN void mg_batch_post_receives(mg_thread_group group, const mg_launch *launch)
{
    mg_device_state *dev = launch->head.dev;
    const uint32_t first = launch->head.batch.sends, end = first + launch->head.batch.receives;
    for (uint32_t i = first + mg_thread(group); i < end; i += mg_threads(group)) {
        const mg_step *step = &launch->steps[i];
        mg_transfer *receive = &dev->transfers[step->post.transfer];
        mg_list *posted = &dev->head.match_queues[MG_POSTED_RECEIVES];
        mg_transfer_init(receive, step, true);
        if (i == first) {
            mg_list_append(dev, posted, step->post.transfer);
            posted->tail = launch->steps[end - 1].post.transfer;
        }
        receive->next = mg_batch_next_receive(launch, i);
    }
}

/* All the receives have found their messages, which are therefore the first of their FIFOs. */
MG_FN void mg_batch_complete_receives(mg_thread_group group, const mg_launch *launch)
{
    mg_device_state *dev = launch->head.dev;
    const uint32_t first = launch->head.batch.sends, end = first + launch->head.batch.receives;
    for (uint32_t i = first + mg_thread(group); i < end; i += mg_threads(group)) {
        const mg_step *step = &launch->steps[i];
        const mg_search *search = &mg_shared(group)->batch.searches[i];
        mg_channel *channel = mg_channel_at(dev, step->channel);
        mg_transfer *receive = &dev->transfers[step->post.transfer];
        mg_transfer_init(receive, step, false);
        receive->length = search->header.word[1];
        dev->batch_slices[i] = 0;
        mg_report_status(step, step->peer, step->tag, search->header.word[1]);
        if (search->passed + 1 == step->post.siblings)
            mg_fifo_return_credit(channel, mg_fifo_conn_in(channel, step->post.fifo, false, false),
                                  mg_search_position(launch, step, search),
                                  mg_header_eager_bytes(&search->header), 0);
        if (i == first) {
            const mg_list empty = {0, 0};
            dev->head.match_queues[MG_POSTED_RECEIVES] = empty;
        }
    }
}

/* The leader posts the steps from `first` on, and waits. The helpers help with large messages. */
MG_COLD_OR_INLINE void mg_batch_fall_back(mg_thread_group group, const mg_launch *launch,
                                          uint32_t first, uint64_t held)
{
    mg_device_state *dev = launch->head.dev;
    mg_batch_clear_ready(group);
    if (mg_block_index(group)) {
        mg_help(group, launch, MG_LED);
        return;
    }
    mg_post_steps(group, launch, first, held);
    for (uint32_t i = mg_thread(group); i < launch->head.count; i += mg_threads(group)) {
        if (dev->batch_slices[i] && dev->batch_slices[i] == launch->steps[i].slices)
            dev->transfers[launch->steps[i].post.transfer].pending = MG_HAS_DATA;
        dev->batch_slices[i] = 0;
    }
    /* Without large messages the helpers have gone at once, and their slices are the leader's. */
    for (uint32_t i = mg_thread(group); !launch->head.linger_us && i < MG_MAX_BLOCKS / 64;
         i += mg_threads(group)) {
        const uint64_t blocks = mg_bytes_from(launch->head.blocks, (uint64_t)64 * i, 64);
        const uint64_t all = blocks ? UINT64_MAX >> (64 - blocks) : 0;
        mg_store_relaxed(&dev->grid.left_blocks[i], i ? all : all - 1);
    }
    mg_sync(group);
    if (launch->head.flags & MG_LAUNCH_WAITS) {
        mg_lead(group, launch, MG_LED, held);
    } else {
        mg_grid_dismiss(group, launch);
        mg_leader_leave(group, launch, held);
    }
}

/* A helper votes. If there are large messages, it then waits a while to see whether it is needed.
 * One that has found the launch's only message knows that it is not staged, and need not wait. */
MG_FN void mg_batch_help(mg_thread_group group, const mg_launch *launch, bool done)
{
    enum { UNDECIDED, DISMISSED, NEEDED };
    mg_grid_state *grid = &launch->head.dev->grid;
    uint64_t verdict = launch->head.linger_us ? UNDECIDED : DISMISSED;
    const bool has_found = done && launch->head.count == 1 &&
                           launch->head.batch.receive_actions == (MG_START | MG_WAIT) &&
                           mg_block_index(group) < launch->steps[0].slices;
    if (mg_thread(group) == 0) {
        mg_fetch_add_relaxed(&grid->votes, done ? 1 : 1 + MG_DISMISSED);
        for (uint32_t polls = 0; verdict == UNDECIDED && !has_found && polls < 2 * MG_QUICK_POLLS;
             mg_relax(polls++)) {
            const uint64_t needed = mg_load_relaxed(&grid->has_leader);
            verdict = mg_load_relaxed32(&grid->gone) >= MG_DISMISSED ? DISMISSED
                      : needed                                       ? NEEDED
                                                                     : UNDECIDED;
        }
    }
    verdict = launch->head.linger_us ? mg_broadcast(group, verdict) : verdict;
    if (MG_RARELY(verdict == NEEDED))
        mg_batch_fall_back(group, launch, 0, 0);
    else
        mg_grid_leave(group, launch, verdict == UNDECIDED);
}

/* The leader's first thread waits for all votes. Returns whether all were for it. */
MG_FN bool mg_batch_count_votes(const mg_launch *launch)
{
    uint32_t *word = &launch->head.dev->grid.votes, votes = 0;
    for (uint32_t polls = 0; votes % MG_DISMISSED + 1 < launch->head.blocks; mg_relax(polls++)) {
        votes = mg_load_relaxed32(word);
        if (mg_has_failed(launch))
            return false;
    }
    if (votes)
        mg_fetch_add_relaxed(word, -votes);
    return votes < MG_DISMISSED;
}

/* Whether the launch's sends are complete, within the quick polls. */
MG_FN bool mg_batch_await_sends(mg_thread_group group, const mg_launch *launch, uint32_t most_polls)
{
    bool may_be_pending = false;
    for (uint32_t i = mg_thread(group); i < launch->head.count; i += mg_threads(group))
        may_be_pending |= launch->steps[i].role != MG_RECV &&
                          (i >= launch->head.batch.sends || launch->steps[i].post.mapped);
    if (!mg_any(group, may_be_pending))
        return true;
    for (uint32_t polls = 0; mg_transfers_pending(group, launch); mg_relax(polls++))
        if (polls == most_polls)
            return false;
    return true;
}

MG_FN void mg_batch_lead(mg_thread_group group, const mg_launch *argument, uint64_t held,
                         unsigned actions, bool runs, bool done)
{
    const mg_launch *launch = &mg_shared(group)->batch.launch;
    const mg_launch_head *head = &launch->head;
    uint64_t *needs_help = &head->dev->grid.has_leader;
    const bool helped = head->blocks > 1 && mg_thread(group) == 0;
    if (!done && helped)
        mg_store_relaxed(needs_help, 1);
    done &= !mg_any(group, helped && !mg_batch_count_votes(launch));
    if (MG_RARELY(!done) && mg_stops_for_failure(group, argument, mg_has_failed(launch)))
        return;
    if (runs)
        mg_batch_commit_sends(group, launch);
    if (done && actions & MG_WAIT)
        mg_batch_complete_receives(group, launch);
    else if (done && actions)
        mg_batch_post_receives(group, launch);
    /* If receives are open, a peer may need one of them before it gets to this rank's sends. */
    const bool open = done && mg_calls_are_open(group, launch, held);
    const bool ends =
        done && (!(head->flags & MG_LAUNCH_WAITS) ||
                 mg_batch_await_sends(group, launch, open ? 0 : (uint32_t)MG_QUICK_POLLS));
    if (MG_RARELY(!ends)) {
        if (helped)
            mg_store_relaxed(needs_help, 1);
        mg_batch_fall_back(group, argument,
                           done   ? head->posts
                           : runs ? head->batch.sends
                                  : 0,
                           held);
        return;
    }
    if (actions != head->batch.receive_actions)
        mg_report_statuses(group, argument);
    mg_grid_dismiss(group, launch);
    if (mg_thread(group) == 0)
        mg_lock_update(head->dev, held, head->serial, open);
    mg_grid_leave(group, launch, false);
}

/* Each thread reads steps of its own, so the block keeps a copy of the launch until it falls back.
 * A barrier must follow. */
MG_FN const mg_launch *mg_batch_copy_launch(mg_thread_group group, const mg_launch *argument)
{
    char *copy = (char *)&mg_shared(group)->batch.launch;
    const char *given = (const char *)mg_argument_in_memory(argument);
    const size_t bytes = sizeof(mg_launch_head) + argument->head.count * sizeof(mg_step);
    const uint32_t spared =
        mg_threads(group) >= 4 * MG_LOCK_THREADS ? (uint32_t)MG_LOCK_THREADS : 0;
    for (size_t at = (size_t)(mg_thread(group) - spared) * MG_WORD_BYTES;
         mg_thread(group) >= spared && at < bytes;
         at += (size_t)(mg_threads(group) - spared) * MG_WORD_BYTES)
        memcpy(__builtin_assume_aligned(copy + at, MG_WORD_BYTES),
               __builtin_assume_aligned(given + at, MG_WORD_BYTES), MG_WORD_BYTES);
    if (mg_thread(group) == 0)
        mg_shared(group)->task_count = 0;
    return &mg_shared(group)->batch.launch;
}

MG_FN void mg_run_batch(mg_thread_group group, const mg_launch *argument)
{
    const mg_launch *launch = mg_batch_copy_launch(group, argument);
    mg_await_stream(argument);
    const bool failed = mg_has_failed(argument);
    const uint64_t held = mg_lock_take(group, argument);
    if (mg_stops_for_failure(group, argument, failed))
        return;
    const unsigned actions = mg_batch_receive_actions(group, launch);
    const bool runs = mg_batch_can_run(group, launch, actions, held);
    if (runs)
        mg_batch_send(group, launch);
    const bool done = runs && (!(actions & MG_WAIT) || mg_batch_receive(group, launch));
    if (mg_block_index(group))
        mg_batch_help(group, argument, done);
    else
        mg_batch_lead(group, argument, held, actions, runs, done);
}
