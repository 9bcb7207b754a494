#include "cxl/provider/domain.h"

#include <stdlib.h>

#include "cxl/provider/completions.h"
#include "cxl/provider/endpoint.h"
#include "cxl/provider/table.h"

enum { USUAL_RING_BYTES = 256 << 10, MOST_RING_BYTES = 1 << 30 };

void mg_part_init(mg_pool_part *part, mg_pool_domain *domain)
{
    *part = (mg_pool_part){.domain = domain};
    pthread_mutex_lock(&domain->lock);
    domain->children++;
    pthread_mutex_unlock(&domain->lock);
}

int mg_part_end(mg_pool_part *part)
{
    pthread_mutex_lock(&part->domain->lock);
    const bool is_free = !part->users;
    part->domain->children -= is_free;
    pthread_mutex_unlock(&part->domain->lock);
    return is_free ? 0 : -FI_EBUSY;
}

int mg_pool_domain_reach(const mg_pool_domain *self, uint64_t key, uint64_t offset, uint64_t bytes,
                         uint64_t access, char **start)
{
    const mg_value *found = key == FI_KEY_NOTAVAIL ? NULL : mg_map_find(&self->regions, key + 1);
    const mg_pool_region *region = found ? found->pointer : NULL;
    if (!region)
        return FI_ENOKEY;
    if (!(region->access & access) || offset > region->bytes || bytes > region->bytes - offset)
        return FI_EACCES;
    /* A region may cover all of memory, starting at null. */
    *start = (char *)((uintptr_t)region->start + offset); /* NOLINT(performance-no-int-to-ptr) */
    return 0;
}

static int close_region(struct fid *fid)
{
    mg_pool_region *self = (mg_pool_region *)fid;
    pthread_mutex_lock(&self->domain->lock);
    mg_map_remove(&self->domain->regions, self->fid.key + 1);
    pthread_mutex_unlock(&self->domain->lock);
    free(self);
    return 0;
}

static struct fi_ops region_fid_ops = {sizeof region_fid_ops, .close = close_region};

static int register_one(struct fid *fid, const void *start, size_t bytes, uint64_t access,
                        uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **region,
                        void *context)
{
    mg_pool_domain *domain = (mg_pool_domain *)fid;
    if (flags || offset || key == FI_KEY_NOTAVAIL)
        return flags ? -FI_EBADFLAGS : offset ? -FI_EINVAL : -FI_EKEYREJECTED;
    mg_pool_region *self = malloc(sizeof *self);
    if (!self)
        return -FI_ENOMEM;
    *self = (mg_pool_region){
        {{FI_CLASS_MR, context, &region_fid_ops}, NULL, key}, domain, (char *)start, bytes, access};
    pthread_mutex_lock(&domain->lock);
    const int result = mg_map_find(&domain->regions, key + 1)                    ? -FI_ENOKEY
                       : mg_map_add(&domain->regions, key + 1, (mg_value){self}) ? -FI_ENOMEM
                                                                                 : 0;
    pthread_mutex_unlock(&domain->lock);
    if (result)
        free(self);
    else
        *region = &self->fid;
    return result;
}

static int register_vector(struct fid *fid, const struct iovec *pieces, size_t count,
                           uint64_t access, uint64_t offset, uint64_t key, uint64_t flags,
                           struct fid_mr **region, void *context)
{
    return count != 1 ? -FI_EINVAL
                      : register_one(fid, pieces->iov_base, pieces->iov_len, access, offset, key,
                                     flags, region, context);
}

static int register_described(struct fid *fid, const struct fi_mr_attr *wanted, uint64_t flags,
                              struct fid_mr **region)
{
    return wanted->iface != FI_HMEM_SYSTEM
               ? -FI_ENOSYS
               : register_vector(fid, wanted->mr_iov, wanted->iov_count, wanted->access,
                                 wanted->offset, wanted->requested_key, flags, region,
                                 wanted->context);
}

/* This also frees the regions of any windows that the program has not freed. */
static int close_domain(struct fid *fid)
{
    mg_pool_domain *self = (mg_pool_domain *)fid;
    size_t cursor = 0;
    if (self->children || !LIST_EMPTY(&self->endpoints))
        return -FI_EBUSY;
    for (const mg_value *each; (each = mg_map_next(&self->regions, &cursor));)
        free(each->pointer);
    mg_map_destroy(&self->regions);
    mg_arena_close(self->arena);
    pthread_mutex_destroy(&self->lock);
    free(self);
    return 0;
}

static struct fi_ops domain_fid_ops = {sizeof domain_fid_ops, .close = close_domain};
static struct fi_ops_domain domain_ops = {
    sizeof domain_ops, .av_open = mg_pool_table_open, .cq_open = mg_pool_queue_open,
    .endpoint = mg_pool_endpoint_open, .cntr_open = mg_pool_counter_open};
static struct fi_ops_mr region_ops = {sizeof region_ops, register_one, register_vector,
                                      register_described};

int mg_pool_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
                        void *context)
{
    (void)fabric, (void)info;
    mg_pool_domain *self = calloc(1, sizeof *self);
    if (!self)
        return -FI_ENOMEM;
    self->ring_bytes = USUAL_RING_BYTES;
    int status =
        mg_cxl_number("MPIX_CXL_RING", MG_RING_LEAST_BYTES, MOST_RING_BYTES, &self->ring_bytes);
    if (status == MPI_SUCCESS)
        status = mg_arena_open(NULL, &self->arena);
    if (status != MPI_SUCCESS) {
        free(self);
        return mg_provider_error(status);
    }
    pthread_mutex_init(&self->lock, NULL);
    self->fid =
        (struct fid_domain){{FI_CLASS_DOMAIN, context, &domain_fid_ops}, &domain_ops, &region_ops};
    *domain = &self->fid;
    return 0;
}

MG_COMPLETE_OPS(&region_fid_ops, &domain_fid_ops, &domain_ops)
