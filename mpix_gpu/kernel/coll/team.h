/* A collective among the ranks of a node, which are its team. Each slice goes through rounds, and
 * in a round every member gets a signal from every other. So two buffers in turn need no credits: a
 * member that has begun a round has finished with the buffers of the round before.
 *
 * Each signal holds the call's signature. Calls that differ fail the queue, instead of mixing their
 * data. */
#pragma once

#include "kernel/coll/reduce_units.h"
#include "kernel/prims/task.h"

MG_FN mg_slice *mg_team_slice(const mg_team *team, uint32_t slice)
{
    return (mg_slice *)team->own_area + slice;
}

MG_FN bool mg_team_sends(const mg_team *team, uint32_t member)
{
    return team->sender == MG_ANY || (uint32_t)team->sender == member;
}

MG_FN bool mg_team_receives(const mg_team *team, uint32_t member)
{
    return team->receiver == MG_ANY || (uint32_t)team->receiver == member;
}

/* Whether one member's piece goes to another. */
MG_FN bool mg_team_moves(const mg_team *team, uint32_t from, uint32_t to)
{
    return mg_team_sends(team, from) && mg_team_receives(team, to) &&
           (from != to || !team->keeps_own);
}

/* Some bytes of the piece that this member has for another, and of the one that it gets from it. */
MG_FN mg_view_range mg_team_source(const mg_team *team, uint32_t to, uint64_t offset,
                                   uint64_t bytes)
{
    return mg_view_range_of(team->in, team->in_layout,
                            team->in_offset + (team->spreads ? to * team->piece : 0) + offset,
                            bytes);
}

MG_FN mg_view_range mg_team_target(const mg_team *team, uint32_t from, uint64_t offset,
                                   uint64_t bytes)
{
    return mg_view_range_of(team->out, team->out_layout,
                            (team->gathers ? from * team->piece : 0) + offset, bytes);
}

MG_FN mg_wait_record mg_team_record(const mg_launch *launch, mg_awaited awaited)
{
    const mg_slice *slice = mg_team_slice(&launch->team, awaited.slice);
    mg_wait_record record = mg_wait_record_new(mg_channel_at(launch->head.dev, awaited.index)->rank,
                                               MG_COLLECTIVE_TAG - (int32_t)launch->team.signature,
                                               MG_RECV, MG_ROUTE_LL);
    record.number = mg_load_racy(&slice->state) >> MG_STAGE_BITS;
    record.slices = (uintptr_t)slice;
    record.team_call = launch->team.ordinal;
    return record;
}

MG_COLD void mg_team_fail(const mg_launch *launch, uint32_t slice, uint32_t member,
                          enum mg_fault fault)
{
    const mg_awaited awaited = {member, slice, true, false};
    const mg_wait_record record = mg_team_record(launch, awaited);
    mg_fail(launch, &record, fault);
}
