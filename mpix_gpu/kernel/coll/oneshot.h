/* A team's small collective: one round, with a block for each slice. Each member puts LL lines into
 * the slice's inbox at every other. It puts them into its own too, so that a result in place
 * overwrites nothing that is still needed. The first line is the call's signature. */
#pragma once

#include "kernel/coll/team.h"

/* A full block has all lines of the largest chunk in flight at once. */
enum { MG_ONESHOT_DEPTH = MG_ONESHOT_BYTES / MG_WORD_BYTES / MG_MAX_THREADS };

/* One round of a slice, which has one chunk of each piece. */
typedef struct mg_oneshot_round {
    uint32_t slice, offset, bytes;
    uint64_t round;
} mg_oneshot_round;

MG_FN mg_oneshot_round mg_oneshot_round_of(const mg_team *team, uint32_t slice, uint64_t round)
{
    const uint32_t offset = slice * team->chunk;
    const mg_oneshot_round at_round = {slice, offset,
                                       (uint32_t)mg_min(team->piece - offset, team->chunk), round};
    return at_round;
}

MG_FN mg_slice *mg_oneshot_slice(const mg_team *team, uint32_t slice)
{
    return mg_team_slice(team, MG_FIRST_ONESHOT_SLICE + slice);
}

MG_FN mg_cursor mg_inbox(const mg_team *team, char *area, uint32_t from, uint32_t slice,
                         uint64_t round)
{
    const uint32_t box = 2 * (slice * team->size + from) + (uint32_t)round % 2;
    return mg_cursor_flat(area + team->inboxes_at + (size_t)box * MG_INBOX_BYTES, (uint32_t)round);
}

MG_FN mg_cursor mg_inbox_data(mg_cursor inbox)
{
    return mg_cursor_flat(mg_ll_line(inbox, 1), inbox.flag);
}

MG_COLD void mg_oneshot_scrub(mg_thread_group group, const mg_team *team, uint32_t slice,
                              uint64_t round)
{
    for (uint32_t to = 0; to < team->size; to++) {
        const mg_cursor stale =
            mg_inbox_data(mg_inbox(team, team->areas[to], team->rank, slice, round - 2));
        for (uint32_t i = mg_thread(group); i < MG_ONESHOT_BYTES / MG_WORD_BYTES;
             i += mg_threads(group))
            mg_ll_put(stale, i, 0);
    }
    mg_sync(group);
}

MG_FN mg_batch mg_oneshot_load(mg_thread_group group, const mg_team *team,
                               mg_oneshot_round at_round, uint32_t to)
{
    const bool loads = mg_team_sends(team, team->rank);
    return mg_conn_prefetch_put(
        group, true, mg_team_source(team, to, at_round.offset, loads ? at_round.bytes : 0),
        MG_ONESHOT_DEPTH);
}

/* `batch` is the first loads for member 0. */
MG_FN void mg_oneshot_put(mg_thread_group group, const mg_team *team, mg_oneshot_round at_round,
                          mg_batch batch)
{
    const uint32_t bytes = at_round.bytes;
    if (MG_RARELY(mg_ll_is_scrub_round(at_round.round)))
        mg_oneshot_scrub(group, team, at_round.slice, at_round.round);
    for (uint32_t to = mg_thread(group); to < team->size; to += mg_threads(group))
        mg_ll_put(mg_inbox(team, team->areas[to], team->rank, at_round.slice, at_round.round), 0,
                  team->signature);
    MG_ROLLED
    for (uint32_t to = 0; bytes && to < team->size; to++) {
        if (!mg_team_moves(team, team->rank, to))
            continue;
        const mg_cursor data = mg_inbox_data(
            mg_inbox(team, team->areas[to], team->rank, at_round.slice, at_round.round));
        if (team->spreads && to)
            batch = mg_oneshot_load(group, team, at_round, to);
        mg_conn_put(group, mg_conn_of(data, true), mg_team_source(team, to, at_round.offset, bytes),
                    MG_ONESHOT_DEPTH, &batch);
    }
}

typedef struct mg_oneshot_inboxes {
    const mg_team *team;
    mg_oneshot_round at_round;
} mg_oneshot_inboxes;

MG_FN mg_cursor mg_oneshot_inbox(const void *context, uint32_t from)
{
    const mg_oneshot_inboxes *self = (const mg_oneshot_inboxes *)context;
    return mg_inbox_data(mg_inbox(self->team, self->team->own_area, from, self->at_round.slice,
                                  self->at_round.round));
}

/* These three return whether this thread missed a line. They can then be repeated. */
MG_FN bool mg_oneshot_reduce(enum mg_element element, mg_thread_group group, const mg_team *team,
                             mg_oneshot_round at_round)
{
    const mg_oneshot_inboxes inboxes = {team, at_round};
    return mg_ll_reduce(element, group, team->how, team->size, mg_oneshot_inbox, &inboxes,
                        team->out + at_round.offset, at_round.bytes);
}

MG_FN bool mg_oneshot_unpack(mg_thread_group group, const mg_team *team, mg_oneshot_round at_round)
{
    const uint32_t bytes = at_round.bytes;
    bool missed = false;
    MG_ROLLED
    for (uint32_t from = 0; bytes && from < team->size; from++) {
        if (!mg_team_moves(team, from, team->rank))
            continue;
        const mg_cursor data =
            mg_inbox_data(mg_inbox(team, team->own_area, from, at_round.slice, at_round.round));
        missed |=
            mg_conn_get(group, mg_conn_of(data, true),
                        mg_team_target(team, from, at_round.offset, bytes), MG_ONESHOT_DEPTH, NULL);
    }
    return missed;
}

MG_FN mg_vec mg_oneshot_load_signature(const mg_team *team, uint32_t from,
                                       mg_oneshot_round at_round)
{
    return mg_load_vec(mg_inbox(team, team->own_area, from, at_round.slice, at_round.round).words);
}

MG_FN bool mg_oneshot_take(mg_thread_group group, const mg_launch *launch,
                           mg_oneshot_round at_round)
{
    const mg_team *team = &launch->team;
    uint32_t from = mg_thread(group);
    mg_vec signature = mg_oneshot_load_signature(team, from < team->size ? from : 0, at_round);
    bool missed = !team->reduces
                      ? mg_oneshot_unpack(group, team, at_round)
                      : mg_team_receives(team, team->rank) &&
                            MG_WITH_ELEMENT(team->how, mg_oneshot_reduce, group, team, at_round);
    while (from < team->size) {
        if (!mg_ll_has_flag(signature, (uint32_t)at_round.round)) {
            missed = true;
        } else if (MG_RARELY(mg_ll_data(signature) != team->signature)) {
            mg_team_fail(launch, MG_FIRST_ONESHOT_SLICE + at_round.slice, from, MG_FAULT_MISMATCH);
            missed = true;
        }
        from += mg_threads(group);
        if (MG_RARELY(from < team->size))
            signature = mg_oneshot_load_signature(team, from, at_round);
    }
    return missed;
}

/* The first pass begins the round. Each polls for the other members' lines up to `polls` times. */
MG_FN unsigned mg_oneshot_advance(mg_thread_group group, const mg_launch *launch, uint32_t slice,
                                  bool first_pass, uint32_t polls)
{
    const mg_team *team = &launch->team;
    mg_slice *slice_state = mg_oneshot_slice(team, slice);
    mg_oneshot_round at_round = mg_oneshot_round_of(team, slice, 0);
    const mg_batch batch = mg_oneshot_load(group, team, at_round, 0);
    const uint64_t state = mg_load_relaxed(&slice_state->state);
    at_round.round = (state >> MG_STAGE_BITS) + first_pass;
    if (mg_any(group, mg_has_failed(launch)) ||
        (!first_pass && mg_state_stage(state) == MG_STAGE_IDLE))
        return 0;
    if (first_pass) {
        mg_oneshot_put(group, team, at_round, batch);
        /* In place, a result must not land on what another thread has yet to send. */
        mg_sync(group);
    }
    bool missed = true;
    for (uint32_t i = 0;
         i < polls && (missed = mg_any(group, mg_oneshot_take(group, launch, at_round)));)
        mg_relax(i++);
    if (mg_thread(group) == 0)
        slice_state->state = mg_state(at_round.round, missed ? MG_STAGE_BEGUN : MG_STAGE_IDLE);
    return missed ? (unsigned)MG_PENDING : 0;
}

MG_FN bool mg_oneshot_has_received(const mg_team *team, uint32_t slice, uint32_t from)
{
    const mg_oneshot_round at_round =
        mg_oneshot_round_of(team, slice, mg_oneshot_slice(team, slice)->state >> MG_STAGE_BITS);
    return mg_ll_has_flag(mg_oneshot_load_signature(team, from, at_round),
                          (uint32_t)at_round.round);
}
