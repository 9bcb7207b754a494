/* Loads the kernels, and tells whether their scratch memory makes launches need the host.
 *
 * ROCm gives a kernel scratch for every wavefront that the GPU can hold, whatever the grid. Above a
 * limit it does so anew for each launch: the hardware queue stops, and a host thread allocates. */
#include <stdlib.h>
#include <string.h>

#include "backend/gpu/kernels.h"
#include "backend/hip/context.h"
#include "util/log.h"

enum { KEPT_BYTES = 140 << 20, WAVEFRONTS_PER_UNIT = 32, MOST_SHADER_ENGINES = 8 };

static bool needs_host(const mg_device *device, uint64_t thread_bytes)
{
    const char *keeps = getenv("HSA_NO_SCRATCH_RECLAIM");
    const uint64_t units = mg_round_up((uint64_t)device->identity.processors, MOST_SHADER_ENGINES);
    return thread_bytes * device->warp * WAVEFRONTS_PER_UNIT * units > KEPT_BYTES &&
           !(keeps && !strcmp(keeps, "1"));
}

hipError_t mg_hip_load_kernels(mg_device *device)
{
    static atomic_flag has_warned = ATOMIC_FLAG_INIT;
    uint64_t most = 0;
    for (int i = 0; i < 2 * MG_KERNELS; i++) {
        hipFuncAttributes attributes;
        const hipError_t result = hipFuncGetAttributes(
            &attributes,
            mg_gpu_kernel((enum mg_kernel)(i / 2), i % 2 ? MG_MEDIUM_ARGUMENT : MG_SHORT_ARGUMENT));
        if (result != hipSuccess)
            return result;
        most = mg_max(most, attributes.localSizeBytes);
    }
    if (!needs_host(device, most))
        return hipSuccess;
    device->cpu_cause = "the kernels need so much scratch memory that ROCm allocates it at each "
                        "launch; compile them with -O3, or set HSA_NO_SCRATCH_RECLAIM=1";
    if (!atomic_flag_test_and_set(&has_warned))
        mg_log(MG_LOG_WARN, "%s", device->cpu_cause);
    return hipSuccess;
}
