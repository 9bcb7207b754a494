#include "core/ending.h"

#include <stdlib.h>
#include <unistd.h>

#include "core/types/datatype.h"
#include "core/watch/audit.h"

/* In the order of their creation, which is the same on the ranks that share them. */
static TAILQ_HEAD(, mg_queue) queues = TAILQ_HEAD_INITIALIZER(queues);
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pid_t owner;

static void say_last_words(const mg_queue *queue, bool is_freed)
{
    mg_stats_print(queue);
    mg_audit_leftovers(queue, is_freed);
}

/* The layer hears nothing of MPI_Finalize. A child of the program has no queues. */
static void at_exit(void)
{
    int finalized = 0;
    const mg_queue *each;
    if (getpid() != owner || MPI_Finalized(&finalized) != MPI_SUCCESS || !finalized)
        return;
    TAILQ_FOREACH (each, &queues, link)
        say_last_words(each, false);
}

void mg_ending_enrol(mg_queue *queue)
{
    pthread_mutex_lock(&lock);
    if (!owner)
        atexit(at_exit);
    owner = getpid();
    TAILQ_INSERT_TAIL(&queues, queue, link);
    pthread_mutex_unlock(&lock);
}

void mg_ending_withdraw(mg_queue *queue, bool is_freed)
{
    say_last_words(queue, is_freed);
    pthread_mutex_lock(&lock);
    TAILQ_REMOVE(&queues, queue, link);
    pthread_mutex_unlock(&lock);
}

void mg_ending_run(void)
{
    while (!TAILQ_EMPTY(&queues))
        mg_queue_forsake(TAILQ_FIRST(&queues));
    mg_datatype_end();
}
