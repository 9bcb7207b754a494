#include "core/service.h"

#include "core/queue.h"
#include "util/thread.h"

#define IDLE_NS UINT64_C(50000000)
#define BUSY_NS UINT64_C(500000)

static void *serve(void *argument)
{
    mg_queue *queue = argument;
    mg_mail *mail = queue->peers.node.mail;
    for (;;) {
        const uint32_t knocks = mg_mail_knocks(mail, MG_LINE_SERVICE);
        if (queue->service.stopping)
            return NULL;
        bool busy = false;
        if (mg_matcher_advance(&queue->matcher, &busy) != MPI_SUCCESS)
            mg_health_fail(queue, mg_message());
        mg_mail_sleep(mail, MG_LINE_SERVICE, knocks, busy ? BUSY_NS : IDLE_NS);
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
    mg_mail_wake(queue->peers.node.mail, MG_LINE_SERVICE);
    pthread_join(service->thread, NULL);
}
