/* Applies the provider's rules to endpoints, completion queues and memory regions. */
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>

#include "objects.h"

#define PLAIN_FLAGS                                                                                \
    (FI_INJECT | FI_COMPLETION | FI_MORE | FI_FENCE | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE |  \
     FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)

typedef struct registration {
    wrapper wrapper;
    endpoint *bound;
    uint64_t key;
    bounce_buffer *bounce;
    bool counted, enabled;
} registration;

typedef struct completion {
    struct fi_cq_err_entry entry;
    bool holds_request;
    STAILQ_ENTRY(completion) link;
} completion;

enum { ENTRIES_PER_READ = 64 };

static LIST_HEAD(, queue) queues;

void keep_completion(queue *self, struct fi_cq_err_entry entry, bool holds_request)
{
    completion *kept = allocate(sizeof *kept);
    *kept = (completion){entry, holds_request, {NULL}};
    STAILQ_INSERT_TAIL(&self->kept, kept, link);
}

static struct fi_cq_err_entry take_completion(queue *self)
{
    completion *first = STAILQ_FIRST(&self->kept);
    const struct fi_cq_err_entry entry = first->entry;
    self->requests -= first->holds_request;
    STAILQ_REMOVE_HEAD(&self->kept, link);
    free(first);
    return entry;
}

/* A write must be copied to the target's GPU before the provider goes on to the write's signal. */
static void progress(queue *self)
{
    struct fi_cq_data_entry done[ENTRIES_PER_READ];
    const ssize_t count = self->real->read(self->fid, done, ENTRIES_PER_READ);
    struct fi_cq_err_entry error = {0};
    if (count == -FI_EAVAIL && self->real->readerr(self->fid, &error, 0) == 1 &&
        !wire_complete(&error))
        keep_completion(self, error, false);
    for (ssize_t i = 0; i < count; i++) {
        struct fi_cq_err_entry entry = {done[i].op_context, done[i].flags, done[i].len, done[i].buf,
                                        .data = done[i].data};
        if (!wire_complete(&entry))
            keep_completion(self, entry, false);
    }
}

void progress_queues(void)
{
    queue *each;
    wire_advance();
    LIST_FOREACH (each, &queues, link)
        if (!each->is_abandoned)
            progress(each);
}

static ssize_t queue_read(struct fid_cq *fid, void *entries, size_t most)
{
    queue *self = STATE_OF(queue, fid);
    struct fi_cq_data_entry *out = entries;
    enter();
    poll_doorbells();
    wire_advance();
    progress(self);
    self->busy = false;
    size_t count = 0;
    for (; count < most && !STAILQ_EMPTY(&self->kept) && !STAILQ_FIRST(&self->kept)->entry.err;
         count++) {
        const struct fi_cq_err_entry entry = take_completion(self);
        out[count] = (struct fi_cq_data_entry){entry.op_context, entry.flags, entry.len, entry.buf,
                                               entry.data};
    }
    return leave(count ? (int)count : STAILQ_EMPTY(&self->kept) ? -FI_EAGAIN : -FI_EAVAIL);
}

static ssize_t queue_read_error(struct fid_cq *fid, struct fi_cq_err_entry *entry, uint64_t flags)
{
    queue *self = STATE_OF(queue, fid);
    (void)flags;
    enter();
    if (STAILQ_EMPTY(&self->kept) || !STAILQ_FIRST(&self->kept)->entry.err)
        return leave(-FI_EAGAIN);
    *entry = take_completion(self);
    return leave(1);
}

static int queue_close(struct fid *fid)
{
    queue *self = STATE_OF(queue, fid);
    enter();
    while (!STAILQ_EMPTY(&self->kept))
        take_completion(self);
    LIST_REMOVE(self, link);
    return leave(close_object(fid));
}

int open_queue(int result, struct fid_cq *fid)
{
    if (result)
        return result;
    queue *self = wrap_object(&fid->fid, sizeof *self);
    self->fid = fid;
    STAILQ_INIT(&self->kept);
    self->wrapper.own.close = queue_close;
    self->own = *(self->real = fid->ops);
    self->own.read = queue_read;
    self->own.readerr = queue_read_error;
    fid->ops = &self->own;
    LIST_INSERT_HEAD(&queues, self, link);
    return 0;
}

static ssize_t post_rma(struct fid_ep *fid, enum fi_op_type kind, const struct fi_msg_rma *message,
                        uint64_t flags)
{
    transfer it = {STATE_OF(endpoint, fid), kind, .flags = flags};
    enter();
    if (flags & ~(PLAIN_FLAGS | (is_verbs() ? FI_REMOTE_CQ_DATA : 0)) || message->iov_count != 1 ||
        message->rma_iov_count != 1)
        return leave(refuse(FI_EINVAL, "a write has one piece, and on cxi no completion data"));
    if (is_verbs() && !(message->desc && *message->desc))
        return leave(refuse(FI_EINVAL, "a local buffer needs its descriptor"));
    if (is_verbs() && flags & FI_REMOTE_CQ_DATA && message->data > UINT32_MAX)
        return leave(refuse(FI_EINVAL, "completion data has 32 bits"));
    need_context_for(message->msg_iov);
    describe_rma(&it, message);
    wire_send(it, false);
    return leave(0);
}

static ssize_t endpoint_write(struct fid_ep *fid, const struct fi_msg_rma *message, uint64_t flags)
{
    return post_rma(fid, FI_OP_WRITE, message, flags);
}

static ssize_t endpoint_read(struct fid_ep *fid, void *buffer, size_t bytes, void *descriptor,
                             fi_addr_t peer, uint64_t address, uint64_t key, void *context)
{
    const struct iovec local = {buffer, bytes};
    const struct fi_rma_iov remote = {address, bytes, key};
    return post_rma(fid, FI_OP_READ,
                    &(struct fi_msg_rma){&local, &descriptor, 1, peer, &remote, 1, context, 0}, 0);
}

static ssize_t endpoint_atomic(struct fid_ep *fid, const struct fi_msg_atomic *message,
                               uint64_t flags)
{
    transfer it = {STATE_OF(endpoint, fid), .kind = FI_OP_ATOMIC};
    enter();
    if (is_verbs() || flags & ~PLAIN_FLAGS || message->iov_count != 1 ||
        message->msg_iov->count != 1)
        return leave(refuse(FI_EINVAL, "an atomic needs cxi, one element, and no completion data"));
    describe_atomic(&it, message);
    wire_send(it, false);
    return leave(0);
}

/* rxm makes a pool at its first send. */
static ssize_t endpoint_send(struct fid_ep *fid, const void *buffer, size_t bytes, void *descriptor,
                             fi_addr_t peer, void *context)
{
    endpoint *self = STATE_OF(endpoint, fid);
    if (self->pins && is_verbs() && !self->pinned[1])
        self->pinned[1] = pin_pool();
    enter();
    return leave((int)self->msg->send(fid, buffer, bytes, descriptor, peer, context));
}

static int endpoint_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
    endpoint *self = STATE_OF(endpoint, fid);
    enter();
    self->counts_writes |= other->fclass == FI_CLASS_CNTR && flags & FI_WRITE;
    if (other->fclass == FI_CLASS_AV)
        self->addresses = (struct fid_av *)other;
    if (other->fclass == FI_CLASS_CQ && flags & FI_TRANSMIT)
        self->completions = STATE_OF(queue, other);
    return leave(self->wrapper.real->bind(fid, other, flags));
}

static int endpoint_control(struct fid *fid, int command, void *argument)
{
    endpoint *self = STATE_OF(endpoint, fid);
    char address[ADDRESS_BYTES];
    if (command == FI_ENABLE && self->pins)
        self->pinned[0] = pin_pool();
    enter();
    self->enabled |= command == FI_ENABLE;
    const int result = self->wrapper.real->control(fid, command, argument);
    if (!result && is_verbs() && !fi_getname(fid, address, &(size_t){sizeof address}))
        wire_enlarge(address);
    return leave(result);
}

static int endpoint_close(struct fid *fid)
{
    endpoint *self = STATE_OF(endpoint, fid);
    if (self->registrations)
        return refuse(FI_EBUSY, "an endpoint is closed before the memory that is bound to it");
    for (int i = 0; i < PINNED_POOLS; i++)
        unpin_pool(self->pinned[i]);
    enter();
    forget_work(self);
    const int result = self->wrapper.real->close(fid);
    wire_forget(self);
    if (self->completions)
        self->completions->is_abandoned = true;
    free(self);
    return leave(result);
}

/* cxi pins if it may receive messages into GPU memory, and rxm if it may use any. */
int open_endpoint(int result, struct fid_ep *fid, const struct fi_info *info)
{
    if (result)
        return result;
    endpoint *self = wrap_object(&fid->fid, sizeof *self);
    self->fid = fid;
    self->hmem = info->caps & FI_HMEM;
    self->pins = (is_verbs() ? info->caps : info->rx_attr->caps) & FI_HMEM;
    self->counts_regions = info->caps & FI_RMA_EVENT;
    self->ordered = info->tx_attr->msg_order & info->rx_attr->msg_order & FI_ORDER_RMA_WAW;
    self->wrapper.own.bind = endpoint_bind;
    self->wrapper.own.control = endpoint_control;
    self->wrapper.own.close = endpoint_close;
    self->own_msg = *(self->msg = fid->msg);
    self->own_msg.send = endpoint_send;
    self->own_rma = *(self->rma = fid->rma);
    self->own_rma.writemsg = endpoint_write;
    self->own_rma.read = endpoint_read;
    self->own_atomic = *(self->atomic = fid->atomic);
    self->own_atomic.writemsg = endpoint_atomic;
    fid->msg = &self->own_msg;
    fid->rma = &self->own_rma;
    fid->atomic = &self->own_atomic;
    return 0;
}

static int registration_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
    registration *self = STATE_OF(registration, fid);
    enter();
    if (self->enabled)
        return leave(refuse(FI_EINVAL, "memory is bound after it has been enabled"));
    if (other->fclass == FI_CLASS_CNTR)
        return leave(self->counted
                         ? self->wrapper.real->bind(fid, other, flags)
                         : refuse(FI_EINVAL, "a registration's counter needs FI_RMA_EVENT"));
    endpoint *owner = STATE_OF(endpoint, other);
    if (!owner->enabled || (self->counted && !owner->counts_regions))
        return leave(refuse(FI_EINVAL,
                            "memory is bound to an endpoint that is not enabled, or lacks "
                            "FI_RMA_EVENT"));
    self->bound = owner;
    owner->registrations++;
    return leave(0);
}

static int registration_control(struct fid *fid, int command, void *argument)
{
    registration *self = STATE_OF(registration, fid);
    (void)argument;
    if (command != FI_ENABLE || !self->bound)
        return refuse(FI_EINVAL, "memory is enabled before it is bound to an endpoint");
    self->enabled = true;
    ((struct fid_mr *)fid)->key = self->key;
    return 0;
}

static int registration_close(struct fid *fid)
{
    const registration *self = STATE_OF(registration, fid);
    enter();
    if (self->bound)
        self->bound->registrations--;
    ((struct fid_mr *)fid)->key = self->key;
    bounce_destroy(self->bounce);
    return leave(close_object(fid));
}

/* On cxi a memory region has no key until it is bound and enabled. */
int open_registration(int result, struct fid_mr *fid, bounce_buffer *bounce, uint64_t flags)
{
    if (result)
        return result;
    registration *self = wrap_object(&fid->fid, sizeof *self);
    self->wrapper.own.bind = registration_bind;
    self->wrapper.own.control = registration_control;
    self->wrapper.own.close = registration_close;
    self->key = fid->key;
    self->bounce = bounce;
    self->counted = flags & FI_RMA_EVENT;
    fid->key = is_verbs() ? fid->key : FI_KEY_NOTAVAIL;
    return 0;
}
