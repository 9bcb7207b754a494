/* The fast path of a device request for an allreduce: one stage, whose pairs each have one LL slice
 * on the node. Its steps are a send to each member, and then a receive from each. It keeps the
 * pairs' protocol, so the general path can take over after any test, and so can a peer's.
 *
 * A send need not wait for its credit. A member whose data has arrived has finished the round
 * before. */
#pragma once

#include "kernel/abi/device_request.h"
#include "kernel/coll/reduce_units.h"

typedef struct mg_device_inboxes {
    const mg_step *receives;
    uint32_t offset, flag;
} mg_device_inboxes;

MG_FN mg_cursor mg_device_inbox(const void *context, uint32_t member)
{
    const mg_device_inboxes *self = (const mg_device_inboxes *)context;
    return mg_cursor_flat(self->receives[member].pair.remote + self->offset, self->flag);
}

MG_FN const mg_step *mg_device_steps(const mg_device_request *request)
{
    return (const mg_step *)(request + 1);
}

MG_FN uint64_t mg_device_reduction_load(const mg_device_request *request, uint32_t at)
{
    return at < request->bytes ? mg_bits_load(request->buffer + at,
                                              (uint32_t)mg_min(request->bytes - at, MG_WORD_BYTES))
                               : 0;
}

/* The pairs' states stay as they were. */
MG_FN void mg_device_reduction_put(mg_thread_group group, const mg_device_request *request,
                                   uint64_t round, uint64_t first_word)
{
    const mg_step *steps = mg_device_steps(request);
    const uint32_t members = request->combination.inputs, bytes = request->bytes;
    const uint32_t offset = round % 2 ? request->stride : 0,
                   first = mg_thread(group) * MG_WORD_BYTES;
    MG_ROLLED
    for (uint32_t at = first; at < bytes; at += mg_threads(group) * MG_WORD_BYTES) {
        const uint64_t data = at == first ? first_word : mg_device_reduction_load(request, at);
        for (uint32_t member = 0; member < members; member++)
            mg_ll_put(mg_cursor_flat(steps[member].pair.remote + offset, (uint32_t)round),
                      at / MG_WORD_BYTES, data);
    }
}

/* Gives the pairs the states that the general path has after a start, or else after a wait. */
MG_FN void mg_device_reduction_set_states(mg_thread_group group, const mg_device_request *request,
                                          uint64_t round, bool is_complete)
{
    const mg_step *sends = mg_device_steps(request);
    const uint32_t members = request->combination.inputs;
    for (uint32_t i = mg_thread(group); i < members; i += mg_threads(group)) {
        mg_slice *sent = sends[i].pair.mine, *received = sends[members + i].pair.mine,
                 *sender = sends[members + i].pair.theirs;
        sent->state = mg_state(round, is_complete ? MG_STAGE_IDLE : MG_STAGE_MOVED);
        received->state = mg_state(round, is_complete ? MG_STAGE_IDLE : MG_STAGE_BEGUN);
        if (is_complete)
            mg_store_relaxed(&sender->signal, round);
    }
}

/* Returns whether this thread still misses a line after this many further polls. */
MG_FN bool mg_device_reduction_poll(enum mg_element element, mg_arithmetic how,
                                    mg_thread_group group, const mg_device_request *request,
                                    uint64_t round, uint32_t most_polls)
{
    const mg_combination *job = &request->combination;
    const mg_device_inboxes inboxes = {mg_device_steps(request) + job->inputs,
                                       round % 2 ? request->stride : 0, (uint32_t)round};
    for (uint32_t polls = 0; mg_ll_reduce(element, group, how, job->inputs, mg_device_inbox,
                                          &inboxes, job->out[0], request->bytes);
         mg_relax(polls++))
        if (polls == most_polls)
            return true;
    return false;
}

/* Each kind of element here adds to the time that a program takes to compile. */
MG_COLD bool mg_device_reduction_poll_any(mg_thread_group group, const mg_device_request *request,
                                          uint64_t round, uint32_t most_polls)
{
    const mg_arithmetic how = request->combination.how;
    return mg_element_of(how) == MG_FLOAT
               ? mg_device_reduction_poll(MG_FLOAT, how, group, request, round, most_polls)
               : mg_device_reduction_poll(MG_OTHER_ELEMENT, how, group, request, round, most_polls);
}

/* Returns whether the round is complete within this many further polls. A sum of doubles makes no
 * call. */
MG_FN bool mg_device_reduction_take(mg_thread_group group, const mg_device_request *request,
                                    uint64_t round, uint32_t most_polls)
{
    const mg_arithmetic how = request->combination.how,
                        sum = {MG_SUM, {MG_REAL, sizeof(double)}, {0, 0}};
    const bool is_complete = !mg_any(
        group, how.reduction == MG_SUM && mg_element_of(how) == MG_DOUBLE
                   ? mg_device_reduction_poll(MG_DOUBLE, sum, group, request, round, most_polls)
                   : mg_device_reduction_poll_any(group, request, round, most_polls));
    mg_device_reduction_set_states(group, request, round, is_complete);
    return is_complete;
}
