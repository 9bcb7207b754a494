/* Chooses the route of a pair within a node, takes this side's memory and maps the other side's. */
#include "transport/ipc/pair.h"

#include <stdlib.h>

#include "transport/counters.h"
#include "util/log.h"

typedef struct ipc_pair {
    mg_pair_end end;
    mg_ipc *node;
    mg_pool *pool;
    mg_mapping *their_slices, *their_buffer;
    int32_t wait_flag; /* or -1 */
} ipc_pair;

static bool suits_copy_engine(const mg_ipc *node, const mg_step *step)
{
    return step->bytes >= node->config->copy_engine_bytes && step->channel != node->rank;
}

static bool is_mappable(const mg_ipc *node, const mg_step *step, const mg_side *side)
{
    if (step->channel == node->rank)
        return side->buffer_address;
    /* The peer would not lend its buffer otherwise. */
    const struct mg_local_peer *peer = &node->peers[step->channel];
    return peer->path == peer->device.memory &&
           mg_ipc_can_lend(node, step->channel, &side->buffer.region);
}

static bool map_buffer(ipc_pair *self, mg_step *step, const mg_side *theirs)
{
    step->pair.remote = theirs->buffer_address;
    if (step->channel == self->node->rank ||
        mg_ipc_map(self->node, step->channel, &theirs->buffer, true, &self->their_buffer,
                   &step->pair.remote) == MPI_SUCCESS)
        return true;
    mg_log(MG_LOG_INFO, "%s", mg_message());
    return false;
}

/* Returns the bytes that the receiver needs after its slices. */
static uint64_t choose_route(ipc_pair *self, mg_step *step, const mg_side *mine,
                             const mg_side *sender)
{
    const mg_ipc *node = self->node;
    step->route = mg_fits_ll(step->bytes, mg_ipc_slices(node, step->channel)) ? MG_ROUTE_LL
                  : is_mappable(node, step, mine) && is_mappable(node, step, sender) &&
                          map_buffer(self, step, sender)
                      ? MG_ROUTE_MAPPED
                      : MG_ROUTE_STAGED;
    return step->route == MG_ROUTE_MAPPED
               ? suits_copy_engine(node, step) * sizeof(mg_slice) * step->slices
               : 2 * mg_bounce_bytes(step->route, step->slices, step->pair.slice_bytes);
}

/* When the wait flags run out, kernels do the waiting. */
static int32_t take_wait_flag(mg_ipc *node, const mg_step *step)
{
    uint64_t index;
    if (!(node->config->wait_flags || suits_copy_engine(node, step)) ||
        !mg_ranges_take(&node->free_wait_flags, 1, &index))
        return -1;
    uint64_t *used = (uint64_t *)node->peers[node->rank].wait_flags.host + MG_WAIT_FLAGS;
    __atomic_store_n(used, mg_max(*used, index + 1), __ATOMIC_RELAXED);
    return (int32_t)index;
}

int mg_ipc_pair_open(mg_transport *self, mg_step *step, mg_side *mine, const mg_side *sender,
                     mg_pair_end **end)
{
    mg_ipc *node = (mg_ipc *)self;
    ipc_pair *pair = malloc(sizeof *pair);
    if (!pair)
        return MG_NO_MEMORY();
    *pair = (ipc_pair){.node = node, .pool = mg_ipc_pool_for(node, step->channel), .wait_flag = -1};
    *end = &pair->end;
    MG_TRY(mg_slices_take(node->config, pair->pool, step,
                          sender ? choose_route(pair, step, mine, sender) : 0, &pair->end.slices));
    mine->slices = mg_piece_remote(&pair->end.slices);
    mine->slices_address = pair->end.slices.address;
    mine->wait_flag = pair->wait_flag = take_wait_flag(node, step);
    return MPI_SUCCESS;
}

static void join_wait_flags(ipc_pair *self, mg_step *step, const mg_side *theirs)
{
    const mg_ipc *node = self->node;
    const bool by_copy_engine = step->route == MG_ROUTE_MAPPED && suits_copy_engine(node, step);
    step->pair.my_wait_flag = step->pair.their_wait_flag = NULL;
    if (self->wait_flag < 0 || theirs->wait_flag < 0 ||
        !(by_copy_engine || node->config->wait_flags))
        return;
    step->pair.my_wait_flag =
        (uint64_t *)node->peers[node->rank].wait_flags.address + self->wait_flag;
    step->pair.their_wait_flag =
        (uint64_t *)node->peers[step->channel].wait_flags.address + theirs->wait_flag;
    self->end.by_copy_engine =
        by_copy_engine && step->role == MG_RECV && node->device->moves_beside;
    /* A ready send copies at once, and that copy would meet the copy engine's. */
    if (by_copy_engine && step->role == MG_READY_SEND)
        step->role = MG_SEND;
}

int mg_ipc_pair_join(mg_pair_end *end, mg_step *step, const mg_side *theirs)
{
    ipc_pair *self = (ipc_pair *)end;
    char *their_slices = theirs->slices_address;
    if (step->role != MG_RECV && step->route == MG_ROUTE_MAPPED &&
        !map_buffer(self, step, theirs)) {
        step->route = MG_ROUTE_STAGED;
        return MPI_SUCCESS;
    }
    if (step->channel != self->node->rank)
        MG_TRY(mg_ipc_map(self->node, step->channel, &theirs->slices, false, &self->their_slices,
                          &their_slices));
    step->pair.theirs = (mg_slice *)their_slices;
    if (step->route == MG_ROUTE_MAPPED)
        step->pair.slice_bytes = mg_min(step->pair.slice_bytes, MG_STRIPE_BYTES);
    else
        step->pair.remote =
            (step->role == MG_RECV ? end->slices.address : their_slices) + mg_slices_bytes(step);
    join_wait_flags(self, step, theirs);
    return MPI_SUCCESS;
}

void mg_ipc_pair_release_buffer(mg_pair_end *end)
{
    ipc_pair *self = (ipc_pair *)end;
    mg_mapping_release(&self->node->mappings, &self->their_buffer);
}

void mg_ipc_pair_close(mg_pair_end *end)
{
    ipc_pair *self = (ipc_pair *)end;
    mg_ipc_pair_release_buffer(end);
    mg_mapping_release(&self->node->mappings, &self->their_slices);
    mg_pool_give(self->pool, &end->slices);
    if (self->wait_flag >= 0)
        mg_ranges_give(&self->node->free_wait_flags, (uint64_t)self->wait_flag, 1);
    free(self);
}
