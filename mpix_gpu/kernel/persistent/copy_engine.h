/* A mapped pair whose receiver leaves the copy to a copy engine, in a side stream:
 *
 *   the queue's stream: begin -+                                                     +- the wait
 *   the side stream:           +- await the wait flag, snapshot the slices, copy, end -+
 *
 * A stream cannot be told to skip a copy, and a wait flag may be set early. So the receiver keeps
 * its buffer closed, and the copy counts only for the slices that were open at the sender before it
 * began. The others are opened afterwards, and the waits move them as in mapped.h. */
#pragma once

#include "kernel/persistent/pair.h"

MG_FN void mg_copy_engine_end(const mg_launch *launch, const mg_step *step, uint32_t slice)
{
    const uint64_t round = step->pair.mine[slice].state >> MG_STAGE_BITS;
    const bool copied =
        mg_load_relaxed(&mg_slices_snapshot(step)[slice].signal) == mg_state(round, MG_STAGE_OPEN);
    const uint64_t state = mg_state(round, copied ? MG_STAGE_MOVED : MG_STAGE_OPEN);
    step->pair.mine[slice].state = state;
    mg_conn_signal(mg_mapped_conn(step, slice), 0, state, false);
    if (copied)
        mg_mapped_confirm(launch, step);
}

/* One block runs one step. With MG_START it is the begin, and otherwise the end. */
MG_FN void mg_run_copy_engine(mg_thread_group group, const mg_launch *launch)
{
    const mg_step *step = launch->steps;
    const bool begins = step->actions & MG_START;
    mg_await_stream(launch);
    if (mg_any(group, mg_has_failed(launch)))
        return;
    for (uint32_t slice = mg_thread(group); slice < step->slices; slice += mg_threads(group)) {
        uint64_t *state = &step->pair.mine[slice].state;
        if (begins)
            *state = mg_state((*state >> MG_STAGE_BITS) + 1, MG_STAGE_BEGUN);
        else
            mg_copy_engine_end(launch, step, slice);
    }
    mg_sync(group);
    if (begins)
        mg_pairs_set_wait_flags(group, launch);
}
