/* Lists the open queues' transports, and compares their ranks. */
#include "transport/ipc/known_peers.h"

#include <pthread.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, mg_ipc) nodes;

static bool is_same_peer(const mg_ipc *one, int peer, const mg_ipc *other, int other_peer)
{
    const mg_device_id *device = &one->peers[peer].device;
    return mg_mailbox_process(one->mailbox, peer) ==
               mg_mailbox_process(other->mailbox, other_peer) &&
           !memcmp(device, &other->peers[other_peer].device, sizeof *device);
}

/* Returns the peer's index in the earlier queue, or -1. */
static int find_peer(const mg_ipc *earlier, const mg_ipc *node, int peer)
{
    for (int each = 0; each < earlier->size; each++)
        if (is_same_peer(earlier, each, node, peer))
            return each;
    return -1;
}

/* This rank must be on the same device too, which it is as one of its own peers. */
static bool has_all_peers(const mg_ipc *earlier, const mg_ipc *node)
{
    for (int peer = 0; peer < node->size; peer++)
        if (find_peer(earlier, node, peer) < 0)
            return false;
    return true;
}

bool mg_known_peers_adopt_paths(mg_ipc *node)
{
    const mg_ipc *earlier;
    pthread_mutex_lock(&lock);
    LIST_FOREACH (earlier, &nodes, link)
        if (has_all_peers(earlier, node))
            break;
    for (int peer = 0; earlier && peer < node->size; peer++)
        if (earlier->peers[find_peer(earlier, node, peer)].path != node->memory)
            mg_mailbox_restrict(node->mailbox, peer, MG_NO_IPC);
    pthread_mutex_unlock(&lock);
    return earlier;
}

void mg_known_peers_add(mg_ipc *node)
{
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&nodes, node, link);
    node->is_listed = true;
    pthread_mutex_unlock(&lock);
}

void mg_known_peers_remove(mg_ipc *node)
{
    pthread_mutex_lock(&lock);
    if (node->is_listed)
        LIST_REMOVE(node, link);
    pthread_mutex_unlock(&lock);
}
