/* Opens an endpoint with its address vector and completion queue, and registers memory. */
#include "transport/ofi/nic/endpoint.h"

#include <stdlib.h>

#include "mpix_gpu.h"

enum { COMPLETIONS = 2048, EXPECTED_PEERS = 64 };

int mg_endpoint_open(mg_endpoint *endpoint, mg_nic *nic)
{
    struct fi_av_attr addresses = {.type = FI_AV_TABLE, .count = EXPECTED_PEERS};
    struct fi_cq_attr completions = {
        .size = COMPLETIONS, .format = FI_CQ_FORMAT_DATA, .wait_obj = FI_WAIT_NONE};
    endpoint->nic = nic;
    MG_TRY(mg_fi_check(fi_av_open(nic->domain, &addresses, &endpoint->av, NULL),
                       "opening a table of addresses"));
    MG_TRY(mg_fi_check(fi_cq_open(nic->domain, &completions, &endpoint->cq, NULL),
                       "opening a completion queue"));
    MG_TRY(mg_fi_check(fi_endpoint(nic->domain, nic->info, &endpoint->fid, NULL),
                       "opening an endpoint"));
    struct fid_ep *ep = endpoint->fid;
    const char *doing = "setting up an endpoint";
    MG_TRY(mg_fi_check(fi_ep_bind(ep, &endpoint->av->fid, 0), doing));
    MG_TRY(mg_fi_check(fi_ep_bind(ep, &endpoint->cq->fid, FI_TRANSMIT | FI_RECV), doing));
    /* For each deferred atomic, cxi uses the endpoint's write counter without a check for null. */
    if (nic->traits->deferred_work) {
        struct fi_cntr_attr writes = {.events = FI_CNTR_EVENTS_COMP, .wait_obj = FI_WAIT_NONE};
        MG_TRY(mg_fi_check(fi_cntr_open(nic->domain, &writes, &endpoint->write_counter, NULL),
                           "opening a counter"));
        MG_TRY(mg_fi_check(fi_ep_bind(ep, &endpoint->write_counter->fid, FI_WRITE), doing));
    }
    return mg_fi_check(fi_enable(endpoint->fid), "enabling an endpoint");
}

/* Closes an object of libfabric, if it is open. */
#define CLOSE(object) ((object) ? fi_close(&(object)->fid) : 0, (object) = NULL)

void mg_endpoint_close(mg_endpoint *endpoint)
{
    /* An endpoint cannot be closed while a memory region is bound to it. */
    mg_registration *each;
    LIST_FOREACH (each, &endpoint->registrations, link)
        if (endpoint->nic->info->domain_attr->mr_mode & FI_MR_ENDPOINT)
            CLOSE(each->fid);
    CLOSE(endpoint->fid);
    CLOSE(endpoint->write_counter);
    CLOSE(endpoint->cq);
    CLOSE(endpoint->av);
}

static int open_registration(mg_endpoint *endpoint, const mg_identity *device, bool on_gpu,
                             mg_registration *self)
{
    const int mr_mode = endpoint->nic->info->domain_attr->mr_mode;
    const struct iovec whole = {self->start, self->bytes};
    struct fi_mr_attr attributes = {.mr_iov = &whole,
                                    .iov_count = 1,
                                    .access = FI_SEND | FI_RECV | FI_WRITE | FI_REMOTE_WRITE,
                                    .requested_key = (uint32_t)++endpoint->nic->last_key,
                                    .iface = FI_HMEM_SYSTEM};
    if (on_gpu) {
        attributes.iface = device->kind == MPIX_GPU_STREAM_CUDA ? FI_HMEM_CUDA : FI_HMEM_ROCR;
        attributes.device.cuda = device->ordinal;
    }
    const char *doing = on_gpu ? "registering GPU memory" : "registering memory";
    MG_TRY(mg_fi_check(fi_mr_regattr(endpoint->nic->domain, &attributes, 0, &self->fid), doing));
    if (mr_mode & FI_MR_ENDPOINT) {
        MG_TRY(mg_fi_check(fi_mr_bind(self->fid, &endpoint->fid->fid, 0), doing));
        MG_TRY(mg_fi_check(fi_mr_enable(self->fid), doing));
    }
    self->descriptor = fi_mr_desc(self->fid);
    self->key = fi_mr_key(self->fid);
    self->remote = mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)self->start : 0;
    return MPI_SUCCESS;
}

int mg_endpoint_register(mg_endpoint *endpoint, const mg_identity *device, const mg_region *region,
                         mg_registration **registration)
{
    mg_registration *self = calloc(1, sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    self->start = region->host ? region->host : region->address;
    self->bytes = region->name.bytes;
    LIST_INSERT_HEAD(&endpoint->registrations, self, link);
    endpoint->registered++;
    endpoint->registered_bytes += self->bytes;
    const int status = open_registration(endpoint, device, !region->host, self);
    if (status == MPI_SUCCESS)
        *registration = self;
    else
        mg_endpoint_deregister(endpoint, self);
    return status;
}

void mg_endpoint_deregister(mg_endpoint *endpoint, mg_registration *registration)
{
    CLOSE(registration->fid);
    LIST_REMOVE(registration, link);
    endpoint->registered--;
    endpoint->registered_bytes -= registration->bytes;
    free(registration);
}
