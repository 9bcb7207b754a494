/* Marks the public calls as ranges for NVIDIA's and AMD's profilers (NVTX and roctx). */
#ifndef MG_BACKEND_TRACE_H
#define MG_BACKEND_TRACE_H

#include <stdatomic.h>
#include <stdbool.h>

typedef struct mg_profiler {
    int (*push)(const char *name);
    int (*pop)(void);
} mg_profiler;

/* Returns null functions unless NVIDIA's profiler is running. */
mg_profiler mg_nvtx_find(void);

/* Looks for the profilers, once. */
void mg_trace_init(void);
extern atomic_bool mg_tracing;
void mg_trace_push(const char *name);
void mg_trace_pop(void);

static inline bool mg_trace_begin(const char *name)
{
    const bool traces = atomic_load_explicit(&mg_tracing, memory_order_acquire);
    if (traces)
        mg_trace_push(name);
    return traces;
}

static inline void mg_trace_end(const bool *began)
{
    if (*began)
        mg_trace_pop();
}

/* Marks a range from here to the end of the enclosing block. */
#define MG_TRACE(name)                                                                             \
    __attribute__((cleanup(mg_trace_end), unused)) const bool mg_traced = mg_trace_begin(name)

#endif
