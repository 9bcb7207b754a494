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

static bool has_peer(const mg_ipc *earlier, const mg_ipc *node, int peer)
{
    for (int each = 0; each < earlier->size; each++)
        if (is_same_peer(earlier, each, node, peer))
            return true;
    return false;
}

/* Where IPC has failed among some ranks, it may still work among fewer of them. */
static bool shows_the_way(const mg_ipc *earlier, const mg_ipc *node)
{
    const bool has_fallen_back = earlier->config->memory != earlier->preferred_memory;
    if (earlier->preferred_memory != node->preferred_memory ||
        (has_fallen_back && earlier->size != node->size))
        return false;
    for (int peer = 0; peer < node->size; peer++)
        if (!has_peer(earlier, node, peer))
            return false;
    return true;
}

enum mg_known_way mg_known_peers_find(const mg_ipc *node)
{
    const mg_ipc *each;
    pthread_mutex_lock(&lock);
    LIST_FOREACH (each, &nodes, link)
        if (shows_the_way(each, node))
            break;
    const enum mg_known_way way = !each                                      ? MG_WAY_UNKNOWN
                                  : each->config->memory == MG_MEMORY_DEVICE ? MG_WAY_IPC
                                                                             : MG_WAY_SHARED_MEMORY;
    pthread_mutex_unlock(&lock);
    return way;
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
