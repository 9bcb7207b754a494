#include "core/diag/unreported.h"

#include <stdio.h>
#include <unistd.h>

#include "core/queue/queue.h"
#include "util/log.h"

#define GRACE_NS MG_NS_PER_SECOND

static uint64_t count_truncations(const mg_queue *queue)
{
    const uint64_t count = __atomic_load_n(&mg_queue_report(queue)->truncations, __ATOMIC_ACQUIRE);
    return count > queue->truncations_reported ? count : 0;
}

static const char *find_failure(mg_queue *queue)
{
    return queue->failure_reported ? NULL : mg_health_failure(queue);
}

/* Only the program's threads may call MPI_Abort. The launcher and the peers' watchdogs see that
 * this process has died, and end the others. */
static _Noreturn void end_process(int error_class)
{
    if (!ftrylockfile(stdout))
        fflush(stdout);
    mg_log_fatal(
        "no call has returned that error, and the error handler is fatal: the process ends");
    _exit(error_class);
}

static void tell(mg_queue *queue)
{
    mg_unreported *self = &queue->unreported;
    const char *failure = find_failure(queue);
    const uint64_t truncations = count_truncations(queue);
    if (truncations && !atomic_exchange(&self->truncation_logged, true)) {
        mg_health_truncation(queue, queue->truncations_reported, truncations);
        mg_log(MG_LOG_WARN, "in %s, %s", queue->name, mg_message());
    }
    if (failure && !atomic_exchange(&self->failure_logged, true))
        mg_log(MG_LOG_WARN, "%s has failed, and what it has received since is undefined: %s",
               queue->name, failure);
    /* A program knows of its own abort. */
    if (self->is_fatal && !queue->aborted && (failure || truncations))
        end_process(failure ? queue->health.failure_class : MPI_ERR_TRUNCATE);
}

void mg_unreported_watch(mg_queue *queue)
{
    mg_unreported *self = &queue->unreported;
    const bool truncated = count_truncations(queue);
    if (!truncated)
        self->truncation_logged = false;
    if (!truncated && !find_failure(queue))
        self->age = (mg_stopwatch){0};
    else if (mg_stopwatch_read(&self->age) >= GRACE_NS)
        tell(queue);
}

void mg_unreported_conclude(mg_queue *queue)
{
    tell(queue);
    queue->unreported.is_fatal = false;
}
