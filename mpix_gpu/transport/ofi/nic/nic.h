/* Opens a NIC's domain for the whole process, and shares out its trigger slots and counters.
 * A GPU cannot unmap a doorbell while any kernel waits, so the NIC stays open until the process
 * ends, and its counters are reused. Any thread may call these functions. */
#pragma once

#include <pthread.h>
#include <rdma/fi_domain.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "transport/ofi/nic/provider.h"

typedef struct mg_counter {
    struct fid_cntr *fid;
    void *doorbell; /* may be null */
    /* It is never reset. These are its value when it was taken, and the doorbell's part of that. */
    uint64_t base, rung;
    /* What the stream has added through the doorbell since. Null unless it is a trigger. */
    uint64_t (*count_rung)(const void *user);
    const void *user;
    SLIST_ENTRY(mg_counter) link;
} mg_counter;

typedef struct mg_nic {
    const mg_traits *traits;
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    uint64_t depth; /* the trigger slots of all processes together; UINT64_MAX if unknown */

    _Atomic uint64_t slots, slots_used, slots_speculative;
    _Atomic uint64_t max_counters, counters; /* `counters` is the number that are open */
    _Atomic uint64_t counters_taken;
    _Atomic uint64_t last_key;
    _Atomic uint32_t endpoints;
    /* A bit for each device whose store to a doorbell has been tried, and has had no effect. */
    _Atomic uint64_t tried_devices, deaf_devices;

    pthread_mutex_t lock; /* guards the two lists, and changes to `slots` and `max_counters` */
    SLIST_HEAD(, mg_counter) free_counters, retired;
    SLIST_ENTRY(mg_nic) link;
} mg_nic;

int mg_nic_open(const mg_settings *settings, const mg_config *config, const mg_identity *device,
                mg_nic **nic);
/* Limits this process to its share. That never grows, since others may have taken the rest. */
void mg_nic_share(mg_nic *nic, int sharers, const mg_settings *settings);

/* Returns a signal's bits. With only 32, the largest eager message needs several work requests. */
static inline uint64_t mg_nic_signal_mask(const mg_nic *nic)
{
    return !nic->traits->deferred_work && nic->info->domain_attr->cq_data_size >= sizeof(uint64_t)
               ? UINT64_MAX
               : UINT32_MAX;
}

/* Speculative operations may never be triggered, so they get at most half of the slots. */
bool mg_slots_take(mg_nic *nic, uint32_t count, bool speculative);
void mg_slots_give(mg_nic *nic, uint32_t count, bool speculative);

int mg_counter_take(mg_nic *nic, mg_counter **counter);
/* Takes back a counter, or null, that no queued operation refers to. `increase` is what has been
 * added to it other than through the doorbell, and `rung` the rest. */
void mg_counter_give(mg_nic *nic, mg_counter *counter, uint64_t increase, uint64_t rung);
/* The same for one whose value is not known. It is not used again. */
void mg_counter_retire(mg_nic *nic, mg_counter *counter);
