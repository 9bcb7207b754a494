/* Chooses one of libfabric's providers, and one of that provider's NICs. */
#pragma once

#include "transport/config.h"
#include "transport/ofi/nic/library.h"

/* The properties of a provider that libfabric does not report. */
typedef struct mg_traits {
    const char *name;
    /* It has a deferred work queue, and its signals are atomics. With the other providers a signal
     * is remote completion data, which the target's progress thread adds. */
    bool deferred_work;
    bool doorbells;   /* it has cxi's extensions, and can keep the order of writes */
    bool whole_words; /* an aligned 8-byte word never arrives in pieces */
    bool over_ip;     /* it is ordered and host-based; an interface may not reach a peer */
    bool gpu_direct;  /* with FI_HMEM it makes no copy call, which could block behind a kernel */
    bool needs_flush; /* a write to GPU memory has landed only when a later read has completed */
    /* It has `gpu_direct` only under libfabric 1.18's rules, and if told not to call the driver. */
    bool may_copy;
    bool knows_all_peers; /* it must have each peer's address before that peer's first message */
    uint64_t counter_max;
} mg_traits;

/* libfabric must be loaded. The caller frees `info`, which describes one NIC. */
int mg_provider_choose(const mg_settings *settings, const mg_config *config,
                       const mg_identity *device, const mg_traits **traits, struct fi_info **info);
