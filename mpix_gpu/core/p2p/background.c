/* Watches what the kernels report about direct calls, at intervals that grow while nothing changes.
 */
#include "core/p2p/background.h"

#include "core/context/host_wait.h"
#include "core/plan/launch.h"

enum {
    FIRST_INTERVAL_NS = 1000000,
    LONGEST_INTERVAL_NS = 16 * FIRST_INTERVAL_NS,
    QUIET_NS = 50000000, /* after this long without work it looks only that often */
    LINGER_US = 100,
    FIRST_SLAB_BYTES = 16 << 20, /* each is twice the one before */
};

void mg_background_init(mg_background *background, mg_start_log *log)
{
    background->log = log;
    pthread_mutex_init(&background->lock, NULL);
}

/* Without memory the store is at its limit. */
static void give_slab(mg_background *self)
{
    mg_context *context = self->log->context;
    mg_report *report = context->report;
    const uint64_t asked = __atomic_load_n(&report->slabs_asked, __ATOMIC_ACQUIRE);
    if (asked == report->slabs_given)
        return;
    const uint64_t bytes = (uint64_t)FIRST_SLAB_BYTES << (asked - 1);
    const bool made = asked <= MG_STORE_SLABS &&
                      context->device->ops->create(context->device, MG_MEMORY_DEVICE, bytes,
                                                   &self->slabs[asked - 1]) == MPI_SUCCESS;
    __atomic_store_n(&report->slab, made ? (uintptr_t)self->slabs[asked - 1].address : 0,
                     __ATOMIC_RELAXED);
    __atomic_store_n(&report->slab_bytes, made ? bytes : 0, __ATOMIC_RELAXED);
    __atomic_store_n(&report->slabs_given, asked, __ATOMIC_RELEASE);
}

static int launch_kernel(mg_background *self, bool is_open)
{
    mg_context *context = self->log->context;
    mg_device *device = context->device;
    bool idle;
    MG_TRY(device->ops->background_is_idle(device, &idle));
    if (!idle || mg_health_failure(context))
        return MPI_SUCCESS;
    mg_launch launch;
    launch.head = mg_launch_head_of(context, MG_KERNEL_BACKGROUND, 1, MG_MAX_THREADS / 2, 0);
    launch.head.flags = MG_LAUNCH_BESIDE;
    launch.head.linger_us = LINGER_US;
    MG_TRY(mg_start_log_find_due(self->log, &launch));
    return is_open || launch.head.serial ? device->ops->launch_in_background(device, &launch)
                                         : MPI_SUCCESS;
}

uint64_t mg_background_serve(mg_background *self)
{
    mg_start_log *log = self->log;
    const mg_report *report = log->context->report;
    const uint64_t now = mg_clock_ns(), serial = log->serial;
    give_slab(self);
    if (now < self->next_at && (serial == self->serial || self->next_at - now <= FIRST_INTERVAL_NS))
        return self->next_at - now;
    const uint64_t posted = mg_start_log_posted(log);
    const uint64_t open = __atomic_load_n(&report->open, __ATOMIC_ACQUIRE);
    const bool changed = serial != self->serial || posted != self->posted || open != self->open;
    const bool stays_open = open && open == self->open;
    const bool stands = stays_open || (posted == self->posted && posted < self->serial);
    if (stands) {
        pthread_mutex_lock(&self->lock);
        if (launch_kernel(self, stays_open) != MPI_SUCCESS)
            mg_health_fail(log->context, mg_message());
        pthread_mutex_unlock(&self->lock);
    }
    self->changed_at = changed ? now : self->changed_at;
    const bool is_quiet = !stands && now - self->changed_at > QUIET_NS;
    self->interval_ns = is_quiet             ? QUIET_NS
                        : stands && !changed ? mg_min(2 * self->interval_ns, LONGEST_INTERVAL_NS)
                                             : FIRST_INTERVAL_NS;
    log->is_watched = self->interval_ns == FIRST_INTERVAL_NS;
    self->serial = serial;
    self->posted = posted;
    self->open = open;
    self->next_at = mg_clock_ns() + self->interval_ns;
    return self->interval_ns;
}

void mg_background_drain(mg_background *background)
{
    mg_context *context = background->log->context;
    bool idle = false;
    pthread_mutex_lock(&background->lock);
    for (uint32_t polls = 0;
         context->device->ops->background_is_idle(context->device, &idle) == MPI_SUCCESS && !idle;
         polls++)
        mg_pause(polls);
    pthread_mutex_unlock(&background->lock);
}

void mg_background_destroy(mg_background *background)
{
    mg_device *device = background->log->context->device;
    mg_background_drain(background);
    for (int i = 0; i < MG_STORE_SLABS; i++)
        device->ops->release(device, &background->slabs[i]);
}
