/* The libfabric transport: opening and closing it, and its table of operations. */
#include "transport/fabric/fabric.h"

#include <rdma/fi_cm.h>
#include <stdlib.h>
#include <string.h>

#include "transport/fabric/chain.h"
#include "transport/fabric/channel.h"
#include "transport/fabric/contact.h"
#include "transport/fabric/feeds.h"
#include "transport/fabric/locality.h"
#include "transport/fabric/pair.h"
#include "transport/fabric/post.h"
#include "transport/fabric/progress.h"
#include "transport/fabric/runner.h"
#include "transport/fabric/sockets.h"
#include "transport/fabric/state.h"
#include "util/map.h"

enum { MOST_ADDRESS_BYTES = 128, FEWEST_SLOTS = 2 };

typedef struct card {
    uint64_t machine, nic;
    char provider[24];
    uint64_t address_bytes;
} card;

static int fabric_start(mg_net *net, const mg_net_home *home)
{
    mg_fabric *self = (mg_fabric *)net;
    self->home = *home;
    return mg_progress_start(self);
}

static void fabric_stop(mg_net *net)
{
    mg_fabric *self = (mg_fabric *)net;
    mg_progress_stop(self);
    mg_endpoint_close(&self->endpoint);
}

static void fabric_close(mg_net *net)
{
    mg_fabric *self = (mg_fabric *)net;
    fabric_stop(net);
    mg_channels_destroy(self);
    mg_chains_destroy(self);
    mg_contacts_destroy(self);
    for (int line = 0; line < MG_LINES; line++)
        mg_letters_destroy(&self->inboxes[line]);
    mg_feeds_close_memory(self);
    pthread_mutex_destroy(&self->setup_lock);
    pthread_mutex_destroy(&self->admission_lock);
    pthread_mutex_destroy(&self->feeds_lock);
    pthread_mutex_destroy(&self->issue_lock);
    pthread_mutex_destroy(&self->post_lock);
    free(self->backlog.demands);
    free(self->addresses);
    free(self);
}

static int reach(mg_fabric *self, int rank, bool direct, mg_contact **found)
{
    MG_TRY(mg_contact_find(self, rank, found));
    mg_contact *contact = *found;
    if (direct && contact->full)
        return mg_channel_refusal(contact);
    if (direct)
        return contact->channel ? MPI_SUCCESS : mg_channel_open(self, contact);
    pthread_mutex_lock(&self->admission_lock);
    const int status = mg_contact_admit(self, contact);
    pthread_mutex_unlock(&self->admission_lock);
    return status;
}

static int fabric_admit(mg_net *net, mg_step *step, bool direct)
{
    mg_contact *contact;
    if (step->peer == MG_ANY) {
        mg_channels_expect_strangers((mg_fabric *)net);
        return MPI_SUCCESS;
    }
    MG_TRY(reach((mg_fabric *)net, step->peer, direct, &contact));
    if (direct && !contact->channel->used)
        contact->channel->used = true;
    if (direct && step->role != MG_RECV && !contact->channel->has_sent)
        contact->channel->has_sent = true;
    step->channel = direct ? contact->channel->index : (uint16_t)contact->number;
    return MPI_SUCCESS;
}

static int fabric_connect(mg_net *net, int rank, bool *answered)
{
    mg_contact *contact;
    MG_TRY(reach((mg_fabric *)net, rank, true, &contact));
    *answered = contact->channel->ring.joined;
    return MPI_SUCCESS;
}

static void fabric_plan_direct(mg_net *net, const mg_step *step, bool captured)
{
    mg_fabric *self = (mg_fabric *)net;
    if (self->defers)
        mg_channels_plan(self, step, captured);
    mg_progress_rouse(self);
}

static int fabric_send(mg_net *net, enum mg_line line, int rank, const void *text, uint32_t bytes)
{
    mg_contact *contact;
    mg_letter letter = {.kind = line == MG_LINE_WATCH ? MG_LETTER_WATCH : MG_LETTER_MATCH};
    memcpy(letter.text, text, bytes);
    MG_TRY(mg_contact_find((mg_fabric *)net, rank, &contact));
    return mg_post_send((mg_fabric *)net, contact, &letter);
}

static bool fabric_receive(mg_net *net, enum mg_line line, int *rank, void *text, uint32_t bytes)
{
    mg_fabric *self = (mg_fabric *)net;
    mg_letter letter;
    while (mg_post_receive(self, line, &letter)) {
        if (letter.kind != MG_LETTER_CHANNEL) {
            *rank = letter.from;
            memcpy(text, letter.text, bytes);
            return true;
        }
        mg_channel_answer(self, self->contacts[letter.from], &letter.name, true);
    }
    return false;
}

static bool fabric_finish(mg_net *net)
{
    mg_fabric *self = (mg_fabric *)net;
    bool finished = self->news == self->news_told && !self->letters_unsent;
    for (const mg_contact *each = self->first_contact; each; each = each->next)
        finished &= !each->channel || each->channel->ring.joined || each->full;
    mg_feed *feed;
    pthread_mutex_lock(&self->feeds_lock);
    LIST_FOREACH (feed, &self->feeds, link)
        finished &= mg_feed_finish(self, feed);
    pthread_mutex_unlock(&self->feeds_lock);
    mg_progress_rouse(self);
    return finished;
}

static const mg_net_ops fabric_ops = {
    .start = fabric_start,
    .stop = fabric_stop,
    .close = fabric_close,
    .admit = fabric_admit,
    .connect = fabric_connect,
    .plan_direct = fabric_plan_direct,
    .open_pair = mg_far_pair_open,
    .join_pair = mg_far_pair_join,
    .plan_pair = mg_far_pair_plan,
    .finish_pair = mg_far_pair_finish,
    .close_pair = mg_far_pair_close,
    .send = fabric_send,
    .receive = fabric_receive,
    .announce = mg_state_announce,
    .find_lost = mg_state_find_lost,
    .is_broken = mg_state_is_broken,
    .check = mg_state_check,
    .finish = fabric_finish,
    .describe = mg_state_describe,
};

static int create(mg_device *device, const mg_settings *settings, const mg_terms *terms,
                  mg_net **net)
{
    mg_fabric *self = calloc(1, sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    *net = &self->net;
    self->net =
        (mg_net){.ops = &fabric_ops,
                 .channels = (uint32_t)mg_min((uint64_t)settings->max_peers, MG_MOST_FAR_CHANNELS)};
    self->device = device;
    self->terms = terms;
    self->max_peers = (int)mg_min((uint64_t)settings->max_peers, MG_MOST_FAR_PEERS);
    self->rumoured_rank = -1;
    pthread_mutex_init(&self->setup_lock, NULL);
    pthread_mutex_init(&self->admission_lock, NULL);
    pthread_mutex_init(&self->feeds_lock, NULL);
    pthread_mutex_init(&self->issue_lock, NULL);
    pthread_mutex_init(&self->post_lock, NULL);
    mg_post_init(self);
    mg_runner_init(self);
    self->contacts = (mg_contact * _Atomic *)calloc((size_t)terms->size, sizeof *self->contacts);
    self->channels = (mg_far_channel **)calloc(self->net.channels + 1, sizeof(mg_far_channel *));
    return self->contacts && self->channels ? MPI_SUCCESS : MG_NO_MEMORY();
}

static int open_own_side(mg_fabric *self, const mg_settings *settings, card *mine, char *address)
{
    mg_nic *nic;
    MG_TRY(mg_nic_open(settings, self->terms, &self->device->identity, &nic));
    self->defers = settings->transport == MG_TRANSPORT_DWQ ||
                   (settings->transport == MG_TRANSPORT_AUTO && nic->traits->doorbells);
    self->net.path = self->defers ? "dwq" : "proxy";
    self->net.gated = !nic->traits->whole;
    MG_TRY(mg_endpoint_open(&self->endpoint, nic));
    MG_TRY(mg_feeds_open_memory(self, settings));
    size_t bytes = MOST_ADDRESS_BYTES;
    MG_TRY(mg_fabric_check(fi_getname(&self->endpoint.fid->fid, address, &bytes),
                           "finding its own address"));
    mg_sockets_widen(nic, address);
    *mine = (card){self->terms->machine, mg_hash_text(nic->info->domain_attr->name), "", bytes};
    snprintf(mine->provider, sizeof mine->provider, "%s", nic->info->fabric_attr->prov_name);
    return MPI_SUCCESS;
}

/* The machine's ranks that are not in this queue may all have this NIC too. */
static int compare_cards(mg_fabric *self, const mg_settings *settings, const card *cards)
{
    const mg_terms *terms = self->terms;
    const card *mine = &cards[terms->rank];
    int sharers = (int)mg_max((uint64_t)mg_launched_ranks(), (uint64_t)terms->machine_size);
    for (const card *each = cards; each < cards + terms->size; each++) {
        if (strcmp(each->provider, cards->provider) != 0)
            return MG_FAIL(MPI_ERR_OTHER,
                           "ranks 0 and %d have libfabric's providers %s and %s; name one that all "
                           "have in MPIX_GPU_PROVIDER",
                           (int)(each - cards), cards->provider, each->provider);
        self->address_bytes = mg_max(self->address_bytes, each->address_bytes);
        sharers -= each->machine == mine->machine && each->nic != mine->nic;
    }
    mg_nic_share(self->endpoint.nic, sharers, settings);
    self->addresses = calloc((size_t)terms->size, mg_max(1, self->address_bytes));
    return self->addresses ? MPI_SUCCESS : MG_NO_MEMORY();
}

/* Now, so that `get_info` is right before the first message. */
static int try_deferring(mg_fabric *self)
{
    const mg_nic *nic = self->endpoint.nic;
    if (nic->slots < FEWEST_SLOTS)
        return nic->depth == UINT64_MAX
                   ? MG_FAIL(MPI_ERR_OTHER, "the provider does not tell how many trigger slots "
                                            "there are; set MPIX_GPU_SLOTS")
                   : MG_FAIL(MPI_ERR_OTHER,
                             "this process's share of the NIC's %d trigger slots is %d",
                             (int)nic->depth, (int)nic->slots);
    uint64_t rung = 0, *doorbell;
    mg_feed trial = {.kind = MG_FEED_CREDITS, .rung = &rung};
    const int status = mg_chain_open(self, &trial, &doorbell);
    mg_chain_close(self, &trial);
    return status;
}

int mg_fabric_open(mg_company *company, mg_device *device, const mg_settings *settings,
                   const mg_terms *terms, mg_net **net)
{
    card mine, *cards = calloc((size_t)terms->size, sizeof *cards);
    char address[MOST_ADDRESS_BYTES] = "";
    int status = cards ? create(device, settings, terms, net) : MG_NO_MEMORY();
    mg_fabric *self = (mg_fabric *)*net;
    if (status == MPI_SUCCESS)
        status = open_own_side(self, settings, &mine, address);
    status = mg_together_agree(company, status);
    if (status == MPI_SUCCESS)
        status = mg_together_gather(company, &mine, sizeof mine, cards);
    if (status == MPI_SUCCESS)
        status = mg_together_agree(company, compare_cards(self, settings, cards));
    free(cards);
    MG_TRY(status);
    if (self->defers && try_deferring(self) != MPI_SUCCESS)
        mg_fabric_hinder(self);
    return mg_together_gather(company, address, (int)self->address_bytes, self->addresses);
}
