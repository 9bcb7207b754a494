/* Posts work requests from the progress thread, and applies the signals that arrive. */
#include "transport/ofi/proxy.h"

#include "transport/ofi/piggyback.h"

/* This limit keeps a peer that has stopped from taking all operations. */
enum { MAX_OPS_PER_SEND_QUEUE = 8 };

static const mg_traits *traits_of(const mg_proxy *self)
{
    return self->memory->endpoint->nic->traits;
}

/* True if a write's signal can be its completion data. The completion at the target says that the
 * host sees the data. If the data is in GPU memory, a running kernel may not see it yet. */
static bool is_fused(const mg_proxy *self)
{
    return !self->memory->flagged;
}

static ssize_t post_write(const mg_proxy *self, mg_proxy_op *op, const mg_work_request *wr,
                          bool signals)
{
    /* The target may reuse its memory after a control message that follows this completion. In one
     * TCP stream that message cannot overtake the write, so no acknowledgement is needed there. */
    const uint64_t flags = FI_COMPLETION | (signals ? FI_REMOTE_CQ_DATA : 0) |
                           (signals && traits_of(self)->over_ip ? 0 : FI_DELIVERY_COMPLETE);
    mg_wr_args args;
    mg_wr_args_init(&args, op->sq, wr, &op->context);
    args.write.msg.data = wr->amount << MG_SIGNAL_BITS | wr->signal;
    if (op->credits)
        args.write.msg.data |= op->credits->target.signal << MG_PIGGYBACK_SHIFT;
    return fi_writemsg(self->memory->endpoint->fid, &args.write.msg, flags);
}

static ssize_t post_signal(const mg_proxy *self, mg_proxy_op *op)
{
    const mg_ofi_memory *memory = self->memory;
    mg_work_request wr = op->wr;
    if (traits_of(self)->deferred_work) {
        mg_wr_args args;
        mg_wr_args_init(&args, op->sq, &wr, &op->context);
        return fi_atomicmsg(memory->endpoint->fid, &args.signal.msg,
                            FI_COMPLETION | FI_DELIVERY_COMPLETE | FI_INJECT);
    }
    wr.from = (char *)memory->page->scratch;
    wr.descriptor = memory->page_registration->descriptor;
    wr.to = op->sq->target.page + offsetof(mg_signal_page, scratch[1]);
    wr.key = op->sq->target.page_key;
    wr.bytes = sizeof(uint64_t);
    return post_write(self, op, &wr, true);
}

/* The target's NIC answers a read only when its earlier writes to that memory have landed. */
static ssize_t post_flush(const mg_proxy *self, mg_proxy_op *op)
{
    const mg_ofi_memory *memory = self->memory;
    return fi_read(memory->endpoint->fid, &memory->page->scratch[2], 1,
                   memory->page_registration->descriptor, op->sq->peer->address,
                   op->wr.to + op->wr.bytes - 1, op->wr.key, &op->context);
}

static ssize_t post(const mg_proxy *self, mg_proxy_op *op)
{
    if (op->step == MG_PROXY_WRITE)
        return post_write(self, op, &op->wr, is_fused(self));
    if (op->step != MG_PROXY_FLAG)
        return op->step == MG_PROXY_FLUSH ? post_flush(self, op) : post_signal(self, op);
    const mg_work_request flag =
        mg_send_queue_flag(op->sq, op->wr.buffer, self->memory->page_registration->descriptor);
    return post_write(self, op, &flag, false);
}

/* Moves on to the next step. Returns false if there is none. */
static bool find_next_step(const mg_proxy *self, mg_proxy_op *op)
{
    if (is_fused(self) || op->step > MG_PROXY_FLUSH)
        return false;
    if (op->step == MG_PROXY_WRITE && traits_of(self)->needs_flush)
        op->step = MG_PROXY_FLUSH;
    else if (op->wr.amount)
        op->step = MG_PROXY_SIGNAL;
    else if (op->sq->flags && op->wr.ends_round)
        op->step = MG_PROXY_FLAG;
    else
        return false;
    return true;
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
    else if (op->step == MG_PROXY_FLAG && op->sq->delivered)
        __atomic_fetch_add(op->sq->delivered_by_proxy, 1, __ATOMIC_RELEASE);
    if (!error && find_next_step(self, op))
        STAILQ_INSERT_TAIL(&self->due, op, link);
    else
        release(self, op);
    return true;
}

/* Where writes land in order, the flag need not wait. It takes an operation of its own. */
static void hurry_flag(mg_proxy *self, mg_proxy_op *write)
{
    mg_proxy_op *flag = STAILQ_FIRST(&self->free_ops);
    if (!self->memory->ordered || !write->sq->flags || !write->wr.ends_round || !flag)
        return;
    STAILQ_REMOVE_HEAD(&self->free_ops, link);
    *flag = (mg_proxy_op){.sq = write->sq, .wr = write->wr, .step = MG_PROXY_FLAG};
    write->wr.ends_round = false;
    write->sq->in_flight++;
    STAILQ_INSERT_TAIL(&self->due, flag, link);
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
    else if (op->step == MG_PROXY_WRITE)
        hurry_flag(self, op);
    return true;
}

void mg_proxy_init(mg_proxy *self, mg_ofi_status *status, const mg_ofi_memory *memory)
{
    *self = (mg_proxy){.status = status, .memory = memory};
    STAILQ_INIT(&self->free_ops);
    STAILQ_INIT(&self->due);
    for (int i = 0; i < MG_PROXY_OPS; i++)
        STAILQ_INSERT_HEAD(&self->free_ops, &self->ops[i], link);
}

/* The signals of a FIFO add up to a position, and those of a round to its parts. So these work
 * requests must not overtake each other. A flag must not overtake its round's earlier parts. */
static bool goes_one_at_a_time(const mg_proxy *self, const mg_send_queue *sq)
{
    return !(traits_of(self)->over_ip && is_fused(self)) &&
           (sq->kind == MG_SEND_QUEUE_FIFO ? sq->signals : sq->parts > 1);
}

bool mg_proxy_post(mg_proxy *self, mg_send_queue *sq, uint64_t reached, uint64_t scan)
{
    const uint32_t limit = goes_one_at_a_time(self, sq) ? 1 : MAX_OPS_PER_SEND_QUEUE;
    bool posted = false;
    for (mg_proxy_op *op;
         sq->issued < reached && sq->in_flight < limit && (op = STAILQ_FIRST(&self->free_ops));
         posted = true) {
        STAILQ_REMOVE_HEAD(&self->free_ops, link);
        op->sq = sq;
        op->wr = mg_send_queue_next(sq, reached);
        op->step = op->wr.bytes ? MG_PROXY_WRITE : MG_PROXY_SIGNAL;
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

bool mg_proxy_post_due(mg_proxy *self)
{
    struct mg_proxy_ops due = STAILQ_HEAD_INITIALIZER(due);
    bool posted = false;
    STAILQ_CONCAT(&due, &self->due);
    for (mg_proxy_op *op; (op = STAILQ_FIRST(&due));) {
        STAILQ_REMOVE_HEAD(&due, link);
        if (try_post(self, op))
            posted = true;
        else
            STAILQ_INSERT_TAIL(&self->due, op, link);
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
