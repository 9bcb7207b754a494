#include "core/ending.h"

#include "util/log.h"

/* In the order of their creation, which is the same on the ranks that share them. */
static TAILQ_HEAD(, mg_queue) queues = TAILQ_HEAD_INITIALIZER(queues);
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void mg_ending_enrol(mg_queue *queue)
{
    pthread_mutex_lock(&lock);
    TAILQ_INSERT_TAIL(&queues, queue, link);
    pthread_mutex_unlock(&lock);
}

void mg_ending_withdraw(mg_queue *queue)
{
    pthread_mutex_lock(&lock);
    TAILQ_REMOVE(&queues, queue, link);
    pthread_mutex_unlock(&lock);
}

void mg_ending_run(void)
{
    while (!TAILQ_EMPTY(&queues)) {
        mg_log(MG_LOG_INFO, "MPI ends with a queue that has not been freed");
        mg_queue_forsake(TAILQ_FIRST(&queues));
    }
}
