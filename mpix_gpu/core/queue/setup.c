/* Writes a queue's device state, and waits until all ranks have. */
#include "core/queue/setup.h"

#include "core/coll/team.h"
#include "core/context/host_wait.h"

/* On the service thread it may use only the device's operations that never wait for the stream. */
static int write_state(void *argument)
{
    mg_queue *queue = argument;
    mg_context *context = &queue->context;
    mg_device *device = context->device;
    mg_peers *peers = &context->peers;
    const uint64_t channels = peers->node->channels + (peers->net ? peers->net->channels : 0);
    const uint64_t bytes =
        mg_round_up(sizeof(mg_device_state) + channels * sizeof(mg_channel), MG_PIECE_ALIGN);
    MG_TRY(device->ops->create(device, MG_MEMORY_DEVICE, bytes + MG_FIRST_TABLES_BYTES,
                               &queue->device_state));
    queue->device_bytes = queue->device_state.host ? 0 : queue->device_state.name.bytes;
    context->dev = (mg_device_state *)queue->device_state.address;
    MG_TRY(
        mg_tables_init(&context->mem.tables, &context->mem.captures, &queue->device_state, bytes));
    mg_device_state_head head = {.fins = mg_peers_fins(peers),
                                 .report = (mg_report *)queue->report.address,
                                 .main_report =
                                     (mg_report *)queue->report.address - peers->config.is_side,
                                 .net = peers->net_status,
                                 .has_net_channels = peers->net != NULL,
                                 .twin = peers->config.is_side ? context->twin->dev : NULL,
                                 .timeout_ns = context->timeout_ns,
                                 .local_channels = peers->node->channels,
                                 .rndv_slices = peers->config.rndv_slices};
    MG_TRY(mg_stats_create(&queue->stats, context, &head));
    MG_TRY(mg_device_write(device, &context->dev->head, &head, sizeof head));
    if (head.twin)
        MG_TRY(mg_device_write(device, (void *)&head.twin->head.twin, (const void *)&context->dev,
                               sizeof(mg_device_state *)));
    MG_TRY(mg_peers_start(peers, context->dev));
    return mg_team_init(&queue->colls.team, context);
}

int mg_queue_set_up_now(mg_queue *queue)
{
    MG_TRY(write_state(queue));
    queue->is_set_up = true;
    return MPI_SUCCESS;
}

/* A rank takes part even if it has failed or is freeing the queue. The others can then do all that
 * they could on a queue that was set up at its creation. */
void mg_queue_advance_setup(mg_queue *queue)
{
    bool done = false;
    const int status = mg_peers_advance_setup(&queue->context.peers, write_state, queue, &done);
    if (status != MPI_SUCCESS)
        mg_health_fail_as(&queue->context, status, mg_message());
    else if (done)
        queue->is_set_up = true;
}

int mg_queue_await_setup(mg_queue *queue)
{
    mg_context *context = &queue->context;
    MG_TRY(mg_health_report(context));
    mg_peers_ask_for_setup(&context->peers);
    for (mg_host_wait wait = mg_host_wait_begin(); !mg_queue_is_set_up(queue);) {
        int rank;
        if (mg_peers_find_awaited(&context->peers, &rank) != MPI_SUCCESS) {
            mg_health_fail(context, mg_message());
            return mg_health_report(context);
        }
        char doing[64];
        snprintf(doing, sizeof doing, "setting up its memory with rank %d", rank);
        /* It names no peer, since one that has failed or is leaving still does its part. */
        MG_TRY(mg_host_wait_for(context, &wait, context->peers.config.rank, doing));
    }
    return MPI_SUCCESS;
}

int mg_queue_require_side(mg_queue *queue, mg_queue **side)
{
    mg_context *context = &queue->context;
    if (!context->twin)
        mg_peers_ask_for_side(&context->peers);
    for (mg_host_wait wait = mg_host_wait_begin(); !context->twin;)
        MG_TRY(mg_host_wait_for(context, &wait, context->peers.config.rank,
                                "opening a stream for nonblocking collectives"));
    *side = mg_queue_of(context->twin);
    if (mg_queue_is_set_up(*side))
        return MPI_SUCCESS;
    const int status = mg_queue_await_setup(*side);
    const int failure = mg_health_report(context);
    return failure == MPI_SUCCESS ? status : failure;
}
