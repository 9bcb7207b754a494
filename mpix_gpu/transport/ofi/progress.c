/* Runs the progress thread, which polls, dispatches control messages and sends heartbeats. */
#include "transport/ofi/progress.h"

#include <stdlib.h>
#include <unistd.h>

#include "util/log.h"
#include "util/thread.h"

enum {
    COMPLETIONS_PER_READ = 16,
    SPINNING_THREADS_PER_RANK = 2,
    OVERSUBSCRIBED_POLLS = 256,
};

/* Only a failed send shows that a silent peer is dead, so each admitted peer gets a heartbeat. */
#define HEARTBEAT_NS MG_NS_PER_SECOND
#define REVOKE_LIMIT_NS (5 * MG_NS_PER_SECOND) /* the driver may have blocked the thread */
#define SPIN_NS UINT64_C(50000000)

static atomic_bool exiting;
static atomic_int threads;

/* The broadcast follows a binary tree of all ranks, so a rank needs at most three more peers. */
static int forward_broadcast(mg_progress *self)
{
    const unsigned bits = self->status->broadcast_state;
    if (bits == self->sent_broadcast)
        return MPI_SUCCESS;
    const mg_ctrl_msg msg = {.kind = MG_CTRL_BROADCAST,
                             .state = {self->status->broadcast_rank, bits}};
    const int64_t rank = self->status->rank,
                  neighbours[] = {rank ? (rank - 1) / 2 : -1, 2 * rank + 1, 2 * rank + 2};
    for (size_t i = 0; i < sizeof neighbours / sizeof *neighbours; i++)
        if (neighbours[i] >= 0 && neighbours[i] < self->peers->config->size)
            MG_TRY(mg_ctrl_send(self->ctrl, (int)neighbours[i], &msg));
    self->sent_broadcast = bits;
    return MPI_SUCCESS;
}

static int send_states(mg_progress *self, uint64_t now)
{
    const unsigned bits = self->status->state;
    const mg_ctrl_msg msg = {.kind = MG_CTRL_STATE, .state = {self->status->rank, bits}};
    MG_TRY(forward_broadcast(self));
    for (mg_ofi_peer *each = self->peers->first; each; each = each->next) {
        const bool heartbeat = each->number >= 0 && !(each->state & MG_LEAVING) && !each->unsent &&
                               (!each->sent_state_at || now - each->sent_state_at >= HEARTBEAT_NS);
        if ((each->sent_state == bits && !heartbeat) || each->rank == self->status->rank)
            continue;
        MG_TRY(mg_ctrl_send(self->ctrl, each->rank, &msg));
        each->sent_state = bits;
        each->sent_state_at = now;
    }
    return MPI_SUCCESS;
}

static void send_states_if_due(mg_progress *self, uint64_t now)
{
    const uint32_t version = self->status->version;
    if (version == self->sent_version && now - self->sent_at < HEARTBEAT_NS)
        return;
    mg_ofi_fail_on_error(self->status, send_states(self, now));
    self->sent_at = now;
    self->sent_version = version;
}

static int dispatch(mg_progress *self, const mg_ctrl_msg *msg)
{
    mg_ofi_peer *peer;
    MG_TRY(mg_ofi_peer_find(self->peers, msg->from, &peer));
    switch (msg->kind) {
    case MG_CTRL_CTS:
    case MG_CTRL_FIN:
        return mg_channel_receive(self->channels, peer->channel, msg);
    case MG_CTRL_STATE:
        mg_ofi_peer_add_state(self->peers, peer, msg->state.bits);
        /* fall through */
    case MG_CTRL_BROADCAST:
        mg_ofi_broadcast_state(self->status, msg->state.rank, msg->state.bits);
        return MPI_SUCCESS;
    case MG_CTRL_REFUSED:
        peer->channel_refused = true;
        return MPI_SUCCESS;
    case MG_CTRL_UNDELIVERABLE:
        return mg_channel_refusal(peer);
    case MG_CTRL_CHANNEL:
        /* Building a channel may block in the driver, so that is left to the service thread. */
        if (mg_channel_accept(self->channels, peer, &msg->address, false))
            return MPI_SUCCESS;
        break;
    default:
        break;
    }
    const enum mg_ctrl_line line = msg->kind == MG_CTRL_WATCHDOG ? MG_LINE_WATCH : MG_LINE_SERVICE;
    MG_TRY(mg_ctrl_push(self->ctrl, &self->ctrl->inboxes[line], msg));
    self->owner.wake(self->owner.context, line);
    return MPI_SUCCESS;
}

/* A context that neither module knows belongs to a triggered operation. */
static void complete(mg_progress *self, void *context, const char *error)
{
    if (mg_proxy_complete(&self->send_queues->proxy, context, error) ||
        mg_ctrl_complete(self->ctrl, context, error))
        return;
    if (context && self->peers->endpoint->nic->traits->doorbells)
        mg_deferred_complete(&self->send_queues->deferred, context, error);
    else if (error)
        mg_ofi_network_error(self->status, NULL, error);
}

static bool read_completions(mg_progress *self)
{
    struct fi_cq_data_entry done[COMPLETIONS_PER_READ];
    const ssize_t count = fi_cq_read(self->peers->endpoint->cq, done, COMPLETIONS_PER_READ);
    if (count == -FI_EAVAIL) {
        struct fi_cq_err_entry error = {0};
        if (fi_cq_readerr(self->peers->endpoint->cq, &error, 0) == 1)
            complete(self, error.op_context, mg_libfabric.strerror(abs(error.err)));
        return true;
    }
    if (count < 0 && count != -FI_EAGAIN)
        mg_ofi_network_error(self->status, NULL, mg_libfabric.strerror((int)-count));
    for (ssize_t i = 0; i < count; i++)
        if (done[i].flags & FI_REMOTE_CQ_DATA && !(done[i].flags & FI_WRITE))
            mg_proxy_receive_signal(&self->send_queues->proxy, done[i].data);
        else
            complete(self, done[i].op_context, NULL);
    return count > 0;
}

/* Returns whether there was any work. */
static bool poll_once(mg_progress *self, uint64_t now, bool *ends_scan)
{
    if (self->revoking && !self->revoked) {
        mg_channels_cancel_zero_copy(self->channels);
        mg_ofi_memory_revoke_buffers(self->send_queues->memory);
        self->revoked = true;
    }
    bool busy = mg_send_queues_advance(self->send_queues, now, ends_scan);
    busy |= read_completions(self);
    busy |= mg_channels_advance(self->channels);
    send_states_if_due(self, now);
    for (mg_ctrl_msg msg; mg_ctrl_poll(self->ctrl, &msg); busy = true)
        mg_ofi_fail_on_error(self->status, dispatch(self, &msg));
    return mg_ctrl_post(self->ctrl) || busy;
}

static bool machine_lacks_cores(const mg_config *config)
{
    return (long)config->machine_size * SPINNING_THREADS_PER_RANK > sysconf(_SC_NPROCESSORS_ONLN);
}

static bool lacks_cores(const mg_config *config)
{
    return config->core_sharers * SPINNING_THREADS_PER_RANK > config->cores ||
           machine_lacks_cores(config);
}

/* Neither a GPU nor a NIC can wake the thread, so it polls. It does so at full rate while there is
 * traffic, and for SPIN_NS afterwards if it has a core to itself. Then it sleeps between polls. */
static int poll_until_stopped(void *argument)
{
    mg_progress *self = argument;
    const bool oversubscribed = lacks_cores(self->peers->config);
    uint64_t busy_at = mg_clock_ns(), polls = 0;
    while (!self->stopping && !exiting) {
        const uint64_t now = mg_clock_ns(), idle_ns = now - busy_at;
        bool ends_scan, busy = poll_once(self, now, &ends_scan);
        if (!busy && !ends_scan)
            continue;
        if (!busy && (oversubscribed ? ++polls > OVERSUBSCRIBED_POLLS : idle_ns > SPIN_NS))
            busy = mg_ofi_sleep(self->status, idle_ns);
        else if (!busy)
            sched_yield();
        if (busy) {
            busy_at = now;
            polls = 0;
        }
    }
    return MPI_SUCCESS;
}

static void *run_thread(void *argument)
{
    mg_device *device = ((mg_progress *)argument)->send_queues->memory->device;
    device->ops->within(device, poll_until_stopped, argument);
    threads--;
    return NULL;
}

/* A program may exit with live queues. Their threads must end before the providers are unloaded. */
static void stop_all(void)
{
    if (mg_is_forked_child())
        return;
    const uint64_t since = mg_clock_ns();
    exiting = true;
    for (uint32_t polls = 0; threads && mg_clock_ns() - since < MG_NS_PER_SECOND; polls++)
        mg_pause(polls);
}

int mg_progress_start(mg_progress *self, const mg_transport_owner *owner)
{
    static atomic_flag registered = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&registered))
        atexit(stop_all);
    const mg_config *config = self->peers->config;
    if (config->rank == 0 && lacks_cores(config) && !machine_lacks_cores(config))
        MG_WARN_ONCE(
            "the network's thread has no core of its own, which makes messages between "
            "nodes slow: %d rank(s) are bound to %d core(s). Give each rank two or more, as "
            "with srun -c 2 or mpiexec --bind-to none",
            config->core_sharers, config->cores);
    self->owner = *owner;
    threads++;
    const int status = mg_thread_start(&self->thread, "mpix-gpu-net", run_thread, self);
    self->running = status == MPI_SUCCESS;
    threads -= !self->running;
    return status;
}

void mg_progress_stop(mg_progress *self)
{
    self->stopping = true;
    mg_ofi_wake(self->status);
    if (self->running)
        pthread_join(self->thread, NULL);
    self->running = false;
}

void mg_progress_revoke(mg_progress *self)
{
    mg_stopwatch waited = {0};
    if (!self->send_queues->memory->zero_copy)
        return;
    self->revoking = true;
    mg_ofi_wake(self->status);
    for (uint32_t polls = 0; !self->revoked && !self->stopping && !exiting &&
                             mg_stopwatch_read(&waited) < REVOKE_LIMIT_NS;)
        mg_pause(polls++);
}
