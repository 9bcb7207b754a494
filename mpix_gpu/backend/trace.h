/* Marks the public calls as ranges for NVIDIA's and AMD's profilers (NVTX and roctx). */
#pragma once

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
