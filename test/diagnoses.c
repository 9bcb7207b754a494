/* The causes that only a GPU's process can give, from testimonies that are written here. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "core/watch/diagnosis.h"
#include "mpix_gpu.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

/* Rank 0's first receive from rank 1. */
static bool names(mg_testimony theirs, const char *words)
{
    const mg_incident wait = {.peer = 1, .role = MG_RECV, .route = MG_ROUTE_RING, .number = 1};
    return strstr(mg_diagnose_cause(&wait, 0, &theirs).text, words) != NULL;
}

TEST(a_host_that_is_silent_behind_its_waiting_stream_may_be_blocked)
{
    mg_testimony theirs = {.kind = MPIX_GPU_STREAM_CUDA, .other_queue = 2, .loads_lazily = true};
    assert_true(names(theirs, "CUDA_MODULE_LOADING=EAGER") && names(theirs, "cudaFree"));
    theirs.loads_lazily = false;
    assert_true(!names(theirs, "lazy") && names(theirs, "cudaFree"));
    theirs.kind = MPIX_GPU_STREAM_HIP;
    assert_true(names(theirs, "hipFree"));
    theirs.host_waits = true;
    assert_true(names(theirs, "never started") && !names(theirs, "blocked"));
}

TEST(a_send_behind_another_queues_wait_may_share_its_hardware_queue)
{
    mg_testimony theirs = {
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
        cmocka_unit_test(a_host_that_is_silent_behind_its_waiting_stream_may_be_blocked),
        cmocka_unit_test(a_send_behind_another_queues_wait_may_share_its_hardware_queue)};
    cmocka_set_message_output(CM_OUTPUT_TAP);
    return cmocka_run_group_tests(cases, NULL, NULL);
}
