#include "util/log.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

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

void mg_log_drain(void)
{
    struct stat about;
    if (fstat(STDERR_FILENO, &about) || !S_ISFIFO(about.st_mode))
        return;
    for (int tries = 0, unread; tries < 1000 && !ioctl(STDERR_FILENO, FIONREAD, &unread) && unread;
         tries++)
        usleep(1000);
}
