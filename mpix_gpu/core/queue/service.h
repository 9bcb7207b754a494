/* A queue's own thread. It pairs persistent requests, and makes the channels that far peers ask
 * for. It never calls MPI. */
#ifndef MG_CORE_QUEUE_SERVICE_H
#define MG_CORE_QUEUE_SERVICE_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

struct mg_queue;

typedef struct mg_service {
    pthread_t thread;
    bool running;
    atomic_bool stopping;
} mg_service;

int mg_service_start(struct mg_queue *queue);
void mg_service_stop(struct mg_queue *queue);

#endif
