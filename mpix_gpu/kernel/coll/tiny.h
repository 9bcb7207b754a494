/* The fast path of oneshot.h, for pieces without layouts that have at most MG_TINY_UNITS 16-byte
 * units in all. A GPU has a thread for each unit, which issues all its loads at once. So the
 * collective costs one trip to memory on each side. */
#pragma once

#include "kernel/coll/oneshot.h"

/* One unit of the piece that goes to a member, and of the piece that comes from it. */
typedef struct mg_tiny_unit {
    uint32_t index, member, at;
    bool exists, sends, receives;
    char *their_area;
    mg_vec data;
} mg_tiny_unit;

MG_FN mg_tiny_unit mg_tiny_unit_of(const mg_team *team, uint32_t index)
{
    const uint32_t at = (index & ((1U << team->unit_shift) - 1)) * MG_UNIT_BYTES;
    const bool exists = index >> team->unit_shift < team->size;
    const bool has_data = exists && at < (uint32_t)team->piece;
    const uint32_t member = exists ? index >> team->unit_shift : 0;
    const mg_tiny_unit unit = {index,
                               member,
                               at,
                               exists,
                               has_data && mg_team_moves(team, team->rank, member),
                               has_data && mg_team_moves(team, member, team->rank),
                               team->areas[member],
                               {0, 0}};
    return unit;
}

/* The unit's first line in an inbox, or its last. They are the same if it has at most 8 bytes. */
MG_FN uint32_t mg_tiny_line(const mg_team *team, const mg_tiny_unit *unit, bool last)
{
    return 1 + unit->at / MG_WORD_BYTES +
           (last && unit->at + MG_WORD_BYTES < (uint32_t)team->piece);
}

MG_FN void mg_tiny_load(const mg_team *team, mg_tiny_unit *unit)
{
    const char *source = mg_view_range_start(mg_team_source(team, unit->member, unit->at, 0));
    const uint32_t left = (uint32_t)team->piece - unit->at;
    if (unit->sends && left == MG_WORD_BYTES && (uintptr_t)source % MG_WORD_BYTES == 0)
        unit->data.low = mg_load_user(source);
    else if (unit->sends)
        unit->data = mg_unit_load(source, left);
}

MG_FN void mg_tiny_put(const mg_team *team, const mg_tiny_unit *unit, uint64_t round)
{
    const mg_cursor out = mg_inbox(team, unit->their_area, team->rank, 0, round);
    const uint32_t low = mg_tiny_line(team, unit, false), high = mg_tiny_line(team, unit, true);
    if (unit->sends)
        mg_ll_put(out, low, unit->data.low);
    if (unit->sends && high != low)
        mg_ll_put(out, high, unit->data.high);
    if (unit->exists && !unit->at)
        mg_ll_put(out, 0, team->signature);
}

/* Returns whether it missed the unit. A signature that differs counts as that, and oneshot.h
 * reports it. */
MG_FN bool mg_tiny_get(mg_thread_group group, const mg_team *team, mg_tiny_unit *unit,
                       uint64_t round)
{
    const mg_cursor in = mg_inbox(team, team->own_area, unit->member, 0, round);
    const uint64_t *low = mg_ll_line(in, unit->receives ? mg_tiny_line(team, unit, false) : 0);
    const uint64_t *high = mg_ll_line(in, unit->receives ? mg_tiny_line(team, unit, true) : 0);
    bool missed = unit->exists;
    for (uint32_t polls = 0; missed && polls < MG_QUICK_POLLS; mg_relax(polls++)) {
        const mg_vec signature = mg_load_vec(in.words), first = mg_load_vec(low),
                     second = mg_load_vec(high);
        missed = !mg_ll_has_flag(signature, in.flag) || mg_ll_data(signature) != team->signature ||
                 !mg_ll_has_flag(first, in.flag) || !mg_ll_has_flag(second, in.flag);
        unit->data.low = mg_ll_data(first);
        unit->data.high = mg_ll_data(second);
    }
    if (unit->receives && team->reduces)
        ((mg_vec *)mg_shared(group)->units)[unit->index] = unit->data;
    return missed;
}

/* `all` is member 0's unit, and the other members' follow it. */
MG_FN mg_vec mg_tiny_reduce(enum mg_element element, const mg_team *team, const mg_vec *all)
{
    mg_partial partial = {{0, 0}, {0, 0}};
    mg_partial_add(element, team->how, &partial, *all, true);
    MG_ROLLED
    for (uint32_t member = 1; member < team->size; member++)
        mg_partial_add(element, team->how, &partial, all[member << team->unit_shift], false);
    return mg_partial_result(element, team->how, partial);
}

MG_FN void mg_tiny_store(mg_thread_group group, const mg_team *team, const mg_tiny_unit *unit)
{
    if (!unit->receives || (team->reduces && unit->member))
        return;
    const mg_vec *all = (const mg_vec *)mg_shared(group)->units + unit->index;
    mg_unit_store(mg_view_range_start(mg_team_target(team, unit->member, unit->at, 0)),
                  (uint32_t)team->piece - unit->at,
                  team->reduces ? MG_WITH_ELEMENT(team->how, mg_tiny_reduce, team, all)
                                : unit->data);
}

/* Returns whether it is done. If not, oneshot.h goes on from the slice's state. */
MG_FN bool mg_tiny(mg_thread_group group, const mg_launch *launch)
{
    const mg_team *team = &launch->team;
    const uint32_t turns = mg_turns(group, team->size << team->unit_shift);
    mg_slice *slice = mg_oneshot_slice(team, 0);
    mg_tiny_unit units[MG_MAX_TURNS];
    for (uint32_t i = 0; i < turns; i++)
        units[i] = mg_tiny_unit_of(team, mg_thread(group) + i * mg_threads(group));

    mg_await_stream(launch);
    const uint64_t state = mg_load_relaxed(&slice->state);
    const bool failed = mg_has_failed(launch);
    for (uint32_t i = 0; i < turns; i++)
        mg_tiny_load(team, &units[i]);
    const uint64_t round = (state >> MG_STAGE_BITS) + 1;
    if (MG_RARELY(mg_any(group, failed)))
        return true;
    if (MG_RARELY(mg_ll_is_scrub_round(round)))
        mg_oneshot_scrub(group, team, 0, round);
    for (uint32_t i = 0; i < turns; i++)
        mg_tiny_put(team, &units[i], round);
    bool missed = false;
    for (uint32_t i = 0; i < turns && !missed; i++)
        missed = mg_tiny_get(group, team, &units[i], round);
    missed = mg_any(group, missed);
    if (mg_thread(group) == 0)
        slice->state = mg_state(round, missed ? MG_STAGE_BEGUN : MG_STAGE_IDLE);
    for (uint32_t i = 0; i < turns && !missed; i++)
        mg_tiny_store(group, team, &units[i]);
    return !missed;
}
