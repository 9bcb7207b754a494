/* Chooses a transport for each peer, and passes on what concerns all peers to both transports. */
#include "transport/peers.h"

#include <stdlib.h>

#include "transport/ipc/setup.h"

static mg_ipc *ipc_of(const mg_peers *peers)
{
    return (mg_ipc *)peers->node;
}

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

static int choose_transports(mg_peers *peers, mg_transport *net)
{
    mg_transport **all =
        (mg_transport **)calloc((size_t)peers->config.size + 1, sizeof(mg_transport *));
    if (!all)
        return MG_NO_MEMORY();
    peers->by_rank = all - MG_ANY;
    peers->by_rank[MG_ANY] = peers->net ? peers->net : peers->node;
    for (int rank = 0; rank < peers->config.size; rank++)
        peers->by_rank[rank] = peers->config.local_index[rank] < 0 ? net : peers->node;
    peers->net_status = net ? net->status : NULL;
    return MPI_SUCCESS;
}

int mg_peers_open(mg_peers *peers, mg_bootstrap *bootstrap, mg_device *device,
                  const mg_settings *settings)
{
    MG_TRY(mg_config_agree(bootstrap, device, settings, &peers->config));
    if (peers->config.has_network)
        MG_TRY(open_net(peers, bootstrap, device, settings));
    MG_TRY(mg_ipc_open(bootstrap, device, settings, &peers->config, &peers->node));
    const mg_ipc *node = ipc_of(peers);
    peers->wait_flags = (uint64_t *)node->peers[node->rank].wait_flags.host;
    return mg_bootstrap_agree(bootstrap, choose_transports(peers, peers->net));
}

void mg_peers_ask_for_side(mg_peers *peers)
{
    mg_ipc_side_ask(ipc_of(peers));
}

bool mg_peers_side_is_wanted(const mg_peers *peers)
{
    return mg_ipc_side_is_wanted(ipc_of(peers));
}

int mg_peers_open_side(mg_peers *side, const mg_peers *peers, mg_device *device,
                       const mg_settings *settings)
{
    side->config = mg_config_for_side(&peers->config);
    MG_TRY(mg_ipc_open_side(peers->node, device, settings, &side->config, &side->node));
    return choose_transports(side, peers->net);
}

void mg_peers_refuse_side(mg_peers *peers, int status)
{
    mg_ipc_side_refuse(ipc_of(peers), status);
}

uint64_t *mg_peers_fins(const mg_peers *peers)
{
    return mg_ipc_fins(ipc_of(peers), ipc_of(peers)->rank);
}

static void wake(void *peers, enum mg_ctrl_line line)
{
    mg_peers_wake(peers, line);
}

int mg_peers_start(mg_peers *peers, mg_device_state *dev)
{
    mg_ipc *node = ipc_of(peers);
    peers->failures = mg_ipc_failures(node, node->rank);
    const mg_transport_owner owner = {dev, &node->pool, wake, peers};
    MG_TRY(peers->node->ops->start(peers->node, &owner));
    if (peers->net)
        MG_TRY(peers->net->ops->start(peers->net, &owner));
    /* mg_peers_fail_streams does these two in the other order, so one of us tells the streams. */
    peers->has_started = true;
    return mg_mailbox_has(node->mailbox, node->rank, MG_MAILBOX_FAILED)
               ? mg_peers_fail_streams(peers)
               : MPI_SUCCESS;
}

void mg_peers_ask_for_setup(mg_peers *peers)
{
    mg_ipc_setup_ask(ipc_of(peers));
}

int mg_peers_advance_setup(mg_peers *peers, int (*write_state)(void *), void *context, bool *done)
{
    return mg_ipc_setup_advance(ipc_of(peers), write_state, context, done);
}

int mg_peers_find_awaited(const mg_peers *peers, int *rank)
{
    return mg_ipc_setup_find_awaited(ipc_of(peers), rank);
}

bool mg_peers_setup_is_due(const mg_peers *peers)
{
    return peers->config.is_lazy && mg_ipc_setup_is_due(ipc_of(peers));
}

int mg_peers_postpone_setup(mg_peers *peers)
{
    return mg_ipc_setup_postpone(ipc_of(peers));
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
    if (peers->node)
        peers->node->ops->close(peers->node);
    if (peers->by_rank)
        free((void *)(peers->by_rank + MG_ANY));
    mg_config_destroy(&peers->config);
}

void mg_peers_make_room(const mg_peers *peers)
{
    mg_mappings_make_room(&ipc_of(peers)->mappings);
}

/* The network wakes a thread through the node's mailbox too, so it has one place to sleep. */
int mg_peers_add_client(mg_peers *peers, mg_ctrl_client *client)
{
    return mg_ctrl_client_add(client, ipc_of(peers)->mailbox);
}

int mg_peers_send(mg_peers *peers, enum mg_ctrl_line line, int rank, const void *msg,
                  uint32_t bytes)
{
    return peers->by_rank[rank]->ops->send(peers->by_rank[rank], line, rank, msg, bytes);
}

bool mg_peers_receive(mg_peers *peers, enum mg_ctrl_line line, int *rank, void *msg, uint32_t bytes)
{
    return peers->node->ops->receive(peers->node, line, rank, msg, bytes) ||
           (peers->net && peers->net->ops->receive(peers->net, line, rank, msg, bytes));
}

void mg_peers_announce(mg_peers *peers, enum mg_peer_state state)
{
    peers->node->ops->announce(peers->node, state);
    if (peers->net)
        peers->net->ops->announce(peers->net, state);
}

int mg_peers_find_lost(const mg_peers *peers, int rank)
{
    const int lost = peers->node->ops->find_lost(peers->node, rank);
    return lost < 0 && peers->net ? peers->net->ops->find_lost(peers->net, rank) : lost;
}

/* Only the ranks on its node can see that a process has died, so they tell the others. */
int mg_peers_check(mg_peers *peers)
{
    const int status = peers->node->ops->check(peers->node);
    if (status != MPI_SUCCESS)
        mg_peers_announce(peers, MG_BROKEN);
    return status == MPI_SUCCESS && peers->net ? peers->net->ops->check(peers->net) : status;
}

void mg_peers_wake(const mg_peers *peers, enum mg_ctrl_line line)
{
    mg_mailbox_wake(ipc_of(peers)->mailbox, line);
}

int mg_peers_fail_streams(const mg_peers *peers)
{
    const mg_ipc *node = ipc_of(peers);
    static const uint64_t failed = 1;
    mg_device *device = node->device;
    bool settled;
    mg_mailbox_set(node->mailbox, MG_MAILBOX_FAILED);
    if (!peers->has_started)
        return MPI_SUCCESS;
    for (int peer = 0; peer < node->size; peer++)
        MG_TRY(device->ops->write(device, mg_ipc_failures(node, peer) + node->rank, &failed,
                                  sizeof failed));
    return device->ops->settle(device, true, &settled);
}

bool mg_peers_is_present(const mg_peers *peers, int rank)
{
    return mg_mailbox_presence(ipc_of(peers)->mailbox, peers->config.local_index[rank]) ==
           MG_PRESENT;
}

void mg_peers_give_up(const mg_peers *peers)
{
    mg_mailbox_set(ipc_of(peers)->mailbox, MG_MAILBOX_GAVE_UP);
}

bool mg_peers_any_gave_up(const mg_peers *peers)
{
    bool any = false;
    for (int peer = 0; peer < peers->config.local_count; peer++)
        any |= mg_mailbox_has(ipc_of(peers)->mailbox, peer, MG_MAILBOX_GAVE_UP);
    return any;
}

uint64_t mg_peers_device_bytes(const mg_peers *peers)
{
    return ipc_of(peers)->device_bytes;
}

uint32_t mg_peers_slices(const mg_peers *peers, int rank)
{
    const int peer = peers->config.local_index[rank];
    return peer < 0 ? peers->config.fewest_slices : mg_ipc_slices(ipc_of(peers), peer);
}

const char *mg_peers_path(const mg_peers *peers, int rank)
{
    const mg_transport *transport = peers->by_rank[rank];
    return rank == peers->config.rank ? "self" : transport->ops->name_path(transport, rank);
}

void mg_peers_describe(const mg_peers *peers, int rank, MPI_Info info)
{
    mg_transport *transport = peers->by_rank[rank];
    MPI_Info_set(info, "transport", mg_peers_path(peers, rank));
    transport->ops->describe(transport, rank, info);
    if (peers->net && peers->net != transport)
        peers->net->ops->describe(peers->net, MG_ANY, info);
    const char *cause = peers->config.checks ? "MPIX_GPU_CHECK runs host functions"
                                             : ipc_of(peers)->device->cpu_cause;
    if (cause) {
        MPI_Info_set(info, "cpu_free", "false");
        MPI_Info_set(info, "cpu_cause", cause);
    }
}
