/* A NIC as the whole process uses it: its domain, and its share of the trigger slots and counters.
 * It is never closed. A doorbell that a GPU has mapped cannot be unmapped while any kernel waits,
 * so counters are used again instead. All of this is for any thread. */
#ifndef MG_TRANSPORT_OFI_NIC_NIC_H
#define MG_TRANSPORT_OFI_NIC_NIC_H

#include <pthread.h>
#include <rdma/fi_domain.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "transport/ofi/nic/provider.h"

typedef struct mg_counter {
    struct fid_cntr *fid;
    uint64_t base;           /* its value when it was taken; it is never set back */
    void *doorbell;          /* may be null */
    const uint64_t *follows; /* the count of a stream that rings that */
    uint64_t origin;         /* of that count */
    SLIST_ENTRY(mg_counter) link;
} mg_counter;

typedef struct mg_nic {
    const mg_traits *traits;
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    uint64_t depth; /* of slots, for all that share the NIC */

    _Atomic uint64_t slots, slots_used, slots_guessed;
    _Atomic uint64_t most_counters, counters; /* the latter are open */
    _Atomic uint64_t last_key;

    pthread_mutex_t lock;
    SLIST_HEAD(, mg_counter) spare, worn;
    SLIST_ENTRY(mg_nic) link;
} mg_nic;

int mg_nic_open(const mg_settings *settings, const mg_config *config, const mg_identity *device,
                mg_nic **nic);
/* So many processes use it. The share never grows again, since they may have taken the rest. */
void mg_nic_share(mg_nic *nic, int sharers, const mg_settings *settings);

/* The bits of a signal. With only 32, a ring's entry cannot hold the largest eager message. */
static inline uint64_t mg_nic_signal_mask(const mg_nic *nic)
{
    return !nic->traits->defers && nic->info->domain_attr->cq_data_size >= sizeof(uint64_t)
               ? UINT64_MAX
               : UINT32_MAX;
}

/* Entries that are `guessed` may never fire, and get at most half of the slots. */
bool mg_slots_take(mg_nic *nic, uint32_t count, bool guessed);
void mg_slots_give(mg_nic *nic, uint32_t count, bool guessed);

int mg_counter_take(mg_nic *nic, mg_counter **counter);

static inline uint64_t mg_counter_followed(const mg_counter *self)
{
    return self->follows ? __atomic_load_n(self->follows, __ATOMIC_ACQUIRE) - self->origin : 0;
}

/* It has risen by so much beside what it follows, and no entry refers to it any more. Does nothing
 * to null. */
void mg_counter_give(mg_nic *nic, mg_counter *counter, uint64_t rise);

#endif
