/* Applies cxi's rules to deferred work, and counts the trigger slots that it holds. */
#include <fcntl.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "objects.h"

#define WORK_FLAGS                                                                                 \
    (FI_MORE | FI_COMPLETION | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE |   \
     MG_CXI_WRITE_BACK)

enum { DEFAULT_SLOTS = 2040, BUSY_EVERY = 37, LOST_WRITE = 5 };

typedef struct queued_work {
    struct fi_deferred_work *work;
    struct fi_deferred_work seen;
    endpoint *endpoint; /* null for a counter's operation */
    long slots;
    bool lost, from_gpu;
    struct fid *domain; /* of a write, which the provider gets only when it fires */
    LIST_ENTRY(queued_work) link;
} queued_work;

static LIST_HEAD(, queued_work) waiting;

size_t count_slots(void)
{
    return (size_t)setting("CHECKER_SLOTS", DEFAULT_SLOTS);
}

/* Returns the count of the slots that all processes together have in use. */
static _Atomic long *pool(void)
{
    static _Atomic long own, *shared;
    const char *path = shared ? NULL : getenv("CHECKER_POOL");
    if (path) {
        const int fd = open(path, O_RDWR | O_CLOEXEC);
        shared = fd < 0 || ftruncate(fd, sizeof own)
                     ? MAP_FAILED
                     : mmap(NULL, sizeof own, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (shared == MAP_FAILED || close(fd))
            abort();
    }
    return shared ? shared : &own;
}

/* The members that all kinds of deferred work have, and the rule that it breaks, if any. */
typedef struct work_summary {
    struct fid_ep *endpoint;
    uint64_t flags;
    const char *violation;
} work_summary;

static work_summary summarize(const struct fi_deferred_work *work)
{
    static const char pieces[] = "a work request has one piece";
    switch (work->op_type) {
    case FI_OP_WRITE:
    case FI_OP_READ: {
        const struct fi_msg_rma *message = &work->op.rma->msg;
        return (work_summary){
            work->op.rma->ep, work->op.rma->flags,
            message->iov_count != 1 || message->rma_iov_count != 1 ? pieces
            : message->msg_iov->iov_len > UINT32_MAX   ? "a work request moves less than 4 GiB"
            : message->rma_iov->key == FI_KEY_NOTAVAIL ? "memory must be bound and enabled"
                                                       : NULL};
    }
    case FI_OP_ATOMIC: {
        const struct fi_msg_atomic *message = &work->op.atomic->msg;
        return (work_summary){
            work->op.atomic->ep, work->op.atomic->flags,
            message->iov_count != 1 || message->rma_iov_count != 1 ? pieces
            : message->msg_iov->count != 1 || message->rma_iov->count != 1
                ? "an atomic has one element"
            : work->completion_cntr && !STATE_OF(endpoint, work->op.atomic->ep)->counts_writes
                ? "an atomic with a completion counter needs a write counter on the endpoint"
                : NULL};
    }
    case FI_OP_SEND:
    case FI_OP_RECV:
        return (work_summary){work->op.msg->ep, work->op.msg->flags,
                              work->op.msg->msg.iov_count > 1 ? pieces
                              : work->op_type == FI_OP_RECV && work->threshold
                                  ? "a receive has no threshold"
                                  : NULL};
    case FI_OP_CNTR_ADD:
    case FI_OP_CNTR_SET:
        return (work_summary){
            NULL, 0,
            work->completion_cntr ? "a counter's operation has no completion counter" : NULL};
    default:
        return (work_summary){NULL, 0, "the checker does not know this kind of work"};
    }
}

static const char *find_violation(const struct fi_deferred_work *work, const work_summary *summary)
{
    if (summary->violation)
        return summary->violation;
    if (summary->flags & ~WORK_FLAGS)
        return "a work request has a flag that deferred work cannot have";
    if (!work->triggering_cntr)
        return "a work request needs a triggering counter";
    const counter *trigger = STATE_OF(counter, work->triggering_cntr);
    if (trigger->counts_undelivered)
        return "what follows a write needs FI_DELIVERY_COMPLETE on that write";
    if (trigger->waiting && work->threshold < trigger->last_threshold)
        return "a counter's thresholds must not fall";
    const queued_work *each;
    LIST_FOREACH (each, &waiting, link)
        if (each->work == work)
            return "a work request is queued again while it waits";
    return NULL;
}

static void remove_work(queued_work *self)
{
    STATE_OF(counter, self->seen.triggering_cntr)->waiting--;
    *pool() -= self->slots;
    LIST_REMOVE(self, link);
    free(self);
}

/* The writes of one sweep leave in reverse order, since a NIC's writes may overtake each other. The
 * provider copies the message during the call, so it can be restored afterwards. */
static void post_write(const queued_work *self)
{
    struct fi_op_rma *write = self->work->op.rma, given = *write;
    const struct iovec from =
        self->from_gpu ? bounce_read(*write->msg.msg_iov) : *write->msg.msg_iov;
    write->msg.msg_iov = &from;
    write->flags |= self->from_gpu ? FI_REMOTE_CQ_DATA : 0;
    if (STATE_OF(wrapper, self->domain)->real->control(self->domain, FI_QUEUE_WORK, self->work))
        refuse(FI_EIO, "the provider has refused a write that has fired");
    *write = given;
}

void sweep_work(void)
{
    for (queued_work *each = LIST_FIRST(&waiting), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        struct fid_cntr *trigger = each->seen.triggering_cntr;
        if (STATE_OF(counter, trigger)->real->read(trigger) < each->seen.threshold)
            continue;
        if (each->work->threshold != each->seen.threshold || each->work->triggering_cntr != trigger)
            refuse(FI_EINVAL, "a work request was changed while it waited");
        if (each->domain)
            post_write(each);
        if (each->endpoint)
            each->endpoint->completions->fired++;
        if (each->lost && each->endpoint) {
            STATE_OF(counter, each->seen.completion_cntr)->errors++;
            each->endpoint->completions->errors++;
            STATE_OF(counter, each->seen.completion_cntr)->real->add(each->seen.completion_cntr, 1);
        }
        remove_work(each);
    }
}

void forget_work(const endpoint *closing)
{
    for (queued_work *each = LIST_FIRST(&waiting), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        if (each->endpoint == closing)
            remove_work(each);
    }
}

static int pass_to_provider(struct fid *domain, struct fi_deferred_work *work, queued_work *self)
{
    static int writes;
    self->lost = work->op_type == FI_OP_WRITE && ++writes == LOST_WRITE && has_fault("lost-write");
    if (has_fault("early") && work->op_type == FI_OP_WRITE)
        work->threshold = self->seen.threshold = 0;
    if (work->op_type != FI_OP_WRITE)
        return STATE_OF(wrapper, domain)->real->control(domain, FI_QUEUE_WORK, work);
    self->from_gpu = is_gpu_memory(work->op.rma->msg.msg_iov);
    self->domain = self->lost ? NULL : domain;
    return 0;
}

int queue_work(struct fid *domain, struct fi_deferred_work *work)
{
    static unsigned calls;
    const work_summary summary = summarize(work);
    sweep_work();
    const char *violation = find_violation(work, &summary);
    if (violation)
        return refuse(FI_EINVAL, violation);
    endpoint *sender = summary.endpoint ? STATE_OF(endpoint, summary.endpoint) : NULL;
    if (sender) {
        sender->completions->busy |= ++calls % BUSY_EVERY == 0 && has_fault("busy");
        if (sender->completions->busy || sender->completions->requests == TX_SIZE)
            return -FI_EAGAIN;
    }
    queued_work *self = malloc(sizeof *self);
    if (!self)
        abort();
    *self = (queued_work){work,  *work, sender, summary.flags & MG_CXI_WRITE_BACK ? 2 : 1,
                          false, false, NULL,   {0}};
    LIST_INSERT_HEAD(&waiting, self, link);
    counter *trigger = STATE_OF(counter, work->triggering_cntr);
    trigger->waiting++;
    trigger->last_threshold = work->threshold;
    const int result = atomic_fetch_add(pool(), self->slots) + self->slots > (long)count_slots()
                           ? refuse(FI_ENOSPC, "the NIC's trigger slots have run out")
                           : pass_to_provider(domain, work, self);
    if (result) {
        remove_work(self);
        return result;
    }
    if (sender)
        sender->completions->requests++;
    if (work->op_type == FI_OP_WRITE && work->completion_cntr &&
        !(summary.flags & FI_DELIVERY_COMPLETE))
        STATE_OF(counter, work->completion_cntr)->counts_undelivered = true;
    return 0;
}
