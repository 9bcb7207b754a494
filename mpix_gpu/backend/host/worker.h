/* The host's stream: a thread that runs jobs in order, from a buffer of bounded size. */
#ifndef MG_BACKEND_HOST_WORKER_H
#define MG_BACKEND_HOST_WORKER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct mg_worker mg_worker;
typedef void mg_job_function(void *context, const void *data);

int mg_worker_create(void *context, mg_worker **worker);
/* Copies the data, or returns false if the buffer is full. Only one thread at a time may push. */
bool mg_worker_push(mg_worker *worker, mg_job_function *run, const void *data, size_t bytes);
/* These positions only grow, and are equal when the worker is idle. Any thread may read them. */
uint64_t mg_worker_pushed(const mg_worker *worker);
uint64_t mg_worker_finished(const mg_worker *worker);
/* Waits for the remaining jobs first. */
void mg_worker_destroy(mg_worker *worker);

#endif
