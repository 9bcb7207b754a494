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
    endpoint *endpoint;
    long slots;
    bool lost;
    TAILQ_ENTRY(queued_work) link;
} queued_work;

static TAILQ_HEAD(works, queued_work) waiting = TAILQ_HEAD_INITIALIZER(waiting);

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
    if (work->op_type != FI_OP_WRITE && work->op_type != FI_OP_ATOMIC)
        return "the checker carries out only writes and atomics";
    const counter *trigger = STATE_OF(counter, work->triggering_cntr);
    if (trigger->counts_undelivered)
        return "what follows a write needs FI_DELIVERY_COMPLETE on that write";
    if (trigger->waiting && work->threshold < trigger->last_threshold)
        return "a counter's thresholds must not fall";
    const queued_work *each;
    TAILQ_FOREACH (each, &waiting, link)
        if (each->work == work)
            return "a work request is queued again while it waits";
    return NULL;
}

static void remove_work(queued_work *self)
{
    STATE_OF(counter, self->seen.triggering_cntr)->waiting--;
    *pool() -= self->slots;
    TAILQ_REMOVE(&waiting, self, link);
    free(self);
}

static transfer transfer_of(const queued_work *self)
{
    const struct fi_deferred_work *work = self->work;
    transfer it = {self->endpoint, work->op_type, .is_deferred = true,
                   .counter =
                       work->completion_cntr ? STATE_OF(counter, work->completion_cntr) : NULL};
    if (work->op_type == FI_OP_WRITE)
        describe_rma(&it, &work->op.rma->msg);
    else
        describe_atomic(&it, &work->op.atomic->msg);
    return it;
}

static void fire_if_due(queued_work *self, uint64_t sweep)
{
    struct fid_cntr *trigger = self->seen.triggering_cntr;
    counter *state = STATE_OF(counter, trigger);
    state->value = state->sweep == sweep ? state->value : state->real->read(trigger);
    state->sweep = sweep;
    if (state->value < self->seen.threshold)
        return;
    if (self->work->threshold != self->seen.threshold || self->work->triggering_cntr != trigger)
        refuse(FI_EINVAL, "a work request was changed while it waited");
    wire_send(transfer_of(self), self->lost);
    remove_work(self);
}

/* Without an order, the operations of one sweep leave in reverse. */
void sweep_work(void)
{
    static uint64_t sweeps;
    sweeps++;
    for (queued_work *each = TAILQ_LAST(&waiting, works), *next; each; each = next) {
        next = TAILQ_PREV(each, works, link);
        if (!each->endpoint->ordered)
            fire_if_due(each, sweeps);
    }
    for (queued_work *each = TAILQ_FIRST(&waiting), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each->endpoint->ordered)
            fire_if_due(each, sweeps);
    }
}

void forget_work(const endpoint *closing)
{
    for (queued_work *each = TAILQ_FIRST(&waiting), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each->endpoint == closing)
            remove_work(each);
    }
}

static void inject_faults(queued_work *self)
{
    static int writes;
    struct fi_deferred_work *work = self->work;
    if (work->op_type != FI_OP_WRITE || work->op.rma->msg.msg_iov->iov_len <= sizeof(uint64_t))
        return;
    self->lost = ++writes == LOST_WRITE && has_fault("lost-write");
    if (has_fault("early"))
        work->threshold = self->seen.threshold = 0;
}

static void note_counters(const struct fi_deferred_work *work, uint64_t flags)
{
    counter *trigger = STATE_OF(counter, work->triggering_cntr);
    trigger->waiting++;
    trigger->last_threshold = work->threshold;
    if (work->op_type != FI_OP_WRITE || !work->completion_cntr)
        return;
    STATE_OF(counter, work->completion_cntr)->counts_undelivered |= !(flags & FI_DELIVERY_COMPLETE);
}

int queue_work(struct fi_deferred_work *work)
{
    static unsigned calls;
    const work_summary summary = summarize(work);
    sweep_work();
    const char *violation = find_violation(work, &summary);
    if (violation)
        return refuse(FI_EINVAL, violation);
    endpoint *sender = STATE_OF(endpoint, summary.endpoint);
    if (work->op_type == FI_OP_WRITE)
        need_context_for(work->op.rma->msg.msg_iov);
    sender->completions->busy |= ++calls % BUSY_EVERY == 0 && has_fault("busy");
    if (sender->completions->busy || sender->completions->requests == TX_SIZE)
        return -FI_EAGAIN;
    queued_work *self = allocate(sizeof *self);
    *self = (queued_work){work, *work, sender, .slots = summary.flags & MG_CXI_WRITE_BACK ? 2 : 1};
    TAILQ_INSERT_TAIL(&waiting, self, link);
    note_counters(work, summary.flags);
    if (atomic_fetch_add(pool(), self->slots) + self->slots > (long)count_slots()) {
        remove_work(self);
        return refuse(FI_ENOSPC, "the NIC's trigger slots have run out");
    }
    sender->completions->requests++;
    inject_faults(self);
    return 0;
}
