/* Finds the sockets provider's connections, and enlarges their receive buffers. */
#include "transport/ofi/nic/sockets.h"

#include <dirent.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* This is well over the largest packet that the kernel coalesces from smaller ones. */
enum { BUFFER_BYTES = 2 << 20 };

typedef union ip_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} ip_address;

static bool is_same(const ip_address *one, const ip_address *other)
{
    if (one->any.sa_family != other->any.sa_family)
        return false;
    if (one->any.sa_family == AF_INET)
        return one->v4.sin_port == other->v4.sin_port &&
               one->v4.sin_addr.s_addr == other->v4.sin_addr.s_addr;
    return one->v6.sin6_port == other->v6.sin6_port &&
           IN6_ARE_ADDR_EQUAL(&one->v6.sin6_addr, &other->v6.sin6_addr);
}

static bool has_address(int descriptor, const ip_address *address)
{
    ip_address own = {0}, peer = {0};
    socklen_t own_bytes = sizeof own, peer_bytes = sizeof peer;
    return (!getsockname(descriptor, &own.any, &own_bytes) && is_same(&own, address)) ||
           (!getpeername(descriptor, &peer.any, &peer_bytes) && is_same(&peer, address));
}

/* SO_RCVBUF is capped at about 200 KiB without privilege. But the kernel grows a buffer to hold its
 * low-water mark, and never shrinks it. The duplicate guards against a close by another thread. */
static void enlarge(int descriptor, const ip_address *address)
{
    const int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 0), high = BUFFER_BYTES, low = 1;
    if (copy < 0)
        return;
    if (has_address(copy, address)) {
        setsockopt(copy, SOL_SOCKET, SO_RCVLOWAT, &high, sizeof high);
        setsockopt(copy, SOL_SOCKET, SO_RCVLOWAT, &low, sizeof low);
    }
    close(copy);
}

void mg_sockets_enlarge(const mg_nic *nic, const void *address)
{
    const uint32_t format = nic->info->addr_format;
    if (!nic->traits->deferred_work || (format != FI_SOCKADDR_IN && format != FI_SOCKADDR_IN6))
        return;
    ip_address wanted = {0};
    memcpy(&wanted, address, format == FI_SOCKADDR_IN ? sizeof wanted.v4 : sizeof wanted.v6);
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return;
    for (const struct dirent *each; (each = readdir(folder));) {
        char *end;
        const int descriptor = (int)strtol(each->d_name, &end, 10);
        /* Closing a copy of any other file would drop the program's locks on it. */
        if (!*end && has_address(descriptor, &wanted))
            enlarge(descriptor, &wanted);
    }
    closedir(folder);
}
