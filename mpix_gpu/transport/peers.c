#include "transport/peers.h"

#include <stdlib.h>

#include "device/wrap.h"
#include "mpix_gpu.h"

static int open_net(mg_peers *peers, mg_company *company, mg_device *device,
                    const mg_settings *settings)
{
#ifdef MG_WITH_LIBFABRIC
    return mg_fabric_open(company, device, settings, &peers->terms, &peers->net);
#else
    (void)peers, (void)company, (void)device;
    return MG_FAIL(MPI_ERR_UNSUPPORTED_OPERATION,
                   "%s, but this build has no network transport: configure it --with-libfabric",
                   settings->transport == MG_TRANSPORT_AUTO
                       ? "the ranks are on different nodes or in different containers"
                       : "MPIX_GPU_TRANSPORT asks for the network");
#endif
}

int mg_peers_open(mg_peers *peers, mg_company *company, mg_device *device,
                  const mg_settings *settings)
{
    MG_TRY(mg_terms_agree(company, device, settings, &peers->terms));
    if (peers->terms.has_network)
        MG_TRY(open_net(peers, company, device, settings));
    peers->node.mappings.most = (uint64_t)settings->max_mappings;
    peers->node.mappings.most_put_off_bytes = (uint64_t)settings->max_lent << 20;
    return mg_node_open(&peers->node, company, device, &peers->terms);
}

uint32_t mg_peers_most_channels(const mg_peers *peers)
{
    return (uint32_t)peers->node.size + (peers->net ? peers->net->channels : 0);
}

static void wake(void *mail, enum mg_line line)
{
    mg_mail_wake(mail, line);
}

int mg_peers_start(mg_peers *peers, mg_engine *engine)
{
    const mg_node *node = &peers->node;
    for (int peer = 0; peer < node->size; peer++) {
        mg_channel channel = {0};
        mg_node_channel(node, peer, &channel);
        if (peers->terms.wraps)
            MG_TRY(mg_wrap_channel(node->device, &channel));
        MG_TRY(mg_device_write(node->device, mg_engine_channel(engine, (uint32_t)peer), &channel,
                               offsetof(mg_channel, pipe_out)));
    }
    const mg_net_home home = {engine, wake, node->mail};
    return peers->net ? peers->net->ops->start(peers->net, &home) : MPI_SUCCESS;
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
    mg_node_close(&peers->node);
    mg_terms_destroy(&peers->terms);
}

int mg_peers_route(mg_peers *peers, mg_step *step, bool direct)
{
    const int near = step->peer == MG_ANY ? 0 : mg_terms_find_near(&peers->terms, step->peer);
    step->far = near < 0;
    if (step->far || (step->peer == MG_ANY && direct && peers->net))
        return peers->net->ops->admit(peers->net, step, direct);
    step->channel = (uint16_t)near;
    return MPI_SUCCESS;
}

int mg_peers_send(mg_peers *peers, enum mg_line line, int rank, const void *letter, uint32_t bytes)
{
    const int near = mg_terms_find_near(&peers->terms, rank);
    return near < 0 ? peers->net->ops->send(peers->net, line, rank, letter, bytes)
                    : mg_mail_send(peers->node.mail, line, near, letter, bytes);
}

bool mg_peers_receive(mg_peers *peers, enum mg_line line, int *rank, void *letter, uint32_t bytes)
{
    for (int near = 0; near < peers->node.size; near++)
        if (mg_mail_receive(peers->node.mail, line, near, letter, bytes)) {
            *rank = peers->terms.near[near];
            return true;
        }
    return peers->net && peers->net->ops->receive(peers->net, line, rank, letter, bytes);
}

void mg_peers_announce(mg_peers *peers, enum mg_standing standing)
{
    if (standing == MG_LEAVING)
        mg_mail_leave(peers->node.mail);
    else
        mg_mail_fail(peers->node.mail);
    if (peers->net)
        peers->net->ops->announce(peers->net, standing);
}

int mg_peers_find_lost(const mg_peers *peers, int rank)
{
    for (int near = 0; near < peers->node.size; near++)
        if ((rank == MG_ANY || rank == peers->terms.near[near]) &&
            mg_mail_is_lost(peers->node.mail, near))
            return peers->terms.near[near];
    return peers->net ? peers->net->ops->find_lost(peers->net, rank) : -1;
}

int mg_peers_check(mg_peers *peers)
{
    for (int near = 0; near < peers->node.size; near++)
        if (mg_mail_presence(peers->node.mail, near) == MG_DEAD) {
            mg_peers_announce(peers, MG_BROKEN);
            return MG_FAIL(MPI_ERR_OTHER, "the process of rank %d has died",
                           peers->terms.near[near]);
        }
    return peers->net ? peers->net->ops->check(peers->net) : MPI_SUCCESS;
}

const char *mg_peers_path(const mg_peers *peers, int rank)
{
    if (mg_terms_find_near(&peers->terms, rank) < 0)
        return peers->net->path;
    return rank == peers->terms.rank                 ? "self"
           : peers->terms.memory == MG_MEMORY_DEVICE ? "ipc"
                                                     : "shm";
}

void mg_peers_describe(const mg_peers *peers, int rank, MPI_Info info)
{
    const bool far = mg_terms_find_near(&peers->terms, rank) < 0;
    const bool on_gpu = peers->node.device->identity.kind != MPIX_GPU_STREAM_HOST;
    MPI_Info_set(info, "transport", mg_peers_path(peers, rank));
    if (!far)
        MPI_Info_set(info, "cpu_free", on_gpu ? "true" : "false");
    if (peers->net)
        peers->net->ops->describe(peers->net, far ? rank : MG_ANY, info);
    if (peers->terms.checks) {
        MPI_Info_set(info, "cpu_free", "false");
        MPI_Info_set(info, "cpu_cause", "MPIX_GPU_CHECK runs host functions");
    }
}
