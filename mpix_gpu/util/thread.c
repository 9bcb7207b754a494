#include "util/thread.h"

#include <signal.h>
#include <string.h>

#include "util/error.h"

static bool is_forked_child;

static void mark_child(void)
{
    is_forked_child = true;
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, mark_child);
}

bool mg_is_forked_child(void)
{
    return is_forked_child;
}

int mg_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    sigset_t blocked, before;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    const int error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        return MG_FAIL(MPI_ERR_NO_MEM, "cannot start a thread: %s", strerror(error));
    pthread_setname_np(*thread, name);
    return MPI_SUCCESS;
}
