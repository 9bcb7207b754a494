#include "transport/ofi/proxy.h"

#include "transport/ofi/piggyback.h"
#include "transport/ofi/verbs.h"

/* So that a peer that has stopped does not take all operations. */
enum { RUNS_OF_A_SEND_QUEUE = 8 };

/* Whether the signal rides on the write. The target's completion says that the host sees the data,
 * but not that a running kernel does if it lies on the GPU. */
static bool is_fused(const mg_ofi *ofi, const mg_work_request *wr)
{
    return !ofi->endpoint.nic->traits->defers && !(ofi->hmem && wr->bytes);
}

static ssize_t post(mg_ofi *ofi, mg_operation *run)
{
    const mg_traits *traits = ofi->endpoint.nic->traits;
    const mg_work_request *wr = &run->wr;
    const bool fused = is_fused(ofi, wr);
    /* Its memory may be used again after a letter that follows its completion. In one stream of
     * bytes that letter cannot overtake it, so no acknowledgement is needed. */
    const uint64_t flags = FI_COMPLETION | (fused && traits->over_ip ? 0 : FI_DELIVERY_COMPLETE);
    if (!wr->bytes && traits->defers) {
        mg_add_verb add;
        mg_add_verb_init(&add, run->sq, wr, &run->context);
        return fi_atomicmsg(ofi->endpoint.fid, &add.op.msg, flags | FI_INJECT);
    }
    mg_write_verb write;
    mg_write_verb_init(&write, run->sq, wr, &run->context);
    if (!wr->bytes) {
        write.from = (struct iovec){ofi->page->scratch, sizeof(uint64_t)};
        write.descriptor = ofi->page_registration->descriptor;
        write.to = (struct fi_rma_iov){run->sq->target.page + offsetof(mg_signal_page, scratch[1]),
                                       sizeof(uint64_t), run->sq->target.page_key};
    }
    write.op.msg.data = wr->amount << MG_SIGNAL_BITS | wr->signal;
    if (run->piggyback)
        write.op.msg.data |= run->piggyback->target.signal << MG_PIGGYBACK_SHIFT;
    return fi_writemsg(ofi->endpoint.fid, &write.op.msg, flags | (fused ? FI_REMOTE_CQ_DATA : 0));
}

static void finish(mg_ofi *ofi, mg_operation *run, bool succeeded)
{
    if (succeeded && run->wr.bytes && run->wr.amount && !is_fused(ofi, &run->wr)) {
        run->wr.bytes = 0;
        STAILQ_INSERT_TAIL(&ofi->due_runs, run, link);
        return;
    }
    if (run->piggyback)
        run->piggyback->running--;
    run->sq->running--;
    STAILQ_INSERT_HEAD(&ofi->idle_runs, run, link);
}

/* Returns false if libfabric has no room now. */
static bool try_post(mg_ofi *ofi, mg_operation *run)
{
    const ssize_t result = post(ofi, run);
    if (result == -FI_EAGAIN)
        return false;
    ofi->entries_run++;
    if (result) {
        mg_ofi_network_error(ofi, run->peer, mg_libfabric.strerror((int)-result));
        finish(ofi, run, false);
    }
    return true;
}

void mg_proxy_init(mg_ofi *ofi)
{
    STAILQ_INIT(&ofi->idle_runs);
    STAILQ_INIT(&ofi->due_runs);
    for (mg_operation *run = ofi->operations.runs; run < ofi->operations.runs + MG_RUNS; run++) {
        run->finish = finish;
        STAILQ_INSERT_HEAD(&ofi->idle_runs, run, link);
    }
}

bool mg_proxy_run(mg_ofi *ofi, mg_send_queue *sq, uint64_t reached)
{
    /* A ring's signal is a sum, so its entries must not pass each other. */
    const uint32_t most =
        sq->kind == MG_SEND_QUEUE_FIFO && sq->signals && !ofi->endpoint.nic->traits->over_ip
            ? 1
            : RUNS_OF_A_SEND_QUEUE;
    bool began = false;
    if (sq->chain)
        pthread_mutex_lock(&ofi->issue_lock);
    for (mg_operation *run;
         sq->issued < reached && sq->running < most && (run = STAILQ_FIRST(&ofi->idle_runs));
         began = true) {
        STAILQ_REMOVE_HEAD(&ofi->idle_runs, link);
        run->peer = sq->peer;
        run->sq = sq;
        run->wr = mg_send_queue_next(sq, reached);
        run->piggyback = mg_piggyback_for(sq, &run->wr);
        if (run->piggyback)
            run->piggyback->running++;
        sq->running++;
        if (!try_post(ofi, run)) {
            finish(ofi, run, false);
            break;
        }
        mg_piggyback_note_entry(ofi, sq, &run->wr, run->piggyback);
        sq->issued = run->wr.end;
    }
    if (sq->chain)
        pthread_mutex_unlock(&ofi->issue_lock);
    return began;
}

bool mg_proxy_retry(mg_ofi *ofi)
{
    struct mg_operations due = STAILQ_HEAD_INITIALIZER(due);
    bool began = false;
    STAILQ_CONCAT(&due, &ofi->due_runs);
    for (mg_operation *run; (run = STAILQ_FIRST(&due));) {
        STAILQ_REMOVE_HEAD(&due, link);
        if (try_post(ofi, run))
            began = true;
        else
            STAILQ_INSERT_TAIL(&ofi->due_runs, run, link);
    }
    return began;
}

static void add_to_page(mg_ofi *ofi, uint64_t word, uint64_t amount)
{
    if (word < ofi->page_region.name.bytes / sizeof(uint64_t))
        __atomic_fetch_add((uint64_t *)ofi->page + word, amount, __ATOMIC_RELEASE);
}

void mg_proxy_take_signal(mg_ofi *ofi, uint64_t data)
{
    if (data >> MG_PIGGYBACK_SHIFT)
        add_to_page(ofi, data >> MG_PIGGYBACK_SHIFT, 1);
    add_to_page(ofi, data % (1U << MG_SIGNAL_BITS),
                data % (UINT64_C(1) << MG_PIGGYBACK_SHIFT) >> MG_SIGNAL_BITS);
}
