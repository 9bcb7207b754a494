/* The short way through oneshot.h, for a block that has a thread for each unit of each member's
 * piece, and no shapes. A thread asks for all that it needs at once, so a collective costs one trip
 * to memory on each side. */
#ifndef MG_KERNEL_COLL_TINY_H
#define MG_KERNEL_COLL_TINY_H

#include "kernel/coll/oneshot.h"

MG_FN void mg_tiny_fold(mg_thread_group group, const mg_team *team, uint32_t units, uint32_t at)
{
    const mg_vec *all = (const mg_vec *)mg_shared(group)->units + mg_thread(group);
    mg_vec result = *all;
    MG_ROLLED
    for (uint32_t member = 1; member < team->size; member++)
        result = mg_units_combine(team->how, result, all[(size_t)member * units]);
    mg_unit_store(team->out + at, team->piece - at, result);
}

/* Returns whether it is done. If not, oneshot.h goes on from the lane's state. */
MG_FN bool mg_tiny(mg_thread_group group, const mg_launch *launch)
{
    const mg_team *team = &launch->team;
    const uint32_t units = 1U << team->unit_shift, bytes = (uint32_t)team->piece;
    const uint32_t thread = mg_thread(group), at = (thread & (units - 1)) * MG_UNIT_BYTES;
    const bool serves = thread >> team->unit_shift < team->size, greets = serves && !at;
    const uint32_t member = serves ? thread >> team->unit_shift : 0;
    const bool sends = serves && at < bytes && mg_team_moves(team, team->rank, member);
    const bool receives = serves && at < bytes && mg_team_moves(team, member, team->rank);
    const uint32_t low = 1 + at / MG_WORD_BYTES, high = low + (at + MG_WORD_BYTES < bytes);
    const char *source = mg_view_range_start(mg_team_source(team, member, at, 0));
    char *their_area = team->areas[member];
    mg_slice *slice = mg_team_slice(team, MG_ONESHOT_SLICE);

    mg_await_stream(launch);
    const uint64_t state = mg_load_relaxed(&slice->state),
                   failed = mg_load_relaxed(&launch->head.dev->head.failed);
    mg_vec unit = {0, 0};
    if (sends && bytes - at == MG_WORD_BYTES && (uintptr_t)source % MG_WORD_BYTES == 0)
        unit.low = mg_load_user(source);
    else if (sends)
        unit = mg_unit_load(source, bytes - at);
    const uint64_t round = (state >> MG_STAGE_BITS) + 1;
    if (MG_RARELY(mg_any(group, failed)))
        return true;
    if (MG_RARELY(mg_oneshot_scrubs(round)))
        mg_oneshot_scrub(group, team, round);
    const mg_ll_cursor out = mg_inbox(team, their_area, team->rank, round);
    const mg_ll_cursor in = mg_inbox(team, team->own_area, member, round);
    if (sends)
        mg_ll_put(out, low, unit.low);
    if (sends && high != low)
        mg_ll_put(out, high, unit.high);
    if (greets)
        mg_ll_put(out, 0, team->signature);

    /* A signature that differs is left to oneshot.h too. */
    bool missed = serves;
    for (uint32_t polls = 0; missed && polls < MG_QUICK_POLLS; mg_relax(polls++)) {
        const mg_vec greeting = mg_load_vec(in.words);
        const mg_vec first = mg_load_vec(mg_ll_line(in, receives ? low : 0));
        const mg_vec second = mg_load_vec(mg_ll_line(in, receives ? high : 0));
        missed = !mg_ll_has_flag(greeting, in.flag) || mg_ll_data(greeting) != team->signature ||
                 !mg_ll_has_flag(first, in.flag) || !mg_ll_has_flag(second, in.flag);
        unit.low = mg_ll_data(first);
        unit.high = mg_ll_data(second);
    }
    if (receives && team->reduces)
        ((mg_vec *)mg_shared(group)->units)[thread] = unit;
    missed = mg_any(group, missed);
    if (thread == 0)
        slice->state = mg_state(round, missed ? MG_STAGE_BEGUN : MG_STAGE_IDLE);
    if (missed || !receives)
        return !missed;
    if (!team->reduces)
        mg_unit_store(mg_view_range_start(mg_team_target(team, member, at, 0)), bytes - at, unit);
    else if (member == 0)
        mg_tiny_fold(group, team, units, at);
    return true;
}

#endif
