#include "backend/gpu/release.h"

#include <stdlib.h>
#include <string.h>

#include "mpix_gpu.h"
#include "util/log.h"

typedef struct deferred_release {
    LIST_ENTRY(deferred_release) link;
    const mg_gpu *owner; /* null once the device is closed */
    mg_gpu_place place;
    int (*release_now)(mg_gpu_place place, const mg_region *region);
    mg_region region;
    int (*function)(void *); /* if set, it is called instead */
    void *argument;
} deferred_release;

/* Launches share this lock, and a collection takes it alone. A launch holds it for as long as the
 * driver's queue is full, so a collection only tries the lock, and never waits for it. */
static pthread_rwlock_t collect_lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_mutex_t devices_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, mg_gpu) devices;
static pthread_mutex_t pending_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, deferred_release) pending;
static _Atomic uint64_t imports, imported_bytes; /* the imported regions in `pending` */

void mg_gpu_defer_collection(void)
{
    pthread_rwlock_rdlock(&collect_lock);
}

void mg_gpu_allow_collection(void)
{
    pthread_rwlock_unlock(&collect_lock);
}

void mg_gpu_register(mg_gpu *self)
{
    self->outside.thread = pthread_self();
    self->device.varies_by_thread = self->stream == MPIX_GPU_PER_THREAD_STREAM;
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

void mg_gpu_unregister(mg_gpu *self)
{
    deferred_release *each;
    unlist(self);
    pthread_mutex_lock(&pending_lock);
    LIST_FOREACH (each, &pending, link)
        if (each->owner == self)
            each->owner = NULL;
    pthread_mutex_unlock(&pending_lock);
    mg_gpu_collect(&self->device);
}

static void add_pending(deferred_release *entry)
{
    pthread_mutex_lock(&pending_lock);
    LIST_INSERT_HEAD(&pending, entry, link);
    pthread_mutex_unlock(&pending_lock);
}

void mg_gpu_defer(mg_device *device, int (*function)(void *), void *argument)
{
    deferred_release *entry = ((mg_gpu *)device)->abandoned ? NULL : malloc(sizeof *entry);
    if (!entry)
        return;
    *entry = (deferred_release){.function = function, .argument = argument};
    add_pending(entry);
}

void mg_gpu_release(mg_device *device, mg_region *region)
{
    const mg_gpu *self = (mg_gpu *)device;
    const bool stays = region->name.memory == MG_MEMORY_NONE || self->abandoned;
    deferred_release *entry = stays ? NULL : malloc(sizeof *entry);
    if (entry) {
        *entry = (deferred_release){.owner = self,
                                    .place = self->place,
                                    .release_now = self->calls->release_now,
                                    .region = *region};
        imports += region->imported;
        imported_bytes += region->imported ? region->name.bytes : 0;
        add_pending(entry);
    }
    *region = (mg_region){0};
}

static void discard(deferred_release *entry)
{
    imports -= entry->region.imported;
    imported_bytes -= entry->region.imported ? entry->region.name.bytes : 0;
    free(entry);
}

static bool suits(const mg_region *region, const mg_region_name *wanted, bool imported)
{
    const mg_region_name *name = &region->name;
    const uint32_t memory = region->is_plain ? MG_MEMORY_PLAIN : name->memory;
    if (region->imported != imported || memory != wanted->memory)
        return false;
    return imported ? name->id == wanted->id && !memcmp(name->ipc, wanted->ipc, sizeof name->ipc)
                    : name->bytes >= wanted->bytes && name->bytes / 2 <= wanted->bytes;
}

/* Takes back a released region: the same import, or an own one of up to twice the size. */
static bool reuse(const mg_gpu *self, const mg_region_name *wanted, bool imported,
                  mg_region *region)
{
    deferred_release *found;
    pthread_mutex_lock(&pending_lock);
    LIST_FOREACH (found, &pending, link)
        if (found->owner == self && suits(&found->region, wanted, imported))
            break;
    if (found)
        LIST_REMOVE(found, link);
    pthread_mutex_unlock(&pending_lock);
    if (!found)
        return false;
    *region = found->region;
    discard(found);
    return true;
}

/* Clears the start of a new region, and releases the region if that fails. */
static int zero(mg_device *device, mg_region *region, uint64_t bytes)
{
    if (region->host) {
        memset(region->host, 0, bytes);
        return MPI_SUCCESS;
    }
    bool settled;
    int status = device->ops->clear(device, region->address, bytes);
    MG_THEN(status, device->ops->settle(device, true, &settled));
    if (status != MPI_SUCCESS)
        mg_gpu_release(device, region);
    return status;
}

/* Pins a segment so that the stream can access it, and closes the segment if that fails. */
static int pin(mg_gpu *self, mg_region *region)
{
    const int status = self->calls->pin(self, region);
    if (status != MPI_SUCCESS)
        mg_segment_close(region);
    return status;
}

int mg_gpu_create(mg_device *device, enum mg_memory memory, uint64_t bytes, mg_region *region)
{
    mg_gpu *self = (mg_gpu *)device;
    if (reuse(self, &(mg_region_name){.bytes = bytes, .memory = memory}, false, region))
        return zero(device, region, bytes);
    if (memory != MG_MEMORY_DEVICE && memory != MG_MEMORY_PLAIN) {
        MG_TRY(mg_segment_create(memory, bytes, region));
        return pin(self, region);
    }
    MG_TRY(self->calls->allocate(self, memory, bytes, region));
    region->is_plain = memory == MG_MEMORY_PLAIN;
    return zero(device, region, bytes);
}

int mg_gpu_import(mg_device *device, const mg_region_name *name, mg_region *region)
{
    mg_gpu *self = (mg_gpu *)device;
    if (reuse(self, name, true, region))
        return MPI_SUCCESS;
    if (name->memory == MG_MEMORY_SHARED) {
        MG_TRY(mg_segment_open(name, region));
        return pin(self, region);
    }
    if (!name->id)
        return MG_FAIL(MPI_ERR_OTHER, "a peer's driver made no IPC handle");
    return self->calls->map_peer(self, name, region);
}

mg_deferred_releases mg_gpu_count_deferred(mg_device *device)
{
    (void)device;
    return (mg_deferred_releases){imports, imported_bytes};
}

static void release_now(const deferred_release *entry)
{
    mg_region region = entry->region;
    if (entry->release_now(entry->place, &entry->region) != MPI_SUCCESS)
        mg_log(MG_LOG_INFO, "%s", mg_message());
    mg_segment_close(&region);
}

/* We cannot query another thread's default stream, which may hold a graph that waits. */
static bool can_query(const mg_gpu *device)
{
    return !device->device.varies_by_thread ||
           pthread_equal(device->outside.thread, pthread_self());
}

static bool all_are_idle(void)
{
    bool idle = true;
    pthread_mutex_lock(&devices_lock);
    for (mg_gpu *each = LIST_FIRST(&devices); each && idle; each = LIST_NEXT(each, link))
        if (!can_query(each) || each->device.ops->is_capturing(&each->device) ||
            each->device.ops->is_idle(&each->device, &idle) != MPI_SUCCESS)
            idle = false;
    pthread_mutex_unlock(&devices_lock);
    return idle;
}

static deferred_release *take_pending(bool only_look)
{
    pthread_mutex_lock(&pending_lock);
    deferred_release *entry = LIST_FIRST(&pending);
    if (!only_look)
        LIST_INIT(&pending);
    pthread_mutex_unlock(&pending_lock);
    return entry;
}

/* The program may have reset the GPU too, so the pending regions leak until the process ends. */
bool mg_gpu_abandon(mg_device *device)
{
    mg_gpu *self = (mg_gpu *)device;
    self->abandoned = true;
    unlist(self);
    for (deferred_release *entry = take_pending(false), *next; entry; entry = next) {
        next = LIST_NEXT(entry, link);
        discard(entry);
    }
    return false;
}

void mg_gpu_collect(mg_device *device)
{
    if (!take_pending(true) || pthread_rwlock_trywrlock(&collect_lock))
        return;
    deferred_release *first = all_are_idle() ? take_pending(false) : NULL;
    for (const deferred_release *entry = first; entry; entry = LIST_NEXT(entry, link))
        if (entry->function)
            device->ops->within(device, entry->function, entry->argument);
    for (deferred_release *entry = first, *next; entry; entry = next) {
        next = LIST_NEXT(entry, link);
        if (!entry->function)
            release_now(entry);
        discard(entry);
    }
    pthread_rwlock_unlock(&collect_lock);
}
