/* A mapped pair whose receiver leaves the copy to a copy engine, in a stream beside the queue's:
 *
 *   the queue's stream:  begin --+                                                  +-- the wait
 *   the one beside it:           +-- wait for the bell, note the lanes, copy, end --+
 *
 * A stream cannot be told to skip a copy, and a bell may ring early. So the receiver keeps its
 * buffer closed, and the copy counts only for the lanes that were open at the sender before it
 * began. The others are opened afterwards, and the waits move them as in pair.h. */
#ifndef MG_PROTOCOL_HANDOFF_H
#define MG_PROTOCOL_HANDOFF_H

#include "device/protocol/pair.h"

MG_FN void mg_handoff_end(const mg_op *op, const mg_step *step, uint32_t lane)
{
    const uint64_t round = step->pair.mine[lane].state >> MG_STAGE_BITS;
    const bool copied =
        mg_peek(&mg_noted_lanes(step)[lane].signal) == mg_state(round, MG_STAGE_OPEN);
    const uint64_t state = mg_state(round, copied ? MG_STAGE_MOVED : MG_STAGE_OPEN);
    step->pair.mine[lane].state = state;
    mg_notify(&step->pair.theirs[lane].signal, state);
    if (copied)
        mg_pull_confirm(op, step);
}

/* One block, and one step: with MG_START it begins, and otherwise it ends. */
MG_FN void mg_run_handoff(mg_group group, const mg_op *op)
{
    const mg_step *step = op->steps;
    const bool begins = step->actions & MG_START;
    mg_await_stream(op);
    if (mg_any(group, mg_peek(&op->head.engine->head.failed)))
        return;
    for (uint32_t lane = mg_thread(group); lane < step->lanes; lane += mg_threads(group)) {
        uint64_t *state = &step->pair.mine[lane].state;
        if (begins)
            *state = mg_state((*state >> MG_STAGE_BITS) + 1, MG_STAGE_BEGUN);
        else
            mg_handoff_end(op, step, lane);
    }
    mg_sync(group);
    if (begins)
        mg_pairs_ring(group, op);
}

#endif
