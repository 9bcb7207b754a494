/* A queue's endpoint, and the memory that is registered with it. */
#ifndef MG_TRANSPORT_OFI_NIC_ENDPOINT_H
#define MG_TRANSPORT_OFI_NIC_ENDPOINT_H

#include <rdma/fi_endpoint.h>

#include "transport/ofi/nic/nic.h"

typedef struct mg_registration {
    struct fid_mr *fid;
    void *descriptor;
    char *start;          /* for the NIC */
    uint64_t remote, key; /* how a peer names that start */
    uint64_t bytes;
    LIST_ENTRY(mg_registration) link;
} mg_registration;

typedef struct mg_endpoint {
    mg_nic *nic;
    struct fid_ep *fid;
    struct fid_av *addresses;
    struct fid_cq *completions;
    struct fid_cntr *writes;
    LIST_HEAD(, mg_registration) registrations;
    _Atomic uint64_t registered, registered_bytes;
} mg_endpoint;

/* mg_endpoint_close must follow either way. */
int mg_endpoint_open(mg_endpoint *endpoint, mg_nic *nic);
/* No peer reaches its memory after this. The registrations must still be dropped. */
void mg_endpoint_close(mg_endpoint *endpoint);

/* One thread at a time. */
int mg_endpoint_register(mg_endpoint *endpoint, const mg_identity *device, const mg_region *region,
                         mg_registration **registration);
void mg_endpoint_drop(mg_endpoint *endpoint, mg_registration *registration);

#endif
