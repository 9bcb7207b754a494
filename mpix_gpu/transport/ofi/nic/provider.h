/* Which of libfabric's providers a queue uses, and which of that one's NICs. */
#ifndef MG_TRANSPORT_OFI_NIC_PROVIDER_H
#define MG_TRANSPORT_OFI_NIC_PROVIDER_H

#include "transport/config.h"
#include "transport/ofi/nic/library.h"

/* What libfabric cannot be asked. */
typedef struct mg_traits {
    const char *name;
    /* It executes deferred work. Its signals are atomics; the others' are completion data, which
     * the target's thread adds. */
    bool defers;
    bool doorbells;  /* it has cxi's extensions */
    bool whole;      /* an aligned 8-byte word never arrives in pieces */
    bool over_ip;    /* in order, through the host, and not every interface reaches every peer */
    bool gpu_direct; /* with FI_HMEM it makes no copy call, which could block behind a kernel */
    uint64_t counter_most;
} mg_traits;

/* libfabric must be loaded. The caller frees `info`, which is one NIC's. */
int mg_provider_choose(const mg_settings *settings, const mg_config *config,
                       const mg_identity *device, const mg_traits **traits, struct fi_info **info);

#endif
