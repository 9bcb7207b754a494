#include "transport/ofi/status.h"

#include <inttypes.h>

#include "mpix_gpu.h"
#include "transport/ofi/channel.h"
#include "transport/ofi/peer.h"
#include "transport/ofi/progress.h"
#include "util/log.h"

/* Keeps the thread's message, unless there is one already. Returns whether it has. */
static bool keep_first(mg_ofi *ofi, char cause[MG_MESSAGE_BYTES])
{
    pthread_mutex_lock(&ofi->ctrl_lock);
    const bool first = !*cause;
    if (first)
        snprintf(cause, MG_MESSAGE_BYTES, "%s", mg_message());
    pthread_mutex_unlock(&ofi->ctrl_lock);
    return first;
}

void mg_ofi_fail(mg_ofi *ofi, int error_class)
{
    if (keep_first(ofi, ofi->failure))
        ofi->failure_class = error_class;
}

void mg_ofi_network_error(mg_ofi *ofi, const mg_ofi_peer *peer, const char *cause)
{
    const unsigned state = peer ? peer->state : ofi->state;
    if (state & MG_LEAVING)
        return;
    if (peer)
        mg_message_set(
            "the network has failed between this rank and rank %d, whose process may have died: %s",
            peer->rank, cause);
    else
        mg_message_set("the network has failed: %s", cause);
    mg_ofi_fail(ofi, MPI_ERR_OTHER);
    mg_ofi_announce(&ofi->net, MG_BROKEN);
}

void mg_ofi_need_proxy(mg_ofi *ofi)
{
    if (keep_first(ofi, ofi->proxy_cause)) {
        ofi->needs_proxy = true;
        mg_log(ofi->endpoint.nic->traits->doorbells && ofi->config->machine_index == 0
                   ? MG_LOG_WARN
                   : MG_LOG_INFO,
               "messages between nodes need a host thread: %s", mg_message());
    }
}

void mg_ofi_announce(mg_net *net, enum mg_peer_state state)
{
    mg_ofi *ofi = (mg_ofi *)net;
    if (atomic_fetch_or(&ofi->state, state) & state)
        return;
    mg_ofi_broadcast_state(ofi, ofi->config->rank, state);
    ofi->news++;
    mg_progress_wake(ofi);
}

int mg_ofi_find_lost(mg_net *net, int rank)
{
    const mg_ofi *ofi = (mg_ofi *)net;
    for (const mg_ofi_peer *each = ofi->first_peer; each; each = each->next)
        if ((rank == MG_ANY || rank == each->rank) && each->state & ~(unsigned)MG_BROKEN)
            return each->rank;
    return rank == MG_ANY ? ofi->broadcast_rank : -1;
}

bool mg_ofi_is_broken(mg_net *net)
{
    return ((mg_ofi *)net)->broadcast_state & MG_BROKEN;
}

int mg_ofi_check(mg_net *net)
{
    mg_ofi *ofi = (mg_ofi *)net;
    MG_TRY(mg_channels_check(ofi));
    const int error_class = ofi->failure_class;
    return error_class ? MG_FAIL(error_class, "%s", ofi->failure) : MPI_SUCCESS;
}

/* Null if nothing does. */
static const char *what_needs_a_cpu(const mg_ofi *ofi, int rank)
{
    const mg_ofi_peer *peer = ofi->peers[rank];
    if (!ofi->defers)
        return "a host thread runs the proxy path";
    if (ofi->needs_proxy)
        return ofi->proxy_cause;
    if (peer && peer->channel && peer->channel->replayed)
        return "a graph holds direct sends to this peer";
    return ofi->device->identity.kind == MPIX_GPU_STREAM_HOST ? "the stream is a host thread"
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

void mg_ofi_describe(mg_net *net, int rank, MPI_Info info)
{
    const mg_ofi *ofi = (mg_ofi *)net;
    const mg_nic *nic = ofi->endpoint.nic;
    if (rank != MG_ANY) {
        const char *cause = what_needs_a_cpu(ofi, rank);
        set_text(info, "cpu_free", cause ? "false" : "true");
        if (cause)
            set_text(info, "cpu_cause", cause);
    }
    set_text(info, "provider", nic->info->fabric_attr->prov_name);
    set_text(info, "nic", nic->info->domain_attr->name);
    set_text(info, "hmem", ofi->hmem ? "true" : "false");
    if (!ofi->hmem)
        set_text(info, "hmem_cause", ofi->staging_cause);
    set_number(info, "slots", ofi->defers ? nic->slots : 0);
    set_number(info, "slots_used", nic->slots_used);
    set_text(info, "doorbells", ofi->defers && !ofi->needs_proxy ? "true" : "false");
    set_number(info, "counters", nic->counters);
    set_number(info, "registrations", ofi->endpoint.registered);
    set_number(info, "network_memory", ofi->endpoint.registered_bytes);
    set_number(info, "network_peers", (uint64_t)ofi->admitted);
    set_number(info, "entries_deferred", ofi->entries_queued);
    set_number(info, "entries_run", ofi->entries_run);
}
