/* Posts work requests from the progress thread, and applies the signals that arrive. */
#include "transport/ofi/proxy.h"

#include "transport/ofi/piggyback.h"

/* This limit keeps a peer that has stopped from taking all operations. */
enum { MAX_OPS_PER_SEND_QUEUE = 8 };

/* True if the signal can be the write's completion data. The completion at the target says that the
 * host sees the data. If the data is in GPU memory, a running kernel may not see it yet. */
static bool is_fused(const mg_proxy *self, const mg_work_request *wr)
{
    return !self->memory->endpoint->nic->traits->deferred_work &&
           !(self->memory->hmem && wr->bytes);
}

static ssize_t post(const mg_proxy *self, mg_proxy_op *op)
{
    const mg_endpoint *endpoint = self->memory->endpoint;
    const mg_traits *traits = endpoint->nic->traits;
    const mg_work_request *wr = &op->wr;
    const bool fused = is_fused(self, wr);
    /* The target may reuse its memory after a control message that follows this completion. In one
     * TCP stream that message cannot overtake the write, so no acknowledgement is needed there. */
    const uint64_t flags = FI_COMPLETION | (fused && traits->over_ip ? 0 : FI_DELIVERY_COMPLETE);
    mg_wr_args args;
    mg_wr_args_init(&args, op->sq, wr, &op->context, &op->context);
    if (!wr->bytes && traits->deferred_work)
        return fi_atomicmsg(endpoint->fid, &args.signal.msg, flags | FI_INJECT);
    if (!wr->bytes) {
        args.write_from = (struct iovec){self->memory->page->scratch, sizeof(uint64_t)};
        args.descriptor = self->memory->page_registration->descriptor;
        args.write_to =
            (struct fi_rma_iov){op->sq->target.page + offsetof(mg_signal_page, scratch[1]),
                                sizeof(uint64_t), op->sq->target.page_key};
    }
    args.write.msg.data = wr->amount << MG_SIGNAL_BITS | wr->signal;
    if (op->credits)
        args.write.msg.data |= op->credits->target.signal << MG_PIGGYBACK_SHIFT;
    return fi_writemsg(endpoint->fid, &args.write.msg, flags | (fused ? FI_REMOTE_CQ_DATA : 0));
}

static void release(mg_proxy *self, mg_proxy_op *op)
{
    if (op->credits)
        op->credits->in_flight--;
    op->sq->in_flight--;
    STAILQ_INSERT_HEAD(&self->free_ops, op, link);
}

bool mg_proxy_complete(mg_proxy *self, void *context, const char *error)
{
    mg_proxy_op *op = context;
    if (!mg_context_in(context, self->ops, sizeof self->ops))
        return false;
    if (error)
        mg_ofi_network_error(self->status, op->sq->peer, error);
    if (!error && op->wr.bytes && op->wr.amount && !is_fused(self, &op->wr)) {
        op->wr.bytes = 0; /* only the signal is left */
        STAILQ_INSERT_TAIL(&self->signals_due, op, link);
    } else {
        release(self, op);
    }
    return true;
}

/* Returns false if libfabric has no room now. */
static bool try_post(mg_proxy *self, mg_proxy_op *op)
{
    const ssize_t result = post(self, op);
    if (result == -FI_EAGAIN)
        return false;
    self->posted++;
    if (result)
        mg_proxy_complete(self, op, mg_libfabric.strerror((int)-result));
    return true;
}

void mg_proxy_init(mg_proxy *self, mg_ofi_status *status, const mg_ofi_memory *memory)
{
    *self = (mg_proxy){.status = status, .memory = memory};
    STAILQ_INIT(&self->free_ops);
    STAILQ_INIT(&self->signals_due);
    for (int i = 0; i < MG_PROXY_OPS; i++)
        STAILQ_INSERT_HEAD(&self->free_ops, &self->ops[i], link);
}

bool mg_proxy_post(mg_proxy *self, mg_send_queue *sq, uint64_t reached, uint64_t scan)
{
    /* A FIFO's signals add up to a position, so its work requests must not overtake each other. */
    const bool one_at_a_time = sq->kind == MG_SEND_QUEUE_FIFO && sq->signals &&
                               !self->memory->endpoint->nic->traits->over_ip;
    const uint32_t limit = one_at_a_time ? 1 : MAX_OPS_PER_SEND_QUEUE;
    bool posted = false;
    for (mg_proxy_op *op;
         sq->issued < reached && sq->in_flight < limit && (op = STAILQ_FIRST(&self->free_ops));
         posted = true) {
        STAILQ_REMOVE_HEAD(&self->free_ops, link);
        op->sq = sq;
        op->wr = mg_send_queue_next(sq, reached);
        op->credits = mg_piggyback_for(sq, &op->wr);
        if (op->credits)
            op->credits->in_flight++;
        sq->in_flight++;
        if (!try_post(self, op)) {
            release(self, op);
            break;
        }
        mg_piggyback_posted(sq, &op->wr, op->credits, scan);
        sq->issued = op->wr.end;
    }
    return posted;
}

bool mg_proxy_post_signals(mg_proxy *self)
{
    struct mg_proxy_ops due = STAILQ_HEAD_INITIALIZER(due);
    bool posted = false;
    STAILQ_CONCAT(&due, &self->signals_due);
    for (mg_proxy_op *op; (op = STAILQ_FIRST(&due));) {
        STAILQ_REMOVE_HEAD(&due, link);
        if (try_post(self, op))
            posted = true;
        else
            STAILQ_INSERT_TAIL(&self->signals_due, op, link);
    }
    return posted;
}

static void add_to_page(const mg_ofi_memory *memory, uint64_t word, uint64_t amount)
{
    if (word < memory->page_region.name.bytes / sizeof(uint64_t))
        __atomic_fetch_add((uint64_t *)memory->page + word, amount, __ATOMIC_RELEASE);
}

void mg_proxy_receive_signal(const mg_proxy *self, uint64_t data)
{
    data &= mg_nic_signal_mask(self->memory->endpoint->nic);
    if (data >> MG_PIGGYBACK_SHIFT)
        add_to_page(self->memory, data >> MG_PIGGYBACK_SHIFT, 1);
    add_to_page(self->memory, data % (1U << MG_SIGNAL_BITS), MG_SIGNAL_AMOUNT(data));
}
