/* Preloaded by maint/compare-mpich, and by the tests of MPICH's plain calls. MPICH polls without
 * yielding, so with more ranks than cores each hop takes a time slice. Over tcp its polls come
 * here, and one that finds nothing gives way.
 */
#include <poll.h>
#include <sched.h>
#include <stddef.h>
#include <sys/epoll.h>

static int give_way(int found, int timeout)
{
    if (found == 0 && timeout == 0)
        sched_yield();
    return found;
}

int epoll_wait(int epfd, struct epoll_event *events, int maxevents, int timeout)
{
    return give_way(epoll_pwait(epfd, events, maxevents, timeout, NULL), timeout);
}

int poll(struct pollfd *fds, nfds_t nfds, int timeout)
{
    const struct timespec limit = {timeout / 1000, timeout % 1000 * 1000000L};
    return give_way(ppoll(fds, nfds, timeout < 0 ? NULL : &limit, NULL), timeout);
}
