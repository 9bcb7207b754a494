/* Asks libfabric for a suitable provider, and picks a NIC among its domains. */
#include "transport/ofi/nic/provider.h"

#include <stdlib.h>
#include <string.h>

#include "mpix_gpu.h"
#include "transport/ofi/nic/cxi.h"
#include "transport/ofi/nic/locality.h"
#include "util/log.h"

enum { SIGNAL_BYTES = 4 };

/* The best comes first. `net` is libfabric 1.17's new tcp. The last row matches any provider. */
static const mg_traits providers[] = {
    {"cxi", .deferred_work = true, .doorbells = true, .whole_words = true, .gpu_direct = true,
     .counter_max = MG_CXI_COUNTER_MAX},
    {"efa", .gpu_direct = true, .needs_flush = true, .may_copy = true},
    {"verbs", .gpu_direct = true, .needs_flush = true},
    {"net", .over_ip = true},
    {"tcp", .over_ip = true},
    {"sockets", .deferred_work = true, .over_ip = true, .counter_max = INT32_MAX},
    {"shm", .knows_all_peers = true},
    {NULL, .needs_flush = true},
};

/* Under an API before 1.18, efa does not use the adapter's RDMA. */
static uint32_t choose_version(const mg_traits *traits)
{
    return traits->may_copy && mg_libfabric.version >= FI_VERSION(1, 18) ? FI_VERSION(1, 18)
                                                                         : FI_VERSION(1, 15);
}

static struct fi_info *get_info(const mg_traits *traits, const char *name, bool hmem)
{
    struct fi_info *hints = mg_libfabric.dupinfo(NULL), *found = NULL;
    if (!hints)
        return NULL;
    hints->caps = FI_MSG | FI_RMA | (traits->deferred_work ? FI_ATOMIC | FI_TRIGGER : 0) |
                  (traits->doorbells ? FI_RMA_EVENT : 0) | (hmem ? FI_HMEM : 0);
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->ep_attr->max_msg_size = MG_PART_BYTES;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    hints->domain_attr->threading = FI_THREAD_SAFE;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->cq_data_size = traits->deferred_work ? 0 : SIGNAL_BYTES;
    hints->domain_attr->mr_mode =
        FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_ENDPOINT | FI_MR_HMEM;
    /* With keys of its own choice, cxi may use its restricted protocol, which does not promise that
     * a write lands only once. */
    if (!traits->doorbells)
        hints->domain_attr->mr_mode |= FI_MR_PROV_KEY;
    hints->fabric_attr->prov_name = name ? strdup(name) : NULL;
    if (mg_libfabric.getinfo(choose_version(traits), NULL, NULL, 0, hints, &found))
        found = NULL;
    mg_libfabric.freeinfo(hints);
    return found;
}

static bool is_named(const char *name, const char *text)
{
    return strcspn(text, ";") == strlen(name) && !strncmp(name, text, strlen(name));
}

static int find_provider(const mg_settings *settings, bool has_gpu, const mg_traits **traits,
                         struct fi_info **all)
{
    const bool dwq = settings->transport == MG_TRANSPORT_DWQ;
    const char *wanted = *settings->provider ? settings->provider : NULL;
    for (const mg_traits *each = providers;; each++) {
        const bool last = !each->name || (wanted && is_named(each->name, wanted));
        const bool hmem =
            settings->hmem == MG_ON || (settings->hmem == MG_AUTO && has_gpu && each->gpu_direct);
        if ((last || (!wanted && !each->knows_all_peers)) && (each->deferred_work || !dwq)) {
            const char *name = wanted ? wanted : each->name;
            *all = hmem ? get_info(each, name, true) : NULL;
            *all = *all ? *all : get_info(each, name, false);
        }
        *traits = each;
        if (*all)
            return MPI_SUCCESS;
        if (last)
            break;
    }
    const char *filter = getenv("FI_PROVIDER");
    return MG_FAIL(
        MPI_ERR_UNSUPPORTED_OPERATION, "libfabric has no provider%s%.64s with %s%s%.64s",
        wanted ? " named " : "", wanted ? wanted : "",
        dwq ? "deferred work, which MPIX_GPU_TRANSPORT=dwq needs: only cxi and sockets have it"
            : "reliable messages and remote writes",
        filter ? "; FI_PROVIDER is " : "", filter ? filter : "");
}

static bool is_loopback(const struct fi_info *info)
{
    return !strcmp(info->domain_attr->name, "lo");
}

/* IPv4 is preferred, because an IPv6 address may be link-local. */
static int score(const struct fi_info *info, const mg_config *config)
{
    return 2 * (is_loopback(info) == config->loopback) + (info->addr_format != FI_SOCKADDR_IN6);
}

/* verbs may list each adapter again for XRC, which cannot connect to the usual kind. */
static bool is_xrc(const struct fi_info *info)
{
    const char *suffix = strrchr(info->domain_attr->name, '-');
    return suffix && !strcmp(suffix, "-xrc");
}

/* Lists the best fi_info of each domain of the first provider, and returns their number. */
static int list_nics(struct fi_info *all, const mg_config *config, struct fi_info *nics[])
{
    int count = 0;
    for (struct fi_info *each = all; each && count < MG_MAX_NICS; each = each->next) {
        if (strcmp(each->fabric_attr->prov_name, all->fabric_attr->prov_name) != 0 ||
            (is_xrc(each) && !is_xrc(all)))
            continue;
        int at = 0;
        while (at < count && strcmp(nics[at]->domain_attr->name, each->domain_attr->name) != 0)
            at++;
        if (at == count || score(each, config) > score(nics[at], config))
            nics[at] = each;
        count += at == count;
    }
    return count;
}

static int find_named(const char *list, int local_index, int count, struct fi_info *nics[],
                      int *chosen)
{
    int names = 1;
    for (const char *at = list; *at; at++)
        names += *at == ',';
    for (local_index %= names; local_index > 0; local_index--)
        list += strcspn(list, ",") + 1;
    list += strspn(list, " ");
    int length = (int)strcspn(list, ",");
    while (length && list[length - 1] == ' ')
        length--;
    mg_message_set("MPIX_GPU_NIC names \"%.*s\", but the NICs are:", length < 64 ? length : 64,
                   list);
    for (*chosen = 0; *chosen < count; ++*chosen) {
        const char *name = nics[*chosen]->domain_attr->name;
        if (strlen(name) == (size_t)length && !strncmp(name, list, (size_t)length))
            return MPI_SUCCESS;
        mg_message_set("%s %s", mg_message(), name);
    }
    return MPI_ERR_ARG;
}

static int find_routable(const mg_config *config, int count, struct fi_info *nics[], int *chosen)
{
    for (int i = 1; i < count; i++)
        *chosen = score(nics[i], config) > score(nics[*chosen], config) ? i : *chosen;
    if (!config->loopback && is_loopback(nics[*chosen]))
        return MG_FAIL(MPI_ERR_OTHER,
                       "the ranks are on different nodes, but only the loopback interface is up");
    return MPI_SUCCESS;
}

static uint64_t speed_of(const struct fi_info *info)
{
    const struct fi_link_attr *link = info->nic ? info->nic->link_attr : NULL;
    return link && link->state != FI_LINK_DOWN ? link->speed : 0;
}

/* A node may have adapters for storage or Ethernet too. This keeps the fastest, and of those the
 * ones on the fabric that has the most. Returns their number. */
static int keep_main_fabric(int count, struct fi_info *nics[])
{
    const struct fi_info *best = nics[0];
    int most = 0, kept = 0;
    for (int i = 0; i < count; i++) {
        int alike = 0;
        for (int k = 0; k < count; k++)
            alike += speed_of(nics[k]) == speed_of(nics[i]) &&
                     !strcmp(nics[k]->fabric_attr->name, nics[i]->fabric_attr->name);
        if (speed_of(nics[i]) > speed_of(best) ||
            (speed_of(nics[i]) == speed_of(best) && alike > most)) {
            best = nics[i];
            most = alike;
        }
    }
    for (int i = 0; i < count; i++)
        if (speed_of(nics[i]) == speed_of(best) &&
            !strcmp(nics[i]->fabric_attr->name, best->fabric_attr->name))
            nics[kept++] = nics[i];
    return kept;
}

static int find_nearest(const mg_identity *device, int local_index, int count,
                        struct fi_info *nics[])
{
    char bus_ids[MG_MAX_NICS][MG_PCI_BYTES] = {""};
    count = keep_main_fabric(count, nics);
    for (int i = 0; i < count; i++) {
        const struct fi_bus_attr *bus = nics[i]->nic ? nics[i]->nic->bus_attr : NULL;
        if (bus && bus->bus_type == FI_BUS_PCI)
            snprintf(bus_ids[i], sizeof bus_ids[i], "%04x:%02x:%02x.%x", bus->attr.pci.domain_id,
                     bus->attr.pci.bus_id, bus->attr.pci.device_id, bus->attr.pci.function_id);
        else
            mg_adapter_bus_id("/sys/class/infiniband", nics[i]->domain_attr->name, bus_ids[i]);
    }
    return mg_nearest_nic(device->pci, count, (const char(*)[MG_PCI_BYTES])bus_ids, local_index);
}

static void warn_of_ip(const struct fi_info *info)
{
    const char *filter = getenv("FI_PROVIDER");
    MG_WARN_ONCE(
        "messages between nodes go over IP, on %s, since libfabric offers no cxi, efa or "
        "verbs%s%.64s. Load the site's libfabric, or set MPIX_GPU_PROVIDER=tcp if there is "
        "no faster network",
        info->domain_attr->name, filter ? " under FI_PROVIDER=" : "", filter ? filter : "");
}

int mg_provider_choose(const mg_settings *settings, const mg_config *config,
                       const mg_identity *device, const mg_traits **traits, struct fi_info **info)
{
    struct fi_info *all = NULL, *nics[MG_MAX_NICS] = {NULL};
    MG_TRY(find_provider(settings, device->kind != MPIX_GPU_STREAM_HOST, traits, &all));
    const int count = list_nics(all, config, nics);
    int chosen = 0, status = MPI_SUCCESS;
    if (*settings->nic)
        status = find_named(settings->nic, config->machine_index, count, nics, &chosen);
    else if ((*traits)->over_ip)
        status = find_routable(config, count, nics, &chosen);
    else
        chosen = find_nearest(device, config->machine_index, count, nics);
    if (status == MPI_SUCCESS && (*traits)->over_ip && !*settings->provider && !config->loopback &&
        config->rank == 0)
        warn_of_ip(nics[chosen]);
    *info = status == MPI_SUCCESS ? mg_libfabric.dupinfo(nics[chosen]) : NULL;
    mg_libfabric.freeinfo(all);
    return status == MPI_SUCCESS && !*info ? MG_NO_MEMORY() : status;
}
