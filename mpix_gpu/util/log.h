/* Logs lines to standard error, tagged with the rank in MPI_COMM_WORLD. */
#pragma once

#include <stdbool.h>

enum mg_log_level { MG_LOG_WARN, MG_LOG_INFO, MG_LOG_DEBUG };

void mg_log_configure(int level, int rank);
void mg_log(enum mg_log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Logs a warning, but only the first time that the process gets here. */
#define MG_WARN_ONCE(...)                                                                          \
    do {                                                                                           \
        static bool has_warned;                                                                    \
        if (!__atomic_exchange_n(&has_warned, true, __ATOMIC_RELAXED))                             \
            mg_log(MG_LOG_WARN, __VA_ARGS__);                                                      \
    } while (0)
/* Logs the text and gives the launcher a moment to read it. Call it before anything that aborts. */
void mg_log_fatal(const char *text);
