/* The short way through pair.h for a block that has one packed lane and nothing else. Every thread
 * works out the same state for itself, so a message costs one trip to memory on each side. */
#ifndef MG_PROTOCOL_EXPRESS_H
#define MG_PROTOCOL_EXPRESS_H

#include "device/protocol/pair.h"

/* Returns whether the block is done. If not, its lane is in a state that pair.h goes on from. */
MG_FN bool mg_express(mg_group group, const mg_op *op)
{
    const mg_step *step = &op->steps[mg_seat(group) >> op->head.shift];
    const uint32_t lane = mg_seat(group) - step->first_seat;
    if (lane >= step->lanes)
        return true;

    mg_lane *mine = &step->pair.mine[lane];
    const uint64_t state = mine->state;
    const bool failed = mg_peek(&op->head.engine->head.failed);
    const bool starts = step->actions & MG_START, waits = step->actions & MG_WAIT;
    const uint64_t round = (state >> MG_STAGE_BITS) + starts;
    const uint32_t offset = lane * (uint32_t)step->pair.lane_bytes;
    const uint32_t bytes = (uint32_t)mg_slice_bytes(step->bytes, offset, step->pair.lane_bytes);
    char *buffer = bytes ? step->buffer + offset : NULL;
    const mg_window window =
        mg_window_flat(mg_pair_bounce(step, MG_ROUTE_PACKED, lane, round), (uint32_t)round);
    unsigned stage = MG_STAGE_BEGUN;

    if (step->role != MG_RECV) {
        const uint64_t emptied = mg_peek(&mine->signal);
        if (starts)
            mg_pack(group, window, buffer, bytes, mg_lane_packets(bytes), 1, !failed);
        bool stays = mg_any(group, !waits || !mg_pair_has_credit(emptied, round));
        for (uint32_t polls = 0; waits && stays && polls < MG_QUICK_POLLS; polls++) {
            mg_relax(polls);
            stays = mg_any(group, !mg_pair_has_credit(mg_peek(&mine->signal), round));
        }
        stage = stays ? MG_STAGE_MOVED : MG_STAGE_IDLE;
    } else {
        /* The start of a buffered receive does nothing, so it is only ever run with its wait. */
        for (uint32_t polls = 0; polls < MG_QUICK_POLLS; polls++) {
            if (!mg_any(group, failed || mg_unpack(group, window, buffer, bytes,
                                                   mg_lane_packets(bytes), 1))) {
                stage = MG_STAGE_IDLE;
                break;
            }
            mg_relax(polls);
        }
        if (stage == MG_STAGE_IDLE && mg_thread(group) == 0)
            mg_notify(&step->pair.theirs[lane].signal, round);
    }
    if (mg_thread(group) == 0)
        mine->state = mg_state(round, stage);
    return !waits || stage == MG_STAGE_IDLE;
}

#endif
