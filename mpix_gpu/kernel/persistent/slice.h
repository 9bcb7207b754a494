/* One slice of a persistent pair. Every route keeps this contract: a start never waits, and once
 * both sides have started, either side's wait completes without another call from the other side.
 */
#pragma once

#include "kernel/prims/task.h"

/* A slice's state while a pass advances it. */
typedef struct mg_slice_pass {
    const mg_step *step;
    const mg_step *stored; /* the same, where other threads can read it */
    char *base;            /* of the user's buffer */
    uint32_t slice;
    uint64_t round;
    uint64_t seen; /* the peer's signal */
    unsigned stage;
    bool sends, waits;
    bool stamps; /* as in prims/net.h */
} mg_slice_pass;

MG_FN mg_slice_pass mg_slice_pass_begin(uint64_t state, uint64_t seen, bool sends, unsigned actions)
{
    const bool starts = actions & MG_START;
    const mg_slice_pass pass = {NULL,
                                NULL,
                                NULL,
                                0,
                                (state >> MG_STAGE_BITS) + starts,
                                seen,
                                starts ? (unsigned)MG_STAGE_BEGUN : mg_state_stage(state),
                                sends,
                                (actions & MG_WAIT) != 0,
                                false};
    return pass;
}

MG_FN uint64_t mg_slice_pass_state(const mg_slice_pass *pass)
{
    return mg_state(pass->round, pass->stage);
}

MG_FN bool mg_pair_peer_has_failed(const mg_launch *launch, const mg_step *step)
{
    return step->internode ? mg_load_relaxed(&launch->head.dev->head.net->failures[step->channel])
                           : mg_is_failure(mg_load_relaxed(&launch->head.failures[step->channel]));
}

MG_FN mg_wait_record mg_pair_record(const mg_step *step)
{
    mg_wait_record record = mg_wait_record_new(step->peer, step->tag, step->role, step->route);
    record.capacity = step->bytes;
    record.number = mg_load_racy(&step->pair.mine->state) >> MG_STAGE_BITS;
    record.slices = (uintptr_t)step->pair.mine;
    return record;
}

MG_COLD void mg_pair_fail(const mg_launch *launch, const mg_step *step, enum mg_fault fault)
{
    const mg_wait_record record = mg_pair_record(step);
    mg_fail(launch, &record, fault);
}
