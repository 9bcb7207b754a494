#include "transport/ofi/nic/endpoint.h"

#include <stdlib.h>

#include "mpix_gpu.h"

enum { COMPLETIONS = 2048, USUAL_PEERS = 64 };

static bool has_mode(const mg_endpoint *endpoint, int mode)
{
    return endpoint->nic->info->domain_attr->mr_mode & mode;
}

static int bind_to(mg_endpoint *endpoint, struct fid *other, uint64_t flags)
{
    return mg_fi_check(fi_ep_bind(endpoint->fid, other, flags), "setting up an endpoint");
}

int mg_endpoint_open(mg_endpoint *endpoint, mg_nic *nic)
{
    struct fi_av_attr addresses = {.type = FI_AV_TABLE, .count = USUAL_PEERS};
    struct fi_cq_attr completions = {
        .size = COMPLETIONS, .format = FI_CQ_FORMAT_DATA, .wait_obj = FI_WAIT_NONE};
    endpoint->nic = nic;
    MG_TRY(mg_fi_check(fi_av_open(nic->domain, &addresses, &endpoint->addresses, NULL),
                       "opening a table of addresses"));
    MG_TRY(mg_fi_check(fi_cq_open(nic->domain, &completions, &endpoint->completions, NULL),
                       "opening a completion queue"));
    MG_TRY(mg_fi_check(fi_endpoint(nic->domain, nic->info, &endpoint->fid, NULL),
                       "opening an endpoint"));
    MG_TRY(bind_to(endpoint, &endpoint->addresses->fid, 0));
    MG_TRY(bind_to(endpoint, &endpoint->completions->fid, FI_TRANSMIT | FI_RECV));
    /* cxi follows this pointer for every deferred atomic, without a check. */
    if (nic->traits->defers) {
        struct fi_cntr_attr writes = {.events = FI_CNTR_EVENTS_COMP, .wait_obj = FI_WAIT_NONE};
        MG_TRY(mg_fi_check(fi_cntr_open(nic->domain, &writes, &endpoint->writes, NULL),
                           "opening a counter"));
        MG_TRY(bind_to(endpoint, &endpoint->writes->fid, FI_WRITE));
    }
    return mg_fi_check(fi_enable(endpoint->fid), "enabling an endpoint");
}

static void close_registration(mg_registration *registration)
{
    if (registration->fid)
        fi_close(&registration->fid->fid);
    registration->fid = NULL;
}

void mg_endpoint_close(mg_endpoint *endpoint)
{
    /* Memory that is bound to an endpoint keeps it open. */
    mg_registration *each;
    LIST_FOREACH (each, &endpoint->registrations, link)
        if (has_mode(endpoint, FI_MR_ENDPOINT))
            close_registration(each);
    if (endpoint->fid)
        fi_close(&endpoint->fid->fid);
    if (endpoint->writes)
        fi_close(&endpoint->writes->fid);
    if (endpoint->completions)
        fi_close(&endpoint->completions->fid);
    if (endpoint->addresses)
        fi_close(&endpoint->addresses->fid);
    endpoint->fid = NULL;
    endpoint->writes = NULL;
    endpoint->completions = NULL;
    endpoint->addresses = NULL;
}

static int open_registration(mg_endpoint *endpoint, const mg_identity *device, bool on_gpu,
                             mg_registration *self)
{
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
    if (has_mode(endpoint, FI_MR_ENDPOINT)) {
        MG_TRY(mg_fi_check(fi_mr_bind(self->fid, &endpoint->fid->fid, 0), doing));
        MG_TRY(mg_fi_check(fi_mr_enable(self->fid), doing));
    }
    self->descriptor = fi_mr_desc(self->fid);
    self->key = fi_mr_key(self->fid);
    self->remote = has_mode(endpoint, FI_MR_VIRT_ADDR) ? (uintptr_t)self->start : 0;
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
        mg_endpoint_drop(endpoint, self);
    return status;
}

void mg_endpoint_drop(mg_endpoint *endpoint, mg_registration *registration)
{
    close_registration(registration);
    LIST_REMOVE(registration, link);
    endpoint->registered--;
    endpoint->registered_bytes -= registration->bytes;
    free(registration);
}
