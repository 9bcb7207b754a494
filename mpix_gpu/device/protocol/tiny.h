/* The short way through oneshot.h, for a block that has a thread for each unit of each member's
 * piece, and no shapes. A thread asks for all that it needs at once, so a collective costs one trip
 * to memory on each side. */
#ifndef MG_PROTOCOL_TINY_H
#define MG_PROTOCOL_TINY_H

#include "device/protocol/oneshot.h"

MG_FN void mg_tiny_fold(mg_group group, const mg_team *team, uint32_t units, uint32_t at)
{
    const mg_packet *all = (const mg_packet *)mg_shared(group)->units + mg_thread(group);
    mg_packet result = *all;
    MG_ROLLED
    for (uint32_t member = 1; member < team->size; member++)
        result = mg_units_combine(team->how, result, all[(size_t)member * units]);
    mg_unit_store(team->out + at, team->piece - at, result);
}

/* Returns whether it is done. If not, oneshot.h goes on from the lane's state. */
MG_FN bool mg_tiny(mg_group group, const mg_op *op)
{
    const mg_team *team = &op->team;
    const uint32_t units = 1U << team->unit_shift, bytes = (uint32_t)team->piece;
    const uint32_t thread = mg_thread(group), at = (thread & (units - 1)) * MG_UNIT_BYTES;
    const bool serves = thread >> team->unit_shift < team->size, greets = serves && !at;
    const uint32_t member = serves ? thread >> team->unit_shift : 0;
    const bool sends = serves && at < bytes && mg_team_moves(team, team->rank, member);
    const bool receives = serves && at < bytes && mg_team_moves(team, member, team->rank);
    const uint32_t low = 1 + at / MG_PACKET_BYTES, high = low + (at + MG_PACKET_BYTES < bytes);
    const char *source = mg_stretch_start(mg_team_source(team, member, at, 0));
    char *their_area = team->areas[member];
    mg_lane *lane = mg_team_lane(team, MG_ONESHOT_LANE);

    mg_await_stream(op);
    const uint64_t state = mg_peek(&lane->state), failed = mg_peek(&op->head.engine->head.failed);
    mg_packet unit = {0, 0};
    if (sends && bytes - at == MG_PACKET_BYTES && (uintptr_t)source % MG_PACKET_BYTES == 0)
        unit.low = mg_load_user(source);
    else if (sends)
        unit = mg_unit_load(source, bytes - at);
    const uint64_t round = (state >> MG_STAGE_BITS) + 1;
    if (MG_RARELY(mg_any(group, failed)))
        return true;
    if (MG_RARELY(mg_oneshot_scrubs(round)))
        mg_oneshot_scrub(group, team, round);
    const mg_window out = mg_inbox(team, their_area, team->rank, round);
    const mg_window in = mg_inbox(team, team->own_area, member, round);
    if (sends)
        mg_packet_put(out, low, unit.low);
    if (sends && high != low)
        mg_packet_put(out, high, unit.high);
    if (greets)
        mg_packet_put(out, 0, team->signature);

    /* A signature that differs is left to oneshot.h too. */
    bool missed = serves;
    for (uint32_t polls = 0; missed && polls < MG_QUICK_POLLS; mg_relax(polls++)) {
        const mg_packet greeting = mg_load_packet(in.words);
        const mg_packet first = mg_load_packet(mg_window_at(in, receives ? low : 0));
        const mg_packet second = mg_load_packet(mg_window_at(in, receives ? high : 0));
        missed = !mg_packet_has(greeting, in.flag) || mg_packet_data(greeting) != team->signature ||
                 !mg_packet_has(first, in.flag) || !mg_packet_has(second, in.flag);
        unit.low = mg_packet_data(first);
        unit.high = mg_packet_data(second);
    }
    if (receives && team->reduces)
        ((mg_packet *)mg_shared(group)->units)[thread] = unit;
    missed = mg_any(group, missed);
    if (thread == 0)
        lane->state = mg_state(round, missed ? MG_STAGE_BEGUN : MG_STAGE_IDLE);
    if (missed || !receives)
        return !missed;
    if (!team->reduces)
        mg_unit_store(mg_stretch_start(mg_team_target(team, member, at, 0)), bytes - at, unit);
    else if (member == 0)
        mg_tiny_fold(group, team, units, at);
    return true;
}

#endif
