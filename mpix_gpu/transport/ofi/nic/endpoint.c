/* Opens an endpoint with its address vector and completion queue, and registers memory. */
#include "transport/ofi/nic/endpoint.h"

#include <stdlib.h>

#include "mpix_gpu.h"

enum { COMPLETIONS = 2048, EXPECTED_PEERS = 64 };

/* FI_OPT_CUDA_API_PERMITTED, which headers before 1.18 lack. */
enum { DRIVER_CALLS_PERMITTED = FI_OPT_FI_HMEM_P2P + 2 };

static int create_endpoint(mg_endpoint *endpoint, bool ordered)
{
    const mg_nic *nic = endpoint->nic;
    struct fi_info *info = mg_libfabric.dupinfo(nic->info);
    if (!info)
        return MG_NO_MEMORY();
    /* Messages are received only into host memory. Told so, cxi pins nothing through the driver. */
    if (nic->traits->doorbells)
        info->rx_attr->caps &= ~FI_HMEM;
    if (ordered) {
        info->tx_attr->msg_order |= FI_ORDER_RMA_WAW;
        info->rx_attr->msg_order |= FI_ORDER_RMA_WAW;
    }
    const int result = fi_endpoint(nic->domain, info, &endpoint->fid, NULL);
    mg_libfabric.freeinfo(info);
    MG_TRY(mg_fi_check(result, "opening an endpoint"));
    endpoint->nic->endpoints++;
    endpoint->hmem =
        nic->info->caps & FI_HMEM &&
        !(nic->traits->may_copy && fi_setopt(&endpoint->fid->fid, FI_OPT_ENDPOINT,
                                             DRIVER_CALLS_PERMITTED, &(bool){false}, sizeof(bool)));
    return MPI_SUCCESS;
}

int mg_endpoint_open(mg_endpoint *endpoint, mg_nic *nic, bool ordered)
{
    struct fi_av_attr addresses = {.type = FI_AV_TABLE, .count = EXPECTED_PEERS};
    struct fi_cq_attr completions = {
        .size = COMPLETIONS, .format = FI_CQ_FORMAT_DATA, .wait_obj = FI_WAIT_NONE};
    endpoint->nic = nic;
    MG_TRY(mg_fi_check(fi_av_open(nic->domain, &addresses, &endpoint->av, NULL),
                       "opening a table of addresses"));
    MG_TRY(mg_fi_check(fi_cq_open(nic->domain, &completions, &endpoint->cq, NULL),
                       "opening a completion queue"));
    MG_TRY(create_endpoint(endpoint, ordered));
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
    MG_TRY(mg_fi_check(fi_enable(endpoint->fid), "enabling an endpoint"));
    endpoint->enabled = true;
    return MPI_SUCCESS;
}

/* Closes an object of libfabric, if it is open. */
#define CLOSE(object) ((object) ? fi_close(&(object)->fid) : 0, (object) = NULL)

/* When rxm closes a connection over verbs, it handles what has arrived on it only afterwards, and
 * in libfabric 1.17 it crashes then. */
static void discard_completions(const mg_endpoint *endpoint)
{
    struct fi_cq_data_entry entry;
    for (int i = 0; endpoint->enabled && i < COMPLETIONS; i++) {
        const ssize_t result = fi_cq_read(endpoint->cq, &entry, 1);
        if (result == -FI_EAVAIL)
            fi_cq_readerr(endpoint->cq, &(struct fi_cq_err_entry){0}, 0);
        else if (result < 1)
            break;
    }
}

void mg_endpoint_close(mg_endpoint *endpoint)
{
    discard_completions(endpoint);
    endpoint->enabled = false;
    /* An endpoint cannot be closed while a memory region is bound to it. */
    mg_registration *each;
    LIST_FOREACH (each, &endpoint->registrations, link)
        if (endpoint->nic->info->domain_attr->mr_mode & FI_MR_ENDPOINT)
            CLOSE(each->fid);
    const bool was_open = endpoint->fid;
    CLOSE(endpoint->fid);
    CLOSE(endpoint->write_counter);
    CLOSE(endpoint->cq);
    CLOSE(endpoint->av);
    if (was_open)
        endpoint->nic->endpoints--;
}

static int open_registration(mg_endpoint *endpoint, const mg_identity *device, bool on_gpu,
                             const mg_counter *counter, mg_registration *self)
{
    const int mr_mode = endpoint->nic->info->domain_attr->mr_mode;
    const struct iovec whole = {self->start, self->bytes};
    struct fi_mr_attr attributes = {
        .mr_iov = &whole,
        .iov_count = 1,
        .access = FI_SEND | FI_RECV | FI_WRITE | FI_REMOTE_WRITE |
                  (endpoint->nic->traits->needs_flush ? FI_READ | FI_REMOTE_READ : 0),
        .requested_key = (uint32_t)++endpoint->nic->last_key,
        .iface = FI_HMEM_SYSTEM};
    if (on_gpu) {
        attributes.iface = device->kind == MPIX_GPU_STREAM_CUDA ? FI_HMEM_CUDA : FI_HMEM_ROCR;
        attributes.device.cuda = device->ordinal;
    }
    const char *doing = on_gpu ? "registering GPU memory" : "registering memory";
    MG_TRY(mg_fi_check(
        fi_mr_regattr(endpoint->nic->domain, &attributes, counter ? FI_RMA_EVENT : 0, &self->fid),
        doing));
    if (counter)
        MG_TRY(mg_fi_check(fi_mr_bind(self->fid, &counter->fid->fid, FI_REMOTE_WRITE), doing));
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
                         const mg_counter *counter, mg_registration **registration)
{
    mg_registration *self = calloc(1, sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    self->start = region->host ? region->host : region->address;
    self->bytes = region->name.bytes;
    LIST_INSERT_HEAD(&endpoint->registrations, self, link);
    endpoint->registered++;
    endpoint->registered_bytes += self->bytes;
    const int status = open_registration(endpoint, device, !region->host, counter, self);
    if (status == MPI_SUCCESS)
        *registration = self;
    else
        mg_endpoint_deregister(endpoint, self);
    return status;
}

void mg_registration_revoke(mg_registration *registration)
{
    CLOSE(registration->fid);
}

void mg_endpoint_deregister(mg_endpoint *endpoint, mg_registration *registration)
{
    CLOSE(registration->fid);
    LIST_REMOVE(registration, link);
    endpoint->registered--;
    endpoint->registered_bytes -= registration->bytes;
    free(registration);
}
