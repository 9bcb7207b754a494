/* At an abort, Hydra drops the output that it has not read. */
#ifndef MG_UTIL_DRAIN_H
#define MG_UTIL_DRAIN_H

#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MG_DRAIN_MS = 2000 };

/* If it is a pipe, waits until that is empty. */
static inline void mg_drain(int descriptor, int most_ms)
{
    struct stat about;
    if (fstat(descriptor, &about) || !S_ISFIFO(about.st_mode))
        return;
    for (int unread; most_ms > 0 && !ioctl(descriptor, FIONREAD, &unread) && unread; most_ms--)
        usleep(1000);
}

#endif
