/* A large collective straight from buffer to buffer. In a first round each member says where the
 * others have its buffer mapped. If all can, each reads its pieces from there, and a second round
 * says that it has. Otherwise the call goes on as in bulk.h. */
#pragma once

#include "kernel/coll/bulk.h"

/* Where a slice stands. After a refusal it is a slice of bulk.h. */
enum mg_direct_read_phase { MG_DIRECT_READ_REFUSED, MG_DIRECT_READ_OFFERED, MG_DIRECT_READ_DONE };

MG_COLD unsigned mg_bulk_advance_cold(mg_thread_group group, const mg_launch *launch,
                                      uint32_t slice, bool first_pass, uint32_t polls)
{
    return mg_bulk_advance(group, launch, slice, first_pass, polls, false);
}

MG_FN uint64_t *mg_direct_read_word(const mg_team *team, uint32_t owner, mg_bulk_round at_round,
                                    uint32_t reader)
{
    return (uint64_t *)mg_outbox(team, owner, at_round, 0) + reader;
}

MG_FN void mg_direct_read_pull(mg_thread_group group, const mg_launch *launch,
                               mg_bulk_round at_round)
{
    const mg_team *team = &launch->team;
    const uint64_t stripe =
        mg_min(mg_bytes_per_slice(team->piece, launch->head.blocks), MG_STRIPE_BYTES);
    const uint64_t offset =
        at_round.slice * stripe + (team->spreads ? team->rank * team->piece : 0);
    MG_ROLLED
    for (uint32_t turn = 0; turn < team->size; turn++) {
        const uint32_t from = mg_team_other(team, turn);
        if (mg_team_moves(team, from, team->rank))
            mg_copy_stripes(
                group, mg_view_range_start(mg_team_target(team, from, at_round.slice * stripe, 0)),
                mg_pointer(mg_load_relaxed(mg_direct_read_word(team, from, at_round, team->rank)) +
                           offset),
                mg_bytes_from(team->piece, at_round.slice * stripe, UINT64_MAX), stripe,
                stripe * launch->head.blocks, false);
    }
    mg_sync(group);
    /* A member that has failed has gone on, and may have used its buffer again meanwhile. */
    for (uint32_t from = mg_thread(group); from < team->size; from += mg_threads(group))
        if (MG_RARELY(mg_is_failure(mg_load_relaxed(&launch->head.failures[from]))))
            mg_team_fail(launch, at_round.slice, from, MG_FAULT_PEER);
}

MG_FN bool mg_direct_read_is_refused(mg_thread_group group, const mg_team *team,
                                     mg_bulk_round at_round)
{
    bool refused = false;
    for (uint32_t from = mg_thread(group); from < team->size; from += mg_threads(group))
        refused |= !mg_load_relaxed(mg_direct_read_word(team, from, at_round, team->rank));
    return mg_any(group, refused);
}

/* As mg_bulk_advance. */
MG_FN unsigned mg_direct_read_advance(mg_thread_group group, const mg_launch *launch,
                                      uint32_t slice, bool first_pass, uint32_t polls)
{
    const mg_team *team = &launch->team;
    mg_slice *slice_state = mg_team_slice(team, slice);
    const uint64_t state = mg_load_relaxed(&slice_state->state);
    uint64_t phase =
        first_pass ? (uint64_t)MG_DIRECT_READ_OFFERED : mg_load_relaxed(&slice_state->phase);
    if (mg_any(group, mg_has_failed(launch)) ||
        (!first_pass && mg_state_stage(state) == MG_STAGE_IDLE))
        return 0;
    if (phase == MG_DIRECT_READ_REFUSED)
        return mg_bulk_advance_cold(group, launch, slice, false, polls);
    mg_bulk_round at_round = {slice, (state >> MG_STAGE_BITS) + first_pass, 0};
    if (first_pass) {
        for (uint32_t to = mg_thread(group); to < team->size; to += mg_threads(group))
            mg_store_relaxed(mg_direct_read_word(team, team->rank, at_round, to),
                             (uintptr_t)team->lent[to]);
        mg_bulk_signal_all(group, team, at_round, true);
    }
    unsigned found = 0;
    bool received = mg_bulk_await(group, launch, at_round, polls, false);
    if (received && phase == MG_DIRECT_READ_OFFERED) {
        found = MG_MOVED;
        phase = mg_direct_read_is_refused(group, team, at_round) ? MG_DIRECT_READ_REFUSED
                                                                 : MG_DIRECT_READ_DONE;
    }
    if (found && phase == MG_DIRECT_READ_DONE) {
        mg_direct_read_pull(group, launch, at_round);
        at_round.round++;
        mg_bulk_signal_all(group, team, at_round, false);
        received = mg_bulk_await(group, launch, at_round, polls, false);
    }
    if (mg_thread(group) == 0) {
        slice_state->phase = phase;
        slice_state->state = mg_state(at_round.round, received ? MG_STAGE_IDLE : MG_STAGE_BEGUN);
    }
    if (phase != MG_DIRECT_READ_REFUSED)
        return received ? found : found | MG_PENDING;
    mg_sync(group);
    return found | mg_bulk_advance_cold(group, launch, slice, true, polls);
}
