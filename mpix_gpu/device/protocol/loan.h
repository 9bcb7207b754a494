/* A large collective straight from buffer to buffer. In a first round each member says where the
 * others have its buffer mapped. If all can, each reads its pieces from there, and a second round
 * says that it has. Otherwise the call goes on as in bulk.h. */
#ifndef MG_PROTOCOL_LOAN_H
#define MG_PROTOCOL_LOAN_H

#include "device/protocol/bulk.h"

/* It is kept in the lane's `arrivals`. */
enum mg_loan_phase { MG_LOAN_REFUSED, MG_LOAN_OFFERED, MG_LOAN_RETURNED };

MG_COLD unsigned mg_bulk_advance_cold(mg_group group, const mg_op *op, uint32_t lane,
                                      bool first_pass, uint32_t polls)
{
    return mg_bulk_advance(group, op, lane, first_pass, polls);
}

MG_FN uint64_t *mg_loan_word(const mg_team *team, uint32_t owner, mg_shift shift, uint32_t borrower)
{
    return (uint64_t *)mg_outbox(team, owner, shift, 0) + borrower;
}

MG_FN void mg_loan_pull(mg_group group, const mg_op *op, mg_shift shift)
{
    const mg_team *team = &op->team;
    const uint64_t stripe = mg_min(mg_lane_bytes(team->piece, op->head.seats), MG_STRIPE_BYTES);
    const uint64_t offset = shift.lane * stripe + (team->spreads ? team->rank * team->piece : 0);
    MG_ROLLED
    for (uint32_t turn = 0; turn < team->size; turn++) {
        const uint32_t from = mg_team_other(team, turn);
        if (mg_team_moves(team, from, team->rank))
            mg_copy_stripes(
                group, mg_stretch_start(mg_team_target(team, from, shift.lane * stripe, 0)),
                mg_pointer(mg_peek(mg_loan_word(team, from, shift, team->rank)) + offset),
                mg_slice_bytes(team->piece, shift.lane * stripe, UINT64_MAX), stripe,
                stripe * op->head.seats);
    }
    mg_sync(group);
    /* A member that has failed has gone on, and may have used its buffer again meanwhile. */
    for (uint32_t from = mg_thread(group); from < team->size; from += mg_threads(group))
        if (MG_RARELY(mg_peek(&op->head.failures[from])))
            mg_team_fail(op, shift.lane, from, MG_FAULT_PEER);
}

MG_FN bool mg_loan_is_refused(mg_group group, const mg_team *team, mg_shift shift)
{
    bool refused = false;
    for (uint32_t from = mg_thread(group); from < team->size; from += mg_threads(group))
        refused |= !mg_peek(mg_loan_word(team, from, shift, team->rank));
    return mg_any(group, refused);
}

/* As mg_bulk_advance. */
MG_FN unsigned mg_loan_advance(mg_group group, const mg_op *op, uint32_t lane, bool first_pass,
                               uint32_t polls)
{
    const mg_team *team = &op->team;
    mg_lane *books = mg_team_lane(team, lane);
    const uint64_t state = mg_peek(&books->state);
    uint64_t phase = first_pass ? (uint64_t)MG_LOAN_OFFERED : mg_peek(&books->arrivals);
    if (mg_any(group, mg_peek(&op->head.engine->head.failed)) ||
        (!first_pass && mg_state_stage(state) == MG_STAGE_IDLE))
        return 0;
    if (phase == MG_LOAN_REFUSED)
        return mg_bulk_advance_cold(group, op, lane, false, polls);
    mg_shift shift = {lane, (state >> MG_STAGE_BITS) + first_pass, 0};
    if (first_pass) {
        for (uint32_t to = mg_thread(group); to < team->size; to += mg_threads(group))
            mg_notify(mg_loan_word(team, team->rank, shift, to), (uintptr_t)team->lent[to]);
        mg_bulk_flag_all(group, team, shift, true);
    }
    unsigned found = 0;
    bool heard = mg_bulk_hears(group, op, shift, polls);
    if (heard && phase == MG_LOAN_OFFERED) {
        found = MG_MOVED;
        phase = mg_loan_is_refused(group, team, shift) ? MG_LOAN_REFUSED : MG_LOAN_RETURNED;
    }
    if (found && phase == MG_LOAN_RETURNED) {
        mg_loan_pull(group, op, shift);
        shift.round++;
        mg_bulk_flag_all(group, team, shift, false);
        heard = mg_bulk_hears(group, op, shift, polls);
    }
    if (mg_thread(group) == 0) {
        books->arrivals = phase;
        books->state = mg_state(shift.round, heard ? MG_STAGE_IDLE : MG_STAGE_BEGUN);
    }
    if (phase != MG_LOAN_REFUSED)
        return heard ? found : found | MG_PENDING;
    mg_sync(group);
    return found | mg_bulk_advance_cold(group, op, lane, true, polls);
}

#endif
