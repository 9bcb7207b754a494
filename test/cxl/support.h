/* For the pool's unit tests: a pool for each case, and hosts that are all in this process. Their
 * caches are simulated, and move nothing by themselves unless MPIX_CXL_SEED says so. */
#ifndef TEST_CXL_SUPPORT_H
#define TEST_CXL_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "cxl/arena.h"

#define TEST(name) static void name(void **state __attribute__((unused)))
#define CASE(name) cmocka_unit_test_setup_teardown(name, make_pool, remove_pool)
#define OK(call) assert_int_equal(call, 0)

enum { POOL_BYTES = 4 << 20, POOL_HOSTS = 4 };

extern char pool_path[64];

int make_pool(void **state);
int remove_pool(void **state);
mg_arena *open_as(const char *host);
mg_object create(mg_arena *arena, const char *name, uint64_t bytes);
mg_object attach(mg_arena *arena, const char *name);
size_t count_holds(mg_arena *arena);

void fill(char *bytes, size_t count, unsigned seed);
bool is_filled(const char *bytes, size_t count, unsigned seed);

int run_arena_cases(void);
int run_flush_cases(void);
int run_provider_cases(void);

#endif
