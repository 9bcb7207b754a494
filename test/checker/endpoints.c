/* Applies cxi's rules to endpoints, completion queues and memory regions. */
#include <rdma/fi_errno.h>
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
} registration;

static LIST_HEAD(, queue) queues;

/* Only the checker itself sends completion data, to mark a write from GPU memory. Such a write must
 * be copied to the target's GPU before the provider goes on to the write's signal. */
static ssize_t progress(queue *self)
{
    struct fi_cq_data_entry *first = self->kept + self->kept_count;
    const ssize_t count = self->real->read(self->fid, first, KEPT_COMPLETIONS - self->kept_count);
    for (ssize_t i = 0; i < count; i++)
        if (first[i].flags & FI_REMOTE_CQ_DATA && !(first[i].flags & FI_WRITE))
            bounce_write(first[i].buf, first[i].len);
        else
            self->kept[self->kept_count++] = first[i];
    return count;
}

void progress_queues(void)
{
    queue *each;
    LIST_FOREACH (each, &queues, link)
        progress(each);
}

static ssize_t queue_read(struct fid_cq *fid, void *entries, size_t count)
{
    queue *self = STATE_OF(queue, fid);
    enter();
    poll_doorbells();
    self->requests -= self->fired;
    self->fired = 0;
    self->busy = false;
    const ssize_t result = progress(self);
    count = count < self->kept_count ? count : self->kept_count;
    if (self->errors || !count)
        return leave(self->errors ? -FI_EAVAIL : result < 0 ? (int)result : -FI_EAGAIN);
    memcpy(entries, self->kept, count * sizeof *self->kept);
    self->kept_count -= count;
    memmove(self->kept, self->kept + count, self->kept_count * sizeof *self->kept);
    return leave((int)count);
}

static ssize_t queue_read_error(struct fid_cq *fid, struct fi_cq_err_entry *entry, uint64_t flags)
{
    queue *self = STATE_OF(queue, fid);
    enter();
    if (!self->errors)
        return leave((int)self->real->readerr(fid, entry, flags));
    self->errors--;
    entry->op_context = NULL;
    entry->err = FI_EIO;
    return leave(1);
}

static int queue_close(struct fid *fid)
{
    enter();
    LIST_REMOVE(STATE_OF(queue, fid), link);
    return leave(close_object(fid));
}

int open_queue(int result, struct fid_cq *fid)
{
    if (result)
        return result;
    queue *self = wrap_object(&fid->fid, sizeof *self);
    self->fid = fid;
    self->wrapper.own.close = queue_close;
    self->own = *(self->real = fid->ops);
    self->own.read = queue_read;
    self->own.readerr = queue_read_error;
    fid->ops = &self->own;
    LIST_INSERT_HEAD(&queues, self, link);
    return 0;
}

static ssize_t endpoint_write(struct fid_ep *fid, const struct fi_msg_rma *message, uint64_t flags)
{
    enter();
    if (flags & ~PLAIN_FLAGS || message->iov_count > 1 || message->rma_iov_count != 1)
        return leave(refuse(FI_EINVAL, "a write has one piece, and no completion data"));
    const bool from_gpu = is_gpu_memory(message->msg_iov);
    const struct iovec from = from_gpu ? bounce_read(*message->msg_iov) : *message->msg_iov;
    struct fi_msg_rma plain = *message;
    plain.msg_iov = &from;
    return leave((int)STATE_OF(endpoint, fid)
                     ->rma->writemsg(fid, &plain, flags | (from_gpu ? FI_REMOTE_CQ_DATA : 0)));
}

static ssize_t endpoint_atomic(struct fid_ep *fid, const struct fi_msg_atomic *message,
                               uint64_t flags)
{
    enter();
    if (flags & ~PLAIN_FLAGS || message->iov_count != 1 || message->msg_iov->count != 1)
        return leave(refuse(FI_EINVAL, "an atomic has one element, and no completion data"));
    return leave((int)STATE_OF(endpoint, fid)->atomic->writemsg(fid, message, flags));
}

static int endpoint_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
    endpoint *self = STATE_OF(endpoint, fid);
    enter();
    self->counts_writes |= other->fclass == FI_CLASS_CNTR && flags & FI_WRITE;
    if (other->fclass == FI_CLASS_CQ && flags & FI_TRANSMIT)
        self->completions = STATE_OF(queue, other);
    return leave(self->wrapper.real->bind(fid, other, flags));
}

static int endpoint_control(struct fid *fid, int command, void *argument)
{
    endpoint *self = STATE_OF(endpoint, fid);
    enter();
    self->enabled |= command == FI_ENABLE;
    return leave(self->wrapper.real->control(fid, command, argument));
}

static int endpoint_close(struct fid *fid)
{
    enter();
    if (STATE_OF(endpoint, fid)->registrations)
        return leave(
            refuse(FI_EBUSY, "an endpoint is closed before the memory that is bound to it"));
    forget_work(STATE_OF(endpoint, fid));
    return leave(close_object(fid));
}

int open_endpoint(int result, struct fid_ep *fid)
{
    if (result)
        return result;
    endpoint *self = wrap_object(&fid->fid, sizeof *self);
    self->wrapper.own.bind = endpoint_bind;
    self->wrapper.own.control = endpoint_control;
    self->wrapper.own.close = endpoint_close;
    self->own_rma = *(self->rma = fid->rma);
    self->own_rma.writemsg = endpoint_write;
    self->own_atomic = *(self->atomic = fid->atomic);
    self->own_atomic.writemsg = endpoint_atomic;
    fid->rma = &self->own_rma;
    fid->atomic = &self->own_atomic;
    return 0;
}

static int registration_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
    (void)flags;
    enter();
    if (other->fclass != FI_CLASS_EP)
        return leave(
            refuse(FI_EINVAL, "a registration's counter does not say that data is visible"));
    if (!STATE_OF(endpoint, other)->enabled)
        return leave(refuse(FI_EINVAL, "memory is bound to an endpoint that is not enabled"));
    STATE_OF(registration, fid)->bound = STATE_OF(endpoint, other);
    STATE_OF(endpoint, other)->registrations++;
    return leave(0);
}

static int registration_control(struct fid *fid, int command, void *argument)
{
    const registration *self = STATE_OF(registration, fid);
    (void)argument;
    if (command != FI_ENABLE || !self->bound)
        return refuse(FI_EINVAL, "memory is enabled before it is bound to an endpoint");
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

/* A memory region has no key until it is bound and enabled. */
int open_registration(int result, struct fid_mr *fid, bounce_buffer *bounce)
{
    if (result)
        return result;
    registration *self = wrap_object(&fid->fid, sizeof *self);
    self->wrapper.own.bind = registration_bind;
    self->wrapper.own.control = registration_control;
    self->wrapper.own.close = registration_close;
    self->key = fid->key;
    self->bounce = bounce;
    fid->key = FI_KEY_NOTAVAIL;
    return 0;
}
