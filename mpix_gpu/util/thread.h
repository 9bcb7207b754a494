/* The library's own threads. */
#ifndef MG_UTIL_THREAD_H
#define MG_UTIL_THREAD_H

#include <pthread.h>
#include <stdbool.h>
#include <sys/types.h>

/* The thread takes none of the program's asynchronous signals. */
int mg_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);
/* The kernel's number for the calling thread. */
pid_t mg_thread_id(void);
/* Whether this is a child that the program forked after it had made a queue. Such a child has
 * neither the threads nor the queues' memory. */
bool mg_is_forked_child(void);

#endif
