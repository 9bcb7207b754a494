#include "checked.h"

#include <dlfcn.h>

enum { ROOMY_SLOTS = 200 };

bool all_are_inter_node(void)
{
    return getenv("MPIX_GPU_TRANSPORT") && has_network();
}

long long number(const char *key)
{
    return info_number(QUEUE, next, key);
}

long long count_entries(void)
{
    return number("entries_deferred") + number("entries_run");
}

checker_controls *find_any_checker(void)
{
    const char *path = getenv("MPIX_GPU_LIBFABRIC");
    return path && has_network() ? dlsym(dlopen(path, RTLD_NOW), "checker") : NULL;
}

checker_controls *find_checker(void)
{
    if (!has_network() || !info_is(QUEUE, next, "doorbells", "true") ||
        number("slots") < ROOMY_SLOTS || getenv("CHECKER_FAULT"))
        return NULL;
    return find_any_checker();
}

void connect_all(void)
{
    for (int peer = 0; peer < size; peer++)
        OK(MPIX_GpuQueue_connect(QUEUE, 1, &peer));
}

void run_frozen(void (*enqueue)(void *), void *context)
{
    checker_controls *controls = find_checker();
    EXPECT_DATA();
    hold_stream();
    enqueue(context);
    barrier();
    controls->frozen = true;
    barrier();
    const long long run = number("entries_run");
    release_stream();
    EXPECT_DATA();
    barrier();
    assert_int_equal(number("entries_run"), run);
    controls->frozen = false;
}

void exchange_rounds(void *link)
{
    for (int round = 0; round < 8; round++) {
        ring_fill(link, round);
        OK(MPIX_GpuStartall(2, ((ring *)link)->requests));
        OK(MPIX_GpuWaitall(2, ((ring *)link)->requests, MPI_STATUSES_IGNORE));
        ring_check(link, round);
    }
}
