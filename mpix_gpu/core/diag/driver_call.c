/* Samples a thread's stack with a signal, and looks for the driver in it. */
#include "core/diag/driver_call.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/pause.h"

enum { MOST_FRAMES = 64, SAMPLE_TIMEOUT_MS = 50 };

static void *frames[MOST_FRAMES];
static atomic_int frame_count;

/* NOLINTBEGIN(bugprone-signal-handler): backtrace is safe here, once it has loaded the unwinder */
static void record_stack(int signal)
{
    (void)signal;
    frame_count = backtrace(frames, MOST_FRAMES);
}
/* NOLINTEND(bugprone-signal-handler) */

/* Drivers wait by spinning, on a futex or in an ioctl, all of which go on after a signal. */
static bool may_interrupt(pid_t thread)
{
    char path[64], state[16] = "";
    snprintf(path, sizeof path, "/proc/self/task/%d/syscall", (int)thread);
    FILE *file = fopen(path, "re");
    const bool known = file && fgets(state, sizeof state, file);
    if (file)
        fclose(file);
    const long number = strtol(state, NULL, 10);
    return known && (state[0] == 'r' || number == SYS_futex || number == SYS_ioctl);
}

/* Returns the number of frames, innermost first. */
static int sample_stack(pid_t thread)
{
    struct sigaction before;
    const struct sigaction ours = {.sa_handler = record_stack, .sa_flags = SA_RESTART};
    void *warm_up;
    if (sigaction(SIGURG, NULL, &before) || before.sa_handler != SIG_DFL || !may_interrupt(thread))
        return 0;
    backtrace(&warm_up, 1);
    frame_count = 0;
    sigaction(SIGURG, &ours, NULL);
    syscall(SYS_tgkill, getpid(), thread, SIGURG);
    for (int waited = 0; !frame_count && waited < SAMPLE_TIMEOUT_MS; waited++)
        usleep(1000);
    sigaction(SIGURG, &before, NULL);
    return frame_count;
}

/* The outermost frame in the driver is the call that the program has made. */
static mg_driver_call find_call(pid_t thread)
{
    mg_driver_call call = {""};
    for (int i = sample_stack(thread) - 1; i >= 0 && !*call.name; i--) {
        Dl_info place;
        if (dladdr(frames[i], &place) && place.dli_sname &&
            (strstr(place.dli_fname, "libcuda.") || strstr(place.dli_fname, "libamdhip")))
            snprintf(call.name, sizeof call.name, "%s", place.dli_sname);
    }
    return call;
}

mg_driver_call mg_driver_call_of(pid_t thread)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct {
        pid_t thread;
        uint64_t sampled_at;
        mg_driver_call call;
    } last;
    pthread_mutex_lock(&lock);
    if (thread != last.thread || mg_clock_ns() - last.sampled_at > MG_NS_PER_SECOND) {
        last.thread = thread;
        last.call = find_call(thread);
        last.sampled_at = mg_clock_ns();
    }
    const mg_driver_call call = last.call;
    pthread_mutex_unlock(&lock);
    return call;
}
