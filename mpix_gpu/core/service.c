#include "core/service.h"

#include <stdlib.h>

#include "core/incident.h"
#include "core/queue.h"
#include "mpix_gpu.h"
#include "util/log.h"
#include "util/pause.h"
#include "util/thread.h"

enum { WELL, FAILING, FAILED };

#define WATCH_NS UINT64_C(50000000)
#define BUSY_NS UINT64_C(500000)
#define BELL_CHECK_NS UINT64_C(1000000000)

static mg_report *report_of(const mg_queue *queue)
{
    return (mg_report *)queue->report.host;
}

/* Returns whether it is the first cause. */
static bool release_stream(mg_queue *queue, int error_class, const char *cause)
{
    mg_service *service = &queue->service;
    int well = WELL;
    if (!atomic_compare_exchange_strong(&service->health, &well, FAILING))
        return false;
    snprintf(service->failure, sizeof service->failure, "%s", cause);
    service->failure_class = error_class;
    service->health = FAILED;
    __atomic_store_n(&report_of(queue)->abort, 1, __ATOMIC_RELEASE);
    return true;
}

static void fail_with(mg_queue *queue, int error_class, const char *cause)
{
    if (release_stream(queue, error_class, cause))
        mg_peers_announce(&queue->peers, MG_FAILED);
}

void mg_service_abort(mg_queue *queue)
{
    release_stream(queue, MPI_ERR_OTHER, "MPI has ended");
}

void mg_service_fail(mg_queue *queue, const char *cause)
{
    fail_with(queue, MPI_ERR_OTHER, cause);
}

const char *mg_service_failure(mg_queue *queue)
{
    mg_service *service = &queue->service;
    const mg_report *report = report_of(queue);
    if (service->health == WELL && mg_report_has_failure(report)) {
        char cause[MG_MESSAGE_BYTES];
        const mg_phrase where = mg_phrase_incident(&report->failure);
        if (mg_incident_read(&report->failure).peer_failed)
            snprintf(cause, sizeof cause, "it gave up %s", where.text);
        else
            snprintf(cause, sizeof cause, "timeout after %g s (MPIX_GPU_TIMEOUT) in %s",
                     queue->settings.timeout, where.text);
        mg_service_fail(queue, cause);
    }
    while (service->health == FAILING)
        sched_yield();
    return service->health == FAILED ? service->failure : NULL;
}

static void watch_stalls(mg_queue *queue)
{
    const mg_report *report = report_of(queue);
    const uint64_t stalls = __atomic_load_n(&report->stalls, __ATOMIC_ACQUIRE);
    if (stalls == queue->service.stalls)
        return;
    queue->service.stalls = stalls;
    mg_log(MG_LOG_WARN,
           "stall: the stream has waited %g s in %s. It goes on waiting; set MPIX_GPU_TIMEOUT to "
           "make that an error.%s",
           queue->settings.stall, mg_phrase_incident(&report->stall).text,
           queue->device->identity.kind == MPIX_GPU_STREAM_CUDA
               ? " A kernel's first launch and cudaFree block behind a waiting stream: try "
                 "CUDA_MODULE_LOADING=EAGER."
               : "");
}

static void watch_peers(mg_queue *queue)
{
    const int status = mg_peers_check(&queue->peers);
    if (status != MPI_SUCCESS)
        fail_with(queue, status, mg_message());
}

static uint64_t bell_check_ns(const mg_queue *queue)
{
    const uint64_t limit =
        mg_min(queue->timeout_ns ? queue->timeout_ns : UINT64_MAX, queue->stall_ns);
    return mg_min(BELL_CHECK_NS, limit / 8);
}

/* A stream that waits for a bell cannot time out. So a bell that stays silent from one check to the
 * next is rung, and the kernel behind it takes over the wait. */
static void watch_bells(mg_queue *queue, uint64_t now, bool failed)
{
    mg_service *service = &queue->service;
    if (!queue->peers.terms.bells ||
        (!failed && now - service->bells_checked_at < bell_check_ns(queue)))
        return;
    service->bells_checked_at = now;
    uint64_t *bells = (uint64_t *)queue->peers.node.peers[queue->peers.node.rank].bells.host;
    for (uint32_t i = 0; i < MG_BELLS; i++) {
        const uint64_t value = __atomic_load_n(&bells[i], __ATOMIC_RELAXED);
        if (value != MG_BELL_RUNG && (failed || value == service->silent_bells[i]))
            __atomic_store_n(&bells[i], MG_BELL_RUNG, __ATOMIC_RELAXED);
        service->silent_bells[i] = value;
    }
}

static void *serve(void *argument)
{
    mg_queue *queue = argument;
    mg_service *service = &queue->service;
    for (;;) {
        const uint32_t knocks = mg_mail_knocks(queue->peers.node.mail);
        if (service->stopping)
            return NULL;
        bool busy = false;
        if (mg_matcher_advance(&queue->matcher, &busy) != MPI_SUCCESS)
            mg_service_fail(queue, mg_message());
        const uint64_t now = mg_clock_ns();
        if (now - service->watched_at >= WATCH_NS) {
            service->watched_at = now;
            watch_stalls(queue);
            watch_peers(queue);
            watch_bells(queue, now, mg_service_failure(queue));
        }
        mg_mail_sleep(queue->peers.node.mail, knocks, busy ? BUSY_NS : WATCH_NS);
    }
}

int mg_service_start(mg_queue *queue)
{
    mg_service *service = &queue->service;
    if (queue->peers.terms.bells) {
        service->silent_bells = calloc(MG_BELLS, sizeof *service->silent_bells);
        if (!service->silent_bells)
            return MG_NO_MEMORY();
    }
    MG_TRY(mg_thread_start(&service->thread, "mpix-gpu-serve", serve, queue));
    service->running = true;
    return MPI_SUCCESS;
}

void mg_service_stop(mg_queue *queue)
{
    mg_service *service = &queue->service;
    if (service->running) {
        service->stopping = true;
        mg_mail_wake(queue->peers.node.mail);
        pthread_join(service->thread, NULL);
    }
    free(service->silent_bells);
}
