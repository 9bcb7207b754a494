#include "device/gpu/release.h"

#include <stdlib.h>

#include "util/log.h"

typedef struct remains {
    SLIST_ENTRY(remains) link;
    mg_gpu_place place;
    int (*release_now)(mg_gpu_place place, const mg_region *region);
    mg_region region;
} remains;

/* A launch holds `quiet` for as long as the driver's queue is full, so nothing waits to write it.
 */
static pthread_rwlock_t quiet = PTHREAD_RWLOCK_INITIALIZER;
static pthread_mutex_t devices_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, mg_gpu) devices;
static pthread_mutex_t pending_lock = PTHREAD_MUTEX_INITIALIZER;
static SLIST_HEAD(, remains) pending;
static _Atomic uint64_t pending_imports;

void mg_gpu_enqueue_begin(void)
{
    pthread_rwlock_rdlock(&quiet);
}

void mg_gpu_enqueue_end(void)
{
    pthread_rwlock_unlock(&quiet);
}

void mg_gpu_enrol(mg_gpu *self)
{
    self->creator = pthread_self();
    pthread_mutex_lock(&devices_lock);
    LIST_INSERT_HEAD(&devices, self, link);
    pthread_mutex_unlock(&devices_lock);
}

static void unlist(mg_gpu *self)
{
    pthread_mutex_lock(&devices_lock);
    LIST_REMOVE(self, link);
    pthread_mutex_unlock(&devices_lock);
}

void mg_gpu_withdraw(mg_gpu *self)
{
    unlist(self);
    mg_gpu_collect(&self->device);
}

void mg_gpu_release(mg_device *device, mg_region *region)
{
    const bool stays = region->name.memory == MG_MEMORY_NONE || ((mg_gpu *)device)->forsaken;
    remains *entry = stays ? NULL : malloc(sizeof *entry);
    if (entry) {
        entry->place = ((mg_gpu *)device)->place;
        entry->release_now = ((mg_gpu *)device)->release_now;
        entry->region = *region;
        pending_imports += region->imported;
        pthread_mutex_lock(&pending_lock);
        SLIST_INSERT_HEAD(&pending, entry, link);
        pthread_mutex_unlock(&pending_lock);
    }
    *region = (mg_region){0};
}

uint64_t mg_gpu_count_put_off(mg_device *device)
{
    (void)device;
    return pending_imports;
}

static void release_now(remains *entry)
{
    pending_imports -= entry->region.imported;
    if (entry->release_now(entry->place, &entry->region) != MPI_SUCCESS)
        mg_log(MG_LOG_INFO, "%s", mg_message());
    mg_segment_close(&entry->region);
}

static bool can_ask(const mg_gpu *device)
{
    return !device->per_thread || pthread_equal(device->creator, pthread_self());
}

static bool all_are_idle(void)
{
    bool idle = true;
    pthread_mutex_lock(&devices_lock);
    for (mg_gpu *each = LIST_FIRST(&devices); each && idle; each = LIST_NEXT(each, link))
        if (!can_ask(each) || each->device.ops->is_capturing(&each->device) ||
            each->device.ops->is_idle(&each->device, &idle) != MPI_SUCCESS)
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

/* The program may have reset the GPU too, so what it has now stays until the process ends. */
bool mg_gpu_forsake(mg_device *device)
{
    mg_gpu *self = (mg_gpu *)device;
    self->forsaken = true;
    unlist(self);
    for (remains *entry = take_pending(false), *next; entry; entry = next) {
        next = SLIST_NEXT(entry, link);
        pending_imports -= entry->region.imported;
        free(entry);
    }
    return false;
}

void mg_gpu_collect(mg_device *device)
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
