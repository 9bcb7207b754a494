/* Maps each process's wake-up words once, and counts their users. */
#include "transport/ipc/process.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/pause.h"

#define ALIVE_NS (MG_NS_PER_SECOND / 40)

struct mg_process {
    LIST_ENTRY(mg_process) link;
    uint64_t users;
    mg_region segment;
    _Atomic uint64_t alive_until; /* it is taken to be alive until then */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, mg_process) processes;

/* A process that has freed all its queues comes back with another segment. */
static bool has_name(const mg_process *process, const mg_region_name *name)
{
    const mg_region *segment = &process->segment;
    if (!name)
        return !segment->imported;
    return segment->name.file.descriptor.pid == name->file.descriptor.pid &&
           segment->name.id == name->id && segment->name.file.inode == name->file.inode;
}

static int add(const mg_region_name *name, mg_process **process)
{
    mg_process *self = calloc(1, sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    const int status =
        name ? mg_segment_open(name, &self->segment)
             : mg_segment_create(MG_MEMORY_SHARED, MG_LINES * sizeof(uint32_t), &self->segment);
    if (status != MPI_SUCCESS) {
        free(self);
        return status;
    }
    LIST_INSERT_HEAD(&processes, self, link);
    *process = self;
    return MPI_SUCCESS;
}

int mg_process_acquire(const mg_region_name *name, mg_process **process)
{
    mg_process *found;
    pthread_mutex_lock(&lock);
    LIST_FOREACH (found, &processes, link)
        if (has_name(found, name))
            break;
    const int status = found ? MPI_SUCCESS : add(name, &found);
    if (found)
        found->users++;
    pthread_mutex_unlock(&lock);
    *process = found;
    return status;
}

void mg_process_release(mg_process *process)
{
    pthread_mutex_lock(&lock);
    if (process && --process->users == 0) {
        LIST_REMOVE(process, link);
        mg_segment_close(&process->segment);
        free(process);
    }
    pthread_mutex_unlock(&lock);
}

const mg_region_name *mg_process_name(const mg_process *process)
{
    return &process->segment.name;
}

static _Atomic uint32_t *word_of(const mg_process *process, enum mg_ctrl_line line)
{
    return (_Atomic uint32_t *)process->segment.host + line;
}

uint32_t mg_process_wakeups(const mg_process *process, enum mg_ctrl_line line)
{
    return *word_of(process, line);
}

void mg_process_sleep(mg_process *process, enum mg_ctrl_line line, uint32_t seen, uint64_t most_ns)
{
    const struct timespec most = {(time_t)(most_ns / MG_NS_PER_SECOND),
                                  (long)(most_ns % MG_NS_PER_SECOND)};
    syscall(SYS_futex, word_of(process, line), FUTEX_WAIT, seen, &most, NULL, 0);
}

/* It wakes all sleepers, since a thread that is to end may sleep beside its successor. */
void mg_process_wake(mg_process *process, enum mg_ctrl_line line)
{
    ++*word_of(process, line);
    syscall(SYS_futex, word_of(process, line), FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

/* Signal 0 only asks, but finds a process until its parent has waited for it. */
static bool has_ended(pid_t pid)
{
    struct pollfd process = {.fd = -1, .events = POLLIN};
#ifdef SYS_pidfd_open
    process.fd = (int)syscall(SYS_pidfd_open, pid, 0);
#endif
    if (process.fd < 0)
        return kill(pid, 0) && errno == ESRCH;
    const bool ended = poll(&process, 1, 0) == 1;
    close(process.fd);
    return ended;
}

bool mg_process_has_ended(mg_process *process)
{
    const uint64_t now = mg_clock_ns();
    if (!process->segment.imported || now < process->alive_until)
        return false;
    if (has_ended(process->segment.name.file.descriptor.pid))
        return true;
    process->alive_until = now + ALIVE_NS;
    return false;
}
