#include "cxl/provider/table.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static int append(mg_pool_table *self, const mg_pool_address *address)
{
    const mg_medium *medium = &self->part.domain->arena->medium;
    if (address->pool != medium->header.identity ||
        mg_seat_of(address->endpoint) >= medium->header.hosts)
        return MG_FAIL(MPI_ERR_ARG,
                       "a peer is in another pool than %s: MPIX_CXL_POOL must name the same memory "
                       "on every host",
                       medium->path);
    if (self->count == self->room) {
        uint64_t *grown = realloc(self->endpoints, (2 * self->room + 16) * sizeof *grown);
        if (!grown)
            return MG_NO_MEMORY();
        self->endpoints = grown;
        self->room = 2 * self->room + 16;
    }
    self->endpoints[self->count++] = address->endpoint;
    return MPI_SUCCESS;
}

/* Inserts all addresses or none, since MPICH treats any count as success. */
static int insert(struct fid_av *fid, const void *addresses, size_t count, fi_addr_t *places,
                  uint64_t flags, void *context)
{
    (void)context;
    mg_pool_table *self = (mg_pool_table *)fid;
    int status = MPI_SUCCESS;
    if (flags & ~FI_MORE)
        return -FI_EBADFLAGS;
    pthread_mutex_lock(&self->part.domain->lock);
    const size_t first = self->count;
    for (size_t i = 0; status == MPI_SUCCESS && i < count; i++) {
        mg_pool_address address;
        memcpy(&address, (const char *)addresses + i * sizeof address, sizeof address);
        status = append(self, &address);
    }
    self->count = status == MPI_SUCCESS ? self->count : first;
    pthread_mutex_unlock(&self->part.domain->lock);
    for (size_t i = 0; places && i < count; i++)
        places[i] = status == MPI_SUCCESS ? first + i : FI_ADDR_NOTAVAIL;
    return status == MPI_SUCCESS ? (int)count : mg_provider_error(status);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libfabric's signature */
static int remove_some(struct fid_av *fid, fi_addr_t *places, size_t count, uint64_t flags)
{
    (void)flags;
    mg_pool_table *self = (mg_pool_table *)fid;
    pthread_mutex_lock(&self->part.domain->lock);
    for (size_t i = 0; i < count; i++)
        if (places[i] < self->count)
            self->endpoints[places[i]] = 0;
    pthread_mutex_unlock(&self->part.domain->lock);
    return 0;
}

static int look_up(struct fid_av *fid, fi_addr_t place, void *address, size_t *bytes)
{
    mg_pool_table *self = (mg_pool_table *)fid;
    pthread_mutex_lock(&self->part.domain->lock);
    const mg_pool_address found = {self->part.domain->arena->medium.header.identity,
                                   mg_pool_table_find(self, place)};
    pthread_mutex_unlock(&self->part.domain->lock);
    if (!found.endpoint)
        return -FI_EINVAL;
    if (*bytes)
        memcpy(address, &found, mg_lesser(*bytes, sizeof found));
    *bytes = sizeof found;
    return 0;
}

static const char *format_address(struct fid_av *fid, const void *address, char *text, size_t *room)
{
    (void)fid;
    mg_pool_address copy;
    memcpy(&copy, address, sizeof copy);
    *room = 1 + (size_t)snprintf(text, *room, MG_PROVIDER_NAME "://%016" PRIx64 "/%012" PRIx64,
                                 copy.pool, copy.endpoint);
    return text;
}

static int close_table(struct fid *fid)
{
    mg_pool_table *self = (mg_pool_table *)fid;
    if (mg_part_end(&self->part))
        return -FI_EBUSY;
    free(self->endpoints);
    free(self);
    return 0;
}

static struct fi_ops fid_ops = {sizeof fid_ops, .close = close_table};
static struct fi_ops_av table_ops = {sizeof table_ops, .insert = insert, .remove = remove_some,
                                     .lookup = look_up, .straddr = format_address};

int mg_pool_table_open(struct fid_domain *domain, struct fi_av_attr *attributes,
                       struct fid_av **table, void *context)
{
    if (attributes->name || attributes->flags & (FI_EVENT | FI_READ))
        return -FI_ENOSYS;
    mg_pool_table *self = calloc(1, sizeof *self);
    if (!self)
        return -FI_ENOMEM;
    mg_part_init(&self->part, (mg_pool_domain *)domain);
    self->fid = (struct fid_av){{FI_CLASS_AV, context, &fid_ops}, &table_ops};
    *table = &self->fid;
    return 0;
}

MG_COMPLETE_OPS(&fid_ops, &table_ops)
