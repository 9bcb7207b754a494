/* A collective among the ranks of a node, which are its team. Each lane goes through rounds, and in
 * a round every member hears from every other. So two buffers in turn need no credits: whoever has
 * begun a round has finished with the buffers of the one before.
 *
 * What a member hears holds the call's signature. Calls that differ fail the queue, instead of
 * mixing their data. */
#ifndef MG_KERNEL_COLL_TEAM_H
#define MG_KERNEL_COLL_TEAM_H

#include "kernel/prims/reduce.h"
#include "kernel/prims/report.h"
#include "kernel/prims/task.h"

/* The members whose loads a thread has in flight at once. */
enum { MG_TEAM_DEPTH = 4 };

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

/* Of a stretch without a shape. It may be empty, and have no base. */
MG_FN char *mg_view_range_start(mg_view_range range)
{
    return mg_pointer((uintptr_t)range.view.base + range.offset);
}

/* A lane's wait for a member, in the form that reports take. Its size is the ordinal. */
MG_FN mg_step mg_team_step(const mg_launch *launch, uint32_t slice, uint32_t member)
{
    mg_step step;
    memset(&step, 0, sizeof step);
    step.bytes = launch->team.ordinal;
    step.peer = mg_channel_at(launch->head.dev, member)->rank;
    step.tag = MG_COLLECTIVE_TAG - (int32_t)launch->team.signature;
    step.route = MG_ROUTE_LL;
    step.channel = (uint16_t)member;
    step.pair.mine = mg_team_slice(&launch->team, slice);
    return step;
}

MG_COLD void mg_team_fail(const mg_launch *launch, uint32_t slice, uint32_t member,
                          enum mg_fault fault)
{
    const mg_step step = mg_team_step(launch, slice, member);
    mg_fail(launch, &step, fault);
}

#endif
