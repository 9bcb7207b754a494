/* A queue's own thread. It pairs persistent requests and watches for stalls and dead peers. It also
 * makes the channels that far peers ask for. It never calls MPI. */
#ifndef MG_CORE_SERVICE_H
#define MG_CORE_SERVICE_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "util/error.h"

struct mg_queue;

typedef struct mg_service {
    pthread_t thread;
    bool running;
    atomic_bool stopping;
    atomic_int health;
    int failure_class;
    char failure[MG_MESSAGE_BYTES];
    /* The thread's. */
    uint64_t stalls, watched_at, bells_checked_at;
    uint64_t *silent_bells; /* as they were at the last check */
} mg_service;

int mg_service_start(struct mg_queue *queue);
void mg_service_stop(struct mg_queue *queue);

/* Any thread. Fails the queue for good and releases its stream. The first cause is kept. */
void mg_service_fail(struct mg_queue *queue, const char *cause);
/* The same without telling the peers, who may still be taking this rank's last messages. */
void mg_service_abort(struct mg_queue *queue);
/* Any thread. The cause, or null while the queue is well. */
const char *mg_service_failure(struct mg_queue *queue);

#endif
