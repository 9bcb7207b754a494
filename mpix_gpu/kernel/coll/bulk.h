/* A team's large collective. Each piece is cut into chunks, which the slices take in turn. In a
 * round a slice fills its outbox and signals the other members, and they get their share from
 * there. So data that goes to all is written once, and the outboxes need not grow with the team.
 *
 * A long allreduce or reduce takes two rounds for each chunk. In the first, each member gets one
 * piece of every vector and reduces it. In the second, the results are gathered. For a short one,
 * each member gets the whole vectors in one round.
 *
 * `aligned` is a constant. It promises whole, aligned units with no layout, and an element type
 * that is compiled apart. The code then makes no call. A call would make the compiler keep the
 * loop's state in memory, which each round's fence drops from the cache. */
#pragma once

#include "kernel/coll/team.h"

/* One round of a slice. */
typedef struct mg_bulk_round {
    uint32_t slice;
    uint64_t round, offset; /* of the chunk, in each piece */
} mg_bulk_round;

/* The signals of a round between this member and another. */
MG_FN mg_conn mg_bulk_conn(const mg_team *team, mg_bulk_round at_round, uint32_t member)
{
    const size_t first = (size_t)(2 * at_round.slice + (uint32_t)at_round.round % 2) * team->size;
    const mg_conn conn = {mg_cursor_flat(NULL, 0), false,
                          (uint64_t *)(team->own_area + team->flags_at) + first + member,
                          (uint64_t *)(team->areas[member] + team->flags_at) + first + team->rank,
                          NULL};
    return conn;
}

MG_FN uint64_t mg_bulk_signal_value(const mg_team *team, uint64_t round)
{
    return round << MG_SIGNATURE_BITS | team->signature;
}

/* A member's outbox holds one chunk for all, or one for each. */
MG_FN char *mg_outbox(const mg_team *team, uint32_t owner, mg_bulk_round at_round, uint32_t share)
{
    return (owner == team->rank ? team->own_area : team->areas[owner]) + team->outboxes_at +
           (size_t)(2 * at_round.slice + (uint32_t)at_round.round % 2) * team->outbox_bytes +
           (size_t)share * team->chunk;
}

/* Where one vector is cut into the pieces, the last ones may be short. */
MG_FN uint64_t mg_chunk_bytes(const mg_team *team, uint32_t piece, uint64_t offset)
{
    const uint64_t length = team->regathers
                                ? mg_bytes_from(team->total, piece * team->piece, team->piece)
                                : team->piece;
    return mg_bytes_from(length, offset, team->chunk);
}

/* A member's own share of what it spreads needs no outbox, unless one side has a layout. */
MG_FN bool mg_bulk_bypasses(const mg_team *team, uint32_t member)
{
    return member == team->rank && team->spreads && !team->in_layout && !team->out_layout;
}

/* The members begin with different others, so that they do not all want one link at once. */
MG_FN uint32_t mg_team_other(const mg_team *team, uint32_t turn)
{
    const uint32_t member = team->rank + turn;
    return member < team->size ? member : member - team->size;
}

/* One of the copies of a round, between a user's buffer and plain memory. */
typedef struct mg_bulk_copy {
    mg_view_range user;
    char *plain;
} mg_bulk_copy;

/* What this member puts into its outbox in one turn, or gets from another's. It may be empty. */
MG_FN mg_bulk_copy mg_bulk_copy_for(const mg_team *team, mg_bulk_round at_round, uint32_t turn,
                                    bool puts)
{
    const uint32_t other = mg_team_other(team, turn < team->size ? turn : 0);
    const bool shared = !team->spreads || (team->regathers && !puts);
    const bool moves = !puts ? mg_team_moves(team, other, team->rank) && !(team->regathers && !turn)
                       : shared ? !turn
                                : !mg_bulk_bypasses(team, other) && (turn || !team->keeps_own);
    const uint64_t bytes =
        moves && turn < team->size ? mg_chunk_bytes(team, other, at_round.offset) : 0;
    const mg_bulk_copy copy = {
        puts ? mg_team_source(team, other, at_round.offset, bytes)
             : mg_team_target(team, other, at_round.offset, bytes),
        puts ? mg_outbox(team, team->rank, at_round, shared ? 0 : other)
        : mg_bulk_bypasses(team, other)
            ? mg_view_range_start(mg_team_source(team, other, at_round.offset, 0))
            : mg_outbox(team, other, at_round, shared ? 0 : team->rank)};
    return copy;
}

/* The unit at `at` of every copy of the round. Copied one after another, each would wait for a
 * load. */
MG_FN void mg_bulk_move_units(const mg_team *team, mg_bulk_round at_round, bool puts, uint32_t at)
{
    for (uint32_t first = 0; first < team->size; first += MG_TEAM_DEPTH) {
        mg_vec units[MG_TEAM_DEPTH] = {{0, 0}};
        char *targets[MG_TEAM_DEPTH];
        MG_UNROLL
        for (uint32_t i = 0; i < MG_TEAM_DEPTH; i++) {
            const mg_bulk_copy copy = mg_bulk_copy_for(team, at_round, first + i, puts);
            char *user = mg_view_range_start(copy.user);
            targets[i] = at < copy.user.bytes ? (puts ? copy.plain : user) + at : NULL;
            if (targets[i])
                units[i] = mg_load_data((uint64_t *)((puts ? user : copy.plain) + at));
        }
        MG_UNROLL
        for (uint32_t i = 0; i < MG_TEAM_DEPTH; i++)
            if (targets[i])
                mg_store_data((uint64_t *)targets[i], units[i]);
    }
}

/* A reduction computes on whole units, and what an earlier call has left in the last one could
 * overflow, which a program may trap. */
MG_FN void mg_pad_unit(mg_thread_group group, char *outbox, uint32_t bytes)
{
    for (uint32_t at = bytes; mg_thread(group) == 0 && at % MG_UNIT_BYTES; at++)
        outbox[at] = 0;
}

MG_FN void mg_bulk_move(mg_thread_group group, const mg_team *team, mg_bulk_round at_round,
                        bool puts, bool aligned)
{
    if (team->by_units) {
        if (!puts)
            mg_acquire_for_copy();
        for (uint32_t i = 0; i < mg_turns(group, team->chunk / MG_UNIT_BYTES); i++)
            mg_bulk_move_units(team, at_round, puts,
                               (mg_thread(group) + i * mg_threads(group)) * MG_UNIT_BYTES);
        return;
    }
    MG_ROLLED
    for (uint32_t turn = 0; turn < team->size; turn++) {
        const mg_bulk_copy copy = mg_bulk_copy_for(team, at_round, turn, puts);
        if (!copy.user.bytes)
            continue;
        if (aligned) {
            char *user = mg_view_range_start(copy.user);
            mg_copy_aligned(group, puts ? copy.plain : user, puts ? user : copy.plain,
                            copy.user.bytes);
            continue;
        }
        if (MG_RARELY(puts && team->reduces && copy.user.bytes % MG_UNIT_BYTES))
            mg_pad_unit(group, copy.plain, (uint32_t)copy.user.bytes);
        mg_conn_move(group, mg_conn_plain(copy.plain), copy.user, puts, 1, NULL);
    }
}

/* Reduces this member's piece of all vectors, in the members' order. */
MG_FN void mg_bulk_reduce(enum mg_element element, mg_thread_group group, const mg_team *team,
                          mg_bulk_round at_round, bool aligned)
{
    if ((aligned && element == MG_OTHER_ELEMENT) ||
        !(team->regathers || mg_team_receives(team, team->rank)))
        return;
    /* The aligned kernel makes no call, so in half precision it gets only sums. */
    mg_arithmetic how = team->how;
    how.reduction = aligned && element == MG_HALF ? (uint32_t)MG_SUM : how.reduction;
    const uint32_t bytes = (uint32_t)mg_chunk_bytes(team, team->rank, at_round.offset);
    const uint32_t share = team->spreads ? team->rank : 0;
    const mg_bulk_round next = {at_round.slice, at_round.round + 1, at_round.offset};
    mg_acquire_for_copy();
    const char *own = mg_view_range_start(mg_team_source(team, team->rank, at_round.offset, 0));
    char *out = mg_view_range_start(mg_team_target(team, team->rank, at_round.offset, 0));
    for (uint32_t at = mg_thread(group) * MG_UNIT_BYTES; at < bytes;
         at += mg_threads(group) * MG_UNIT_BYTES) {
        const mg_vec mine = aligned ? mg_load_data((const uint64_t *)(own + at))
                                    : mg_unit_load(own + at, bytes - at);
        mg_partial partial = {{0, 0}, {0, 0}};
        for (uint32_t first = 0; first < team->size; first += MG_TEAM_DEPTH) {
            mg_vec units[MG_TEAM_DEPTH] = {{0, 0}};
            MG_UNROLL
            for (uint32_t i = 0; i < MG_TEAM_DEPTH; i++)
                if (first + i < team->size && first + i != team->rank)
                    units[i] = mg_load_data(
                        (uint64_t *)(mg_outbox(team, first + i, at_round, share) + at));
            MG_UNROLL
            for (uint32_t i = 0; i < MG_TEAM_DEPTH; i++) {
                const mg_vec unit = first + i == team->rank ? mine : units[i];
                if (first + i < team->size)
                    mg_partial_add(element, how, &partial, unit, first + i == 0);
            }
        }
        const mg_vec result = mg_partial_result(element, how, partial);
        if (team->regathers)
            mg_store_data((uint64_t *)(mg_outbox(team, team->rank, next, 0) + at), result);
        if (mg_team_receives(team, team->rank) && aligned)
            mg_store_data((uint64_t *)(out + at), result);
        else if (mg_team_receives(team, team->rank))
            mg_unit_store(out + at, bytes - at, result);
    }
}

/* Returns whether this thread is missing a signal of the round. The aligned kernel leaves the
 * report of a mismatch to its long wait. */
MG_FN bool mg_bulk_poll(mg_thread_group group, const mg_launch *launch, mg_bulk_round at_round,
                        bool aligned)
{
    const mg_team *team = &launch->team;
    const uint64_t wanted = mg_bulk_signal_value(team, at_round.round);
    bool missed = false;
    for (uint32_t from = mg_thread(group); from < team->size; from += mg_threads(group)) {
        const uint64_t signal = mg_conn_poll(mg_bulk_conn(team, at_round, from));
        if (!aligned && MG_RARELY(signal != wanted && (signal ^ wanted) >> MG_SIGNATURE_BITS == 0))
            mg_team_fail(launch, at_round.slice, from, MG_FAULT_MISMATCH);
        missed |= signal != wanted;
    }
    return missed;
}

MG_FN bool mg_bulk_await(mg_thread_group group, const mg_launch *launch, mg_bulk_round at_round,
                         uint32_t polls, bool aligned)
{
    for (uint32_t i = 0; i < polls; mg_relax(i++))
        if (!mg_any(group, mg_bulk_poll(group, launch, at_round, aligned)))
            return true;
    return false;
}

/* The signal follows the gets of the round before and, if it `releases`, this round's puts. */
MG_FN void mg_bulk_signal_all(mg_thread_group group, const mg_team *team, mg_bulk_round at_round,
                              bool releases)
{
    mg_sync(group);
    for (uint32_t to = mg_thread(group); to < team->size; to += mg_threads(group))
        mg_conn_signal(mg_bulk_conn(team, at_round, to), 0,
                       mg_bulk_signal_value(team, at_round.round), releases);
}

/* Takes a slice through its rounds. Its state has the last round that it has signalled. The first
 * pass begins the call. A pass ends when it has polled a round's signals `polls` times in vain. */
MG_FN unsigned mg_bulk_advance(mg_thread_group group, const mg_launch *launch, uint32_t slice,
                               bool first_pass, uint32_t polls, bool aligned)
{
    const mg_team *team = &launch->team;
    mg_slice *slice_state = mg_team_slice(team, slice);
    const uint64_t state = mg_load_relaxed(&slice_state->state),
                   stride = (uint64_t)launch->head.blocks * team->chunk;
    uint64_t done = first_pass ? 0 : mg_load_relaxed(&slice_state->rounds);
    if (mg_any(group, mg_has_failed(launch)) ||
        (!first_pass && mg_state_stage(state) == MG_STAGE_IDLE))
        return 0;
    mg_bulk_round at_round = {slice, state >> MG_STAGE_BITS,
                              (uint64_t)slice * team->chunk +
                                  (done ? (done - 1) >> team->regathers : 0) * stride};
    unsigned found = 0;
    for (;; done++, found = MG_MOVED) {
        if (done && !mg_bulk_await(group, launch, at_round, polls, aligned)) {
            found |= MG_PENDING;
            break;
        }
        const bool midway = team->regathers && done % 2;
        if (done && team->reduces && (midway || !team->regathers))
            MG_WITH_ELEMENT(team->how, mg_bulk_reduce, group, team, at_round, aligned);
        else if (done)
            mg_bulk_move(group, team, at_round, false, aligned);
        at_round.offset += done && !midway ? stride : 0;
        if (at_round.offset >= team->piece)
            break;
        at_round.round++;
        if (!midway && mg_team_sends(team, team->rank))
            mg_bulk_move(group, team, at_round, true, aligned);
        mg_bulk_signal_all(group, team, at_round, true);
    }
    if (mg_thread(group) == 0) {
        slice_state->rounds = done;
        slice_state->state =
            mg_state(at_round.round, found & MG_PENDING ? MG_STAGE_BEGUN : MG_STAGE_IDLE);
    }
    return found;
}

MG_FN bool mg_bulk_has_received(const mg_team *team, uint32_t slice, uint32_t from)
{
    const mg_bulk_round at_round = {slice, mg_team_slice(team, slice)->state >> MG_STAGE_BITS, 0};
    return mg_conn_poll(mg_bulk_conn(team, at_round, from)) ==
           mg_bulk_signal_value(team, at_round.round);
}
