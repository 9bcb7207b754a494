/* Takes a chain's counters, and works out the thresholds of its operations. */
#include "transport/ofi/chain.h"

#include <inttypes.h>
#include <stdlib.h>

#include "util/log.h"

static mg_nic *nic_of(const mg_chain *chain)
{
    return chain->memory->endpoint->nic;
}

static uint64_t count_since_origin(const mg_send_queue *sq, const uint64_t *count)
{
    return __atomic_load_n(count, __ATOMIC_ACQUIRE) - sq->origin;
}

/* What the stream has released, over all members. */
static uint64_t count_released(const void *user)
{
    const mg_chain *chain = user;
    const mg_send_queue *sq;
    uint64_t sum = chain->departed;
    LIST_FOREACH (sq, &chain->members, chain_link)
        sum += count_since_origin(sq, sq->released);
    return sum;
}

int mg_chain_create(const mg_ofi_memory *memory, mg_chain **made)
{
    mg_chain *chain = *made = calloc(1, sizeof *chain);
    if (!chain)
        return MG_NO_MEMORY();
    chain->memory = memory;
    TAILQ_INIT(&chain->ops);
    MG_TRY(mg_counter_take(nic_of(chain), &chain->trigger));
    if (!nic_of(chain)->traits->doorbells)
        return mg_counter_take(nic_of(chain), &chain->finished);
    if (!chain->trigger->doorbell)
        return MG_FAIL(MPI_ERR_UNSUPPORTED_OPERATION, "the provider's counters have no doorbell");
    MG_TRY(memory->device->ops->map_doorbell(memory->device, chain->trigger->doorbell,
                                             &chain->doorbell));
    chain->trigger->user = chain;
    chain->trigger->count_rung = count_released;
    return MPI_SUCCESS;
}

void mg_chain_destroy(mg_chain *chain)
{
    static mg_chain *_Atomic leaked; /* keeps them reachable, for leak checkers */
    mg_nic *nic = nic_of(chain);
    if (!TAILQ_EMPTY(&chain->ops)) {
        chain->next_leaked = atomic_exchange(&leaked, chain);
        return;
    }
    mg_counter *counters[] = {chain->trigger, chain->delivered[0], chain->delivered[1],
                              chain->finished};
    const uint64_t increases[] = {chain->added + chain->cleared, chain->writes[0], chain->writes[1],
                                  chain->operations - chain->writes[0] - chain->writes[1]};
    for (size_t i = 0; i < sizeof counters / sizeof(mg_counter *); i++)
        if (chain->failed)
            mg_counter_retire(nic, counters[i]);
        else
            mg_counter_give(nic, counters[i], increases[i],
                            !i && chain->doorbell ? chain->departed : 0);
    free(chain);
}

/* Whether anything has to wait for the delivery of its writes. */
static bool awaits_delivery(const mg_chain *chain, const mg_send_queue *sq)
{
    return sq->signals || sq->delivered || (sq->flags && !chain->memory->ordered);
}

/* A FIFO has one buffer, and the rounds of a zero-copy pair never overlap. */
static uint32_t count_buffers(const mg_send_queue *sq)
{
    return sq->kind == MG_SEND_QUEUE_FIFO || sq->delivered ? 1 : 2;
}

int mg_chain_join(mg_chain *chain, mg_send_queue *sq)
{
    for (uint32_t i = 0; awaits_delivery(chain, sq) && i < count_buffers(sq); i++)
        if (!chain->delivered[i])
            MG_TRY(mg_counter_take(nic_of(chain), &chain->delivered[i]));
    LIST_INSERT_HEAD(&chain->members, sq, chain_link);
    chain->member_count++;
    chain->weight += sq->cts ? 2 : 1;
    chain->round_size +=
        (uint32_t)mg_send_queue_seq(sq, 1) + (sq->signals || sq->flags) + (sq->delivered != NULL);
    sq->chain = chain;
    return MPI_SUCCESS;
}

void mg_chain_leave(mg_chain *chain, mg_send_queue *sq)
{
    chain->departed += count_since_origin(sq, sq->released);
    chain->cleared += sq->cts ? count_since_origin(sq, sq->cts) : 0;
    LIST_REMOVE(sq, chain_link);
    chain->member_count--;
    sq->chain = NULL;
}

/* The proxy may be half way through a round, or through the members. */
bool mg_chain_can_extend(const mg_chain *chain)
{
    const mg_send_queue *first = LIST_FIRST(&chain->members), *sq;
    const uint64_t count = first->issued / mg_send_queue_seq(first, 1);
    LIST_FOREACH (sq, &chain->members, chain_link)
        if (!sq->connected || sq->issued != mg_send_queue_seq(sq, count))
            return false;
    return !chain->draining &&
           (count - first->origin) * chain->weight <= nic_of(chain)->traits->counter_max / 2;
}

/* bench/mpix-gpu-model reads this line. */
static void log_op(const mg_triggered_op *op, const mg_send_queue *sq, uint64_t bytes)
{
    const char *cause = op->work.triggering_cntr != op->chain->trigger->fid ? "delivery"
                        : sq->cts                                           ? "both streams"
                                                                            : "the stream";
    mg_log(MG_LOG_DEBUG, "entry: %s of %" PRIu64 " bytes to rank %d, released by %s",
           !bytes                                    ? "an addition"
           : sq->flags && bytes == sizeof *sq->flags ? "a flag"
                                                     : "a write",
           bytes ? bytes : sizeof(uint64_t), op->peer->rank, cause);
}

/* Appends the write of a work request, or else its signal. It waits for all writes so far on
 * delivered[`after`], or for the trigger if that is negative. */
static mg_triggered_op *append(mg_chain *chain, const mg_send_queue *sq, const mg_work_request *wr,
                               int after, struct mg_triggered_ops *spares)
{
    const mg_counter *counter = after < 0 ? chain->trigger : chain->delivered[after];
    mg_triggered_op *op = TAILQ_FIRST(spares);
    TAILQ_REMOVE(spares, op, link);
    TAILQ_INSERT_TAIL(&chain->ops, op, link);
    chain->operations++;
    op->chain = chain;
    op->peer = sq->peer;
    op->count = chain->last_count;
    op->work = (struct fi_deferred_work){
        .op_type = wr->bytes ? FI_OP_WRITE : FI_OP_ATOMIC,
        .triggering_cntr = counter->fid,
        .threshold = counter->base +
                     (after < 0 ? (op->count - sq->origin) * chain->weight : chain->writes[after]),
        .completion_cntr = chain->finished ? chain->finished->fid : NULL};
    mg_wr_args_init(&op->args, sq, wr, &op->work.context);
    if (wr->bytes)
        op->work.op.rma = &op->args.write;
    else
        op->work.op.atomic = &op->args.signal;
    op->args.write.ep = op->args.signal.ep = chain->memory->endpoint->fid;
    /* Without the second flag, a completion on cxi says only that the target's NIC has the data. */
    op->args.write.flags = op->args.signal.flags = FI_COMPLETION | FI_DELIVERY_COMPLETE;
    /* cxi pins the page of each operand, and the signal page is pinned already. */
    if (wr->amount == 1)
        op->args.signal_from.addr = &chain->memory->page->one;
    log_op(op, sq, wr->bytes);
    return op;
}

static void append_flag(mg_chain *chain, const mg_send_queue *sq, uint32_t buffer, int after,
                        struct mg_triggered_ops *spares)
{
    const mg_work_request flag =
        mg_send_queue_flag(sq, buffer, chain->memory->page_registration->descriptor);
    append(chain, sq, &flag, after, spares);
}

/* What hangs on the trigger. Returns the last work request. */
static mg_work_request append_writes(mg_chain *chain, mg_send_queue *sq, uint64_t limit,
                                     uint64_t bytes, struct mg_triggered_ops *spares)
{
    mg_work_request wr;
    do {
        wr = mg_send_queue_at(sq, sq->kind == MG_SEND_QUEUE_CREDITS ? sq->issued + 1 : limit,
                              bytes && sq->lengths ? bytes : sq->bytes);
        chain->last_count = wr.threshold;
        mg_triggered_op *op = append(chain, sq, &wr, -1, spares);
        if (awaits_delivery(chain, sq)) {
            op->work.completion_cntr = chain->delivered[wr.buffer % count_buffers(sq)]->fid;
            chain->writes[wr.buffer % count_buffers(sq)]++;
        } else if (sq->flags) {
            op->args.write.flags = FI_COMPLETION; /* the flag's delivery stands for both */
        }
        atomic_store_explicit(&sq->issued, wr.end, memory_order_release);
    } while (sq->kind == MG_SEND_QUEUE_ROUNDS && !wr.ends_round);
    if (sq->flags && chain->memory->ordered)
        append_flag(chain, sq, wr.buffer, -1, spares);
    return wr;
}

/* What hangs on the delivery of all the members' writes. */
static void append_signals(mg_chain *chain, const mg_send_queue *sq, mg_work_request last,
                           struct mg_triggered_ops *spares)
{
    const mg_ofi_memory *memory = chain->memory;
    const int after = (int)(last.buffer % count_buffers(sq));
    last.bytes = 0;
    if (sq->signals)
        append(chain, sq, &last, after, spares);
    if (sq->flags && !memory->ordered)
        append_flag(chain, sq, last.buffer, after, spares);
    if (!sq->delivered)
        return;
    const mg_send_queue loopback = {.peer = (mg_ofi_peer *)chain->self,
                                    .target = {.page = memory->page_registration->remote,
                                               .page_key = memory->page_registration->key}};
    const mg_work_request done = {.signal = mg_page_index(memory, sq->delivered), .amount = 1};
    append(chain, &loopback, &done, after, spares);
}

mg_triggered_op *mg_chain_extend(mg_chain *chain, uint64_t limit, const uint64_t bytes[],
                                 struct mg_triggered_ops *spares)
{
    mg_triggered_op *first = TAILQ_FIRST(spares);
    mg_work_request last = {0};
    mg_send_queue *sq;
    LIST_FOREACH (sq, &chain->members, chain_link)
        last = append_writes(chain, sq, limit, bytes ? *bytes++ : 0, spares);
    LIST_FOREACH (sq, &chain->members, chain_link)
        append_signals(chain, sq, last, spares);
    return first;
}

static bool is_relayed(const mg_chain *chain, const mg_triggered_op *op)
{
    return op && (op->count - LIST_FIRST(&chain->members)->origin) * chain->weight <= chain->added;
}

/* A counter says how many operations have finished, but not which. So on sockets more are triggered
 * only when all earlier ones have. */
bool mg_chain_relay(mg_chain *chain)
{
    if (TAILQ_EMPTY(&chain->ops) ||
        (chain->finished && is_relayed(chain, TAILQ_FIRST(&chain->ops))))
        return false;
    const uint64_t released = count_released(chain);
    const uint64_t has = chain->added + (chain->doorbell ? released : 0);
    const uint64_t wanted =
        chain->draining ? (chain->last_count - LIST_FIRST(&chain->members)->origin) * chain->weight
                        : released;
    if (wanted <= has || fi_cntr_add(chain->trigger->fid, wanted - has))
        return false;
    chain->added += wanted - has;
    return true;
}

uint32_t mg_chain_count_finished(const mg_chain *chain)
{
    const mg_counter *counters[] = {chain->finished, chain->delivered[0], chain->delivered[1]};
    uint64_t unfinished = chain->operations;
    uint32_t relayed = 0;
    for (const mg_triggered_op *op = TAILQ_FIRST(&chain->ops); op; op = TAILQ_NEXT(op, link))
        if (is_relayed(chain, op))
            relayed++;
        else
            unfinished--;
    for (size_t i = 0; relayed && i < sizeof counters / sizeof(mg_counter *); i++)
        unfinished -= counters[i] ? fi_cntr_read(counters[i]->fid) - counters[i]->base : 0;
    return unfinished ? 0 : relayed;
}
