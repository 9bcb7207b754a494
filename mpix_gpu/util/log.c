#include "util/log.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

#include "util/drain.h"

static atomic_int log_level = MG_LOG_WARN, log_rank = -1;

void mg_log_configure(int level, int rank)
{
    log_level = level;
    log_rank = rank;
}

void mg_log(enum mg_log_level level, const char *format, ...)
{
    if ((int)level > log_level)
        return;
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    const int rank = log_rank;
    if (rank < 0)
        fprintf(stderr, "mpix-gpu: %s\n", text);
    else
        fprintf(stderr, "mpix-gpu [rank %d]: %s\n", rank, text);
}

void mg_log_fatal(const char *text)
{
    mg_log(MG_LOG_WARN, "%s", text);
    mg_drain(STDERR_FILENO, MG_DRAIN_MS);
}
