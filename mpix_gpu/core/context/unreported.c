/* Logs an error that no call has returned, and ends the process if the handler is fatal. */
#include "core/context/unreported.h"

#include <stdio.h>
#include <unistd.h>

#include "util/log.h"

#define GRACE_NS MG_NS_PER_SECOND

static uint64_t count_truncations(const mg_context *context)
{
    const uint64_t count = __atomic_load_n(&context->report->truncations, __ATOMIC_ACQUIRE);
    return count > context->health.truncations_reported ? count : 0;
}

static const char *find_failure(mg_context *context)
{
    return context->health.reported ? NULL : mg_health_failure(context);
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

static void tell(mg_unreported *self, mg_context *context)
{
    const char *failure = find_failure(context);
    const uint64_t truncations = count_truncations(context);
    if (truncations && !atomic_exchange(&self->truncation_logged, true)) {
        mg_health_truncation(context, context->health.truncations_reported, truncations);
        mg_log(MG_LOG_WARN, "in %s, %s", context->name, mg_message());
    }
    if (failure && !atomic_exchange(&self->failure_logged, true))
        mg_log(MG_LOG_WARN, "%s has failed, and what it has received since is undefined: %s",
               context->name, failure);
    /* A program knows of its own abort. */
    if (self->is_fatal && !context->health.aborted && (failure || truncations))
        end_process(failure ? context->health.failure_class : MPI_ERR_TRUNCATE);
}

void mg_unreported_watch(mg_unreported *self, mg_context *context)
{
    const bool truncated = count_truncations(context);
    if (!truncated)
        self->truncation_logged = false;
    if (!truncated && !find_failure(context))
        self->age = (mg_stopwatch){0};
    else if (mg_stopwatch_read(&self->age) >= GRACE_NS)
        tell(self, context);
}

void mg_unreported_conclude(mg_unreported *self, mg_context *context)
{
    tell(self, context);
    self->is_fatal = false;
}
