#include "backend/trace.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

enum { NVTX, ROCTX, PROFILERS };

atomic_bool mg_tracing;
static mg_profiler profilers[PROFILERS];

/* Uses roctx only if the profiler or the program has already loaded it. */
static mg_profiler find_roctx(void)
{
    static const char *const names[] = {"librocprofiler-sdk-roctx.so.1", "libroctx64.so.4"};
    void *push = dlsym(RTLD_DEFAULT, "roctxRangePushA"),
         *pop = dlsym(RTLD_DEFAULT, "roctxRangePop");
    for (size_t i = 0; !push && i < sizeof names / sizeof *names; i++) {
        void *library = dlopen(names[i], RTLD_LAZY | RTLD_NOLOAD);
        push = library ? dlsym(library, "roctxRangePushA") : NULL;
        pop = library ? dlsym(library, "roctxRangePop") : NULL;
    }
    mg_profiler found = {NULL, NULL};
    if (push && pop) {
        memcpy(&found.push, &push, sizeof push);
        memcpy(&found.pop, &pop, sizeof pop);
    }
    return found;
}

static void find_profilers(void)
{
#ifdef MG_WITH_CUDA
    profilers[NVTX] = mg_nvtx_find();
#endif
    profilers[ROCTX] = find_roctx();
    mg_tracing = profilers[NVTX].push || profilers[ROCTX].push;
}

void mg_trace_init(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_profilers);
}

void mg_trace_push(const char *name)
{
    for (int i = 0; i < PROFILERS; i++)
        if (profilers[i].push)
            profilers[i].push(name);
}

void mg_trace_pop(void)
{
    for (int i = 0; i < PROFILERS; i++)
        if (profilers[i].pop)
            profilers[i].pop();
}
