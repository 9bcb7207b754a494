/* Logs lines to standard error, tagged with the rank in MPI_COMM_WORLD. */
#pragma once

enum mg_log_level { MG_LOG_WARN, MG_LOG_INFO, MG_LOG_DEBUG };

void mg_log_configure(int level, int rank);
void mg_log(enum mg_log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Logs the text and gives the launcher a moment to read it. Call it before anything that aborts. */
void mg_log_fatal(const char *text);
