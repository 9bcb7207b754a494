/* Usage: units [arena|flushes|provider] */
#include "support.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cxl/format.h"

char pool_path[64];
static int pool_file;

/* A file with no name, so that a failure leaves nothing. */
int make_pool(void **state)
{
    (void)state;
    pool_file = memfd_create("pool", 0);
    snprintf(pool_path, sizeof pool_path, "/proc/self/fd/%d", pool_file);
    setenv("MPIX_CXL_POOL", pool_path, true);
    return mg_pool_format(pool_path, POOL_BYTES, POOL_HOSTS, false);
}

int remove_pool(void **state)
{
    (void)state;
    return close(pool_file);
}

mg_arena *open_as(const char *host)
{
    mg_arena *arena;
    setenv("MPIX_CXL_HOST", host, true);
    OK(mg_arena_open(NULL, &arena));
    return arena;
}

mg_object create(mg_arena *arena, const char *name, uint64_t bytes)
{
    mg_object object;
    OK(mg_arena_create(arena, name, bytes, &object));
    return object;
}

mg_object attach(mg_arena *arena, const char *name)
{
    mg_object object;
    OK(mg_arena_attach(arena, name, &object));
    return object;
}

size_t count_holds(mg_arena *arena)
{
    OK(mg_survey_take(&arena->survey, &arena->medium, MG_ALL_SEATS));
    return arena->survey.count;
}

static char byte_at(size_t place, unsigned seed)
{
    return (char)(1 + (place + place / 253 + seed) % 255);
}

void fill(char *bytes, size_t count, unsigned seed)
{
    for (size_t i = 0; i < count; i++)
        bytes[i] = byte_at(i, seed);
}

bool is_filled(const char *bytes, size_t count, unsigned seed)
{
    while (count && bytes[count - 1] == byte_at(count - 1, seed))
        count--;
    return !count;
}

int main(int argc, char **argv)
{
    const char *only = argc > 1 ? argv[1] : NULL;
    if (only && strcmp(only, "arena") != 0 && strcmp(only, "flushes") != 0 &&
        strcmp(only, "provider") != 0) {
        fprintf(stderr, "units: no case matches \"%s\"\n", only);
        return EXIT_FAILURE;
    }
    setenv("MPIX_CXL_COHERENCE", "simulated", false);
    setenv("MPIX_CXL_SEED", "0", false);
    cmocka_set_message_output(CM_OUTPUT_TAP);
    return (!only || !strcmp(only, "arena") ? run_arena_cases() : 0) +
           (!only || !strcmp(only, "flushes") ? run_flush_cases() : 0) +
           (!only || !strcmp(only, "provider") ? run_provider_cases() : 0);
}
