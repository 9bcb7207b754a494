#include "cxl/provider/endpoint.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_collective.h>
#include <stdlib.h>

#include "cxl/provider/matching.h"
#include "cxl/provider/peers.h"

static int bind_queue(mg_pool_endpoint *self, mg_pool_queue *queue, uint64_t flags)
{
    if ((flags & FI_TRANSMIT && self->tx.queue) || (flags & FI_RECV && self->rx.queue))
        return -FI_EINVAL;
    for (mg_pool_side *side = &self->tx; side; side = side == &self->tx ? &self->rx : NULL)
        if (flags & (side == &self->tx ? FI_TRANSMIT : FI_RECV)) {
            side->queue = queue;
            side->is_selective = flags & FI_SELECTIVE_COMPLETION;
            queue->part.users++;
        }
    return 0;
}

static int bind_counter(mg_pool_endpoint *self, mg_pool_counter *counter, uint64_t flags)
{
    if (flags & ~(FI_SEND | FI_RECV | FI_READ | FI_WRITE))
        return -FI_EBADFLAGS;
    for (int kind = 0; kind < MG_COUNTED_KINDS; kind++)
        if (flags & mg_counted_kinds[kind] && self->counters[kind])
            return -FI_EINVAL;
    for (int kind = 0; kind < MG_COUNTED_KINDS; kind++)
        if (flags & mg_counted_kinds[kind]) {
            self->counters[kind] = counter;
            counter->part.users++;
        }
    return 0;
}

static int bind_table(mg_pool_endpoint *self, mg_pool_table *table)
{
    if (self->table)
        return -FI_EINVAL;
    self->table = table;
    table->part.users++;
    return 0;
}

static int bind_to(struct fid *fid, struct fid *other, uint64_t flags)
{
    mg_pool_endpoint *self = (mg_pool_endpoint *)fid;
    pthread_mutex_lock(&self->domain->lock);
    const int result =
        self->is_enabled                 ? -FI_EOPBADSTATE
        : other->fclass == FI_CLASS_AV   ? bind_table(self, (mg_pool_table *)other)
        : other->fclass == FI_CLASS_CQ   ? bind_queue(self, (mg_pool_queue *)other, flags)
        : other->fclass == FI_CLASS_CNTR ? bind_counter(self, (mg_pool_counter *)other, flags)
                                         : -FI_EINVAL;
    pthread_mutex_unlock(&self->domain->lock);
    return result;
}

static int control(struct fid *fid, int command, void *argument)
{
    (void)argument;
    mg_pool_endpoint *self = (mg_pool_endpoint *)fid;
    if (command != FI_ENABLE)
        return -FI_ENOSYS;
    if (!self->table || (!self->tx.queue && !self->rx.queue))
        return self->table ? -FI_ENOCQ : -FI_ENOAV;
    pthread_mutex_lock(&self->domain->lock);
    self->is_enabled = true;
    pthread_mutex_unlock(&self->domain->lock);
    return 0;
}

static void unbind(mg_pool_endpoint *self)
{
    if (self->table)
        self->table->part.users--;
    if (self->tx.queue)
        self->tx.queue->part.users--;
    if (self->rx.queue)
        self->rx.queue->part.users--;
    self->tx.queue = self->rx.queue = NULL;
    for (int kind = 0; kind < MG_COUNTED_KINDS; kind++) {
        if (self->counters[kind])
            self->counters[kind]->part.users--;
        self->counters[kind] = NULL;
    }
}

/* The name is released last, so a peer that finds it gone can already read all that was sent. */
static int close_endpoint(struct fid *fid)
{
    mg_pool_endpoint *self = (mg_pool_endpoint *)fid;
    pthread_mutex_lock(&self->domain->lock);
    LIST_REMOVE(self, link);
    unbind(self);
    pthread_mutex_unlock(&self->domain->lock);
    mg_peers_destroy(self);
    mg_matching_destroy(self);
    mg_arena_release(self->domain->arena, &self->name, 0);
    free(self);
    return 0;
}

static ssize_t cancel(struct fid *fid, void *context)
{
    mg_pool_endpoint *self = (mg_pool_endpoint *)fid;
    pthread_mutex_lock(&self->domain->lock);
    const int result = mg_matching_cancel(self, context);
    pthread_mutex_unlock(&self->domain->lock);
    return result;
}

static int get_option(struct fid *fid, int level, int name, void *value, size_t *bytes)
{
    if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
        return -FI_ENOPROTOOPT;
    if (*bytes < sizeof(size_t))
        return -FI_ETOOSMALL;
    memcpy(value, &((mg_pool_endpoint *)fid)->least_room, *bytes = sizeof(size_t));
    return 0;
}

static int set_option(struct fid *fid, int level, int name, const void *value, size_t bytes)
{
    mg_pool_endpoint *self = (mg_pool_endpoint *)fid;
    if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
        return -FI_ENOPROTOOPT;
    if (bytes != sizeof self->least_room)
        return -FI_EINVAL;
    pthread_mutex_lock(&self->domain->lock);
    memcpy(&self->least_room, value, bytes);
    pthread_mutex_unlock(&self->domain->lock);
    return 0;
}

static int get_name(struct fid *fid, void *address, size_t *bytes)
{
    const mg_pool_endpoint *self = (mg_pool_endpoint *)fid;
    const mg_pool_address own = {self->domain->arena->medium.header.identity, self->name.id};
    const bool fits = *bytes >= sizeof own;
    if (fits)
        memcpy(address, &own, sizeof own);
    *bytes = sizeof own;
    return fits ? 0 : -FI_ETOOSMALL;
}

static struct fi_ops fid_ops = {sizeof fid_ops, .close = close_endpoint, .bind = bind_to,
                                .control = control};
static struct fi_ops_ep endpoint_ops = {sizeof endpoint_ops, .cancel = cancel, .getopt = get_option,
                                        .setopt = set_option};
static struct fi_ops_cm name_ops = {sizeof name_ops, .getname = get_name};
static struct fi_ops_atomic no_atomics = {.size = sizeof no_atomics};
static struct fi_ops_collective no_collectives = {.size = sizeof no_collectives};

int mg_pool_endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **endpoint,
                          void *context)
{
    mg_pool_endpoint *self = calloc(1, sizeof *self);
    if (!self)
        return -FI_ENOMEM;
    self->domain = (mg_pool_domain *)domain;
    const int status = mg_arena_create(self->domain->arena, "endpoint-", 0, &self->name);
    if (status != MPI_SUCCESS) {
        free(self);
        return mg_provider_error(status);
    }
    self->fid = (struct fid_ep){.fid = {FI_CLASS_EP, context, &fid_ops},
                                .ops = &endpoint_ops,
                                .cm = &name_ops,
                                .msg = &mg_pool_message_ops,
                                .rma = &mg_pool_rma_ops,
                                .tagged = &mg_pool_tagged_ops,
                                .atomic = &no_atomics,
                                .collective = &no_collectives};
    self->is_directed = info->caps & FI_DIRECTED_RECV;
    self->serves_mpi = info->caps & FI_TAGGED && info->caps & FI_MULTI_RECV;
    self->tx.flags = info->tx_attr ? info->tx_attr->op_flags : 0;
    self->rx.flags = info->rx_attr ? info->rx_attr->op_flags : 0;
    self->least_room = MG_CACHE_LINE;
    for (int tagged = 0; tagged < 2; tagged++) {
        TAILQ_INIT(&self->posted[tagged]);
        TAILQ_INIT(&self->unexpected[tagged]);
    }
    TAILQ_INIT(&self->claimed);
    pthread_mutex_lock(&self->domain->lock);
    LIST_INSERT_HEAD(&self->domain->endpoints, self, link);
    pthread_mutex_unlock(&self->domain->lock);
    *endpoint = &self->fid;
    return 0;
}

MG_COMPLETE_OPS(&fid_ops, &endpoint_ops, &name_ops, &no_atomics, &no_collectives)
