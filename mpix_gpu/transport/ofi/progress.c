#include "transport/ofi/progress.h"

#include <linux/futex.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "transport/ofi/channel.h"
#include "transport/ofi/ctrl.h"
#include "transport/ofi/deferred.h"
#include "transport/ofi/peer.h"
#include "transport/ofi/piggyback.h"
#include "transport/ofi/proxy.h"
#include "util/pause.h"
#include "util/thread.h"

enum {
    BATCH = 16,
    SEND_QUEUES_OF_A_PASS =
        256,               /* so that a letter or a completion costs the same among any number */
    THREADS_OF_A_RANK = 2, /* that spin */
    CROWDED_POLLS = 256,
    NAP_SHARE = 64, /* of the time that it has been idle */
};

#define REFILL_NS UINT64_C(100000)
#define SPIN_NS UINT64_C(50000000)
#define SHORTEST_NAP_NS UINT64_C(20000)
#define LONGEST_NAP_NS UINT64_C(2000000)

static atomic_bool exiting;
static atomic_int threads;

static bool is_operation(const mg_ofi *ofi, const void *context)
{
    return (uintptr_t)context - (uintptr_t)&ofi->operations < sizeof ofi->operations;
}

/* The context of a deferred entry is no operation. Its counter tells whose it was. */
static void blame_chains(mg_ofi *ofi, const char *cause)
{
    const mg_send_queue *sq;
    bool found = false;
    pthread_mutex_lock(&ofi->send_queues_lock);
    LIST_FOREACH (sq, &ofi->send_queues, link)
        found |= sq->joined && sq->chain && mg_chain_check(ofi, sq);
    pthread_mutex_unlock(&ofi->send_queues_lock);
    if (!found)
        mg_ofi_network_error(ofi, NULL, cause);
}

static void take_error(mg_ofi *ofi)
{
    struct fi_cq_err_entry error = {0};
    if (fi_cq_readerr(ofi->endpoint.completions, &error, 0) != 1)
        return;
    const char *cause = mg_libfabric.strerror(abs(error.err));
    mg_operation *operation = error.op_context;
    if (!is_operation(ofi, operation)) {
        blame_chains(ofi, cause);
        return;
    }
    mg_ofi_network_error(ofi, operation->peer, cause);
    operation->finish(ofi, operation, false);
}

static bool take_completions(mg_ofi *ofi)
{
    struct fi_cq_data_entry done[BATCH];
    const ssize_t count = fi_cq_read(ofi->endpoint.completions, done, BATCH);
    if (count == -FI_EAVAIL)
        take_error(ofi);
    else if (count < 0 && count != -FI_EAGAIN)
        mg_ofi_network_error(ofi, NULL, mg_libfabric.strerror((int)-count));
    for (ssize_t i = 0; i < count; i++) {
        mg_operation *operation = done[i].op_context;
        if (done[i].flags & FI_REMOTE_CQ_DATA && !(done[i].flags & FI_WRITE))
            mg_proxy_take_signal(ofi, done[i].data & mg_nic_signal_mask(ofi->endpoint.nic));
        else if (is_operation(ofi, operation))
            operation->finish(ofi, operation, true);
    }
    return count > 0 || count == -FI_EAVAIL;
}

static bool run_send_queue(mg_ofi *ofi, mg_send_queue *sq, uint64_t reached, uint64_t now)
{
    /* The start of a wait counts as work, so that no nap comes before its end. */
    const bool waited = sq->waits_until;
    if (sq->may_piggyback && mg_piggyback_waits(ofi, sq, now))
        return !waited;
    for (mg_send_queue *piggyback; (piggyback = mg_piggyback_going_ahead(sq, reached));)
        mg_proxy_run(ofi, piggyback, mg_send_queue_reached(piggyback));
    return mg_proxy_run(ofi, sq, reached);
}

static bool advance_send_queue(mg_ofi *ofi, mg_send_queue *sq, uint64_t now)
{
    const uint64_t released = mg_send_queue_released(sq),
                   reached = mg_send_queue_seqs(sq, released);
    if ((released == sq->settled_at && !sq->ending) || !sq->joined)
        return false;
    /* What is at the NIC comes first, since it is earlier in the sequence. */
    bool busy = sq->chain && mg_chain_advance(ofi, sq, now);
    busy |= sq->issued < reached && run_send_queue(ofi, sq, reached, now);
    /* In this order: an entry is in its chain before its tickets are issued. */
    if (sq->issued >= reached && !(sq->chain && mg_chain_is_due(sq->chain, released)))
        sq->settled_at = released;
    return busy;
}

static bool advance_send_queues(mg_ofi *ofi, uint64_t now, bool *ends_lap)
{
    bool busy = mg_proxy_retry(ofi);
    pthread_mutex_lock(&ofi->send_queues_lock);
    mg_send_queue *sq = ofi->next_send_queue ? ofi->next_send_queue : LIST_FIRST(&ofi->send_queues);
    for (int left = SEND_QUEUES_OF_A_PASS; sq && left--; sq = LIST_NEXT(sq, link))
        busy |= advance_send_queue(ofi, sq, now);
    ofi->next_send_queue = sq;
    *ends_lap = !sq;
    ofi->laps += *ends_lap;
    /* Another queue may have given slots back. But the lock is mostly the program's. */
    if (ofi->needs_refill && (busy || now - ofi->refilled_at > REFILL_NS)) {
        ofi->refilled_at = now;
        mg_deferred_refill(ofi);
    }
    pthread_mutex_unlock(&ofi->send_queues_lock);
    return busy;
}

/* Returns whether it was woken. */
static bool nap(mg_ofi *ofi, uint64_t idle_ns)
{
    const struct timespec most = {
        0, (long)mg_min(mg_max(idle_ns / NAP_SHARE, SHORTEST_NAP_NS), LONGEST_NAP_NS)};
    ofi->asleep = true;
    syscall(SYS_futex, &ofi->asleep, FUTEX_WAIT_PRIVATE, true, &most, NULL, 0);
    return !atomic_exchange(&ofi->asleep, false);
}

/* Neither a GPU nor a NIC can wake it, so it polls: at full rate while there is traffic, and with a
 * core to spare for a while after that. */
static int progress(void *argument)
{
    mg_ofi *ofi = argument;
    const bool crowded =
        (long)ofi->config->machine_size * THREADS_OF_A_RANK > sysconf(_SC_NPROCESSORS_ONLN);
    uint64_t busy_at = mg_clock_ns(), polls = 0;
    while (!ofi->stopping && !exiting) {
        const uint64_t now = mg_clock_ns();
        bool ends_lap, busy = advance_send_queues(ofi, now, &ends_lap);
        busy |= take_completions(ofi);
        busy |= mg_channels_forward_cts(ofi);
        mg_ofi_peers_tell(ofi, now);
        busy |= mg_ctrl_advance(ofi);
        if (!busy && !ends_lap)
            continue;
        if (!busy && (crowded ? ++polls > CROWDED_POLLS : now - busy_at > SPIN_NS))
            busy = nap(ofi, now - busy_at);
        else if (!busy)
            sched_yield();
        if (busy) {
            busy_at = now;
            polls = 0;
        }
    }
    return MPI_SUCCESS;
}

static void *run_thread(void *argument)
{
    mg_device *device = ((mg_ofi *)argument)->device;
    device->ops->within(device, progress, argument);
    threads--;
    return NULL;
}

/* A program may end without freeing its queues, and libfabric then unloads its providers. */
static void stop_all(void)
{
    if (mg_is_forked_child())
        return;
    const uint64_t since = mg_clock_ns();
    exiting = true;
    for (uint32_t polls = 0; threads && mg_clock_ns() - since < MG_NS_PER_SECOND; polls++)
        mg_pause(polls);
}

int mg_progress_start(mg_ofi *ofi)
{
    static atomic_flag prepared = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&prepared))
        atexit(stop_all);
    threads++;
    const int status = mg_thread_start(&ofi->thread, "mpix-gpu-net", run_thread, ofi);
    ofi->running = status == MPI_SUCCESS;
    threads -= !ofi->running;
    return status;
}

void mg_progress_stop(mg_ofi *ofi)
{
    ofi->stopping = true;
    mg_progress_wake(ofi);
    if (ofi->running)
        pthread_join(ofi->thread, NULL);
    ofi->running = false;
}

void mg_progress_wake(mg_ofi *ofi)
{
    if (ofi->asleep && atomic_exchange(&ofi->asleep, false))
        syscall(SYS_futex, &ofi->asleep, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}
