#include "transport/fabric/progress.h"

#include <linux/futex.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "transport/fabric/channel.h"
#include "transport/fabric/contact.h"
#include "transport/fabric/deferred.h"
#include "transport/fabric/post.h"
#include "transport/fabric/rider.h"
#include "transport/fabric/runner.h"
#include "util/pause.h"
#include "util/thread.h"

enum {
    BATCH = 16,
    FEEDS_OF_A_PASS = 256, /* so that a letter or a completion costs the same among any number */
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

static bool is_operation(const mg_fabric *fabric, const void *context)
{
    return (uintptr_t)context - (uintptr_t)&fabric->operations < sizeof fabric->operations;
}

/* The context of a deferred entry is no operation. Its counter tells whose it was. */
static void blame_chains(mg_fabric *fabric, const char *cause)
{
    const mg_feed *feed;
    bool found = false;
    pthread_mutex_lock(&fabric->feeds_lock);
    LIST_FOREACH (feed, &fabric->feeds, link)
        found |= feed->joined && feed->chain && mg_chain_check(fabric, feed);
    pthread_mutex_unlock(&fabric->feeds_lock);
    if (!found)
        mg_fabric_lose(fabric, NULL, cause);
}

static void take_error(mg_fabric *fabric)
{
    struct fi_cq_err_entry error = {0};
    if (fi_cq_readerr(fabric->endpoint.completions, &error, 0) != 1)
        return;
    const char *cause = mg_libfabric.strerror(abs(error.err));
    mg_operation *operation = error.op_context;
    if (!is_operation(fabric, operation)) {
        blame_chains(fabric, cause);
        return;
    }
    mg_fabric_lose(fabric, operation->contact, cause);
    operation->finish(fabric, operation, false);
}

static bool take_completions(mg_fabric *fabric)
{
    struct fi_cq_data_entry done[BATCH];
    const ssize_t count = fi_cq_read(fabric->endpoint.completions, done, BATCH);
    if (count == -FI_EAVAIL)
        take_error(fabric);
    else if (count < 0 && count != -FI_EAGAIN)
        mg_fabric_lose(fabric, NULL, mg_libfabric.strerror((int)-count));
    for (ssize_t i = 0; i < count; i++) {
        mg_operation *operation = done[i].op_context;
        if (done[i].flags & FI_REMOTE_CQ_DATA && !(done[i].flags & FI_WRITE))
            mg_runner_take_signal(fabric, done[i].data & mg_nic_signal_mask(fabric->endpoint.nic));
        else if (is_operation(fabric, operation))
            operation->finish(fabric, operation, true);
    }
    return count > 0 || count == -FI_EAVAIL;
}

static bool run_feed(mg_fabric *fabric, mg_feed *feed, uint64_t reached, uint64_t now)
{
    /* The start of a wait counts as work, so that no nap comes before its end. */
    const bool waited = feed->waits_until;
    if (feed->rides && mg_rider_waits(fabric, feed, now))
        return !waited;
    for (mg_feed *rider; (rider = mg_rider_going_ahead(feed, reached));)
        mg_runner_run(fabric, rider, mg_feed_reached(rider));
    return mg_runner_run(fabric, feed, reached);
}

static bool advance_feed(mg_fabric *fabric, mg_feed *feed, uint64_t now)
{
    const uint64_t rung = mg_feed_rung(feed), reached = mg_feed_tickets(feed, rung);
    if ((rung == feed->settled_at && !feed->ending) || !feed->joined)
        return false;
    /* What is at the NIC comes first, since it is earlier in the sequence. */
    bool busy = feed->chain && mg_chain_advance(fabric, feed, now);
    busy |= feed->issued < reached && run_feed(fabric, feed, reached, now);
    /* In this order: an entry is in its chain before its tickets are issued. */
    if (feed->issued >= reached && !(feed->chain && mg_chain_is_due(feed->chain, rung)))
        feed->settled_at = rung;
    return busy;
}

static bool advance_feeds(mg_fabric *fabric, uint64_t now, bool *ends_lap)
{
    bool busy = mg_runner_retry(fabric);
    pthread_mutex_lock(&fabric->feeds_lock);
    mg_feed *feed = fabric->next_feed ? fabric->next_feed : LIST_FIRST(&fabric->feeds);
    for (int left = FEEDS_OF_A_PASS; feed && left--; feed = LIST_NEXT(feed, link))
        busy |= advance_feed(fabric, feed, now);
    fabric->next_feed = feed;
    *ends_lap = !feed;
    fabric->laps += *ends_lap;
    /* Another queue may have given slots back. But the lock is mostly the program's. */
    if (fabric->hungry && (busy || now - fabric->refilled_at > REFILL_NS)) {
        fabric->refilled_at = now;
        mg_deferred_refill(fabric);
    }
    pthread_mutex_unlock(&fabric->feeds_lock);
    return busy;
}

/* Returns whether it was woken. */
static bool nap(mg_fabric *fabric, uint64_t idle_ns)
{
    const struct timespec most = {
        0, (long)mg_min(mg_max(idle_ns / NAP_SHARE, SHORTEST_NAP_NS), LONGEST_NAP_NS)};
    fabric->asleep = true;
    syscall(SYS_futex, &fabric->asleep, FUTEX_WAIT_PRIVATE, true, &most, NULL, 0);
    return !atomic_exchange(&fabric->asleep, false);
}

/* Neither a GPU nor a NIC can wake it, so it polls: at full rate while there is traffic, and with a
 * core to spare for a while after that. */
static int progress(void *argument)
{
    mg_fabric *fabric = argument;
    const bool crowded =
        (long)fabric->terms->machine_size * THREADS_OF_A_RANK > sysconf(_SC_NPROCESSORS_ONLN);
    uint64_t busy_at = mg_clock_ns(), polls = 0;
    while (!fabric->stopping && !exiting) {
        const uint64_t now = mg_clock_ns();
        bool ends_lap, busy = advance_feeds(fabric, now, &ends_lap);
        busy |= take_completions(fabric);
        busy |= mg_channels_forward_notes(fabric);
        mg_contacts_tell(fabric, now);
        busy |= mg_post_advance(fabric);
        if (!busy && !ends_lap)
            continue;
        if (!busy && (crowded ? ++polls > CROWDED_POLLS : now - busy_at > SPIN_NS))
            busy = nap(fabric, now - busy_at);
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
    mg_device *device = ((mg_fabric *)argument)->device;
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

int mg_progress_start(mg_fabric *fabric)
{
    static atomic_flag prepared = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&prepared))
        atexit(stop_all);
    threads++;
    const int status = mg_thread_start(&fabric->thread, "mpix-gpu-net", run_thread, fabric);
    fabric->running = status == MPI_SUCCESS;
    threads -= !fabric->running;
    return status;
}

void mg_progress_stop(mg_fabric *fabric)
{
    fabric->stopping = true;
    mg_progress_rouse(fabric);
    if (fabric->running)
        pthread_join(fabric->thread, NULL);
    fabric->running = false;
}

void mg_progress_rouse(mg_fabric *fabric)
{
    if (fabric->asleep && atomic_exchange(&fabric->asleep, false))
        syscall(SYS_futex, &fabric->asleep, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}
