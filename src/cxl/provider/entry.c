/* The entry point that libfabric loads: the provider's fi_getinfo and its fabric. */
#include <rdma/providers/fi_prov.h>
#include <stdlib.h>

#include "cxl/provider/domain.h"
#include "util/log.h"

#define DIRECTIONS (FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define REACH (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define CAPS (FI_MSG | FI_TAGGED | FI_RMA | FI_MULTI_RECV | FI_DIRECTED_RECV | DIRECTIONS | REACH)
#define RX_ONLY (FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_MULTI_RECV | FI_DIRECTED_RECV)
#define ORDERS (FI_ORDER_SAS | FI_ORDER_SAW | FI_ORDER_RAW | FI_ORDER_WAW)

/* Only memory limits the numbers of objects and operations. */
enum { MAX_OBJECTS = 1 << 16 };

int mg_provider_error(int status)
{
    if (status == MPI_SUCCESS)
        return 0;
    mg_log_fatal(mg_message());
    return status == MPI_ERR_NO_MEM ? -FI_ENOSPC : status == MPI_ERR_ARG ? -FI_EINVAL : -FI_EIO;
}

/* This can stand in for a call with any arguments and result width, on both processors. */
static long refuse(void)
{
    return -FI_ENOSYS;
}

void mg_ops_complete(void *table)
{
    static long (*const stand_in)(void) = refuse, (*const none)(void);
    size_t bytes;
    memcpy(&bytes, table, sizeof bytes);
    for (char *slot = (char *)table + sizeof bytes; slot < (char *)table + bytes;
         slot += sizeof none)
        if (!memcmp(slot, &none, sizeof none))
            memcpy(slot, &stand_in, sizeof stand_in);
}

static bool is_ours(const char *name)
{
    return !name || !strcmp(name, MG_PROVIDER_NAME);
}

static bool suits_domain(const struct fi_domain_attr *wanted)
{
    return is_ours(wanted->name) && wanted->data_progress != FI_PROGRESS_AUTO &&
           wanted->mr_mode != FI_MR_BASIC && wanted->cq_data_size <= sizeof(uint64_t) &&
           !(wanted->caps & ~REACH) && !wanted->auth_key_size;
}

static bool suits(const struct fi_info *hints)
{
    const struct fi_tx_attr *tx = hints->tx_attr;
    const struct fi_rx_attr *rx = hints->rx_attr;
    const struct fi_ep_attr *ep = hints->ep_attr;
    return !(hints->caps & ~CAPS) && hints->addr_format == FI_FORMAT_UNSPEC &&
           (!ep || ((ep->type == FI_EP_UNSPEC || ep->type == FI_EP_RDM) && ep->tx_ctx_cnt <= 1 &&
                    ep->rx_ctx_cnt <= 1)) &&
           (!tx || (!(tx->msg_order & ~ORDERS) && tx->inject_size <= MG_INJECT_BYTES &&
                    tx->iov_limit <= 1 && tx->rma_iov_limit <= 1 && !tx->comp_order)) &&
           (!rx || (!(rx->msg_order & ~ORDERS) && rx->iov_limit <= 1 && !rx->comp_order)) &&
           (!hints->domain_attr || suits_domain(hints->domain_attr)) &&
           (!hints->fabric_attr || is_ours(hints->fabric_attr->name));
}

static void describe(struct fi_info *info)
{
    info->caps = CAPS;
    *info->tx_attr = (struct fi_tx_attr){.caps = CAPS & ~RX_ONLY,
                                         .msg_order = ORDERS,
                                         .inject_size = MG_INJECT_BYTES,
                                         .size = MAX_OBJECTS,
                                         .iov_limit = 1,
                                         .rma_iov_limit = 1};
    *info->rx_attr = (struct fi_rx_attr){.caps = CAPS & ~(FI_SEND | FI_READ | FI_WRITE),
                                         .msg_order = ORDERS,
                                         .size = MAX_OBJECTS,
                                         .iov_limit = 1};
    *info->ep_attr = (struct fi_ep_attr){.type = FI_EP_RDM,
                                         .protocol_version = MG_POOL_VERSION,
                                         .max_msg_size = INT64_MAX,
                                         .max_order_raw_size = INT64_MAX,
                                         .max_order_waw_size = INT64_MAX,
                                         .mem_tag_format = UINT64_C(0xaaaaaaaaaaaaaaaa),
                                         .tx_ctx_cnt = 1,
                                         .rx_ctx_cnt = 1};
    *info->domain_attr = (struct fi_domain_attr){.name = strdup(MG_PROVIDER_NAME),
                                                 .threading = FI_THREAD_SAFE,
                                                 .control_progress = FI_PROGRESS_AUTO,
                                                 .data_progress = FI_PROGRESS_MANUAL,
                                                 .resource_mgmt = FI_RM_ENABLED,
                                                 .av_type = FI_AV_TABLE,
                                                 .mr_key_size = sizeof(uint64_t),
                                                 .cq_data_size = sizeof(uint64_t),
                                                 .cq_cnt = MAX_OBJECTS,
                                                 .ep_cnt = MAX_OBJECTS,
                                                 .tx_ctx_cnt = MAX_OBJECTS,
                                                 .rx_ctx_cnt = MAX_OBJECTS,
                                                 .max_ep_tx_ctx = 1,
                                                 .max_ep_rx_ctx = 1,
                                                 .cntr_cnt = MAX_OBJECTS,
                                                 .mr_iov_limit = 1,
                                                 .caps = REACH,
                                                 .mr_cnt = MAX_OBJECTS};
    info->fabric_attr->name = strdup(MG_PROVIDER_NAME);
}

static void follow(struct fi_info *info, const struct fi_info *hints)
{
    const uint64_t unasked = hints->caps ? ~hints->caps & (FI_DIRECTED_RECV | FI_MULTI_RECV) : 0;
    info->caps &= ~unasked;
    info->rx_attr->caps &= ~unasked;
    if (hints->tx_attr)
        info->tx_attr->op_flags = hints->tx_attr->op_flags;
    if (hints->rx_attr)
        info->rx_attr->op_flags = hints->rx_attr->op_flags;
    if (hints->ep_attr && hints->ep_attr->mem_tag_format)
        info->ep_attr->mem_tag_format = hints->ep_attr->mem_tag_format;
    if (hints->domain_attr && hints->domain_attr->threading)
        info->domain_attr->threading = hints->domain_attr->threading;
    if (hints->domain_attr && hints->domain_attr->av_type)
        info->domain_attr->av_type = hints->domain_attr->av_type;
}

static void discard(struct fi_info *info)
{
    if (info->domain_attr)
        free(info->domain_attr->name);
    if (info->fabric_attr)
        free(info->fabric_attr->name);
    free(info->tx_attr);
    free(info->rx_attr);
    free(info->ep_attr);
    free(info->domain_attr);
    free(info->fabric_attr);
    free(info);
}

/* The provider is offered only if it is asked for by name, since the pool reaches only some
 * hosts. */
static int get_info(uint32_t version, const char *node, const char *service, uint64_t flags,
                    const struct fi_info *hints, struct fi_info **found)
{
    (void)flags;
    const bool named =
        mg_cxl_is_named(getenv("FI_PROVIDER")) ||
        (hints && hints->fabric_attr && mg_cxl_is_named(hints->fabric_attr->prov_name));
    if (!named || node || service || (hints && !suits(hints)))
        return -FI_ENODATA;
    struct fi_info *info = calloc(1, sizeof *info);
    if (!info)
        return -FI_ENOMEM;
    const bool whole = (info->tx_attr = calloc(1, sizeof *info->tx_attr)) &&
                       (info->rx_attr = calloc(1, sizeof *info->rx_attr)) &&
                       (info->ep_attr = calloc(1, sizeof *info->ep_attr)) &&
                       (info->domain_attr = calloc(1, sizeof *info->domain_attr)) &&
                       (info->fabric_attr = calloc(1, sizeof *info->fabric_attr));
    if (whole)
        describe(info);
    if (!whole || !info->domain_attr->name || !info->fabric_attr->name) {
        discard(info);
        return -FI_ENOMEM;
    }
    if (FI_VERSION_LT(version, FI_VERSION(1, 5)))
        info->domain_attr->mr_mode = FI_MR_SCALABLE;
    if (hints)
        follow(info, hints);
    *found = info;
    return 0;
}

static int close_fabric(struct fid *fid)
{
    free(fid);
    return 0;
}

static struct fi_ops fabric_fid_ops = {sizeof fabric_fid_ops, .close = close_fabric};
static struct fi_ops_fabric fabric_ops = {sizeof fabric_ops, .domain = mg_pool_domain_open};

static int open_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **fabric, void *context)
{
    if (!is_ours(attributes->name))
        return -FI_ENODATA;
    if (!(*fabric = malloc(sizeof **fabric)))
        return -FI_ENOMEM;
    **fabric = (struct fid_fabric){
        {FI_CLASS_FABRIC, context, &fabric_fid_ops}, &fabric_ops, attributes->api_version};
    return 0;
}

struct fi_provider *fi_prov_ini(void);

struct fi_provider *fi_prov_ini(void)
{
    static struct fi_provider provider = {.version = FI_VERSION(MG_POOL_VERSION, 0),
                                          .fi_version =
                                              FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION),
                                          .name = MG_PROVIDER_NAME,
                                          .getinfo = get_info,
                                          .fabric = open_fabric};
    return &provider;
}

MG_COMPLETE_OPS(&fabric_fid_ops, &fabric_ops)
