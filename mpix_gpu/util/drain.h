/* Waits for the launcher to read our output, since Hydra drops unread output at an abort. */
#pragma once

#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MG_DRAIN_MS = 2000 };

/* If the descriptor is a pipe, waits until the pipe is empty. */
static inline void mg_drain(int descriptor, int most_ms)
{
    struct stat about;
    if (fstat(descriptor, &about) || !S_ISFIFO(about.st_mode))
        return;
    for (int unread; most_ms > 0 && !ioctl(descriptor, FIONREAD, &unread) && unread; most_ms--)
        usleep(1000);
}
