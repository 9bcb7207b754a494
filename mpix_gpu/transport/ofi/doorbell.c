/* Launches the kernel that rings a doorbell, and watches its counter. */
#include "transport/ofi/doorbell.h"

#include "mpix_gpu.h"

/* For the kernel, which may find the GPU busy, and then for the NIC. */
#define KERNEL_LIMIT_NS (10 * MG_NS_PER_SECOND)
#define COUNTER_LIMIT_NS MG_NS_PER_SECOND

static int no_effect(void)
{
    return MG_FAIL(MPI_ERR_OTHER, "the stream's store to a doorbell does not reach its counter");
}

static int ring(mg_device *device, uint64_t *doorbell)
{
    const mg_launch launch = {
        {.kernel = MG_KERNEL_DOORBELL, .blocks = 1, .threads = 1, .carried = 1},
        .steps = {{.pair.doorbell = doorbell}}};
    mg_stopwatch waited = {0};
    bool idle = false;
    MG_TRY(device->ops->launch_in_background(device, &launch));
    for (uint32_t polls = 0; !idle; mg_pause(polls++)) {
        if (mg_stopwatch_read(&waited) > KERNEL_LIMIT_NS)
            return MG_FAIL(MPI_ERR_OTHER, "the GPU was too busy to try a doorbell");
        MG_TRY(device->ops->background_is_idle(device, &idle));
    }
    return MPI_SUCCESS;
}

static bool rises(const mg_counter *counter)
{
    mg_stopwatch waited = {0};
    for (uint32_t polls = 0; mg_stopwatch_read(&waited) < COUNTER_LIMIT_NS; mg_pause(polls++))
        if (fi_cntr_read(counter->fid) == counter->base + 1)
            return true;
    return false;
}

static int try_counter(mg_nic *nic, mg_device *device, const mg_counter *counter, uint64_t bit)
{
    uint64_t *doorbell;
    if (!counter->doorbell)
        return MG_FAIL(MPI_ERR_UNSUPPORTED_OPERATION, "the provider's counters have no doorbell");
    MG_TRY(device->ops->map_doorbell(device, counter->doorbell, &doorbell));
    MG_TRY(ring(device, doorbell));
    const bool works = rises(counter);
    nic->deaf_devices |= works ? 0 : bit;
    nic->tried_devices |= bit;
    return works ? MPI_SUCCESS : no_effect();
}

int mg_doorbell_try(const mg_ofi_memory *memory)
{
    mg_nic *nic = memory->endpoint->nic;
    const mg_identity *identity = &memory->device->identity;
    const uint64_t bit = UINT64_C(1)
                         << (identity->kind == MPIX_GPU_STREAM_HOST ? 63 : identity->ordinal % 63);
    if (nic->tried_devices & bit)
        return nic->deaf_devices & bit ? no_effect() : MPI_SUCCESS;
    mg_counter *counter;
    MG_TRY(mg_counter_take(nic, &counter));
    const int status = try_counter(nic, memory->device, counter, bit);
    if (status == MPI_SUCCESS)
        mg_counter_give(nic, counter, 0, 1);
    else
        mg_counter_retire(nic, counter);
    return status;
}
