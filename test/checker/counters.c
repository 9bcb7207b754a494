/* Emulates cxi's counters and their doorbells. */
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "objects.h"
#include "transport/ofi/nic/nic.h"

enum { NIC_COUNTERS = 2048, READ_US = 2 };

static LIST_HEAD(, counter) counters;
static long open_counters;

/* A NIC sees every store to a doorbell, but a page of memory keeps only the last. What was
 * overwritten is recovered from the library's own count, which the stream raises after the store.
 * That count is read only while the counter is `in_use`: in a call, or while work waits on it. */
static void poll_doorbell(counter *self, bool in_use)
{
    const mg_counter *theirs = in_use ? self->fid->fid.context : NULL;
    const bool follows = theirs && theirs->count_rung && self->has_seen_store;
    const uint64_t least =
        (theirs ? theirs->rung : 0) + (follows ? theirs->count_rung(theirs->user) : 0);
    uint64_t stored = __atomic_load_n(self->doorbell, __ATOMIC_RELAXED);
    stored = stored ? __atomic_exchange_n(self->doorbell, 0, __ATOMIC_ACQ_REL) : 0;
    if (stored > MG_CXI_COUNTER_MAX)
        refuse(FI_EINVAL, "a doorbell takes 48 bits");
    if ((!stored && !least) || has_fault("deaf"))
        return;
    self->has_seen_store |= stored != 0;
    const uint64_t missed = least > self->rung + stored ? least - self->rung - stored : 0;
    self->rung += stored + missed;
    checker.missed += missed;
    if (stored + missed)
        self->real->add(self->fid, stored + missed);
}

void poll_doorbells(void)
{
    counter *each;
    LIST_FOREACH (each, &counters, link)
        poll_doorbell(each, each->waiting);
    sweep_work();
}

/* On cxi a read is a command to the NIC, and before libfabric 2.3 it does not await the answer. */
static uint64_t counter_read(struct fid_cntr *fid)
{
    counter *self = STATE_OF(counter, fid);
    enter();
    checker.counter_reads++;
    usleep(READ_US);
    poll_doorbell(self, true);
    const uint64_t previous = self->written_back;
    self->written_back = self->real->read(fid) - self->errors;
    leave(0);
    return previous;
}

static uint64_t counter_read_errors(struct fid_cntr *fid)
{
    counter_read(fid);
    return STATE_OF(counter, fid)->errors;
}

static int counter_add(struct fid_cntr *fid, uint64_t value)
{
    counter *self = STATE_OF(counter, fid);
    enter();
    poll_doorbell(self, true);
    return leave(value > MG_CXI_COUNTER_MAX ? refuse(FI_EINVAL, "a counter has 48 bits")
                                            : self->real->add(fid, value));
}

static int counter_wait(struct fid_cntr *fid, uint64_t threshold, int timeout)
{
    (void)fid, (void)threshold, (void)timeout;
    return refuse(FI_EINVAL, "waiting for a counter takes a slot, and may keep it");
}

static int get_doorbell(struct fid *fid, void **address, size_t *bytes)
{
    *address = STATE_OF(counter, fid)->doorbell;
    *bytes = sizeof(uint64_t);
    return 0;
}

static int set_write_back(struct fid *fid, void *buffer, size_t bytes)
{
    (void)fid, (void)buffer, (void)bytes;
    return refuse(FI_ENOSYS, "a write-back word does not follow every increment");
}

static int counter_extensions(struct fid *fid, const char *name, uint64_t flags, void **ops,
                              void *context)
{
    static mg_cxi_counter_ops extensions = {set_write_back, get_doorbell};
    (void)fid, (void)flags, (void)context;
    *ops = &extensions;
    return strcmp(name, "cxi_counter_ops") != 0 || has_fault("no-doorbell") ? -FI_EINVAL : 0;
}

static int counter_close(struct fid *fid)
{
    counter *self = STATE_OF(counter, fid);
    enter();
    if (self->waiting)
        return leave(refuse(FI_EBUSY, "a counter is closed while work requests wait for it"));
    LIST_REMOVE(self, link);
    open_counters--;
    munmap(self->doorbell, (size_t)getpagesize());
    return leave(close_object(fid));
}

int open_counter(int result, struct fid_cntr *fid)
{
    if (result)
        return result;
    if (open_counters == setting("CHECKER_COUNTERS", NIC_COUNTERS)) {
        fi_close(&fid->fid);
        return -FI_EDOMAIN;
    }
    counter *self = wrap_object(&fid->fid, sizeof *self);
    self->fid = fid;
    self->doorbell = mmap(NULL, (size_t)getpagesize(), PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (self->doorbell == MAP_FAILED)
        abort();
    self->wrapper.own.close = counter_close;
    self->wrapper.own.ops_open = counter_extensions;
    self->own = *(self->real = fid->ops);
    self->own.read = counter_read;
    self->own.readerr = counter_read_errors;
    self->own.add = counter_add;
    self->own.wait = counter_wait;
    fid->ops = &self->own;
    LIST_INSERT_HEAD(&counters, self, link);
    open_counters++;
    return 0;
}
