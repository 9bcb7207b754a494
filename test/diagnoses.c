/* The causes that only a GPU's process can give, from testimonies that are written here. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "core/diag/diagnosis.h"
#include "mpix_gpu.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

/* Rank 0's first receive from rank 1. */
static bool names(mg_stall_reply theirs, const char *words)
{
    const mg_wait_record wait = {.peer = 1, .role = MG_RECV, .route = MG_ROUTE_DIRECT, .number = 1};
    return strstr(mg_diagnose_cause(&wait, 0, &theirs).text, words) != NULL;
}

TEST(only_a_call_that_the_host_is_in_is_blamed)
{
    mg_stall_reply theirs = {.kind = MPIX_GPU_STREAM_CUDA, .other_queue = 2, .loads_lazily = true};
    assert_true(names(theirs, "never started") && !names(theirs, "block") &&
                !names(theirs, "lazy"));
    theirs.host_call = (mg_driver_call){"cuMemFree_v2"};
    assert_true(names(theirs, "is in cudaFree (cuMemFree_v2)") && !names(theirs, "lazy"));
    theirs.host_call = (mg_driver_call){"cuLaunchKernel"};
    assert_true(names(theirs, "CUDA_MODULE_LOADING=EAGER") && !names(theirs, "cudaFree"));
    theirs.loads_lazily = false;
    assert_true(names(theirs, "a kernel's launch") && !names(theirs, "lazy"));
    theirs.host_call = (mg_driver_call){"hipFree"};
    assert_true(names(theirs, "is in hipFree"));
}

TEST(a_send_behind_another_queues_wait_may_share_its_hardware_queue)
{
    mg_stall_reply theirs = {
        .kind = MPIX_GPU_STREAM_CUDA, .enqueued = 1, .other_queue = 2, .hardware_queues = 1};
    assert_true(names(theirs, "queue 2") && names(theirs, "CUDA_DEVICE_MAX_CONNECTIONS is 1"));
    theirs.kind = MPIX_GPU_STREAM_HIP;
    assert_true(names(theirs, "GPU_MAX_HW_QUEUES is 1"));
    theirs.kind = MPIX_GPU_STREAM_HOST;
    assert_true(names(theirs, "busy with earlier work"));
}

int main(void)
{
    const struct CMUnitTest cases[] = {
        cmocka_unit_test(only_a_call_that_the_host_is_in_is_blamed),
        cmocka_unit_test(a_send_behind_another_queues_wait_may_share_its_hardware_queue)};
    cmocka_set_message_output(CM_OUTPUT_TAP);
    return cmocka_run_group_tests(cases, NULL, NULL);
}
