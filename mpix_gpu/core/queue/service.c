#include "core/queue/service.h"

#include "core/queue/queue.h"
#include "util/thread.h"

#define IDLE_NS UINT64_C(50000000)
#define BUSY_NS UINT64_C(500000)

static void *serve(void *argument)
{
    mg_queue *queue = argument;
    mg_mailbox *mailbox = queue->peers.node.mailbox;
    for (;;) {
        const uint32_t wakeups = mg_mailbox_wakeups(mailbox, MG_LINE_SERVICE);
        if (queue->service.stopping)
            return NULL;
        bool busy = false;
        if (mg_matcher_advance(&queue->matcher, &busy) != MPI_SUCCESS)
            mg_health_fail(queue, mg_message());
        mg_mailbox_sleep(mailbox, MG_LINE_SERVICE, wakeups, busy ? BUSY_NS : IDLE_NS);
    }
}

int mg_service_start(mg_queue *queue)
{
    MG_TRY(mg_thread_start(&queue->service.thread, "mpix-gpu-serve", serve, queue));
    queue->service.running = true;
    return MPI_SUCCESS;
}

void mg_service_stop(mg_queue *queue)
{
    mg_service *service = &queue->service;
    if (!service->running)
        return;
    service->stopping = true;
    mg_mailbox_wake(queue->peers.node.mailbox, MG_LINE_SERVICE);
    pthread_join(service->thread, NULL);
}
