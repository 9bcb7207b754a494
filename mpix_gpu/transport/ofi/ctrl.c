#include "transport/ofi/ctrl.h"

#include <stdlib.h>

#include "transport/ofi/channel.h"
#include "transport/ofi/nic/sockets.h"
#include "transport/ofi/peer.h"
#include "transport/ofi/progress.h"
#include "util/pause.h"

/* So that a peer that has stopped does not take all trays. */
enum { BUFFERS_PER_PEER = 8 };

/* tcp and rxm report no error for a connection that has ended, or cannot be made. They try again
 * for ever, and meanwhile refuse every letter. Only tcp, once connected, has no other cause for
 * that. */
#define REFUSAL_NS (30 * MG_NS_PER_SECOND)
#define PLAIN_REFUSAL_NS (3 * MG_NS_PER_SECOND)

static int hold(mg_ofi *ofi, struct mg_ctrl_list *list, const mg_ctrl_msg *msg, int from)
{
    mg_queued_ctrl_msg *held = malloc(sizeof *held);
    if (!held)
        return MG_NO_MEMORY();
    held->msg = *msg;
    held->msg.from = from;
    pthread_mutex_lock(&ofi->ctrl_lock);
    STAILQ_INSERT_TAIL(list, held, link);
    pthread_mutex_unlock(&ofi->ctrl_lock);
    return MPI_SUCCESS;
}

/* Copies the first letter, or drops it, or both. */
static bool take_first(mg_ofi *ofi, struct mg_ctrl_list *list, mg_ctrl_msg *msg, bool drops)
{
    pthread_mutex_lock(&ofi->ctrl_lock);
    mg_queued_ctrl_msg *first = STAILQ_FIRST(list);
    if (first && msg)
        *msg = first->msg;
    if (first && drops)
        STAILQ_REMOVE_HEAD(list, link);
    pthread_mutex_unlock(&ofi->ctrl_lock);
    const bool found = first != NULL;
    if (drops)
        free(first);
    return found;
}

void mg_ctrl_list_destroy(struct mg_ctrl_list *msgs)
{
    for (mg_queued_ctrl_msg *each = STAILQ_FIRST(msgs), *next; each; each = next) {
        next = STAILQ_NEXT(each, link);
        free(each);
    }
}

static void count_unsent(mg_ofi *ofi, mg_ofi_peer *peer, int change)
{
    peer->unsent += change;
    ofi->msgs_unsent += change;
}

int mg_ctrl_send(mg_ofi *ofi, mg_ofi_peer *peer, const mg_ctrl_msg *msg)
{
    count_unsent(ofi, peer, 1);
    const int status = hold(ofi, &peer->held, msg, ofi->config->rank);
    if (status != MPI_SUCCESS)
        count_unsent(ofi, peer, -1);
    mg_progress_wake(ofi);
    return status;
}

bool mg_ctrl_receive(mg_ofi *ofi, enum mg_ctrl_line line, mg_ctrl_msg *msg)
{
    return take_first(ofi, &ofi->inboxes[line], msg, true);
}

static void finish_sending(mg_ofi *ofi, mg_operation *buffer, bool succeeded)
{
    if (succeeded && !buffer->peer->reached)
        mg_sockets_widen(ofi->endpoint.nic, mg_ofi_address(ofi, buffer->peer->rank));
    buffer->peer->reached |= succeeded;
    buffer->stage = MG_UNUSED;
    buffer->peer->sending--;
    count_unsent(ofi, buffer->peer, -1);
}

static void finish_receiving(mg_ofi *ofi, mg_operation *buffer, bool succeeded)
{
    buffer->stage = MG_DONE;
    if (!succeeded)
        ofi->page->in[buffer - ofi->operations.in].from = -1;
}

void mg_ctrl_init(mg_ofi *ofi)
{
    for (int line = 0; line < MG_LINES; line++)
        STAILQ_INIT(&ofi->inboxes[line]);
    for (int i = 0; i < MG_CTRL_BUFFERS; i++) {
        ofi->operations.in[i].finish = finish_receiving;
        ofi->operations.out[i].finish = finish_sending;
    }
}

static void note_refusal(mg_ofi *ofi, mg_ofi_peer *peer)
{
    const mg_traits *traits = ofi->endpoint.nic->traits;
    if (peer->sending || traits->doorbells)
        return;
    if (mg_stopwatch_read(&peer->refused) >
        (peer->reached && traits->over_ip ? PLAIN_REFUSAL_NS : REFUSAL_NS))
        mg_ofi_network_error(ofi, peer, "no connection to it can be made");
}

static bool send_first(mg_ofi *ofi, mg_ofi_peer *peer)
{
    int free_buffer = 0;
    while (free_buffer < MG_CTRL_BUFFERS && ofi->operations.out[free_buffer].stage != MG_UNUSED)
        free_buffer++;
    if (free_buffer == MG_CTRL_BUFFERS ||
        !take_first(ofi, &peer->held, &ofi->page->out[free_buffer], false))
        return false;
    mg_operation *buffer = &ofi->operations.out[free_buffer];
    const ssize_t result =
        fi_send(ofi->endpoint.fid, &ofi->page->out[free_buffer], sizeof(mg_ctrl_msg),
                ofi->page_registration->descriptor, peer->address, &buffer->context);
    if (result == -FI_EAGAIN) {
        note_refusal(ofi, peer);
        return false;
    }
    peer->refused = (mg_stopwatch){0};
    take_first(ofi, &peer->held, NULL, true);
    buffer->stage = MG_POSTED;
    buffer->peer = peer;
    peer->sending++;
    if (result) {
        mg_ofi_network_error(ofi, peer, mg_libfabric.strerror((int)-result));
        finish_sending(ofi, buffer, false);
    }
    return true;
}

static int deliver(mg_ofi *ofi, const mg_ctrl_msg *msg)
{
    mg_ofi_peer *peer;
    bool answered = false;
    if (msg->from < 0 || msg->from >= ofi->config->size)
        return MPI_SUCCESS;
    MG_TRY(mg_ofi_peer_find(ofi, msg->from, &peer));
    switch (msg->kind) {
    case MG_CTRL_CTS:
        mg_channel_take_cts(peer->channel, msg);
        return MPI_SUCCESS;
    case MG_CTRL_STATE:
        mg_ofi_peer_set_state(ofi, peer, msg->news.state);
        /* fall through */
    case MG_CTRL_BROADCAST:
        mg_ofi_broadcast_state(ofi, msg->news.rank, msg->news.state);
        return MPI_SUCCESS;
    case MG_CTRL_FULL:
        peer->full = true;
        return MPI_SUCCESS;
    case MG_CTRL_STRANDED:
        return mg_channel_refusal(peer);
    case MG_CTRL_CHANNEL:
        answered = mg_channel_answer(ofi, peer, &msg->name, false);
        break;
    default:
        break;
    }
    if (answered)
        return MPI_SUCCESS;
    const enum mg_ctrl_line line = msg->kind == MG_CTRL_WATCH ? MG_LINE_WATCH : MG_LINE_SERVICE;
    MG_TRY(hold(ofi, &ofi->inboxes[line], msg, msg->from));
    ofi->owner.wake(ofi->owner.context, line);
    return MPI_SUCCESS;
}

/* Messages match the trays in order, but need not complete in it. */
static bool read_buffers(mg_ofi *ofi)
{
    bool moved = false;
    for (mg_operation *buffer; (buffer = &ofi->operations.in[ofi->next_read])->stage == MG_DONE;
         moved = true) {
        const int status = deliver(ofi, &ofi->page->in[ofi->next_read]);
        if (status != MPI_SUCCESS)
            mg_ofi_fail(ofi, status);
        buffer->stage = MG_UNUSED;
        ofi->next_read = (ofi->next_read + 1) % MG_CTRL_BUFFERS;
    }
    for (mg_operation *buffer;
         (buffer = &ofi->operations.in[ofi->next_posted])->stage == MG_UNUSED;) {
        const ssize_t result =
            fi_recv(ofi->endpoint.fid, &ofi->page->in[ofi->next_posted], sizeof(mg_ctrl_msg),
                    ofi->page_registration->descriptor, FI_ADDR_UNSPEC, &buffer->context);
        if (result && result != -FI_EAGAIN)
            mg_ofi_fail(ofi, mg_fi_check(result, "posting a receive"));
        if (result)
            break;
        buffer->stage = MG_POSTED;
        ofi->next_posted = (ofi->next_posted + 1) % MG_CTRL_BUFFERS;
    }
    return moved;
}

bool mg_ctrl_advance(mg_ofi *ofi)
{
    bool moved = read_buffers(ofi);
    for (mg_ofi_peer *each = ofi->first_peer; each && ofi->msgs_unsent; each = each->next)
        while (each->unsent > each->sending && each->sending < BUFFERS_PER_PEER &&
               send_first(ofi, each))
            moved = true;
    return moved;
}
