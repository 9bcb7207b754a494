/* Opens a queue's endpoint, and registers memory regions with it. */
#pragma once

#include <rdma/fi_endpoint.h>

#include "transport/ofi/nic/nic.h"

typedef struct mg_registration {
    struct fid_mr *fid;
    void *descriptor;
    char *start;          /* the local address that the NIC is given */
    uint64_t remote, key; /* the address and the key by which a peer names that start */
    uint64_t bytes;
    LIST_ENTRY(mg_registration) link;
    /* For memory.h. */
    enum mg_buffer_use { MG_FOR_SENDS, MG_FOR_RECEIVES, MG_FOR_DIRECT_CALLS } use;
    LIST_ENTRY(mg_registration) buffer_link;
} mg_registration;

typedef struct mg_endpoint {
    mg_nic *nic;
    struct fid_ep *fid;
    struct fid_av *av;
    struct fid_cq *cq;
    struct fid_cntr *write_counter;
    bool enabled;
    bool hmem; /* it can reach GPU memory */
    LIST_HEAD(, mg_registration) registrations;
    _Atomic uint64_t registered, registered_bytes;
} mg_endpoint;

/* mg_endpoint_close must follow either way. If it is `ordered`, its writes land in order. */
int mg_endpoint_open(mg_endpoint *endpoint, mg_nic *nic, bool ordered);
/* Whether the provider pins buffers of its own through the GPU's driver, when the endpoint is
 * opened and first used. Closing it then unpins them, and so waits for the process's kernels. */
static inline bool mg_endpoint_pins(const mg_endpoint *endpoint)
{
    return endpoint->nic && endpoint->nic->info->caps & FI_HMEM &&
           !endpoint->nic->traits->doorbells;
}

/* No peer can reach its memory after this. Each region must still be deregistered. */
void mg_endpoint_close(mg_endpoint *endpoint);

/* Only one thread at a time may call these two. Each remote operation on the region adds 1 to the
 * counter, unless that is null. */
int mg_endpoint_register(mg_endpoint *endpoint, const mg_identity *device, const mg_region *region,
                         const mg_counter *counter, mg_registration **registration);
void mg_endpoint_deregister(mg_endpoint *endpoint, mg_registration *registration);

/* No peer can reach the region after this, and its descriptor is void. */
void mg_registration_revoke(mg_registration *registration);

/* True if the context of a completion points into this array of operations. */
static inline bool mg_context_in(const void *context, const void *ops, size_t bytes)
{
    return (uintptr_t)context - (uintptr_t)ops < bytes;
}
