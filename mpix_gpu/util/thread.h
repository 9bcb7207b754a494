/* Starts the library's own threads, and detects forks. */
#ifndef MG_UTIL_THREAD_H
#define MG_UTIL_THREAD_H

#include <pthread.h>
#include <stdbool.h>
#include <sys/types.h>

/* The new thread blocks asynchronous signals, so that the program's threads receive them. */
int mg_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);
/* Returns the calling thread's Linux thread ID. */
pid_t mg_thread_id(void);
/* True in a child that the program forked after it had made a queue. Such a child has neither the
 * library's threads nor the queues' memory. */
bool mg_is_forked_child(void);

#endif
