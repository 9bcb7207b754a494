#include "transport/fabric/runner.h"

#include "transport/fabric/rider.h"
#include "transport/fabric/verbs.h"

/* So that a peer that has stopped does not take all operations. */
enum { RUNS_OF_A_FEED = 8 };

/* Whether the signal rides on the write. The target's completion says that the host sees the data,
 * but not that a running kernel does if it lies on the GPU. */
static bool is_fused(const mg_fabric *fabric, const mg_entry *entry)
{
    return !fabric->endpoint.nic->traits->defers && !(fabric->hmem && entry->bytes);
}

static ssize_t post(mg_fabric *fabric, mg_operation *run)
{
    const mg_traits *traits = fabric->endpoint.nic->traits;
    const mg_entry *entry = &run->entry;
    const bool fused = is_fused(fabric, entry);
    /* Its memory may be used again after a letter that follows its completion. In one stream of
     * bytes that letter cannot overtake it, so no acknowledgement is needed. */
    const uint64_t flags = FI_COMPLETION | (fused && traits->over_ip ? 0 : FI_DELIVERY_COMPLETE);
    if (!entry->bytes && traits->defers) {
        mg_add_verb add;
        mg_add_verb_init(&add, run->feed, entry, &run->context);
        return fi_atomicmsg(fabric->endpoint.fid, &add.op.msg, flags | FI_INJECT);
    }
    mg_write_verb write;
    mg_write_verb_init(&write, run->feed, entry, &run->context);
    if (!entry->bytes) {
        write.from = (struct iovec){fabric->board->scratch, sizeof(uint64_t)};
        write.descriptor = fabric->board_registration->descriptor;
        write.to = (struct fi_rma_iov){run->feed->target.board + offsetof(mg_board, scratch[1]),
                                       sizeof(uint64_t), run->feed->target.board_key};
    }
    write.op.msg.data = entry->amount << MG_SIGNAL_BITS | entry->signal;
    if (run->rider)
        write.op.msg.data |= run->rider->target.signal << MG_RIDER_SHIFT;
    return fi_writemsg(fabric->endpoint.fid, &write.op.msg,
                       flags | (fused ? FI_REMOTE_CQ_DATA : 0));
}

static void finish(mg_fabric *fabric, mg_operation *run, bool succeeded)
{
    if (succeeded && run->entry.bytes && run->entry.amount && !is_fused(fabric, &run->entry)) {
        run->entry.bytes = 0;
        STAILQ_INSERT_TAIL(&fabric->due_runs, run, link);
        return;
    }
    if (run->rider)
        run->rider->running--;
    run->feed->running--;
    STAILQ_INSERT_HEAD(&fabric->idle_runs, run, link);
}

/* Returns false if libfabric has no room now. */
static bool try_post(mg_fabric *fabric, mg_operation *run)
{
    const ssize_t result = post(fabric, run);
    if (result == -FI_EAGAIN)
        return false;
    fabric->entries_run++;
    if (result) {
        mg_fabric_lose(fabric, run->contact, mg_libfabric.strerror((int)-result));
        finish(fabric, run, false);
    }
    return true;
}

void mg_runner_init(mg_fabric *fabric)
{
    STAILQ_INIT(&fabric->idle_runs);
    STAILQ_INIT(&fabric->due_runs);
    for (mg_operation *run = fabric->operations.runs; run < fabric->operations.runs + MG_RUNS;
         run++) {
        run->finish = finish;
        STAILQ_INSERT_HEAD(&fabric->idle_runs, run, link);
    }
}

bool mg_runner_run(mg_fabric *fabric, mg_feed *feed, uint64_t reached)
{
    /* A ring's signal is a sum, so its entries must not pass each other. */
    const uint32_t most =
        feed->kind == MG_FEED_RING && feed->signals && !fabric->endpoint.nic->traits->over_ip
            ? 1
            : RUNS_OF_A_FEED;
    bool began = false;
    if (feed->chain)
        pthread_mutex_lock(&fabric->issue_lock);
    for (mg_operation *run;
         feed->issued < reached && feed->running < most && (run = STAILQ_FIRST(&fabric->idle_runs));
         began = true) {
        STAILQ_REMOVE_HEAD(&fabric->idle_runs, link);
        run->contact = feed->contact;
        run->feed = feed;
        run->entry = mg_feed_next(feed, reached);
        run->rider = mg_rider_for(feed, &run->entry);
        if (run->rider)
            run->rider->running++;
        feed->running++;
        if (!try_post(fabric, run)) {
            finish(fabric, run, false);
            break;
        }
        mg_rider_note_entry(fabric, feed, &run->entry, run->rider);
        feed->issued = run->entry.end;
    }
    if (feed->chain)
        pthread_mutex_unlock(&fabric->issue_lock);
    return began;
}

bool mg_runner_retry(mg_fabric *fabric)
{
    struct mg_operations due = STAILQ_HEAD_INITIALIZER(due);
    bool began = false;
    STAILQ_CONCAT(&due, &fabric->due_runs);
    for (mg_operation *run; (run = STAILQ_FIRST(&due));) {
        STAILQ_REMOVE_HEAD(&due, link);
        if (try_post(fabric, run))
            began = true;
        else
            STAILQ_INSERT_TAIL(&fabric->due_runs, run, link);
    }
    return began;
}

static void add_to_board(mg_fabric *fabric, uint64_t word, uint64_t amount)
{
    if (word < fabric->board_region.name.bytes / sizeof(uint64_t))
        __atomic_fetch_add((uint64_t *)fabric->board + word, amount, __ATOMIC_RELEASE);
}

void mg_runner_take_signal(mg_fabric *fabric, uint64_t data)
{
    if (data >> MG_RIDER_SHIFT)
        add_to_board(fabric, data >> MG_RIDER_SHIFT, 1);
    add_to_board(fabric, data % (1U << MG_SIGNAL_BITS),
                 data % (UINT64_C(1) << MG_RIDER_SHIFT) >> MG_SIGNAL_BITS);
}
