#include "transport/fabric/contact.h"

#include <stdlib.h>

#include "transport/fabric/post.h"
#include "transport/fabric/progress.h"
#include "util/pause.h"

/* Only a letter that fails shows that a silent peer is dead. */
#define HEARTBEAT_NS MG_NS_PER_SECOND

static int create(mg_fabric *fabric, int rank)
{
    mg_contact *self = calloc(1, sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    if (fi_av_insert(fabric->endpoint.addresses, mg_fabric_address(fabric, rank), 1, &self->address,
                     0, NULL) != 1) {
        free(self);
        return MG_FAIL(MPI_ERR_OTHER, "libfabric refuses the address of rank %d", rank);
    }
    self->rank = rank;
    self->number = -1;
    self->next = fabric->first_contact;
    STAILQ_INIT(&self->held);
    fabric->first_contact = fabric->contacts[rank] = self;
    fabric->news++;
    return MPI_SUCCESS;
}

int mg_contact_find(mg_fabric *fabric, int rank, mg_contact **contact)
{
    int status = MPI_SUCCESS;
    if (!fabric->contacts[rank]) {
        pthread_mutex_lock(&fabric->post_lock);
        status = fabric->contacts[rank] ? MPI_SUCCESS : create(fabric, rank);
        pthread_mutex_unlock(&fabric->post_lock);
    }
    *contact = fabric->contacts[rank];
    return status;
}

void mg_contacts_destroy(mg_fabric *fabric)
{
    for (mg_contact *each = fabric->first_contact, *next; each; each = next) {
        next = each->next;
        mg_letters_destroy(&each->held);
        free(each);
    }
    free((void *)fabric->contacts);
}

/* After either of the two words has been set, so one of their writers sees both. */
static void tell_stream(mg_fabric *fabric, const mg_contact *contact)
{
    if (contact->standing & MG_FAILED && contact->number >= 0)
        __atomic_store_n(&fabric->board->news.failures[contact->number], 1, __ATOMIC_RELEASE);
}

void mg_contact_hear(mg_fabric *fabric, mg_contact *contact, unsigned standing)
{
    contact->standing |= standing;
    tell_stream(fabric, contact);
}

int mg_contact_admit(mg_fabric *fabric, mg_contact *contact)
{
    if (contact->number >= 0)
        return MPI_SUCCESS;
    if (fabric->admitted == fabric->max_peers)
        return MG_FAIL(MPI_ERR_NO_MEM,
                       "rank %d would be one more than the %d peers that this queue may reach "
                       "through the network; raise "
                       "the info key max_peers, or MPIX_GPU_MAX_PEERS",
                       contact->rank, fabric->max_peers);
    contact->number = fabric->admitted++;
    fabric->news++;
    mg_progress_rouse(fabric);
    tell_stream(fabric, contact);
    return MPI_SUCCESS;
}

void mg_contacts_spread(mg_fabric *fabric, int rank, unsigned standing)
{
    standing &= ~(unsigned)MG_LEAVING;
    if (!(standing & ~fabric->rumour))
        return;
    int nobody = -1;
    atomic_compare_exchange_strong(&fabric->rumoured_rank, &nobody, rank);
    fabric->rumour |= standing;
    fabric->news++;
}

static int send_news(mg_fabric *fabric, mg_contact *contact, enum mg_letter_kind kind, int rank,
                     unsigned standing)
{
    const mg_letter letter = {.kind = kind, .news = {rank, standing}};
    return mg_post_send(fabric, contact, &letter);
}

/* Along a binary tree of all ranks, so that a rank needs three more contacts at most. */
static int pass_rumour_on(mg_fabric *fabric)
{
    const unsigned rumour = fabric->rumour;
    const int64_t rank = fabric->terms->rank,
                  kin[] = {rank ? (rank - 1) / 2 : -1, 2 * rank + 1, 2 * rank + 2};
    for (size_t i = 0; rumour != fabric->rumour_told && i < sizeof kin / sizeof *kin; i++) {
        mg_contact *contact;
        if (kin[i] < 0 || kin[i] >= fabric->terms->size)
            continue;
        MG_TRY(mg_contact_find(fabric, (int)kin[i], &contact));
        MG_TRY(send_news(fabric, contact, MG_LETTER_RUMOUR, fabric->rumoured_rank, rumour));
    }
    fabric->rumour_told = rumour;
    return MPI_SUCCESS;
}

static int tell(mg_fabric *fabric, uint64_t now)
{
    const unsigned standing = fabric->standing;
    MG_TRY(pass_rumour_on(fabric));
    for (mg_contact *each = fabric->first_contact; each; each = each->next) {
        const bool beats = each->number >= 0 && !(each->standing & MG_LEAVING) && !each->unsent &&
                           (!each->told_at || now - each->told_at >= HEARTBEAT_NS);
        if (each->told == standing && !beats)
            continue;
        MG_TRY(send_news(fabric, each, MG_LETTER_STANDING, fabric->terms->rank, standing));
        each->told = standing;
        each->told_at = now;
    }
    return MPI_SUCCESS;
}

void mg_contacts_tell(mg_fabric *fabric, uint64_t now)
{
    const uint32_t news = fabric->news;
    if (news == fabric->news_told && now - fabric->told_at < HEARTBEAT_NS)
        return;
    const int status = tell(fabric, now);
    if (status != MPI_SUCCESS)
        mg_fabric_fail(fabric, status);
    fabric->told_at = now;
    fabric->news_told = news;
}
