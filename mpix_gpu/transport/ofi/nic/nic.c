/* Keeps the process's NICs, with their trigger slots and counters. */
#include "transport/ofi/nic/nic.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "transport/ofi/nic/cxi.h"
#include "util/thread.h"

enum {
    /* sockets has no limit, but stalls when some thousand operations are triggered together. */
    SOFTWARE_SLOTS = 256,
    /* A Slingshot NIC has 2,048 slots and 2,048 counters. Half of the counters are left to MPI. */
    HARDWARE_SLOTS = 2048,
    USABLE_COUNTERS = 1024,
    FIRST_KEY = 100, /* on cxi, regions with lower keys use the restricted protocol */
};

static pthread_mutex_t nics_lock = PTHREAD_MUTEX_INITIALIZER;
static SLIST_HEAD(, mg_nic) nics;

static bool is_same(const struct fi_info *one, const struct fi_info *other)
{
    return one->caps == other->caps &&
           !strcmp(one->fabric_attr->prov_name, other->fabric_attr->prov_name) &&
           !strcmp(one->domain_attr->name, other->domain_attr->name);
}

/* If the job reserves fewer slots than cxi needs for itself, cxi's answer wraps around. */
static uint64_t query_depth(const mg_nic *nic)
{
    mg_cxi_domain_ops *ops;
    size_t depth;
    if (!nic->traits->doorbells)
        return nic->traits->deferred_work ? SOFTWARE_SLOTS : 0;
    if (fi_open_ops(&nic->domain->fid, MG_CXI_DEPTH_OPS, 0, (void **)&ops, NULL) ||
        ops->get_depth(&nic->domain->fid, &depth))
        return UINT64_MAX;
    return depth <= HARDWARE_SLOTS ? depth : 0;
}

/* Otherwise each of the proxy's writes asks the GPU's driver about its source. */
static void use_descriptors(const mg_nic *nic)
{
    mg_cxi_domain_ops *ops;
    if (!fi_open_ops(&nic->domain->fid, MG_CXI_DESCRIPTOR_OPS, 0, (void **)&ops, NULL))
        ops->use_descriptors(&nic->domain->fid, true);
}

static void close_counters(const mg_counter *first)
{
    for (const mg_counter *each = first; each; each = SLIST_NEXT(each, link))
        fi_close(&each->fid->fid);
}

/* A cxi domain has a named semaphore, which would outlast the process. The lock stays taken, so
 * this acts once. */
static void close_at_exit(void)
{
    if (mg_is_forked_child() || pthread_mutex_trylock(&nics_lock))
        return;
    for (mg_nic *each = SLIST_FIRST(&nics); each; each = SLIST_NEXT(each, link)) {
        if (!each->traits->doorbells || each->endpoints)
            continue;
        close_counters(SLIST_FIRST(&each->free_counters));
        close_counters(SLIST_FIRST(&each->retired));
        fi_close(&each->domain->fid);
    }
}

static int create(const mg_traits *traits, struct fi_info *info, mg_nic **nic)
{
    mg_nic *self = malloc(sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    *self = (mg_nic){traits,
                     info,
                     .slots = UINT64_MAX,
                     .max_counters = UINT64_MAX,
                     .last_key = FIRST_KEY,
                     .lock = PTHREAD_MUTEX_INITIALIZER};
    int status = mg_fi_check(mg_libfabric.fabric(info->fabric_attr, &self->fabric, NULL),
                             "opening the fabric");
    MG_THEN(status,
            mg_fi_check(fi_domain(self->fabric, info, &self->domain, NULL), "opening the NIC"));
    if (status != MPI_SUCCESS) {
        if (self->fabric)
            fi_close(&self->fabric->fid);
        free(self);
        return status;
    }
    self->depth = query_depth(self);
    if (traits->doorbells) {
        use_descriptors(self);
        atexit(close_at_exit);
    }
    SLIST_INSERT_HEAD(&nics, self, link);
    *nic = self;
    return MPI_SUCCESS;
}

static int find_or_create(const mg_settings *settings, const mg_config *config,
                          const mg_identity *device, mg_nic **nic)
{
    const mg_traits *traits;
    struct fi_info *info;
    MG_TRY(mg_libfabric_load(settings->libfabric));
    MG_TRY(mg_provider_choose(settings, config, device, &traits, &info));
    SLIST_FOREACH (*nic, &nics, link)
        if (is_same((*nic)->info, info))
            break;
    const int status = *nic ? MPI_SUCCESS : create(traits, info, nic);
    if (!*nic || (*nic)->info != info)
        mg_libfabric.freeinfo(info);
    return status;
}

int mg_nic_open(const mg_settings *settings, const mg_config *config, const mg_identity *device,
                mg_nic **nic)
{
    pthread_mutex_lock(&nics_lock);
    const int status = find_or_create(settings, config, device, nic);
    pthread_mutex_unlock(&nics_lock);
    return status;
}

void mg_nic_share(mg_nic *nic, int sharers, const mg_settings *settings)
{
    const uint64_t divisor = nic->traits->doorbells ? (uint64_t)sharers : 1;
    const uint64_t wanted = (uint64_t)settings->slots;
    /* If the provider does not tell its depth, there are no slots unless the user sets some. */
    const uint64_t share = nic->depth == UINT64_MAX ? wanted
                           : wanted                 ? mg_min(wanted, nic->depth / divisor)
                                                    : nic->depth / divisor;
    pthread_mutex_lock(&nic->lock);
    nic->slots = mg_min(nic->slots, share);
    nic->max_counters = mg_min(nic->max_counters, USABLE_COUNTERS / divisor);
    pthread_mutex_unlock(&nic->lock);
}

static bool take_within(_Atomic uint64_t *used, uint64_t count, uint64_t limit)
{
    for (uint64_t seen = *used; seen + count <= limit;)
        if (atomic_compare_exchange_weak(used, &seen, seen + count))
            return true;
    return false;
}

bool mg_slots_take(mg_nic *nic, uint32_t count, bool speculative)
{
    if (speculative && !take_within(&nic->slots_speculative, count, nic->slots / 2))
        return false;
    if (take_within(&nic->slots_used, count, nic->slots))
        return true;
    if (speculative)
        nic->slots_speculative -= count;
    return false;
}

void mg_slots_give(mg_nic *nic, uint32_t count, bool speculative)
{
    nic->slots_used -= count;
    if (speculative)
        nic->slots_speculative -= count;
}

static int open_counter(mg_nic *nic, mg_counter **counter)
{
    struct fi_cntr_attr attributes = {.events = FI_CNTR_EVENTS_COMP, .wait_obj = FI_WAIT_NONE};
    mg_counter *self = calloc(1, sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    const int status =
        mg_fi_check(fi_cntr_open(nic->domain, &attributes, &self->fid, self), "opening a counter");
    if (status != MPI_SUCCESS) {
        free(self);
        return status;
    }
    mg_cxi_counter_ops *ops;
    size_t bytes;
    if (!nic->traits->doorbells ||
        fi_open_ops(&self->fid->fid, MG_CXI_COUNTER_OPS, 0, (void **)&ops, NULL) ||
        ops->get_doorbell(&self->fid->fid, &self->doorbell, &bytes))
        self->doorbell = NULL;
    *counter = self;
    return MPI_SUCCESS;
}

int mg_counter_take(mg_nic *nic, mg_counter **counter)
{
    pthread_mutex_lock(&nic->lock);
    *counter = SLIST_FIRST(&nic->free_counters);
    if (*counter)
        SLIST_REMOVE_HEAD(&nic->free_counters, link);
    pthread_mutex_unlock(&nic->lock);
    nic->counters_taken += *counter != NULL;
    if (*counter)
        return MPI_SUCCESS;
    if (!take_within(&nic->counters, 1, nic->max_counters))
        return MG_FAIL(MPI_ERR_NO_MEM, "this process's %" PRIu64 " counters are in use",
                       (uint64_t)nic->max_counters);
    const int status = open_counter(nic, counter);
    if (status != MPI_SUCCESS)
        nic->counters--;
    nic->counters_taken += status == MPI_SUCCESS;
    return status;
}

static void put_back(mg_nic *nic, mg_counter *counter, bool retires)
{
    counter->count_rung = NULL;
    nic->counters_taken -= !retires;
    pthread_mutex_lock(&nic->lock);
    SLIST_INSERT_HEAD(retires ? &nic->retired : &nic->free_counters, counter, link);
    pthread_mutex_unlock(&nic->lock);
}

void mg_counter_give(mg_nic *nic, mg_counter *counter, uint64_t increase, uint64_t rung)
{
    if (!counter)
        return;
    counter->base += increase + rung;
    counter->rung += rung;
    /* Wrap-around is undocumented. */
    put_back(nic, counter, counter->base > nic->traits->counter_max / 4);
}

void mg_counter_retire(mg_nic *nic, mg_counter *counter)
{
    if (counter)
        put_back(nic, counter, true);
}
