/* The library's own threads. */
#ifndef MG_UTIL_THREAD_H
#define MG_UTIL_THREAD_H

#include <pthread.h>

/* The thread takes none of the program's asynchronous signals. */
int mg_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

#endif
