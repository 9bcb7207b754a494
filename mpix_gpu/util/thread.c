#include "util/thread.h"

#include <signal.h>
#include <string.h>

#include "util/error.h"

int mg_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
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
