/* The transport between the ranks of a node: its table of operations. */
#include <stdlib.h>

#include "mpix_gpu.h"
#include "transport/counters.h"
#include "transport/ipc/pair.h"
#include "transport/ipc/setup.h"

static int ipc_start(mg_transport *self, const mg_transport_owner *owner)
{
    const mg_ipc *node = (mg_ipc *)self;
    for (int peer = 0; peer < node->size; peer++) {
        mg_channel channel = {0};
        mg_ipc_channel(node, peer, &channel);
        node->peers[peer].fifo_out = channel.fifo_out;
        node->peers[peer].fifo_in = channel.fifo_in;
        MG_TRY(mg_ipc_redirect_failure(node, peer));
        MG_TRY(mg_channel_start(node->config, node->device, &channel));
        MG_TRY(mg_device_write(node->device, mg_channel_at(owner->dev, (uint32_t)peer), &channel,
                               offsetof(mg_channel, rndv_out)));
    }
    return MPI_SUCCESS;
}

static void ipc_close(mg_transport *self)
{
    mg_ipc_disconnect((mg_ipc *)self);
    free(self);
}

static int ipc_route(mg_transport *self, mg_step *step, bool direct)
{
    const mg_ipc *node = (mg_ipc *)self;
    const int peer = step->peer == MG_ANY ? 0 : node->config->local_index[step->peer];
    step->internode = false;
    step->channel = (uint16_t)peer;
    if (direct)
        step->post.fifo =
            step->role == MG_RECV ? node->peers[peer].fifo_in : node->peers[peer].fifo_out;
    return MPI_SUCCESS;
}

static int ipc_send(mg_transport *self, enum mg_ctrl_line line, int rank, const void *msg,
                    uint32_t bytes)
{
    const mg_ipc *node = (mg_ipc *)self;
    return mg_mailbox_send(node->mailbox, line, node->config->local_index[rank], msg, bytes);
}

static bool ipc_receive(mg_transport *self, enum mg_ctrl_line line, int *rank, void *msg,
                        uint32_t bytes)
{
    const mg_ipc *node = (mg_ipc *)self;
    for (int peer = 0; peer < node->size; peer++)
        if (mg_mailbox_receive(node->mailbox, line, peer, msg, bytes)) {
            *rank = node->config->local_ranks[peer];
            return true;
        }
    return false;
}

static void ipc_announce(mg_transport *self, enum mg_peer_state state)
{
    mg_mailbox_set(((mg_ipc *)self)->mailbox,
                   state == MG_LEAVING ? MG_MAILBOX_LEFT : MG_MAILBOX_FAILED);
}

static int ipc_find_lost(mg_transport *self, int rank)
{
    const mg_ipc *node = (mg_ipc *)self;
    for (int peer = 0; peer < node->size; peer++)
        if ((rank == MG_ANY || rank == node->config->local_ranks[peer]) &&
            mg_mailbox_has(node->mailbox, peer, MG_MAILBOX_LEFT | MG_MAILBOX_FAILED))
            return node->config->local_ranks[peer];
    return -1;
}

static int ipc_check(mg_transport *self)
{
    const mg_ipc *node = (mg_ipc *)self;
    for (int peer = 0; peer < node->size; peer++)
        if (mg_mailbox_presence(node->mailbox, peer) == MG_DEAD)
            return MG_FAIL(MPI_ERR_OTHER, "the process of rank %d has died",
                           node->config->local_ranks[peer]);
    return mg_ipc_setup_check(node);
}

static const char *ipc_name_path(const mg_transport *self, int rank)
{
    const mg_ipc *node = (const mg_ipc *)self;
    return node->peers[node->config->local_index[rank]].path == MG_MEMORY_DEVICE ? "ipc" : "shm";
}

static void ipc_describe(mg_transport *self, int rank, MPI_Info info)
{
    const mg_ipc *node = (mg_ipc *)self;
    if (rank == MG_ANY)
        return;
    const struct mg_local_peer *peer = &node->peers[node->config->local_index[rank]];
    MPI_Info_set(info, "cpu_free",
                 node->device->identity.kind != MPIX_GPU_STREAM_HOST ? "true" : "false");
    MPI_Info_set(info, "link", mg_link_name(peer->link));
    MPI_Info_set(info, "push_only", peer->pushes_only ? "true" : "false");
}

static const mg_transport_ops ipc_ops = {
    .start = ipc_start,
    .close = ipc_close,
    .route = ipc_route,
    .open_pair = mg_ipc_pair_open,
    .join_pair = mg_ipc_pair_join,
    .release_buffer = mg_ipc_pair_release_buffer,
    .close_pair = mg_ipc_pair_close,
    .send = ipc_send,
    .receive = ipc_receive,
    .announce = ipc_announce,
    .find_lost = ipc_find_lost,
    .check = ipc_check,
    .name_path = ipc_name_path,
    .describe = ipc_describe,
};

static mg_ipc *allocate(mg_device *device, const mg_settings *settings, mg_config *config)
{
    mg_ipc *node = malloc(sizeof *node);
    if (!node)
        return NULL;
    *node =
        (mg_ipc){{.ops = &ipc_ops, .channels = (uint32_t)config->local_count},
                 device,
                 config->local_index[config->rank],
                 config->local_count,
                 config,
                 .memory = device->has_ipc && settings->ipc ? MG_MEMORY_DEVICE : MG_MEMORY_SHARED,
                 .push_only = settings->push_only,
                 .unmappable = settings->unmappable,
                 .unreachable = settings->unreachable,
                 .simulated_link = settings->simulated_link,
                 .mappings = {.device = device,
                              .most = (uint64_t)settings->max_mappings,
                              .most_deferred_bytes = (uint64_t)settings->max_lent << 20}};
    return node;
}

int mg_ipc_open(mg_bootstrap *bootstrap, mg_device *device, const mg_settings *settings,
                mg_config *config, mg_transport **transport)
{
    mg_ipc *node = allocate(device, settings, config);
    *transport = (mg_transport *)node;
    return node ? mg_ipc_connect(node, bootstrap) : mg_bootstrap_agree(bootstrap, MG_NO_MEMORY());
}

int mg_ipc_open_side(const mg_transport *main_node, mg_device *device, const mg_settings *settings,
                     mg_config *config, mg_transport **transport)
{
    mg_ipc *node = allocate(device, settings, config);
    *transport = (mg_transport *)node;
    return node ? mg_ipc_connect_side(node, (const mg_ipc *)main_node) : MG_NO_MEMORY();
}
