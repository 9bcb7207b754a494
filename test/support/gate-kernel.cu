/* A kernel that holds its stream until the host sets a byte. */
#include "harness/vendor.h"
#include "kernel/arch/arch.h"

static __global__ void gate(const volatile char *open)
{
    while (!*open)
        mg_sleep_briefly();
}

extern "C" int launch_gate_kernel(void *stream, const char *open)
{
    gate<<<1, 1, 0, (GPU(Stream_t))stream>>>(open);
    return GPU(GetLastError)();
}
