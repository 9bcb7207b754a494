/* Opens and closes the libfabric transport, and implements the operations of transport.h.
 * A module uses only those before it in mg_ofi. Locks nest in this order: the set-up lock of
 * mg_ofi_memory, mg_send_queues, mg_deferred. Apart from those, the lock of mg_channels comes
 * before that of mg_ofi_peers or mg_ctrl. All are default mutexes, which need not be destroyed. */
#include <inttypes.h>
#include <rdma/fi_cm.h>
#include <stdlib.h>
#include <string.h>

#include "mpix_gpu.h"
#include "transport/ofi/nic/locality.h"
#include "transport/ofi/nic/sockets.h"
#include "transport/ofi/order.h"
#include "transport/ofi/pair.h"
#include "transport/ofi/progress.h"
#include "util/map.h"

enum { MAX_ADDRESS_BYTES = 128 };

/* A shorter direct message gains less by zero copy than by an early CTS, which excludes it. */
enum { DIRECT_ZERO_COPY_BYTES = MG_NET_SLICES * MG_NET_SLICE_BYTES };

/* The pointers at the start of each module's state are set while opening, and are then constant. */
typedef struct mg_ofi {
    mg_transport net;
    mg_endpoint endpoint;
    mg_ofi_status status;
    mg_ofi_peers peers;
    mg_ctrl ctrl;
    mg_ofi_memory memory;
    mg_send_queues send_queues;
    mg_channels channels;
    mg_progress progress;
    uint64_t order_key;
} mg_ofi;

typedef struct rank_info {
    uint64_t machine, nic;
    char provider[24];
    uint64_t address_bytes, order_key, hmem;
} rank_info;

/* rxm makes its pools of buffers at its first connection and its first send. Later, the program
 * could block the driver behind a receive, and the pinning with it. */
static int send_to_self(mg_ofi *self)
{
    MG_TRY(mg_ctrl_send(&self->ctrl, self->status.rank, &(mg_ctrl_msg){.kind = MG_CTRL_STATE}));
    for (uint32_t polls = 0; self->send_queues.self->unsent && !self->status.failure_class; polls++)
        mg_pause(polls);
    return MPI_SUCCESS;
}

static int ofi_start(mg_transport *net, const mg_transport_owner *owner)
{
    mg_ofi *self = (mg_ofi *)net;
    self->channels.dev = owner->dev;
    MG_TRY(mg_progress_start(&self->progress, owner));
    return mg_endpoint_pins(&self->endpoint) ? send_to_self(self) : MPI_SUCCESS;
}

static void ofi_stop(mg_transport *net)
{
    mg_ofi *self = (mg_ofi *)net;
    mg_progress_stop(&self->progress);
    if (!mg_endpoint_pins(&self->endpoint))
        mg_endpoint_close(&self->endpoint);
}

static int close_endpoint(void *ofi)
{
    mg_ofi *self = ofi;
    mg_endpoint_close(&self->endpoint);
    if (self->memory.page_registration)
        mg_endpoint_deregister(&self->endpoint, self->memory.page_registration);
    free(self);
    return MPI_SUCCESS;
}

static void ofi_close(mg_transport *net)
{
    mg_ofi *self = (mg_ofi *)net;
    mg_device *device = self->memory.device;
    mg_region page = self->memory.page_region;
    ofi_stop(net);
    mg_channels_destroy(&self->channels);
    mg_deferred_destroy(&self->send_queues.deferred);
    mg_ofi_memory_close(&self->memory);
    mg_ctrl_destroy(&self->ctrl);
    mg_ofi_peers_destroy(&self->peers);
    if (mg_endpoint_pins(&self->endpoint))
        device->ops->defer(device, close_endpoint, self);
    else
        close_endpoint(self);
    device->ops->release(device, &page); /* the endpoint has receives posted in it */
}

static int ofi_route(mg_transport *net, mg_step *step, bool direct)
{
    mg_ofi *self = (mg_ofi *)net;
    mg_ofi_peer *peer;
    step->internode = step->peer != MG_ANY;
    if (direct && !step->internode)
        mg_channels_prepare_wildcard(&self->channels);
    if (!step->internode)
        return MPI_SUCCESS;
    MG_TRY(mg_ofi_peer_find(&self->peers, step->peer, &peer));
    MG_TRY(direct ? mg_channel_open(&self->channels, peer)
                  : mg_ofi_peer_admit(&self->peers, peer, step->tag > MG_INIT_TAG));
    if (direct && !peer->channel->used)
        peer->channel->used = true;
    if (direct && step->role != MG_RECV && !peer->channel->has_sent)
        peer->channel->has_sent = true;
    step->channel = direct ? peer->channel->index : (uint16_t)peer->number;
    return MPI_SUCCESS;
}

static int ofi_connect(mg_transport *net, int rank, bool *answered)
{
    mg_ofi *self = (mg_ofi *)net;
    mg_ofi_peer *peer;
    MG_TRY(mg_ofi_peer_find(&self->peers, rank, &peer));
    MG_TRY(mg_channel_open(&self->channels, peer));
    *answered = peer->channel->fifo.connected;
    return MPI_SUCCESS;
}

static void ofi_expect_direct(mg_transport *net, const mg_step *step, bool captured)
{
    mg_ofi *self = (mg_ofi *)net;
    if (self->send_queues.dwq)
        mg_channels_expect(&self->channels, step, captured);
    mg_ofi_wake(&self->status);
}

static int ofi_register_buffer(mg_transport *net, const char *start, uint64_t bytes, void **token)
{
    mg_ofi_memory *memory = &((mg_ofi *)net)->memory;
    mg_registration *registration;
    pthread_mutex_lock(&memory->setup_lock);
    const int status =
        mg_ofi_memory_add_buffer(memory, start, bytes, MG_FOR_DIRECT_CALLS, &registration);
    pthread_mutex_unlock(&memory->setup_lock);
    *token = registration;
    return status;
}

static void ofi_deregister_buffer(mg_transport *net, void *token)
{
    mg_ofi_memory *memory = &((mg_ofi *)net)->memory;
    pthread_mutex_lock(&memory->setup_lock);
    mg_ofi_memory_remove_buffer(memory, token);
    pthread_mutex_unlock(&memory->setup_lock);
}

static void ofi_revoke(mg_transport *net)
{
    mg_progress_revoke(&((mg_ofi *)net)->progress);
}

static int ofi_open_pair(mg_transport *net, mg_step *step, mg_side *mine, const mg_side *sender,
                         mg_pair_end **end)
{
    mg_ofi *self = (mg_ofi *)net;
    return mg_net_pair_open(&self->send_queues, self->peers.by_rank[step->peer],
                            self->progress.owner.slices, step, mine, sender, end);
}

static int ofi_send(mg_transport *net, enum mg_ctrl_line line, int rank, const void *data,
                    uint32_t bytes)
{
    mg_ctrl_msg msg = {.kind = line == MG_LINE_WATCH ? MG_CTRL_WATCHDOG : MG_CTRL_SERVICE};
    memcpy(msg.payload, data, bytes);
    return mg_ctrl_send(&((mg_ofi *)net)->ctrl, rank, &msg);
}

static bool ofi_receive(mg_transport *net, enum mg_ctrl_line line, int *rank, void *data,
                        uint32_t bytes)
{
    mg_ofi *self = (mg_ofi *)net;
    for (mg_ctrl_msg msg; mg_ctrl_read(&self->ctrl, &self->ctrl.inboxes[line], &msg, true);) {
        if (msg.kind != MG_CTRL_CHANNEL) {
            *rank = msg.from;
            memcpy(data, msg.payload, bytes);
            return true;
        }
        mg_channel_accept(&self->channels, self->peers.by_rank[msg.from], &msg.address, true);
    }
    return false;
}

static void ofi_announce(mg_transport *net, enum mg_peer_state state)
{
    mg_ofi_announce(&((mg_ofi *)net)->status, state);
}

static int ofi_find_lost(mg_transport *net, int rank)
{
    const mg_ofi *self = (mg_ofi *)net;
    for (const mg_ofi_peer *each = self->peers.first; each; each = each->next)
        if ((rank == MG_ANY || rank == each->rank) && each->state & ~(unsigned)MG_BROKEN)
            return each->rank;
    return rank == MG_ANY ? self->status.broadcast_rank : -1;
}

static bool ofi_is_broken(mg_transport *net)
{
    return ((mg_ofi *)net)->status.broadcast_state & MG_BROKEN;
}

static int ofi_check(mg_transport *net)
{
    mg_ofi *self = (mg_ofi *)net;
    MG_TRY(mg_channels_check(&self->channels));
    const int error_class = self->status.failure_class;
    return error_class ? MG_FAIL(error_class, "%s", self->status.failure) : MPI_SUCCESS;
}

static bool ofi_finish(mg_transport *net)
{
    mg_ofi *self = (mg_ofi *)net;
    bool finished = self->status.version == self->progress.sent_version;
    for (const mg_ofi_peer *each = self->peers.first; each; each = each->next)
        finished &= !each->unsent &&
                    (!each->channel || each->channel->fifo.connected || each->channel_refused);
    finished &= mg_send_queues_finish(&self->send_queues);
    mg_ofi_wake(&self->status);
    return finished;
}

/* Says why traffic with that rank needs the CPU, or returns null if it does not. */
static const char *cpu_cause(const mg_ofi *self, int rank)
{
    const mg_ofi_peer *peer = self->peers.by_rank[rank];
    if (!self->send_queues.dwq)
        return "a host thread runs the proxy path";
    if (self->send_queues.needs_thread)
        return self->send_queues.thread_cause;
    if (peer && peer->channel && peer->channel->in_graph)
        return "a graph holds direct sends to this peer";
    const bool on_host = self->memory.device->identity.kind == MPIX_GPU_STREAM_HOST;
    return on_host ? "the stream is a host thread" : NULL;
}

static void set_text(MPI_Info info, const char *key, const char *text)
{
    char value[MPI_MAX_INFO_VAL];
    snprintf(value, sizeof value, "%.*s", (int)sizeof value - 1, text);
    MPI_Info_set(info, key, value);
}

static void set_number(MPI_Info info, const char *key, uint64_t number)
{
    char value[24];
    snprintf(value, sizeof value, "%" PRIu64, number);
    MPI_Info_set(info, key, value);
}

static const char *ofi_name_path(const mg_transport *net, int rank)
{
    (void)rank;
    return ((const mg_ofi *)net)->send_queues.dwq ? "dwq" : "proxy";
}

static void ofi_describe(mg_transport *net, int rank, MPI_Info info)
{
    const mg_ofi *self = (mg_ofi *)net;
    const mg_nic *nic = self->endpoint.nic;
    const bool dwq = self->send_queues.dwq;
    if (rank != MG_ANY) {
        const char *cause = cpu_cause(self, rank);
        set_text(info, "cpu_free", cause ? "false" : "true");
        if (cause)
            set_text(info, "cpu_cause", cause);
    }
    set_text(info, "provider", nic->info->fabric_attr->prov_name);
    set_text(info, "nic", nic->info->domain_attr->name);
    set_text(info, "hmem", self->memory.hmem ? "true" : "false");
    if (!self->memory.hmem)
        set_text(info, "hmem_cause", self->memory.hmem_cause);
    set_text(info, "zero_copy", self->memory.zero_copy ? "true" : "false");
    set_text(info, "ordered", self->memory.ordered ? "true" : "false");
    set_number(info, "order_key", self->order_key);
    set_number(info, "slots", dwq ? nic->slots : 0);
    set_number(info, "slots_used", nic->slots_used);
    set_text(info, "doorbells", dwq && !self->send_queues.needs_thread ? "true" : "false");
    set_number(info, "counters", nic->counters);
    set_number(info, "registrations", self->endpoint.registered);
    set_number(info, "network_memory", self->endpoint.registered_bytes);
    set_number(info, "network_peers", (uint64_t)self->peers.admitted);
    set_number(info, "entries_deferred", self->send_queues.deferred.queued);
    set_number(info, "entries_run", self->send_queues.proxy.posted);
}

static const mg_transport_ops ofi_ops = {
    .start = ofi_start,
    .stop = ofi_stop,
    .close = ofi_close,
    .route = ofi_route,
    .connect = ofi_connect,
    .expect_direct = ofi_expect_direct,
    .register_buffer = ofi_register_buffer,
    .deregister_buffer = ofi_deregister_buffer,
    .open_pair = ofi_open_pair,
    .join_pair = mg_net_pair_join,
    .expect_pair = mg_net_pair_expect,
    .finish_pair = mg_net_pair_finish,
    .close_pair = mg_net_pair_close,
    .send = ofi_send,
    .receive = ofi_receive,
    .announce = ofi_announce,
    .find_lost = ofi_find_lost,
    .revoke = ofi_revoke,
    .is_broken = ofi_is_broken,
    .check = ofi_check,
    .finish = ofi_finish,
    .name_path = ofi_name_path,
    .describe = ofi_describe,
};

static int create(mg_device *device, const mg_settings *settings, const mg_config *config,
                  mg_transport **net)
{
    mg_ofi *self = aligned_alloc(_Alignof(mg_ofi), sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    const uint32_t channels = (uint32_t)mg_min((uint64_t)settings->max_peers, MG_MOST_NET_CHANNELS);
    mg_ofi_status *status = &self->status;
    mg_ofi_peers *peers = &self->peers;
    mg_ofi_memory *memory = &self->memory;
    mg_send_queues *queues = &self->send_queues;
    *self = (mg_ofi){
        .net = {.ops = &ofi_ops, .channels = channels},
        .status = {config->rank, .broadcast_rank = -1},
        .peers = {status, config, &self->endpoint, .lock = PTHREAD_MUTEX_INITIALIZER},
        .ctrl = {status, peers, &self->endpoint, .lock = PTHREAD_MUTEX_INITIALIZER},
        .memory = {device, &self->endpoint, .buffers_lock = PTHREAD_MUTEX_INITIALIZER,
                   .setup_lock = PTHREAD_MUTEX_INITIALIZER},
        .send_queues = {status, config, memory, .lock = PTHREAD_MUTEX_INITIALIZER},
        .channels = {status, config, peers, &self->ctrl, memory, queues, .capacity = channels,
                     .lock = PTHREAD_MUTEX_INITIALIZER},
        .progress = {status, peers, &self->ctrl, queues, &self->channels, .running = false}};
    *net = &self->net;
    for (int line = 0; line < MG_LINES; line++)
        STAILQ_INIT(&self->ctrl.inboxes[line]);
    mg_deferred_init(&queues->deferred, status, memory);
    mg_proxy_init(&queues->proxy, status, memory);
    peers->max_counted = (int)mg_min((uint64_t)settings->max_peers, MG_MOST_NET_PEERS);
    peers->by_rank = (mg_ofi_peer * _Atomic *)calloc((size_t)config->size, sizeof *peers->by_rank);
    self->channels.slices =
        (uint32_t)mg_min(mg_rndv_slices_within(config->fewest_slices), MG_NET_SLICES);
    self->channels.all = (mg_net_channel **)calloc(channels + 1, sizeof(mg_net_channel *));
    return peers->by_rank && self->channels.all ? MPI_SUCCESS : MG_NO_MEMORY();
}

static int open_nic(mg_ofi *self, const mg_settings *settings, int *ordered)
{
    const mg_config *config = self->peers.config;
    const mg_identity *device = &self->memory.device->identity;
    MG_TRY(mg_nic_open(settings, config, device, &self->endpoint.nic));
    const mg_nic *nic = self->endpoint.nic;
    self->send_queues.dwq = settings->transport == MG_TRANSPORT_DWQ ||
                            (settings->transport == MG_TRANSPORT_AUTO && nic->traits->doorbells);
    self->net.counted = !nic->traits->whole_words;
    self->order_key = mg_order_key(nic, device, config);
    *ordered = mg_order_is_allowed(nic, settings, config->rank, self->order_key);
    return MPI_SUCCESS;
}

static int open_endpoint(void *ofi)
{
    mg_ofi *self = ofi;
    return mg_endpoint_open(&self->endpoint, self->endpoint.nic, self->memory.ordered);
}

static int open_local(mg_ofi *self, const mg_settings *settings, rank_info *mine, char *address)
{
    const mg_config *config = self->peers.config;
    const mg_nic *nic = self->endpoint.nic;
    mg_ofi_memory *memory = &self->memory;
    MG_TRY(memory->device->ops->within(memory->device, open_endpoint, self));
    MG_TRY(mg_ofi_memory_open(memory, settings, self->net.channels, config->machine_index == 0));
    self->peers.stream_status = &memory->page->stream_status;
    self->net.status = mg_page_address(memory, &memory->page->stream_status);
    self->ctrl.recv_buffers = memory->page->ctrl_recv;
    self->ctrl.send_buffers = memory->page->ctrl_send;
    self->ctrl.descriptor = memory->page_registration->descriptor;
    size_t bytes = MAX_ADDRESS_BYTES;
    MG_TRY(mg_fi_check(fi_getname(&self->endpoint.fid->fid, address, &bytes),
                       "finding its own address"));
    mg_sockets_enlarge(nic, address);
    *mine = (rank_info){
        config->machine, mg_hash_text(nic->info->domain_attr->name), "", bytes, self->order_key,
        memory->hmem};
    snprintf(mine->provider, sizeof mine->provider, "%s", nic->info->fabric_attr->prov_name);
    return MPI_SUCCESS;
}

/* Any rank of the machine counts as sharing this NIC, unless it is known to use another. */
static int compare_ranks(mg_ofi_peers *peers, const mg_settings *settings, const rank_info *infos)
{
    const mg_config *config = peers->config;
    const rank_info *mine = &infos[config->rank];
    int sharers = (int)mg_max((uint64_t)mg_launched_ranks(), (uint64_t)config->machine_size);
    for (const rank_info *each = infos; each < infos + config->size; each++) {
        if (strcmp(each->provider, infos->provider) != 0)
            return MG_FAIL(MPI_ERR_OTHER,
                           "ranks 0 and %d have libfabric's providers %s and %s; name one that all "
                           "have in MPIX_GPU_PROVIDER",
                           (int)(each - infos), infos->provider, each->provider);
        peers->address_bytes = mg_max(peers->address_bytes, each->address_bytes);
        sharers -= each->machine == mine->machine && each->nic != mine->nic;
    }
    mg_nic_share(peers->endpoint->nic, sharers, settings);
    peers->addresses = calloc((size_t)config->size, mg_max(1, peers->address_bytes));
    return peers->addresses ? MPI_SUCCESS : MG_NO_MEMORY();
}

/* The proof of the order holds only for ranks that are like rank 0, and have the memory that they
 * asked for. Zero copy needs flags, and a NIC to trigger it or none at all. */
static void choose_protocols(mg_ofi *self, const mg_settings *settings, const rank_info *infos)
{
    const mg_nic *nic = self->endpoint.nic;
    mg_ofi_memory *memory = &self->memory;
    memory->flagged = nic->traits->deferred_work;
    for (const rank_info *each = infos; each < infos + self->peers.config->size; each++) {
        memory->flagged |= each->hmem;
        memory->ordered &= settings->ordered == MG_ON || (each->order_key == self->order_key &&
                                                          each->hmem == self->endpoint.hmem);
    }
    memory->zero_copy = settings->zero_copy && memory->flagged &&
                        nic->traits->deferred_work == nic->traits->doorbells &&
                        (memory->hmem || memory->device->identity.kind == MPIX_GPU_STREAM_HOST);
    self->net.zero_copy_bytes = memory->zero_copy ? DIRECT_ZERO_COPY_BYTES : UINT64_MAX;
}

/* Most peers enter the table at their first use. A zero-copy sender signals itself. */
static int add_first_peers(mg_ofi *self)
{
    const mg_config *config = self->peers.config;
    mg_ofi_peer *peer = NULL;
    for (int rank = 0; self->endpoint.nic->traits->knows_all_peers && rank < config->size; rank++)
        if (rank != config->rank)
            MG_TRY(mg_ofi_peer_find(&self->peers, rank, &peer));
    if (!self->memory.zero_copy && !mg_endpoint_pins(&self->endpoint))
        return MPI_SUCCESS;
    MG_TRY(mg_ofi_peer_find(&self->peers, config->rank, &peer));
    self->send_queues.self = peer;
    return MPI_SUCCESS;
}

static int open_together(mg_ofi *self, mg_bootstrap *bootstrap, const mg_settings *settings,
                         rank_info *infos)
{
    rank_info mine;
    char address[MAX_ADDRESS_BYTES] = "";
    MG_TRY(mg_bootstrap_agree(bootstrap, open_local(self, settings, &mine, address)));
    MG_TRY(mg_bootstrap_allgather(bootstrap, &mine, sizeof mine, infos));
    MG_TRY(mg_bootstrap_agree(bootstrap, compare_ranks(&self->peers, settings, infos)));
    choose_protocols(self, settings, infos);
    if (self->send_queues.dwq)
        mg_send_queues_probe(&self->send_queues);
    MG_TRY(mg_bootstrap_allgather(bootstrap, address, (int)self->peers.address_bytes,
                                  self->peers.addresses));
    return mg_bootstrap_agree(bootstrap, add_first_peers(self));
}

int mg_ofi_open(mg_bootstrap *bootstrap, mg_device *device, const mg_settings *settings,
                const mg_config *config, mg_transport **net)
{
    rank_info *infos = calloc((size_t)config->size, sizeof *infos);
    int status = infos ? create(device, settings, config, net) : MG_NO_MEMORY(), ordered = false;
    mg_ofi *self = (mg_ofi *)*net;
    MG_THEN(status, open_nic(self, settings, &ordered));
    status = mg_bootstrap_agree(bootstrap, status);
    MG_THEN(status, mg_bootstrap_min(bootstrap, &ordered));
    if (status == MPI_SUCCESS) {
        self->memory.ordered = ordered;
        status = open_together(self, bootstrap, settings, infos);
    }
    free(infos);
    return status;
}
