/* Starts the library's own threads, and detects forks. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* The new thread blocks asynchronous signals, so that the program's threads receive them. */
int mg_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);
/* True in a child that the program forked after it had made a queue. Such a child has neither the
 * library's threads nor the queues' memory. */
bool mg_is_forked_child(void);
