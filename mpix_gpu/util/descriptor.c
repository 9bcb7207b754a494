/* A request is one datagram with a key. The reply is one datagram, with the descriptor or without.
 * There are no connections, so no asker can hold up the thread that answers. A reply takes room in
 * the owner's socket until it is read, so only ranks get one. */
#include "util/descriptor.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "util/error.h"
#include "util/pause.h"
#include "util/thread.h"

enum { RESEND_MS = 100, ANSWER_SECONDS = 10 };

typedef struct socket_address {
    struct sockaddr_un name;
    socklen_t bytes;
} socket_address;

typedef struct offer {
    LIST_ENTRY(offer) link;
    mg_descriptor descriptor;
} offer;

/* A change of the offers takes both locks, in this order. The thread takes only the second. */
static pthread_mutex_t server_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t offers_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, offer) offers;
static struct {
    atomic_int socket; /* or -1 */
    uint64_t number, key;
    pthread_t thread;
    atomic_bool ends;
} server = {.socket = -1};

static socket_address address_of(uint64_t number)
{
    socket_address address = {.name.sun_family = AF_UNIX};
    /* The first byte stays zero, which makes the name abstract. */
    const int length = snprintf(address.name.sun_path + 1, sizeof address.name.sun_path - 1,
                                "mpix-gpu.%016" PRIx64, number);
    address.bytes = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
    return address;
}

/* ---- The owner ---- */

static offer *find_offer(const mg_descriptor_key *key)
{
    offer *each;
    LIST_FOREACH (each, &offers, link)
        if (((each->descriptor.key.own[0] ^ key->own[0]) |
             (each->descriptor.key.own[1] ^ key->own[1])) == 0)
            break;
    return each;
}

static void reply(socket_address *to, const offer *found)
{
    char byte = 0;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    struct iovec data = {&byte, 1};
    struct msghdr message = {&to->name, to->bytes, .msg_iov = &data, .msg_iovlen = 1};
    if (found) {
        message.msg_control = control;
        message.msg_controllen = sizeof control;
        struct cmsghdr *rights = (struct cmsghdr *)control;
        *rights = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(rights), &found->descriptor.fd, sizeof(int));
    }
    sendmsg(server.socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void *answer_requests(void *unused)
{
    while (!server.ends) {
        mg_descriptor_key key;
        socket_address from = {.bytes = sizeof from.name};
        if (recvfrom(server.socket, &key, sizeof key, 0, (struct sockaddr *)&from.name,
                     &from.bytes) != sizeof key ||
            key.of_socket != server.key)
            continue;
        pthread_mutex_lock(&offers_lock);
        reply(&from, find_offer(&key));
        pthread_mutex_unlock(&offers_lock);
    }
    return unused;
}

static int fail_to_offer(void)
{
    return MG_FAIL(MPI_ERR_NO_MEM, "cannot offer shared memory to the peers: %s", strerror(errno));
}

static void close_socket(void)
{
    const int open_socket = atomic_exchange(&server.socket, -1);
    if (open_socket >= 0)
        close(open_socket);
}

/* A child that outlived this process would keep the peers waiting for an answer. */
static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, close_socket);
}

static int start_server(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    if (getentropy(&server.number, sizeof server.number) ||
        getentropy(&server.key, sizeof server.key))
        return fail_to_offer();
    const socket_address address = address_of(server.number);
    server.ends = false;
    server.socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (server.socket < 0)
        return fail_to_offer();
    const int status =
        bind(server.socket, (const struct sockaddr *)&address.name, address.bytes)
            ? fail_to_offer()
            : mg_thread_start(&server.thread, "mpix-gpu-share", answer_requests, NULL);
    if (status != MPI_SUCCESS)
        close_socket();
    return status;
}

/* Under gVisor only the datagram wakes the thread. On Linux that fails if the socket is full. */
static void stop_server(void)
{
    const socket_address own = address_of(server.number);
    server.ends = true;
    sendto(server.socket, "", 1, MSG_DONTWAIT, (const struct sockaddr *)&own.name, own.bytes);
    shutdown(server.socket, SHUT_RDWR);
    pthread_join(server.thread, NULL);
    close_socket();
}

static int add_offer(mg_descriptor *offered)
{
    if (getentropy(offered->key.own, sizeof offered->key.own))
        return fail_to_offer();
    offer *self = malloc(sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    pthread_mutex_lock(&server_lock);
    const int status = LIST_EMPTY(&offers) ? start_server() : MPI_SUCCESS;
    if (status == MPI_SUCCESS) {
        offered->socket = server.number;
        offered->key.of_socket = server.key;
        self->descriptor = *offered;
        pthread_mutex_lock(&offers_lock);
        LIST_INSERT_HEAD(&offers, self, link);
        pthread_mutex_unlock(&offers_lock);
    } else {
        free(self);
    }
    pthread_mutex_unlock(&server_lock);
    return status;
}

static void remove_offer(const mg_descriptor *offered)
{
    pthread_mutex_lock(&server_lock);
    pthread_mutex_lock(&offers_lock);
    offer *self = find_offer(&offered->key);
    if (self)
        LIST_REMOVE(self, link);
    pthread_mutex_unlock(&offers_lock);
    if (self && LIST_EMPTY(&offers))
        stop_server();
    pthread_mutex_unlock(&server_lock);
    free(self);
}

/* A forked child has no peers and no such thread, and the locks may have been held at the fork. */
int mg_descriptor_offer(int fd, mg_descriptor *offered)
{
    *offered = (mg_descriptor){.pid = getpid(), .fd = fd};
    const int status = mg_is_forked_child() ? MPI_SUCCESS : add_offer(offered);
    if (status != MPI_SUCCESS)
        close(fd);
    return status;
}

void mg_descriptor_close(const mg_descriptor *offered)
{
    if (!mg_is_forked_child())
        remove_offer(offered);
    close(offered->fd);
}

/* ---- The peer ---- */

/* Anyone may take the name of a socket that has been closed, so the sender must be the owner. */
static int receive_reply(int connection, pid_t owner)
{
    char byte;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred)) + CMSG_LEN(sizeof(int))];
    struct iovec data = {&byte, 1};
    struct msghdr message = {.msg_iov = &data,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    if (recvmsg(connection, &message, MSG_CMSG_CLOEXEC) < 0)
        return -1;
    int fd = -1;
    struct ucred sender = {0};
    for (struct cmsghdr *part = CMSG_FIRSTHDR(&message); part; part = CMSG_NXTHDR(&message, part))
        if (part->cmsg_type == SCM_RIGHTS)
            memcpy(&fd, CMSG_DATA(part), sizeof fd);
        else if (part->cmsg_type == SCM_CREDENTIALS)
            memcpy(&sender, CMSG_DATA(part), sizeof sender);
    if (fd >= 0 && sender.pid == owner)
        return fd;
    if (fd >= 0)
        close(fd);
    errno = message.msg_flags & MSG_CTRUNC ? EMFILE : ESTALE;
    return -1;
}

/* The request goes again and again: the owner's socket may be full, and only a send notices that it
 * has been closed. */
static int ask(int connection, const mg_descriptor *offered)
{
    const socket_address owner = address_of(offered->socket);
    const struct sockaddr_un any_name = {.sun_family = AF_UNIX};
    if (setsockopt(connection, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) ||
        bind(connection, (const struct sockaddr *)&any_name, sizeof any_name.sun_family) ||
        connect(connection, (const struct sockaddr *)&owner.name, owner.bytes))
        return -1;
    mg_stopwatch waited = {0};
    while (mg_stopwatch_read(&waited) < ANSWER_SECONDS * MG_NS_PER_SECOND) {
        const bool sent = send(connection, &offered->key, sizeof offered->key, MSG_NOSIGNAL) >= 0;
        if (!sent && errno != EAGAIN)
            return -1;
        struct pollfd ready = {connection, sent ? POLLIN : POLLIN | POLLOUT, 0};
        if (poll(&ready, 1, RESEND_MS) == 1 && ready.revents & POLLIN)
            return receive_reply(connection, offered->pid);
    }
    errno = ETIMEDOUT;
    return -1;
}

int mg_descriptor_fetch(const mg_descriptor *offered)
{
    const int connection = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connection < 0)
        return -1;
    const int fd = ask(connection, offered);
    const int error = errno == ECONNREFUSED || errno == EPIPE ? ESTALE : errno;
    close(connection);
    errno = error;
    return fd;
}
