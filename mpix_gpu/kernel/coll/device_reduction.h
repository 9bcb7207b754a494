/* The fast path of a device request for an allreduce: one stage, whose pairs each have one LL slice
 * on the node. Its steps are a send to each member, and then a receive from each. It keeps the
 * pairs' protocol, so the general path can take over at any time, and so can a peer's.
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

MG_FN void mg_device_reduction_put(mg_thread_group group, mg_device_request *request,
                                   uint64_t round)
{
    const mg_step *steps = mg_device_steps(request);
    const uint32_t members = request->combination.inputs, bytes = request->bytes;
    const uint32_t offset = round % 2 ? request->stride : 0;
    for (uint32_t at = mg_thread(group) * MG_WORD_BYTES; at < bytes;
         at += mg_threads(group) * MG_WORD_BYTES) {
        const uint64_t data =
            mg_bits_load(request->buffer + at, (uint32_t)mg_min(bytes - at, MG_WORD_BYTES));
        for (uint32_t member = 0; member < members; member++)
            mg_ll_put(mg_cursor_flat(steps[member].pair.remote + offset, (uint32_t)round),
                      at / MG_WORD_BYTES, data);
    }
    for (uint32_t i = mg_thread(group); i < 2 * members; i += mg_threads(group))
        steps[i].pair.mine->state = mg_state(round, i < members ? MG_STAGE_MOVED : MG_STAGE_BEGUN);
}

MG_FN bool mg_device_reduction_poll(enum mg_element element, mg_thread_group group,
                                    const mg_device_request *request,
                                    const mg_device_inboxes *inboxes, uint32_t most_polls)
{
    const mg_combination *job = &request->combination;
    for (uint32_t polls = 0; mg_ll_reduce(element, group, job->how, job->inputs, mg_device_inbox,
                                          inboxes, job->out[0], request->bytes);
         mg_relax(polls++))
        if (polls == most_polls)
            return true;
    return false;
}

/* Returns whether the round is complete within this many further polls. */
MG_COLD bool mg_device_reduction_take(mg_thread_group group, mg_device_request *request,
                                      uint64_t round, uint32_t most_polls)
{
    const mg_step *steps = mg_device_steps(request);
    const uint32_t members = request->combination.inputs;
    const mg_device_inboxes inboxes = {steps + members, round % 2 ? request->stride : 0,
                                       (uint32_t)round};
    if (mg_any(group, MG_WITH_ELEMENT(request->combination.how, mg_device_reduction_poll, group,
                                      request, &inboxes, most_polls)))
        return false;
    for (uint32_t i = mg_thread(group); i < 2 * members; i += mg_threads(group)) {
        steps[i].pair.mine->state = mg_state(round, MG_STAGE_IDLE);
        if (i >= members)
            mg_store_relaxed(&steps[i].pair.theirs->signal, round);
    }
    return true;
}
