/* Waits for the other ranks of the node by their mailboxes, and for those of other nodes through
 * MPI. */
#include "core/queue/teardown.h"

#include "core/context/host_wait.h"
#include "util/log.h"

/* By then a rank that this one has never heard from may be waiting for it in vain. */
#define LONG_TEARDOWN_NS MG_NS_PER_SECOND

typedef struct teardown {
    mg_context *context;
    mg_host_wait wait;
    char whom[48];
} teardown;

static int pause_for_peers(teardown *self)
{
    mg_transport *net = self->context->peers.net;
    const enum mg_host_news news = mg_host_wait_pause(self->context, &self->wait);
    if (news != MG_HOST_WAITING)
        mg_log(MG_LOG_WARN, "%sMPIX_GpuQueue_free of %s %s for %s",
               news == MG_HOST_STALLED ? "stall: " : "", self->context->name,
               news == MG_HOST_STALLED ? "is still waiting" : "has stopped waiting", self->whom);
    const uint64_t now = self->wait.stopwatch.elapsed_ns;
    if (net && now > LONG_TEARDOWN_NS)
        net->ops->announce(net, MG_LINGERING);
    if (!self->wait.lost_at && (self->context->health.aborted || (net && net->ops->is_broken(net))))
        self->wait.lost_at = now;
    /* A rank that has passed the last collective may look dead to one that is still in it. */
    const bool in_vain = self->wait.lost_at && now - self->wait.lost_at > LONG_TEARDOWN_NS;
    return news == MG_HOST_TIMED_OUT || in_vain ? MPI_ERR_OTHER : MPI_SUCCESS;
}

static int pause_in_teardown(void *self, uint32_t polls)
{
    (void)polls;
    return pause_for_peers(self);
}

static int await_local(teardown *self)
{
    const mg_peers *peers = &self->context->peers;
    for (int local_rank = 0; local_rank < peers->config.local_count; local_rank++) {
        snprintf(self->whom, sizeof self->whom, "rank %d to call it too",
                 peers->config.local_ranks[local_rank]);
        while (mg_peers_is_present(peers, peers->config.local_ranks[local_rank]))
            MG_TRY(pause_for_peers(self));
    }
    return MPI_SUCCESS;
}

static int await_network(teardown *self, mg_transport *net)
{
    snprintf(self->whom, sizeof self->whom, "its last messages to leave");
    while (!net->ops->finish(net))
        MG_TRY(pause_for_peers(self));
    return MPI_SUCCESS;
}

mg_teardown mg_queue_teardown(mg_context *context, MPI_Comm teardown_comm)
{
    mg_transport *net = context->peers.net;
    teardown self = {context, mg_host_wait_begin(), ""};
    mg_peers_announce(&context->peers, MG_LEAVING);
    int status = net ? await_network(&self, net) : MPI_SUCCESS;
    MG_THEN(status, await_local(&self));
    int all_finished = !mg_peers_any_gave_up(&context->peers);
    if (!net)
        return (mg_teardown){!all_finished, false};

    /* Most ranks know nothing of each other, so only MPI can tell when all are here. */
    mg_bootstrap bootstrap = {teardown_comm, pause_in_teardown, &self, status};
    snprintf(self.whom, sizeof self.whom, "the other nodes' ranks to call it too");
    if (mg_bootstrap_min(&bootstrap, &all_finished) == MPI_SUCCESS)
        return (mg_teardown){!all_finished, false};
    net->ops->announce(net, MG_BROKEN);
    return (mg_teardown){true, true};
}
