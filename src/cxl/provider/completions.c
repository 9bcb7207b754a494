#include "cxl/provider/completions.h"

#include <stdio.h>
#include <stdlib.h>

#include "cxl/provider/progress.h"
#include "util/pause.h"

#define KINDS (FI_MSG | FI_TAGGED | FI_RMA | FI_SEND | FI_RECV | FI_READ | FI_WRITE)

static bool grow(mg_pool_queue *self)
{
    const size_t room = self->room ? 2 * self->room : 64;
    struct fi_cq_err_entry *grown = malloc(room * sizeof *grown);
    if (!grown)
        return false;
    for (size_t i = 0; i < self->count; i++)
        grown[i] = self->entries[(self->first + i) & (self->room - 1)];
    free(self->entries);
    self->entries = grown;
    self->first = 0;
    self->room = room;
    return true;
}

void mg_pool_queue_add(mg_pool_queue *self, const struct fi_cq_err_entry *entry)
{
    if (self && self->count == self->room && !grow(self))
        self->overrun = true;
    else if (self)
        self->entries[(self->first + self->count++) & (self->room - 1)] = *entry;
}

/* True if this is the last part of an FI_MULTI_RECV buffer, which then returns to the program. */
static bool releases_whole(const mg_transfer *part)
{
    if (!part->whole || --part->whole->parts || !part->whole->is_retired)
        return false;
    free(part->whole);
    return true;
}

void mg_transfer_end(mg_pool_endpoint *endpoint, mg_transfer *transfer, int error)
{
    const uint64_t flags = transfer->flags, last = releases_whole(transfer) ? FI_MULTI_RECV : 0;
    const bool receives = flags & FI_RECV;
    if (transfer->token)
        mg_map_remove(&endpoint->awaiting, transfer->token);
    error = error ? error : transfer->excess ? FI_ETRUNC : 0;
    for (int kind = 0; kind < MG_COUNTED_KINDS; kind++)
        if (flags & mg_counted_kinds[kind] && endpoint->counters[kind])
            ++*(error ? &endpoint->counters[kind]->errors : &endpoint->counters[kind]->value);
    if (flags && (error || last || flags & FI_COMPLETION))
        mg_pool_queue_add(
            receives ? endpoint->rx.queue : endpoint->tx.queue,
            &(struct fi_cq_err_entry){
                .op_context = transfer->context,
                .flags = (flags & (KINDS | (receives ? FI_REMOTE_CQ_DATA : 0))) | last,
                .len = receives && error != FI_ECANCELED ? transfer->bytes : 0,
                .buf = receives ? transfer->buffer : NULL,
                .data = transfer->data,
                .tag = transfer->tag,
                .olen = transfer->excess,
                .err = error,
                .prov_errno = error});
    free(transfer);
}

static bool is_bound(const mg_pool_endpoint *endpoint, const void *part)
{
    bool found = endpoint->tx.queue == part || endpoint->rx.queue == part;
    for (int kind = 0; kind < MG_COUNTED_KINDS; kind++)
        found |= endpoint->counters[kind] == part;
    return found;
}

/* Takes the lock and makes progress. Returns true if the caller should yield after unlocking. */
static bool enter(mg_pool_domain *domain, const void *part)
{
    mg_pool_endpoint *each;
    bool yields = false;
    pthread_mutex_lock(&domain->lock);
    LIST_FOREACH (each, &domain->endpoints, link)
        if (each->is_enabled && is_bound(each, part))
            yields |= mg_pool_progress(each);
    return yields;
}

static void leave(mg_pool_domain *domain, bool yields)
{
    pthread_mutex_unlock(&domain->lock);
    if (yields)
        sched_yield();
}

static void drop_first(mg_pool_queue *self)
{
    self->first = (self->first + 1) & (self->room - 1);
    self->count--;
}

/* The entry of every format is a prefix of fi_cq_err_entry. */
static ssize_t read_queue(struct fid_cq *fid, void *entries, size_t most)
{
    mg_pool_queue *self = (mg_pool_queue *)fid;
    const bool yields = enter(self->part.domain, self);
    size_t count = 0;
    for (; count < most && self->count && !self->entries[self->first].err; drop_first(self))
        memcpy((char *)entries + count++ * self->entry_bytes, &self->entries[self->first],
               self->entry_bytes);
    const ssize_t result = count                                           ? (ssize_t)count
                           : self->count && self->entries[self->first].err ? -FI_EAVAIL
                           : self->overrun                                 ? -FI_EOVERRUN
                                                                           : -FI_EAGAIN;
    leave(self->part.domain, yields && !count);
    return result;
}

/* Copies only the fields that every release of libfabric has. */
static ssize_t read_error(struct fid_cq *fid, struct fi_cq_err_entry *entry, uint64_t flags)
{
    (void)flags;
    mg_pool_queue *self = (mg_pool_queue *)fid;
    pthread_mutex_lock(&self->part.domain->lock);
    const bool found = self->count && self->entries[self->first].err;
    if (found) {
        memcpy(entry, &self->entries[self->first], offsetof(struct fi_cq_err_entry, err_data));
        entry->err_data_size = 0;
        drop_first(self);
    }
    pthread_mutex_unlock(&self->part.domain->lock);
    return found ? 1 : -FI_EAGAIN;
}

static const char *format_error(struct fid_cq *fid, int error, const void *data, char *text,
                                size_t room)
{
    (void)fid, (void)data;
    if (text)
        snprintf(text, room, "%s", strerror(error));
    return strerror(error);
}

static int close_queue(struct fid *fid)
{
    mg_pool_queue *self = (mg_pool_queue *)fid;
    if (mg_part_end(&self->part))
        return -FI_EBUSY;
    free(self->entries);
    free(self);
    return 0;
}

static struct fi_ops queue_fid_ops = {sizeof queue_fid_ops, .close = close_queue};
static struct fi_ops_cq queue_ops = {sizeof queue_ops, .read = read_queue, .readerr = read_error,
                                     .strerror = format_error};

int mg_pool_queue_open(struct fid_domain *domain, struct fi_cq_attr *attributes,
                       struct fid_cq **queue, void *context)
{
    static const size_t sizes[] = {[FI_CQ_FORMAT_UNSPEC] = sizeof(struct fi_cq_entry),
                                   [FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
                                   [FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
                                   [FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
                                   [FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry)};
    if (attributes->format > FI_CQ_FORMAT_TAGGED || attributes->wait_obj != FI_WAIT_NONE)
        return -FI_ENOSYS;
    mg_pool_queue *self = calloc(1, sizeof *self);
    if (!self)
        return -FI_ENOMEM;
    mg_part_init(&self->part, (mg_pool_domain *)domain);
    self->entry_bytes = sizes[attributes->format];
    self->fid = (struct fid_cq){{FI_CLASS_CQ, context, &queue_fid_ops}, &queue_ops};
    *queue = &self->fid;
    return 0;
}

static mg_pool_counter look_at(struct fid_cntr *fid)
{
    mg_pool_counter *self = (mg_pool_counter *)fid;
    const bool yields = enter(self->part.domain, self);
    const mg_pool_counter now = *self;
    leave(self->part.domain, yields);
    return now;
}

static uint64_t read_value(struct fid_cntr *fid)
{
    return look_at(fid).value;
}

static uint64_t read_errors(struct fid_cntr *fid)
{
    return look_at(fid).errors;
}

/* Any error ends the wait, since the threshold may then never be reached. */
static int wait_for(struct fid_cntr *fid, uint64_t threshold, int milliseconds)
{
    for (const uint64_t began = mg_clock_ns();;) {
        const mg_pool_counter now = look_at(fid);
        if (now.value >= threshold || now.errors)
            return now.value >= threshold ? 0 : -FI_EAVAIL;
        if (milliseconds >= 0 && (mg_clock_ns() - began) / 1000000 >= (uint64_t)milliseconds)
            return -FI_ETIMEDOUT;
    }
}

static int close_counter(struct fid *fid)
{
    if (mg_part_end(&((mg_pool_counter *)fid)->part))
        return -FI_EBUSY;
    free(fid);
    return 0;
}

static struct fi_ops counter_fid_ops = {sizeof counter_fid_ops, .close = close_counter};
static struct fi_ops_cntr counter_ops = {sizeof counter_ops, .read = read_value,
                                         .readerr = read_errors, .wait = wait_for};

int mg_pool_counter_open(struct fid_domain *domain, struct fi_cntr_attr *attributes,
                         struct fid_cntr **counter, void *context)
{
    if (attributes->events != FI_CNTR_EVENTS_COMP || attributes->wait_obj > FI_WAIT_UNSPEC)
        return -FI_ENOSYS;
    mg_pool_counter *self = calloc(1, sizeof *self);
    if (!self)
        return -FI_ENOMEM;
    mg_part_init(&self->part, (mg_pool_domain *)domain);
    self->fid = (struct fid_cntr){{FI_CLASS_CNTR, context, &counter_fid_ops}, &counter_ops};
    *counter = &self->fid;
    return 0;
}

MG_COMPLETE_OPS(&queue_fid_ops, &queue_ops, &counter_fid_ops, &counter_ops)
