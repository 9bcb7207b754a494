/* Queues, sends and receives control messages. */
#include "transport/ofi/ctrl.h"

#include <stdlib.h>

#include "transport/ofi/nic/sockets.h"

/* This limit keeps a peer that has stopped from taking all send buffers. */
enum { MAX_SENDS_PER_PEER = 8 };

/* tcp and rxm report no error for a connection that has ended or cannot be made. They retry for
 * ever, and meanwhile every send gets -FI_EAGAIN. Only tcp, once it has been connected, has no
 * other reason for that result, so it gets the shorter timeout. */
#define CONNECT_TIMEOUT_NS (30 * MG_NS_PER_SECOND)
#define RECONNECT_TIMEOUT_NS (3 * MG_NS_PER_SECOND)

typedef struct mg_ctrl_node {
    STAILQ_ENTRY(mg_ctrl_node) link;
    mg_ctrl_msg msg;
} mg_ctrl_node;

int mg_ctrl_push(mg_ctrl *self, struct mg_ctrl_list *list, const mg_ctrl_msg *msg)
{
    mg_ctrl_node *node = malloc(sizeof *node);
    if (!node)
        return MG_NO_MEMORY();
    node->msg = *msg;
    pthread_mutex_lock(&self->lock);
    STAILQ_INSERT_TAIL(list, node, link);
    pthread_mutex_unlock(&self->lock);
    return MPI_SUCCESS;
}

bool mg_ctrl_read(mg_ctrl *self, struct mg_ctrl_list *list, mg_ctrl_msg *msg, bool pops)
{
    pthread_mutex_lock(&self->lock);
    mg_ctrl_node *first = STAILQ_FIRST(list);
    const bool found = first != NULL;
    if (found && msg)
        *msg = first->msg;
    if (found && pops) {
        STAILQ_REMOVE_HEAD(list, link);
        free(first);
    }
    pthread_mutex_unlock(&self->lock);
    return found;
}

void mg_ctrl_destroy(mg_ctrl *self)
{
    for (int line = 0; line < MG_LINES; line++)
        while (mg_ctrl_read(self, &self->inboxes[line], NULL, true))
            continue;
    for (mg_ofi_peer *each = self->peers->first; each; each = each->next)
        while (mg_ctrl_read(self, &each->outbox, NULL, true))
            continue;
}

int mg_ctrl_send(mg_ctrl *self, int rank, const mg_ctrl_msg *msg)
{
    mg_ofi_peer *peer;
    MG_TRY(mg_ofi_peer_find(self->peers, rank, &peer));
    peer->unsent++;
    const int status = mg_ctrl_push(self, &peer->outbox, msg);
    peer->unsent -= status != MPI_SUCCESS;
    mg_ofi_wake(self->status);
    return status;
}

bool mg_ctrl_complete(mg_ctrl *self, void *context, const char *error)
{
    mg_ctrl_op *op = context;
    const bool is_send = mg_context_in(context, self->sends, sizeof self->sends);
    if (!is_send && !mg_context_in(context, self->recvs, sizeof self->recvs))
        return false;
    if (error)
        mg_ofi_network_error(self->status, op->peer, error);
    if (!is_send) {
        op->stage = error ? MG_OP_FAILED : MG_OP_RECEIVED;
        return true;
    }
    if (!error && !op->peer->reached)
        mg_sockets_enlarge(self->endpoint->nic, mg_ofi_address(self->peers, op->peer->rank));
    op->peer->reached |= !error;
    op->stage = MG_OP_FREE;
    op->peer->in_flight--;
    op->peer->unsent--;
    return true;
}

static void check_connection(mg_ctrl *self, mg_ofi_peer *peer)
{
    const mg_traits *traits = self->endpoint->nic->traits;
    if (peer->in_flight || traits->doorbells)
        return;
    if (mg_stopwatch_read(&peer->eagain_for) >
        (peer->reached && traits->over_ip ? RECONNECT_TIMEOUT_NS : CONNECT_TIMEOUT_NS))
        mg_ofi_network_error(self->status, peer, "no connection to it can be made");
}

static bool post_send(mg_ctrl *self, mg_ofi_peer *peer)
{
    int i = 0;
    while (i < MG_CTRL_BUFFERS && self->sends[i].stage != MG_OP_FREE)
        i++;
    if (i == MG_CTRL_BUFFERS || !mg_ctrl_read(self, &peer->outbox, &self->send_buffers[i], false))
        return false;
    mg_ctrl_op *op = &self->sends[i];
    self->send_buffers[i].from = self->status->rank;
    const ssize_t result = fi_send(self->endpoint->fid, &self->send_buffers[i], sizeof(mg_ctrl_msg),
                                   self->descriptor, peer->address, &op->context);
    if (result == -FI_EAGAIN) {
        check_connection(self, peer);
        return false;
    }
    peer->eagain_for = (mg_stopwatch){0};
    mg_ctrl_read(self, &peer->outbox, NULL, true);
    op->stage = MG_OP_POSTED;
    op->peer = peer;
    peer->in_flight++;
    if (result)
        mg_ctrl_complete(self, op, mg_libfabric.strerror((int)-result));
    return true;
}

static void post_receives(mg_ctrl *self)
{
    for (mg_ctrl_op *op; (op = &self->recvs[self->next_to_post])->stage == MG_OP_FREE;) {
        const ssize_t result =
            fi_recv(self->endpoint->fid, &self->recv_buffers[self->next_to_post],
                    sizeof(mg_ctrl_msg), self->descriptor, FI_ADDR_UNSPEC, &op->context);
        if (result && result != -FI_EAGAIN)
            mg_ofi_fail_on_error(self->status, mg_fi_check(result, "posting a receive"));
        if (result)
            return;
        op->stage = MG_OP_POSTED;
        self->next_to_post = (self->next_to_post + 1) % MG_CTRL_BUFFERS;
    }
}

bool mg_ctrl_post(mg_ctrl *self)
{
    bool posted = false;
    post_receives(self);
    for (mg_ofi_peer *each = self->peers->first; each; each = each->next)
        while (each->unsent > each->in_flight && each->in_flight < MAX_SENDS_PER_PEER &&
               post_send(self, each))
            posted = true;
    return posted;
}

/* Messages match receives in the order of posting but may complete in any order, so the buffers are
 * read in the order of posting. */
bool mg_ctrl_poll(mg_ctrl *self, mg_ctrl_msg *msg)
{
    for (mg_ctrl_op *op; (op = &self->recvs[self->next_to_read])->stage > MG_OP_POSTED;) {
        const bool received = op->stage == MG_OP_RECEIVED;
        *msg = self->recv_buffers[self->next_to_read];
        op->stage = MG_OP_FREE;
        self->next_to_read = (self->next_to_read + 1) % MG_CTRL_BUFFERS;
        if (received && msg->from >= 0 && msg->from < self->peers->config->size)
            return true;
    }
    return false;
}
