/* Records failures and rank states, and wakes the progress thread. */
#include "transport/ofi/status.h"

#include <linux/futex.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { MIN_SLEEP_NS = 20000, MAX_SLEEP_NS = 2000000, IDLE_PER_SLEEP = 64 };

void mg_ofi_fail_on_error(mg_ofi_status *self, int result)
{
    if (result == MPI_SUCCESS || atomic_exchange(&self->failure_claimed, true))
        return;
    snprintf(self->failure, sizeof self->failure, "%s", mg_message());
    self->failure_class = result;
}

void mg_ofi_announce(mg_ofi_status *self, enum mg_peer_state state)
{
    if (atomic_fetch_or(&self->state, state) & state)
        return;
    mg_ofi_broadcast_state(self, self->rank, state);
    self->version++;
    mg_ofi_wake(self);
}

void mg_ofi_broadcast_state(mg_ofi_status *self, int rank, unsigned state)
{
    state &= ~(unsigned)MG_LEAVING;
    if (!(state & ~self->broadcast_state))
        return;
    int nobody = -1;
    atomic_compare_exchange_strong(&self->broadcast_rank, &nobody, rank);
    self->broadcast_state |= state;
    self->version++;
}

bool mg_ofi_sleep(mg_ofi_status *self, uint64_t idle_ns)
{
    const uint64_t ns = mg_min(mg_max(idle_ns / IDLE_PER_SLEEP, MIN_SLEEP_NS), MAX_SLEEP_NS);
    const struct timespec timeout = {0, (long)ns};
    self->asleep = true;
    syscall(SYS_futex, &self->asleep, FUTEX_WAIT_PRIVATE, true, &timeout, NULL, 0);
    return !atomic_exchange(&self->asleep, false);
}

void mg_ofi_wake(mg_ofi_status *self)
{
    if (self->asleep && atomic_exchange(&self->asleep, false))
        syscall(SYS_futex, &self->asleep, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}
