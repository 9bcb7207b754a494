#include "transport/peers.h"

#include <stdlib.h>

#include "backend/wrap.h"
#include "mpix_gpu.h"

static int open_net(mg_peers *peers, mg_bootstrap *bootstrap, mg_device *device,
                    const mg_settings *settings)
{
#ifdef MG_WITH_LIBFABRIC
    return mg_ofi_open(bootstrap, device, settings, &peers->config, &peers->net);
#else
    (void)peers, (void)bootstrap, (void)device;
    return MG_FAIL(MPI_ERR_UNSUPPORTED_OPERATION,
                   "%s, but this build has no network transport: configure it --with-libfabric",
                   settings->transport == MG_TRANSPORT_AUTO
                       ? "the ranks are on different nodes or in different containers"
                       : "MPIX_GPU_TRANSPORT asks for the network");
#endif
}

int mg_peers_open(mg_peers *peers, mg_bootstrap *bootstrap, mg_device *device,
                  const mg_settings *settings)
{
    MG_TRY(mg_config_agree(bootstrap, device, settings, &peers->config));
    if (peers->config.has_network)
        MG_TRY(open_net(peers, bootstrap, device, settings));
    peers->node.mappings.most = (uint64_t)settings->max_mappings;
    peers->node.mappings.most_deferred_bytes = (uint64_t)settings->max_lent << 20;
    return mg_ipc_open(&peers->node, bootstrap, device, &peers->config);
}

uint32_t mg_peers_most_channels(const mg_peers *peers)
{
    return (uint32_t)peers->node.size + (peers->net ? peers->net->channels : 0);
}

static void wake(void *mailbox, enum mg_ctrl_line line)
{
    mg_mailbox_wake(mailbox, line);
}

int mg_peers_start(mg_peers *peers, mg_device_state *dev)
{
    const mg_ipc *node = &peers->node;
    for (int peer = 0; peer < node->size; peer++) {
        mg_channel channel = {0};
        mg_ipc_channel(node, peer, &channel);
        if (peers->config.wraps)
            MG_TRY(mg_wrap_channel(node->device, &channel));
        MG_TRY(mg_device_write(node->device, mg_channel_at(dev, (uint32_t)peer), &channel,
                               offsetof(mg_channel, rndv_out)));
    }
    const mg_net_owner owner = {dev, wake, node->mailbox};
    return peers->net ? peers->net->ops->start(peers->net, &owner) : MPI_SUCCESS;
}

void mg_peers_stop(mg_peers *peers)
{
    if (peers->net)
        peers->net->ops->stop(peers->net);
}

void mg_peers_close(mg_peers *peers)
{
    if (peers->net)
        peers->net->ops->close(peers->net);
    mg_ipc_close(&peers->node);
    mg_config_destroy(&peers->config);
}

int mg_peers_route(mg_peers *peers, mg_step *step, bool direct)
{
    const int local_rank =
        step->peer == MG_ANY ? 0 : mg_config_find_local(&peers->config, step->peer);
    step->internode = local_rank < 0;
    if (step->internode || (step->peer == MG_ANY && direct && peers->net))
        return peers->net->ops->admit(peers->net, step, direct);
    step->channel = (uint16_t)local_rank;
    return MPI_SUCCESS;
}

int mg_peers_send(mg_peers *peers, enum mg_ctrl_line line, int rank, const void *msg,
                  uint32_t bytes)
{
    const int local_rank = mg_config_find_local(&peers->config, rank);
    return local_rank < 0 ? peers->net->ops->send(peers->net, line, rank, msg, bytes)
                          : mg_mailbox_send(peers->node.mailbox, line, local_rank, msg, bytes);
}

bool mg_peers_receive(mg_peers *peers, enum mg_ctrl_line line, int *rank, void *msg, uint32_t bytes)
{
    for (int local_rank = 0; local_rank < peers->node.size; local_rank++)
        if (mg_mailbox_receive(peers->node.mailbox, line, local_rank, msg, bytes)) {
            *rank = peers->config.local_ranks[local_rank];
            return true;
        }
    return peers->net && peers->net->ops->receive(peers->net, line, rank, msg, bytes);
}

void mg_peers_announce(mg_peers *peers, enum mg_peer_state state)
{
    if (state == MG_LEAVING)
        mg_mailbox_leave(peers->node.mailbox);
    else
        mg_mailbox_fail(peers->node.mailbox);
    if (peers->net)
        peers->net->ops->announce(peers->net, state);
}

int mg_peers_find_lost(const mg_peers *peers, int rank)
{
    for (int local_rank = 0; local_rank < peers->node.size; local_rank++)
        if ((rank == MG_ANY || rank == peers->config.local_ranks[local_rank]) &&
            mg_mailbox_is_lost(peers->node.mailbox, local_rank))
            return peers->config.local_ranks[local_rank];
    return peers->net ? peers->net->ops->find_lost(peers->net, rank) : -1;
}

int mg_peers_check(mg_peers *peers)
{
    for (int local_rank = 0; local_rank < peers->node.size; local_rank++)
        if (mg_mailbox_presence(peers->node.mailbox, local_rank) == MG_DEAD) {
            mg_peers_announce(peers, MG_BROKEN);
            return MG_FAIL(MPI_ERR_OTHER, "the process of rank %d has died",
                           peers->config.local_ranks[local_rank]);
        }
    return peers->net ? peers->net->ops->check(peers->net) : MPI_SUCCESS;
}

const char *mg_peers_path(const mg_peers *peers, int rank)
{
    if (mg_config_find_local(&peers->config, rank) < 0)
        return peers->net->path;
    return rank == peers->config.rank                 ? "self"
           : peers->config.memory == MG_MEMORY_DEVICE ? "ipc"
                                                      : "shm";
}

void mg_peers_describe(const mg_peers *peers, int rank, MPI_Info info)
{
    const bool internode = mg_config_find_local(&peers->config, rank) < 0;
    const bool on_gpu = peers->node.device->identity.kind != MPIX_GPU_STREAM_HOST;
    MPI_Info_set(info, "transport", mg_peers_path(peers, rank));
    if (!internode)
        MPI_Info_set(info, "cpu_free", on_gpu ? "true" : "false");
    if (peers->net)
        peers->net->ops->describe(peers->net, internode ? rank : MG_ANY, info);
    if (peers->config.checks) {
        MPI_Info_set(info, "cpu_free", "false");
        MPI_Info_set(info, "cpu_cause", "MPIX_GPU_CHECK runs host functions");
    }
}
