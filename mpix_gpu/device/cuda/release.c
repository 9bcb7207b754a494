/* Freeing, unmapping and unpinning all wait until the process's kernels have ended, and block its
 * other launches meanwhile. Behind a kernel that waits for a peer, that can be for ever. So they
 * are put off until the streams of all the process's queues are idle. */
#include <pthread.h>
#include <stdlib.h>

#include "device/cuda/context.h"
#include "util/log.h"

typedef struct remains {
    SLIST_ENTRY(remains) link;
    CUcontext context;
    mg_region region;
} remains;

/* A launch holds `quiet` for as long as the driver's queue is full, so nothing waits to write it.
 */
static pthread_rwlock_t quiet = PTHREAD_RWLOCK_INITIALIZER;
static pthread_mutex_t devices_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, mg_cuda) devices;
static pthread_mutex_t pending_lock = PTHREAD_MUTEX_INITIALIZER;
static SLIST_HEAD(, remains) pending;

void mg_cuda_enqueue_begin(void)
{
    pthread_rwlock_rdlock(&quiet);
}

void mg_cuda_enqueue_end(void)
{
    pthread_rwlock_unlock(&quiet);
}

void mg_cuda_enrol(mg_cuda *self)
{
    pthread_mutex_lock(&devices_lock);
    LIST_INSERT_HEAD(&devices, self, link);
    pthread_mutex_unlock(&devices_lock);
}

void mg_cuda_withdraw(mg_cuda *self)
{
    pthread_mutex_lock(&devices_lock);
    LIST_REMOVE(self, link);
    pthread_mutex_unlock(&devices_lock);
}

void mg_cuda_release(mg_device *device, mg_region *region)
{
    remains *entry = region->name.memory == MG_MEMORY_NONE ? NULL : malloc(sizeof *entry);
    if (entry) {
        entry->context = ((mg_cuda *)device)->context;
        entry->region = *region;
        pthread_mutex_lock(&pending_lock);
        SLIST_INSERT_HEAD(&pending, entry, link);
        pthread_mutex_unlock(&pending_lock);
    }
    *region = (mg_region){0};
}

static void release_now(remains *entry)
{
    mg_region *region = &entry->region;
    const mg_visit visit = mg_cuda_enter(entry->context, true);
    const CUresult result = region->host ? mg_driver.cuMemHostUnregister(region->host)
                            : region->imported
                                ? mg_driver.cuIpcCloseMemHandle((CUdeviceptr)region->address)
                                : mg_driver.cuMemFree((CUdeviceptr)region->address);
    if (mg_cuda_leave(visit, result, "releasing memory") != MPI_SUCCESS)
        mg_log(MG_LOG_INFO, "%s", mg_message());
    mg_segment_close(region);
}

/* The per-thread default stream is another one in each thread. */
static bool can_ask(const mg_cuda *device)
{
    return device->stream != CU_STREAM_PER_THREAD || pthread_equal(device->creator, pthread_self());
}

static bool all_are_idle(void)
{
    bool idle = true;
    pthread_mutex_lock(&devices_lock);
    for (mg_cuda *each = LIST_FIRST(&devices); each && idle; each = LIST_NEXT(each, link))
        if (!can_ask(each) || mg_cuda_is_capturing(&each->base) ||
            mg_cuda_is_idle(&each->base, &idle) != MPI_SUCCESS)
            idle = false;
    pthread_mutex_unlock(&devices_lock);
    return idle;
}

static remains *take_pending(bool only_look)
{
    pthread_mutex_lock(&pending_lock);
    remains *entry = SLIST_FIRST(&pending);
    if (!only_look)
        SLIST_INIT(&pending);
    pthread_mutex_unlock(&pending_lock);
    return entry;
}

void mg_cuda_collect(mg_device *device)
{
    (void)device;
    if (!take_pending(true) || pthread_rwlock_trywrlock(&quiet))
        return;
    for (remains *entry = all_are_idle() ? take_pending(false) : NULL, *next; entry; entry = next) {
        next = SLIST_NEXT(entry, link);
        release_now(entry);
        free(entry);
    }
    pthread_rwlock_unlock(&quiet);
}
