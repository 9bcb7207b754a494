/* The threads of a host queue. One, the worker, is its stream: it runs jobs in order. With the
 * others it runs a launch as a GPU would, in blocks of threads. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kernel/abi/launch.h"

typedef struct mg_host_threads mg_host_threads;
typedef void mg_job_function(mg_host_threads *self, const void *data);

/* If `created` is set, it must be destroyed whatever the result. */
int mg_host_threads_create(uint32_t blocks, uint32_t threads, mg_host_threads **created);
/* Waits for the remaining jobs first. */
void mg_host_threads_destroy(mg_host_threads *self);

/* Copies the data, or returns false if the buffer is full. Only one thread at a time may push. */
bool mg_worker_push(mg_host_threads *self, mg_job_function *run, const void *data, size_t bytes);
/* These positions only grow, and are equal when the worker is idle. Any thread may read them. */
uint64_t mg_worker_pushed(const mg_host_threads *self);
uint64_t mg_worker_finished(const mg_host_threads *self);
/* The job whose data is an mg_launch. */
void mg_host_run_launch(mg_host_threads *self, const void *data);
/* The calling thread runs a launch of one block. */
void mg_host_run_alone(const mg_launch *launch);
