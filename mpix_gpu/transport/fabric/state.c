#include "transport/fabric/state.h"

#include <inttypes.h>

#include "mpix_gpu.h"
#include "transport/fabric/channel.h"
#include "transport/fabric/contact.h"
#include "transport/fabric/progress.h"
#include "util/log.h"

/* Keeps the thread's message, unless there is one already. Returns whether it has. */
static bool keep_first(mg_fabric *fabric, char cause[MG_MESSAGE_BYTES])
{
    pthread_mutex_lock(&fabric->post_lock);
    const bool first = !*cause;
    if (first)
        snprintf(cause, MG_MESSAGE_BYTES, "%s", mg_message());
    pthread_mutex_unlock(&fabric->post_lock);
    return first;
}

void mg_fabric_fail(mg_fabric *fabric, int error_class)
{
    if (keep_first(fabric, fabric->failure))
        fabric->failure_class = error_class;
}

void mg_fabric_lose(mg_fabric *fabric, const mg_contact *contact, const char *cause)
{
    const unsigned standing = contact ? contact->standing : fabric->standing;
    if (standing & MG_LEAVING)
        return;
    if (contact)
        mg_message_set(
            "the network has failed between this rank and rank %d, whose process may have died: %s",
            contact->rank, cause);
    else
        mg_message_set("the network has failed: %s", cause);
    mg_fabric_fail(fabric, MPI_ERR_OTHER);
    mg_state_announce(&fabric->net, MG_BROKEN);
}

void mg_fabric_hinder(mg_fabric *fabric)
{
    if (keep_first(fabric, fabric->hindrance)) {
        fabric->hindered = true;
        mg_log(fabric->endpoint.nic->traits->doorbells && fabric->terms->machine_index == 0
                   ? MG_LOG_WARN
                   : MG_LOG_INFO,
               "messages between nodes need a host thread: %s", mg_message());
    }
}

void mg_state_announce(mg_net *net, enum mg_standing standing)
{
    mg_fabric *fabric = (mg_fabric *)net;
    if (atomic_fetch_or(&fabric->standing, standing) & standing)
        return;
    mg_contacts_spread(fabric, fabric->terms->rank, standing);
    fabric->news++;
    mg_progress_rouse(fabric);
}

int mg_state_find_lost(mg_net *net, int rank)
{
    const mg_fabric *fabric = (mg_fabric *)net;
    for (const mg_contact *each = fabric->first_contact; each; each = each->next)
        if ((rank == MG_ANY || rank == each->rank) && each->standing & ~(unsigned)MG_BROKEN)
            return each->rank;
    return rank == MG_ANY ? fabric->rumoured_rank : -1;
}

bool mg_state_is_broken(mg_net *net)
{
    return ((mg_fabric *)net)->rumour & MG_BROKEN;
}

int mg_state_check(mg_net *net)
{
    mg_fabric *fabric = (mg_fabric *)net;
    MG_TRY(mg_channels_check(fabric));
    const int error_class = fabric->failure_class;
    return error_class ? MG_FAIL(error_class, "%s", fabric->failure) : MPI_SUCCESS;
}

/* Null if nothing does. */
static const char *what_needs_a_cpu(const mg_fabric *fabric, int rank)
{
    const mg_contact *contact = fabric->contacts[rank];
    if (!fabric->defers)
        return "a host thread runs the proxy path";
    if (fabric->hindered)
        return fabric->hindrance;
    if (contact && contact->channel && contact->channel->replayed)
        return "a graph holds direct sends to this peer";
    return fabric->device->identity.kind == MPIX_GPU_STREAM_HOST ? "the stream is a host thread"
                                                                 : NULL;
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

void mg_state_describe(mg_net *net, int rank, MPI_Info info)
{
    const mg_fabric *fabric = (mg_fabric *)net;
    const mg_nic *nic = fabric->endpoint.nic;
    if (rank != MG_ANY) {
        const char *cause = what_needs_a_cpu(fabric, rank);
        set_text(info, "cpu_free", cause ? "false" : "true");
        if (cause)
            set_text(info, "cpu_cause", cause);
    }
    set_text(info, "provider", nic->info->fabric_attr->prov_name);
    set_text(info, "nic", nic->info->domain_attr->name);
    set_text(info, "hmem", fabric->hmem ? "true" : "false");
    if (!fabric->hmem)
        set_text(info, "hmem_cause", fabric->staging_cause);
    set_number(info, "slots", fabric->defers ? nic->slots : 0);
    set_number(info, "slots_used", nic->slots_used);
    set_text(info, "doorbells", fabric->defers && !fabric->hindered ? "true" : "false");
    set_number(info, "counters", nic->counters);
    set_number(info, "registrations", fabric->endpoint.registered);
    set_number(info, "network_memory", fabric->endpoint.registered_bytes);
    set_number(info, "network_peers", (uint64_t)fabric->admitted);
    set_number(info, "entries_deferred", fabric->entries_queued);
    set_number(info, "entries_run", fabric->entries_run);
}
