/* Chooses the kernel of a node collective, and fills in its argument. */
#include "core/coll/team.h"

#include <stdlib.h>

#include "core/coll/algorithms.h"
#include "core/plan/enqueue.h"
#include "transport/counters.h"
#include "transport/ipc/arena.h"

enum {
    LEAST_DIRECT_READ_BYTES = 1 << 20,
    LEAST_CHUNK_BYTES = 2 << 10,
    /* Up to this many bytes of all vectors, a second round costs more than it saves in reading. */
    ONE_ROUND_BYTES = 4 << 20,
    ONE_ROUND_HOST_BYTES = 128 << 10,
    ONESHOT_SLICE_BYTES = MG_MAX_THREADS / 2 * MG_UNIT_BYTES, /* what a block reduces at once */
};

int mg_team_init(mg_team *team, mg_context *context)
{
    const mg_ipc *node = (const mg_ipc *)context->peers.node;
    const uint64_t bytes = (uint64_t)node->size * sizeof(char *);
    mg_table *table;
    MG_TRY(mg_table_create(&context->mem.tables, bytes, &table));
    *team = mg_ipc_team(node);
    team->areas = (char *const *)table->piece.address;
    char **areas = (char **)malloc(bytes);
    for (int member = 0; areas && member < node->size; member++)
        areas[member] = mg_ipc_team_area(node, member);
    const int status = areas
                           ? mg_table_write(&context->mem.tables, table, (const void *)areas, bytes)
                           : MG_NO_MEMORY();
    free((void *)areas);
    MG_TRY(status);
    mg_slice *slices = (mg_slice *)team->own_area;
    MG_TRY(mg_slices_start(node->config, context->device, slices, MG_MAX_BLOCKS));
    return mg_slices_start(node->config, context->device, slices + MG_FIRST_ONESHOT_SLICE,
                           team->oneshot_slices);
}

/* A host and a GPU may round differently, so between them each result is worked out once. */
static bool reduces_in_one_round(const mg_config *config, const mg_team *team)
{
    return !(config->has_gpu && config->has_host) &&
           team->total * team->size <=
               (config->team_memory == MG_MEMORY_DEVICE ? ONE_ROUND_BYTES : ONE_ROUND_HOST_BYTES);
}

/* Only a reduction gains by several slices, since it loads all members' lines at once. */
static bool suits_oneshot(const mg_config *config, const mg_team *team)
{
    if (!team->reduces)
        return team->piece <= MG_ONESHOT_BYTES;
    return team->piece <=
               mg_max(MG_ONESHOT_BYTES, (uint64_t)team->oneshot_slices * ONESHOT_SLICE_BYTES) &&
           reduces_in_one_round(config, team);
}

/* These choices depend only on what all members have in common. */
static void choose_bulk(const mg_context *context, mg_launch *launch)
{
    mg_team *team = &launch->team;
    if (team->reduces && !team->spreads && !reduces_in_one_round(&context->peers.config, team)) {
        team->spreads = team->gathers = team->regathers = true;
        team->piece = mg_round_up((team->total + team->size - 1) / team->size, MG_UNIT_BYTES);
    }
    const uint64_t slices = context->peers.config.fewest_slices;
    const uint64_t most = team->outbox_bytes / (team->spreads ? team->size : 1);
    const uint64_t fair = mg_max((team->piece + slices - 1) / slices, LEAST_CHUNK_BYTES);
    const uint64_t unit = most >= MG_SLICE_ALIGN ? MG_SLICE_ALIGN : MG_UNIT_BYTES;
    team->chunk = (uint32_t)mg_min(mg_round_up(fair, unit), most / unit * unit);
    launch->head.kernel = MG_KERNEL_BULK;
    launch->head.blocks = (uint16_t)mg_slices_for(team->piece, team->chunk, (uint32_t)slices);
}

static void choose_oneshot(mg_launch *launch)
{
    mg_team *team = &launch->team;
    const bool is_sliced =
        team->reduces && team->piece * team->size > (uint64_t)MG_TINY_UNITS * MG_UNIT_BYTES;
    const uint64_t fair =
        mg_max(mg_bytes_per_slice(team->piece, team->oneshot_slices), LEAST_CHUNK_BYTES);
    team->chunk = (uint32_t)(is_sliced ? fair : MG_ONESHOT_BYTES);
    launch->head.kernel = MG_KERNEL_ONESHOT;
    launch->head.blocks = (uint16_t)mg_slices_for(team->piece, team->chunk, team->oneshot_slices);
}

/* Members may differ in their alignment, since both kernels keep the same protocol. */
static uint64_t count_bulk_threads(const mg_context *context, mg_launch *launch)
{
    mg_team *team = &launch->team;
    const uint64_t threads = team->chunk / MG_UNIT_BYTES;
    const uint64_t bits =
        (uintptr_t)team->in | (uintptr_t)team->out | team->in_offset | team->piece | team->total;
    const bool aligned = bits % MG_UNIT_BYTES == 0 && !team->in_layout && !team->out_layout;
    team->by_units = aligned && threads <= context->device->width;
    const enum mg_element element = mg_element_of(team->how);
    const bool needs_call =
        element == MG_OTHER_ELEMENT || (element == MG_HALF && team->how.reduction != MG_SUM);
    if (aligned && !(team->reduces && needs_call))
        launch->head.kernel = MG_KERNEL_BULK_ALIGNED;
    return threads;
}

static uint64_t count_small_threads(const mg_context *context, mg_launch *launch)
{
    mg_team *team = &launch->team;
    if (launch->head.blocks > 1)
        return mg_min(team->chunk / sizeof(uint64_t), MG_MAX_THREADS / 2);
    while ((uint64_t)MG_UNIT_BYTES << team->unit_shift < team->piece)
        team->unit_shift++;
    const uint64_t units = (uint64_t)team->size << team->unit_shift;
    if (!team->in_layout && !team->out_layout &&
        units <= mg_min(MG_TINY_UNITS, context->device->width)) {
        launch->head.kernel = MG_KERNEL_TINY;
        return units;
    }
    return (team->piece + sizeof(uint64_t) - 1) / sizeof(uint64_t);
}

/* A member whose buffer the others have not mapped leaves its addresses null. */
static void choose_direct_read(mg_ipc_cache *cache, const mg_team_args *args, const mg_operand *in,
                               mg_launch *launch)
{
    mg_team *team = &launch->team;
    launch->head.kernel = MG_KERNEL_DIRECT_READ;
    if (team->in_layout || team->out_layout || in->bounce.original ||
        (args->in_place && args->spreads))
        return;
    /* Nobody else reads the piece of a gather's root. */
    const bool exports = in->span.bytes && team->receiver != (int32_t)team->rank;
    if (exports)
        mg_ipc_cache_use(cache, in, team->lent);
    for (uint32_t member = 0; member < team->size; member++) {
        if (!exports)
            team->lent[member] = in->span.bytes ? in->view.base : team->own_area;
        if (team->lent[member])
            team->lent[member] += args->in_offset;
    }
}

static int submit(const mg_collective *call, const mg_team_args *args, const mg_operand *in,
                  mg_view out)
{
    mg_context *context = call->context;
    const mg_config *config = &context->peers.config;
    mg_launch launch;
    mg_team *team = &launch.team;
    *team = call->colls->team;
    team->in = in->view.base;
    team->in_layout = in->view.layout;
    team->in_offset = args->in_offset;
    team->out = out.base;
    team->out_layout = out.layout;
    team->piece = team->total = args->piece;
    team->sender = args->sender;
    team->receiver = args->receiver;
    team->spreads = args->spreads;
    team->gathers = args->gathers;
    team->keeps_own = args->keeps_own;
    team->reduces = args->reduces;
    team->how = call->how;
    team->signature = call->signature;
    MG_COUNT_UP(context->counts.team_calls);
    team->ordinal = context->counts.team_calls;
    if (suits_oneshot(config, team))
        choose_oneshot(&launch);
    else
        choose_bulk(context, &launch);
    const uint64_t threads = launch.head.kernel == MG_KERNEL_BULK
                                 ? count_bulk_threads(context, &launch)
                                 : count_small_threads(context, &launch);
    if (!args->reduces && args->piece >= LEAST_DIRECT_READ_BYTES && team->size > 1 &&
        team->size <= MG_MAX_DIRECT_READERS)
        choose_direct_read(&call->colls->p2p->matcher->cache, args, in, &launch);
    launch.head = mg_launch_head_of(context, launch.head.kernel, launch.head.blocks, threads,
                                    team->piece * team->size);
    launch.head.flags = MG_LAUNCH_WAITS;
    if (launch.head.blocks > 1 &&
        team->piece * (team->spreads || team->gathers ? team->size : 1) >= MG_SUSPEND_BYTES)
        launch.head.flags |= MG_LAUNCH_SUSPENDS;
    return mg_launch_with(context, &launch.head, team, sizeof *team);
}

static int stage_and_launch(const mg_collective *call, const mg_team_args *args, mg_operand *in,
                            mg_operand *out)
{
    mg_context *context = call->context;
    /* In place, the larger of the two stands for both. */
    MG_TRY(mg_operand_open(&context->mem, args->in_place && !args->reduces ? &args->out : &args->in,
                           false, in));
    if (!args->in_place)
        MG_TRY(mg_operand_open(&context->mem, &args->out, false, out));
    const mg_operand *result = args->in_place ? in : out;
    if (in->bounce.original)
        MG_TRY(mg_host_bounce_fill(&context->mem.bounces, &in->bounce, in->span));
    MG_TRY(submit(call, args, in, result->view));
    return result->bounce.original && args->out.bytes
               ? mg_host_bounce_drain(&context->mem.bounces, &result->bounce, args->out, false)
               : MPI_SUCCESS;
}

int mg_team_enqueue(const mg_collective *call, const mg_team_args *args)
{
    mg_operand in = {0}, out = {0};
    const int status = stage_and_launch(call, args, &in, &out);
    mg_operand_close(&call->context->mem, &in);
    mg_operand_close(&call->context->mem, &out);
    return status;
}

int mg_collective_in_team(mg_collective *call)
{
    const mg_pattern *pattern = call->pattern;
    mg_team_args args = {.sender = pattern->from_root ? call->root : MG_ANY,
                         .receiver = pattern->to_root ? call->root : MG_ANY,
                         .spreads = pattern->spreads,
                         .gathers = pattern->gathers,
                         .keeps_own = call->in_place && !pattern->reduces,
                         .reduces = pattern->reduces,
                         .piece = call->piece,
                         .in_place = call->in_place && !pattern->from_root};
    MG_TRY(mg_collective_span(call, true, &args.in));
    if (!(call->in_place && pattern->from_root))
        MG_TRY(mg_collective_span(call, false, &args.out));
    if (args.in_place && pattern->gathers && !pattern->spreads)
        args.in_offset = (uint64_t)call->rank * call->piece;
    return mg_team_enqueue(call, &args);
}
