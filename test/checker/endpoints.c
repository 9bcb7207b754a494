/* Endpoints, their completion queues, and the memory that is bound to them. */
#include <rdma/fi_errno.h>
#include <string.h>

#include "objects.h"

#define PLAIN_FLAGS                                                                                \
    (FI_INJECT | FI_COMPLETION | FI_MORE | FI_FENCE | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE |  \
     FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)

typedef struct registration {
    patch patch;
    endpoint *bound;
    uint64_t key;
    shadow *stand_in;
} registration;

static LIST_HEAD(, queue) queues;

/* Completion data is the checker's own: it marks a write from a GPU, which must be in the target's
 * GPU before the provider goes on to that write's signal. */
static ssize_t progress(queue *self)
{
    struct fi_cq_data_entry *first = self->kept + self->kept_count;
    const ssize_t count = self->real->read(self->fid, first, KEPT_COMPLETIONS - self->kept_count);
    for (ssize_t i = 0; i < count; i++)
        if (first[i].flags & FI_REMOTE_CQ_DATA && !(first[i].flags & FI_WRITE))
            shadow_write(first[i].buf, first[i].len);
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
    queue *self = BOOKS(queue, fid);
    enter();
    answer_doorbells();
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
    queue *self = BOOKS(queue, fid);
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
    LIST_REMOVE(BOOKS(queue, fid), link);
    return leave(close_books(fid));
}

int open_queue(int result, struct fid_cq *fid)
{
    if (result)
        return result;
    queue *self = books_for(&fid->fid, sizeof *self);
    self->fid = fid;
    self->patch.own.close = queue_close;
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
    const struct iovec from = from_gpu ? shadow_read(*message->msg_iov) : *message->msg_iov;
    struct fi_msg_rma plain = *message;
    plain.msg_iov = &from;
    return leave((int)BOOKS(endpoint, fid)
                     ->rma->writemsg(fid, &plain, flags | (from_gpu ? FI_REMOTE_CQ_DATA : 0)));
}

static ssize_t endpoint_atomic(struct fid_ep *fid, const struct fi_msg_atomic *message,
                               uint64_t flags)
{
    enter();
    if (flags & ~PLAIN_FLAGS || message->iov_count != 1 || message->msg_iov->count != 1)
        return leave(refuse(FI_EINVAL, "an atomic has one element, and no completion data"));
    return leave((int)BOOKS(endpoint, fid)->atomic->writemsg(fid, message, flags));
}

static int endpoint_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
    endpoint *self = BOOKS(endpoint, fid);
    enter();
    self->counts_writes |= other->fclass == FI_CLASS_CNTR && flags & FI_WRITE;
    if (other->fclass == FI_CLASS_CQ && flags & FI_TRANSMIT)
        self->completions = BOOKS(queue, other);
    return leave(self->patch.real->bind(fid, other, flags));
}

static int endpoint_control(struct fid *fid, int command, void *argument)
{
    endpoint *self = BOOKS(endpoint, fid);
    enter();
    self->enabled |= command == FI_ENABLE;
    return leave(self->patch.real->control(fid, command, argument));
}

static int endpoint_close(struct fid *fid)
{
    enter();
    if (BOOKS(endpoint, fid)->registrations)
        return leave(
            refuse(FI_EBUSY, "an endpoint is closed before the memory that is bound to it"));
    forget_work(BOOKS(endpoint, fid));
    return leave(close_books(fid));
}

int open_endpoint(int result, struct fid_ep *fid)
{
    if (result)
        return result;
    endpoint *self = books_for(&fid->fid, sizeof *self);
    self->patch.own.bind = endpoint_bind;
    self->patch.own.control = endpoint_control;
    self->patch.own.close = endpoint_close;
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
    if (!BOOKS(endpoint, other)->enabled)
        return leave(refuse(FI_EINVAL, "memory is bound to an endpoint that is not enabled"));
    BOOKS(registration, fid)->bound = BOOKS(endpoint, other);
    BOOKS(endpoint, other)->registrations++;
    return leave(0);
}

static int registration_control(struct fid *fid, int command, void *argument)
{
    const registration *self = BOOKS(registration, fid);
    (void)argument;
    if (command != FI_ENABLE || !self->bound)
        return refuse(FI_EINVAL, "memory is enabled before it is bound to an endpoint");
    ((struct fid_mr *)fid)->key = self->key;
    return 0;
}

static int registration_close(struct fid *fid)
{
    const registration *self = BOOKS(registration, fid);
    enter();
    if (self->bound)
        self->bound->registrations--;
    ((struct fid_mr *)fid)->key = self->key;
    shadow_destroy(self->stand_in);
    return leave(close_books(fid));
}

/* It has no key until it is bound and enabled. */
int open_registration(int result, struct fid_mr *fid, shadow *stand_in)
{
    if (result)
        return result;
    registration *self = books_for(&fid->fid, sizeof *self);
    self->patch.own.bind = registration_bind;
    self->patch.own.control = registration_control;
    self->patch.own.close = registration_close;
    self->key = fid->key;
    self->stand_in = stand_in;
    fid->key = FI_KEY_NOTAVAIL;
    return 0;
}
