#include "transport/fabric/post.h"

#include <stdlib.h>

#include "transport/fabric/channel.h"
#include "transport/fabric/contact.h"
#include "transport/fabric/progress.h"
#include "transport/fabric/sockets.h"
#include "util/pause.h"

/* So that a peer that has stopped does not take all trays. */
enum { TRAYS_OF_A_CONTACT = 8 };

/* tcp and rxm report no error for a connection that has ended, or cannot be made. They try again
 * for ever, and meanwhile refuse every letter. Only tcp, once connected, has no other cause for
 * that. */
#define REFUSAL_NS (30 * MG_NS_PER_SECOND)
#define PLAIN_REFUSAL_NS (3 * MG_NS_PER_SECOND)

static int hold(mg_fabric *fabric, struct mg_letters *list, const mg_letter *letter, int from)
{
    mg_held_letter *held = malloc(sizeof *held);
    if (!held)
        return MG_NO_MEMORY();
    held->letter = *letter;
    held->letter.from = from;
    pthread_mutex_lock(&fabric->post_lock);
    STAILQ_INSERT_TAIL(list, held, link);
    pthread_mutex_unlock(&fabric->post_lock);
    return MPI_SUCCESS;
}

/* Copies the first letter, or drops it, or both. */
static bool take_first(mg_fabric *fabric, struct mg_letters *list, mg_letter *letter, bool drops)
{
    pthread_mutex_lock(&fabric->post_lock);
    mg_held_letter *first = STAILQ_FIRST(list);
    if (first && letter)
        *letter = first->letter;
    if (first && drops)
        STAILQ_REMOVE_HEAD(list, link);
    pthread_mutex_unlock(&fabric->post_lock);
    const bool found = first != NULL;
    if (drops)
        free(first);
    return found;
}

void mg_letters_destroy(struct mg_letters *letters)
{
    for (mg_held_letter *each = STAILQ_FIRST(letters), *next; each; each = next) {
        next = STAILQ_NEXT(each, link);
        free(each);
    }
}

static void count_unsent(mg_fabric *fabric, mg_contact *contact, int change)
{
    contact->unsent += change;
    fabric->letters_unsent += change;
}

int mg_post_send(mg_fabric *fabric, mg_contact *contact, const mg_letter *letter)
{
    count_unsent(fabric, contact, 1);
    const int status = hold(fabric, &contact->held, letter, fabric->terms->rank);
    if (status != MPI_SUCCESS)
        count_unsent(fabric, contact, -1);
    mg_progress_rouse(fabric);
    return status;
}

bool mg_post_receive(mg_fabric *fabric, enum mg_line line, mg_letter *letter)
{
    return take_first(fabric, &fabric->inboxes[line], letter, true);
}

static void finish_sending(mg_fabric *fabric, mg_operation *tray, bool succeeded)
{
    if (succeeded && !tray->contact->reached)
        mg_sockets_widen(fabric->endpoint.nic, mg_fabric_address(fabric, tray->contact->rank));
    tray->contact->reached |= succeeded;
    tray->stage = MG_UNUSED;
    tray->contact->sending--;
    count_unsent(fabric, tray->contact, -1);
}

static void finish_receiving(mg_fabric *fabric, mg_operation *tray, bool succeeded)
{
    tray->stage = MG_DONE;
    if (!succeeded)
        fabric->board->in[tray - fabric->operations.in].from = -1;
}

void mg_post_init(mg_fabric *fabric)
{
    for (int line = 0; line < MG_LINES; line++)
        STAILQ_INIT(&fabric->inboxes[line]);
    for (int i = 0; i < MG_TRAYS; i++) {
        fabric->operations.in[i].finish = finish_receiving;
        fabric->operations.out[i].finish = finish_sending;
    }
}

static void note_refusal(mg_fabric *fabric, mg_contact *contact)
{
    const mg_traits *traits = fabric->endpoint.nic->traits;
    if (contact->sending || traits->doorbells)
        return;
    if (mg_stopwatch_read(&contact->refused) >
        (contact->reached && traits->over_ip ? PLAIN_REFUSAL_NS : REFUSAL_NS))
        mg_fabric_lose(fabric, contact, "no connection to it can be made");
}

static bool send_first(mg_fabric *fabric, mg_contact *contact)
{
    int free_tray = 0;
    while (free_tray < MG_TRAYS && fabric->operations.out[free_tray].stage != MG_UNUSED)
        free_tray++;
    if (free_tray == MG_TRAYS ||
        !take_first(fabric, &contact->held, &fabric->board->out[free_tray], false))
        return false;
    mg_operation *tray = &fabric->operations.out[free_tray];
    const ssize_t result =
        fi_send(fabric->endpoint.fid, &fabric->board->out[free_tray], sizeof(mg_letter),
                fabric->board_registration->descriptor, contact->address, &tray->context);
    if (result == -FI_EAGAIN) {
        note_refusal(fabric, contact);
        return false;
    }
    contact->refused = (mg_stopwatch){0};
    take_first(fabric, &contact->held, NULL, true);
    tray->stage = MG_POSTED;
    tray->contact = contact;
    contact->sending++;
    if (result) {
        mg_fabric_lose(fabric, contact, mg_libfabric.strerror((int)-result));
        finish_sending(fabric, tray, false);
    }
    return true;
}

static int deliver(mg_fabric *fabric, const mg_letter *letter)
{
    mg_contact *contact;
    bool answered = false;
    if (letter->from < 0 || letter->from >= fabric->terms->size)
        return MPI_SUCCESS;
    MG_TRY(mg_contact_find(fabric, letter->from, &contact));
    switch (letter->kind) {
    case MG_LETTER_NOTE:
        mg_channel_take_note(contact->channel, letter);
        return MPI_SUCCESS;
    case MG_LETTER_STANDING:
        mg_contact_hear(fabric, contact, letter->news.standing);
        /* fall through */
    case MG_LETTER_RUMOUR:
        mg_contacts_spread(fabric, letter->news.rank, letter->news.standing);
        return MPI_SUCCESS;
    case MG_LETTER_FULL:
        contact->full = true;
        return MPI_SUCCESS;
    case MG_LETTER_STRANDED:
        return mg_channel_refusal(contact);
    case MG_LETTER_CHANNEL:
        answered = mg_channel_answer(fabric, contact, &letter->name, false);
        break;
    default:
        break;
    }
    if (answered)
        return MPI_SUCCESS;
    const enum mg_line line = letter->kind == MG_LETTER_WATCH ? MG_LINE_WATCH : MG_LINE_SERVICE;
    MG_TRY(hold(fabric, &fabric->inboxes[line], letter, letter->from));
    fabric->home.wake(fabric->home.context, line);
    return MPI_SUCCESS;
}

/* Messages match the trays in order, but need not complete in it. */
static bool read_trays(mg_fabric *fabric)
{
    bool moved = false;
    for (mg_operation *tray; (tray = &fabric->operations.in[fabric->next_read])->stage == MG_DONE;
         moved = true) {
        const int status = deliver(fabric, &fabric->board->in[fabric->next_read]);
        if (status != MPI_SUCCESS)
            mg_fabric_fail(fabric, status);
        tray->stage = MG_UNUSED;
        fabric->next_read = (fabric->next_read + 1) % MG_TRAYS;
    }
    for (mg_operation *tray;
         (tray = &fabric->operations.in[fabric->next_posted])->stage == MG_UNUSED;) {
        const ssize_t result = fi_recv(
            fabric->endpoint.fid, &fabric->board->in[fabric->next_posted], sizeof(mg_letter),
            fabric->board_registration->descriptor, FI_ADDR_UNSPEC, &tray->context);
        if (result && result != -FI_EAGAIN)
            mg_fabric_fail(fabric, mg_fabric_check(result, "posting a receive"));
        if (result)
            break;
        tray->stage = MG_POSTED;
        fabric->next_posted = (fabric->next_posted + 1) % MG_TRAYS;
    }
    return moved;
}

bool mg_post_advance(mg_fabric *fabric)
{
    bool moved = read_trays(fabric);
    for (mg_contact *each = fabric->first_contact; each && fabric->letters_unsent;
         each = each->next)
        while (each->unsent > each->sending && each->sending < TRAYS_OF_A_CONTACT &&
               send_first(fabric, each))
            moved = true;
    return moved;
}
