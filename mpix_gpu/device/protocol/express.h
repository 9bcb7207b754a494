/* The short way through pair.h for a block that has one lane and nothing else. For a packed one,
 * every thread works out the same state for itself, and asks for all that it needs before it uses
 * any of it, so a message costs one trip to memory on each side. */
#ifndef MG_PROTOCOL_EXPRESS_H
#define MG_PROTOCOL_EXPRESS_H

#include "device/protocol/pair.h"

typedef struct mg_slice {
    mg_lane *mine;
    char *buffer, *bounce; /* the first of the two */
    uint32_t bytes, stride;
    bool shapes; /* a constant: `stretch` stands for `buffer` */
    mg_stretch stretch;
} mg_slice;

MG_FN mg_window mg_slice_window(const mg_slice *slice, uint64_t round)
{
    return mg_window_flat(slice->bounce + (round % 2 ? slice->stride : 0), (uint32_t)round);
}

/* A thread finds its first word ahead of all waiting. On a GPU it seldom has a second. */
MG_FN mg_word mg_slice_word(const mg_slice *slice, uint32_t index)
{
    const mg_word none = {0, 0};
    mg_cursor cursor = mg_cursor_new(true);
    return slice->shapes ? mg_word_find(&cursor, slice->stretch, index) : none;
}

MG_FN mg_batch mg_slice_load(mg_group group, const mg_slice *slice, mg_word word, bool starts)
{
    if (!slice->shapes)
        return mg_pack_begin(group, slice->buffer, starts ? slice->bytes : 0, 1);
    const mg_batch batch = {
        {starts ? mg_word_load(word, slice->stretch, mg_thread(group), true) : 0}};
    return batch;
}

MG_FN void mg_slice_pack(mg_group group, const mg_slice *slice, mg_window window, mg_batch batch)
{
    const uint32_t packets = mg_lane_packets(slice->bytes);
    if (!slice->shapes) {
        mg_pack(group, window, slice->buffer, slice->bytes, packets, 1, batch);
        return;
    }
    if (mg_thread(group) < packets)
        mg_packet_put(window, mg_thread(group), batch.data[0]);
    MG_ROLLED
    for (uint32_t i = mg_thread(group) + mg_threads(group); MG_RARELY(i < packets);
         i += mg_threads(group))
        mg_packet_put(window, i, mg_word_load(mg_slice_word(slice, i), slice->stretch, i, true));
}

/* Returns whether this thread missed a packet. */
MG_FN bool mg_slice_unpack(mg_group group, const mg_slice *slice, mg_window window, mg_word word)
{
    const uint32_t packets = mg_lane_packets(slice->bytes);
    if (!slice->shapes)
        return mg_unpack(group, window, slice->buffer, slice->bytes, packets, 1);
    MG_ROLLED
    for (uint32_t i = mg_thread(group); i < packets; i += mg_threads(group)) {
        const mg_packet packet = mg_load_packet(mg_window_at(window, i));
        if (!mg_packet_has(packet, window.flag))
            return true;
        if (MG_RARELY(i != mg_thread(group)))
            word = mg_slice_word(slice, i);
        mg_word_store(word, slice->stretch, i, mg_packet_data(packet), true);
    }
    return false;
}

/* These return the lane's new state. */
MG_FN uint64_t mg_express_send(mg_group group, const mg_op *op, const mg_slice *slice,
                               unsigned actions)
{
    const bool starts = actions & MG_START, waits = actions & MG_WAIT;
    const uint64_t *failure = &op->head.engine->head.failed;
    const mg_word word = mg_slice_word(slice, mg_thread(group));
    mg_await_stream(op);
    const mg_batch batch = mg_slice_load(group, slice, word, starts);
    const uint64_t state = mg_peek(&slice->mine->state), failed = mg_peek(failure);
    uint64_t emptied = mg_peek(&slice->mine->signal);

    const uint64_t round = (state >> MG_STAGE_BITS) + starts;
    if (starts && !failed)
        mg_slice_pack(group, slice, mg_slice_window(slice, round), batch);
    for (uint32_t polls = 0; mg_any(group, !waits || !mg_pair_has_credit(emptied, round));
         polls++) {
        if (!waits || polls == MG_QUICK_POLLS)
            return mg_state(round, MG_STAGE_MOVED);
        mg_relax(polls);
        emptied = mg_peek(&slice->mine->signal);
    }
    return mg_state(round, MG_STAGE_IDLE);
}

/* The start of a buffered receive does nothing, so this always waits. */
MG_FN uint64_t mg_express_receive(mg_group group, const mg_op *op, const mg_slice *slice,
                                  unsigned actions, uint64_t *their_signal)
{
    const mg_word word = mg_slice_word(slice, mg_thread(group));
    mg_await_stream(op);
    const uint64_t state = mg_peek(&slice->mine->state);
    const uint64_t failed = mg_peek(&op->head.engine->head.failed);
    const uint64_t round = (state >> MG_STAGE_BITS) + ((actions & MG_START) != 0);
    const mg_window window = mg_slice_window(slice, round);
    const uint32_t most_polls = mg_any(group, failed) ? 0 : (uint32_t)MG_QUICK_POLLS;
    for (uint32_t polls = 0; polls < most_polls; polls++) {
        if (!mg_any(group, mg_slice_unpack(group, slice, window, word))) {
            if (mg_thread(group) == 0)
                mg_notify(their_signal, round);
            return mg_state(round, MG_STAGE_IDLE);
        }
        mg_relax(polls);
    }
    return mg_state(round, MG_STAGE_BEGUN);
}

/* These two return whether the block is done. If not, its lane is in a state that pair.h goes on
 * from. */
MG_FN bool mg_express_mapped(mg_group group, const mg_op *op, const mg_step *step, uint32_t lane)
{
    const bool sends = step->role != MG_RECV, decides = mg_thread(group) == 0;
    const uint64_t offset = lane * step->pair.lane_bytes;
    const uint64_t bytes = mg_slice_bytes(step->bytes, offset, UINT64_MAX);
    char *own = step->buffer + offset, *other = step->pair.remote + offset;
    mg_lane *mine = &step->pair.mine[lane];
    mg_turn turn = {step, NULL, lane, 0, 0, MG_STAGE_IDLE, false};
    unsigned found = 0;
    mg_await_stream(op);
    if (decides) {
        const uint64_t state = mg_peek(&mine->state), seen = mg_peek(&mine->signal);
        const uint64_t failed = mg_peek(&op->head.engine->head.failed);
        uint64_t peer_failed = mg_peek(&op->head.failures[step->channel]);
        turn = mg_turn_begin(step, NULL, lane, state, seen, true);
        for (uint32_t polls = 0; !failed && turn.stage != MG_STAGE_IDLE; mg_relax(polls++)) {
            found = mg_turn_decide(&turn, peer_failed);
            if (found != MG_PENDING || polls == MG_QUICK_POLLS)
                break;
            turn.seen = mg_peek(&mine->signal);
            peer_failed = mg_peek(&op->head.failures[step->channel]);
        }
        mine->state = mg_state(turn.round, turn.stage);
    }
    if (!mg_any(group, found == MG_MOVED))
        return !mg_any(group, found == MG_PENDING);
    mg_copy_stripes(group, sends ? other : own, sends ? own : other, bytes, step->pair.lane_bytes,
                    step->lanes * step->pair.lane_bytes);
    mg_sync(group);
    if (decides)
        mg_signal(&step->pair.theirs[lane].signal, mg_state(turn.round, MG_STAGE_MOVED), sends);
    if (decides && !sends)
        mg_pull_confirm(op, step);
    return true;
}

MG_FN bool mg_express_packed(mg_group group, const mg_op *op, const mg_step *step, uint32_t lane,
                             bool shapes)
{
    /* Packed messages are small, and 32-bit sums are fewer instructions. */
    const uint32_t lane_bytes = (uint32_t)step->pair.lane_bytes, offset = lane * lane_bytes;
    const uint32_t left = (uint32_t)step->bytes > offset ? (uint32_t)step->bytes - offset : 0;
    const uint32_t bytes = left < lane_bytes ? left : lane_bytes;
    const mg_slice slice = {&step->pair.mine[lane],
                            left && !shapes ? step->buffer + offset : NULL,
                            step->pair.remote + (size_t)(2 * offset),
                            bytes,
                            2 * lane_bytes * step->lanes,
                            shapes,
                            mg_stretch_of(mg_step_base(op, step), step->shape, offset, bytes)};
    const unsigned actions = step->actions;
    const uint64_t state =
        step->role != MG_RECV
            ? mg_express_send(group, op, &slice, actions)
            : mg_express_receive(group, op, &slice, actions, &step->pair.theirs[lane].signal);
    if (mg_thread(group) == 0)
        slice.mine->state = state;
    return !(actions & MG_WAIT) || mg_state_stage(state) == MG_STAGE_IDLE;
}

MG_FN bool mg_express(mg_group group, const mg_op *op, enum mg_kernel kernel)
{
    const bool shapes = kernel == MG_KERNEL_SHAPED;
    const uint32_t seat = mg_seat(group);
    const uint32_t begun = (seat < 64 ? 0 : mg_count_bits(op->head.first_seats[0])) +
                           mg_count_bits(op->head.first_seats[seat / 64] << (63 - seat % 64));
    const mg_step *step = (shapes ? mg_op_steps(op) : op->steps) + (begun - 1);
    const uint32_t lane = seat - step->first_seat;
    return kernel == MG_KERNEL_MAPPED ? mg_express_mapped(group, op, step, lane)
                                      : mg_express_packed(group, op, step, lane, shapes);
}

#endif
