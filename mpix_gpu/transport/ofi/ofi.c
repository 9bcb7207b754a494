/* The libfabric transport: opening and closing it, and its table of operations. */
#include "transport/ofi/ofi.h"

#include <rdma/fi_cm.h>
#include <stdlib.h>
#include <string.h>

#include "transport/ofi/channel.h"
#include "transport/ofi/ctrl.h"
#include "transport/ofi/nic/locality.h"
#include "transport/ofi/nic/sockets.h"
#include "transport/ofi/pair.h"
#include "transport/ofi/peer.h"
#include "transport/ofi/progress.h"
#include "transport/ofi/proxy.h"
#include "transport/ofi/send_queue.h"
#include "transport/ofi/status.h"
#include "transport/ofi/triggered.h"
#include "util/map.h"

enum { MOST_ADDRESS_BYTES = 128, FEWEST_SLOTS = 2 };

typedef struct rank_info {
    uint64_t machine, nic;
    char provider[24];
    uint64_t address_bytes;
} rank_info;

static int ofi_start(mg_net *net, const mg_net_owner *owner)
{
    mg_ofi *self = (mg_ofi *)net;
    self->owner = *owner;
    return mg_progress_start(self);
}

static void ofi_stop(mg_net *net)
{
    mg_ofi *self = (mg_ofi *)net;
    mg_progress_stop(self);
    mg_endpoint_close(&self->endpoint);
}

static void ofi_close(mg_net *net)
{
    mg_ofi *self = (mg_ofi *)net;
    ofi_stop(net);
    mg_channels_destroy(self);
    mg_chains_destroy(self);
    mg_ofi_peers_destroy(self);
    for (int line = 0; line < MG_LINES; line++)
        mg_ctrl_list_destroy(&self->inboxes[line]);
    mg_send_queues_close_memory(self);
    pthread_mutex_destroy(&self->setup_lock);
    pthread_mutex_destroy(&self->admission_lock);
    pthread_mutex_destroy(&self->send_queues_lock);
    pthread_mutex_destroy(&self->issue_lock);
    pthread_mutex_destroy(&self->ctrl_lock);
    free(self->backlog.demands);
    free(self->addresses);
    free(self);
}

static int reach(mg_ofi *self, int rank, bool direct, mg_ofi_peer **found)
{
    MG_TRY(mg_ofi_peer_find(self, rank, found));
    mg_ofi_peer *peer = *found;
    if (direct && peer->full)
        return mg_channel_refusal(peer);
    if (direct)
        return peer->channel ? MPI_SUCCESS : mg_channel_open(self, peer);
    pthread_mutex_lock(&self->admission_lock);
    const int status = mg_ofi_peer_admit(self, peer);
    pthread_mutex_unlock(&self->admission_lock);
    return status;
}

static int ofi_admit(mg_net *net, mg_step *step, bool direct)
{
    mg_ofi_peer *peer;
    if (step->peer == MG_ANY) {
        mg_channels_prepare_wildcard((mg_ofi *)net);
        return MPI_SUCCESS;
    }
    MG_TRY(reach((mg_ofi *)net, step->peer, direct, &peer));
    if (direct && !peer->channel->used)
        peer->channel->used = true;
    if (direct && step->role != MG_RECV && !peer->channel->has_sent)
        peer->channel->has_sent = true;
    step->channel = direct ? peer->channel->index : (uint16_t)peer->number;
    return MPI_SUCCESS;
}

static int ofi_connect(mg_net *net, int rank, bool *answered)
{
    mg_ofi_peer *peer;
    MG_TRY(reach((mg_ofi *)net, rank, true, &peer));
    *answered = peer->channel->fifo.joined;
    return MPI_SUCCESS;
}

static void ofi_plan_direct(mg_net *net, const mg_step *step, bool captured)
{
    mg_ofi *self = (mg_ofi *)net;
    if (self->defers)
        mg_channels_plan(self, step, captured);
    mg_progress_wake(self);
}

static int ofi_send(mg_net *net, enum mg_ctrl_line line, int rank, const void *text, uint32_t bytes)
{
    mg_ofi_peer *peer;
    mg_ctrl_msg msg = {.kind = line == MG_LINE_WATCH ? MG_CTRL_WATCH : MG_CTRL_MATCH};
    memcpy(msg.text, text, bytes);
    MG_TRY(mg_ofi_peer_find((mg_ofi *)net, rank, &peer));
    return mg_ctrl_send((mg_ofi *)net, peer, &msg);
}

static bool ofi_receive(mg_net *net, enum mg_ctrl_line line, int *rank, void *text, uint32_t bytes)
{
    mg_ofi *self = (mg_ofi *)net;
    mg_ctrl_msg msg;
    while (mg_ctrl_receive(self, line, &msg)) {
        if (msg.kind != MG_CTRL_CHANNEL) {
            *rank = msg.from;
            memcpy(text, msg.text, bytes);
            return true;
        }
        mg_channel_answer(self, self->peers[msg.from], &msg.name, true);
    }
    return false;
}

static bool ofi_finish(mg_net *net)
{
    mg_ofi *self = (mg_ofi *)net;
    bool finished = self->news == self->news_told && !self->msgs_unsent;
    for (const mg_ofi_peer *each = self->first_peer; each; each = each->next)
        finished &= !each->channel || each->channel->fifo.joined || each->full;
    mg_send_queue *sq;
    pthread_mutex_lock(&self->send_queues_lock);
    LIST_FOREACH (sq, &self->send_queues, link)
        finished &= mg_send_queue_finish(self, sq);
    pthread_mutex_unlock(&self->send_queues_lock);
    mg_progress_wake(self);
    return finished;
}

static const mg_net_ops ofi_ops = {
    .start = ofi_start,
    .stop = ofi_stop,
    .close = ofi_close,
    .admit = ofi_admit,
    .connect = ofi_connect,
    .plan_direct = ofi_plan_direct,
    .open_pair = mg_net_pair_open,
    .join_pair = mg_net_pair_join,
    .plan_pair = mg_net_pair_plan,
    .finish_pair = mg_net_pair_finish,
    .close_pair = mg_net_pair_close,
    .send = ofi_send,
    .receive = ofi_receive,
    .announce = mg_ofi_announce,
    .find_lost = mg_ofi_find_lost,
    .is_broken = mg_ofi_is_broken,
    .check = mg_ofi_check,
    .finish = ofi_finish,
    .describe = mg_ofi_describe,
};

static int create(mg_device *device, const mg_settings *settings, const mg_config *config,
                  mg_net **net)
{
    mg_ofi *self = calloc(1, sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    *net = &self->net;
    self->net =
        (mg_net){.ops = &ofi_ops,
                 .channels = (uint32_t)mg_min((uint64_t)settings->max_peers, MG_MOST_NET_CHANNELS)};
    self->device = device;
    self->config = config;
    self->max_peers = (int)mg_min((uint64_t)settings->max_peers, MG_MOST_NET_PEERS);
    self->broadcast_rank = -1;
    pthread_mutex_init(&self->setup_lock, NULL);
    pthread_mutex_init(&self->admission_lock, NULL);
    pthread_mutex_init(&self->send_queues_lock, NULL);
    pthread_mutex_init(&self->issue_lock, NULL);
    pthread_mutex_init(&self->ctrl_lock, NULL);
    mg_ctrl_init(self);
    mg_proxy_init(self);
    self->peers = (mg_ofi_peer * _Atomic *)calloc((size_t)config->size, sizeof *self->peers);
    self->channels = (mg_net_channel **)calloc(self->net.channels + 1, sizeof(mg_net_channel *));
    return self->peers && self->channels ? MPI_SUCCESS : MG_NO_MEMORY();
}

static int open_own_side(mg_ofi *self, const mg_settings *settings, rank_info *mine, char *address)
{
    mg_nic *nic;
    MG_TRY(mg_nic_open(settings, self->config, &self->device->identity, &nic));
    self->defers = settings->transport == MG_TRANSPORT_DWQ ||
                   (settings->transport == MG_TRANSPORT_AUTO && nic->traits->doorbells);
    self->net.path = self->defers ? "dwq" : "proxy";
    self->net.counted = !nic->traits->whole;
    MG_TRY(mg_endpoint_open(&self->endpoint, nic));
    MG_TRY(mg_send_queues_open_memory(self, settings));
    size_t bytes = MOST_ADDRESS_BYTES;
    MG_TRY(mg_fi_check(fi_getname(&self->endpoint.fid->fid, address, &bytes),
                       "finding its own address"));
    mg_sockets_widen(nic, address);
    *mine =
        (rank_info){self->config->machine, mg_hash_text(nic->info->domain_attr->name), "", bytes};
    snprintf(mine->provider, sizeof mine->provider, "%s", nic->info->fabric_attr->prov_name);
    return MPI_SUCCESS;
}

/* The machine's ranks that are not in this queue may all have this NIC too. */
static int compare_infos(mg_ofi *self, const mg_settings *settings, const rank_info *infos)
{
    const mg_config *config = self->config;
    const rank_info *mine = &infos[config->rank];
    int sharers = (int)mg_max((uint64_t)mg_launched_ranks(), (uint64_t)config->machine_size);
    for (const rank_info *each = infos; each < infos + config->size; each++) {
        if (strcmp(each->provider, infos->provider) != 0)
            return MG_FAIL(MPI_ERR_OTHER,
                           "ranks 0 and %d have libfabric's providers %s and %s; name one that all "
                           "have in MPIX_GPU_PROVIDER",
                           (int)(each - infos), infos->provider, each->provider);
        self->address_bytes = mg_max(self->address_bytes, each->address_bytes);
        sharers -= each->machine == mine->machine && each->nic != mine->nic;
    }
    mg_nic_share(self->endpoint.nic, sharers, settings);
    self->addresses = calloc((size_t)config->size, mg_max(1, self->address_bytes));
    return self->addresses ? MPI_SUCCESS : MG_NO_MEMORY();
}

/* Now, so that `get_info` is right before the first message. */
static int try_deferring(mg_ofi *self)
{
    const mg_nic *nic = self->endpoint.nic;
    if (nic->slots < FEWEST_SLOTS)
        return nic->depth == UINT64_MAX
                   ? MG_FAIL(MPI_ERR_OTHER, "the provider does not tell how many trigger slots "
                                            "there are; set MPIX_GPU_SLOTS")
                   : MG_FAIL(MPI_ERR_OTHER,
                             "this process's share of the NIC's %d trigger slots is %d",
                             (int)nic->depth, (int)nic->slots);
    uint64_t released = 0, *doorbell;
    mg_send_queue trial = {.kind = MG_SEND_QUEUE_CREDITS, .released = &released};
    const int status = mg_chain_open(self, &trial, &doorbell);
    mg_chain_close(self, &trial);
    return status;
}

int mg_ofi_open(mg_bootstrap *bootstrap, mg_device *device, const mg_settings *settings,
                const mg_config *config, mg_net **net)
{
    rank_info mine, *infos = calloc((size_t)config->size, sizeof *infos);
    char address[MOST_ADDRESS_BYTES] = "";
    int status = infos ? create(device, settings, config, net) : MG_NO_MEMORY();
    mg_ofi *self = (mg_ofi *)*net;
    if (status == MPI_SUCCESS)
        status = open_own_side(self, settings, &mine, address);
    status = mg_bootstrap_agree(bootstrap, status);
    if (status == MPI_SUCCESS)
        status = mg_bootstrap_allgather(bootstrap, &mine, sizeof mine, infos);
    if (status == MPI_SUCCESS)
        status = mg_bootstrap_agree(bootstrap, compare_infos(self, settings, infos));
    free(infos);
    MG_TRY(status);
    if (self->defers && try_deferring(self) != MPI_SUCCESS)
        mg_ofi_need_proxy(self);
    return mg_bootstrap_allgather(bootstrap, address, (int)self->address_bytes, self->addresses);
}
