/* Keeps the list of queues, and watches for the end of MPI and of the process. */
#include "core/queue/registry.h"

#include <stdlib.h>

#include "core/datatype/half.h"
#include "core/p2p/request_check.h"
#include "util/thread.h"

/* In the order of their creation, which is the same on the ranks that share them. */
static TAILQ_HEAD(, mg_queue) queues = TAILQ_HEAD_INITIALIZER(queues);
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void log_end(const mg_queue *queue, bool is_freed)
{
    if (mg_queue_is_set_up(queue))
        mg_stats_print(&queue->stats, &queue->context);
    mg_request_check_leftovers(&queue->p2p, mg_halos_count(&queue->halos, false), is_freed);
}

/* The program may still free its queues while MPI ends, so the layer knows its leftovers only now.
 */
static void at_exit(void)
{
    int finalized = 0;
    const mg_queue *each;
    if (mg_is_forked_child() || MPI_Finalized(&finalized) != MPI_SUCCESS || !finalized)
        return;
    TAILQ_FOREACH (each, &queues, link)
        log_end(each, false);
}

void mg_registry_visit(void (*visit)(mg_queue *queue, void *context), void *context)
{
    mg_queue *each;
    pthread_mutex_lock(&lock);
    TAILQ_FOREACH (each, &queues, link)
        visit(each, context);
    pthread_mutex_unlock(&lock);
}

static void conclude(mg_queue *queue, void *unused)
{
    (void)unused;
    mg_unreported_conclude(&queue->unreported, &queue->context);
}

void mg_registry_conclude(void)
{
    mg_registry_visit(conclude, NULL);
}

static int at_finalize(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)key, (void)value, (void)state;
    mg_registry_conclude();
    mg_half_types_end();
    return MPI_SUCCESS;
}

/* MPI_Finalize begins with the attributes of MPI_COMM_SELF. */
static void watch_for_the_end(void)
{
    int key;
    atexit(at_exit);
    if (!mg_world_is_running() ||
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, at_finalize, &key, NULL) != MPI_SUCCESS)
        return;
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    MPI_Comm_free_keyval(&key);
}

void mg_registry_watch_for_the_end(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_for_the_end);
}

void mg_registry_add(mg_queue *queue)
{
    mg_registry_watch_for_the_end();
    pthread_mutex_lock(&lock);
    TAILQ_INSERT_TAIL(&queues, queue, link);
    pthread_mutex_unlock(&lock);
}

void mg_registry_remove(mg_queue *queue, bool is_freed)
{
    mg_unreported_conclude(&queue->unreported, &queue->context);
    log_end(queue, is_freed);
    pthread_mutex_lock(&lock);
    TAILQ_REMOVE(&queues, queue, link);
    pthread_mutex_unlock(&lock);
}

mg_queue *mg_registry_first(void)
{
    return TAILQ_FIRST(&queues);
}
