/* The benchmarks of mpix-gpu-bench, their cases, and the modes and sizes that each has. */
#ifndef BENCH_CASES_H
#define BENCH_CASES_H

#include <stdbool.h>
#include <stddef.h>

#define LARGEST_SIZE ((size_t)1 << 30)

/* In the order in which they run: the baselines first. */
enum mode {
    MODE_MPI,
    MODE_STAGED,
    MODE_COPY,
    MODE_NONE,
    MODE_DIRECT,
    MODE_ENQUEUE,
    MODE_PERSISTENT,
    MODE_READY,
    MODE_EXCHANGE,
    MODE_HALO,
    MODE_GRAPH,
    MODE_KERNEL,
    MODE_COUNTED, /* from here to MODE_BLOCK, only the benchmark of calls has them */
    MODE_APART,
    MODE_JOINED,
    MODE_NONBLOCKING,
    MODE_CREATE,
    MODE_THREAD,
    MODE_WARP,
    MODE_BLOCK,
    MODE_NCCL,
    MODE_NCCL_GRAPH,
    MODES,
};

enum benchmark {
    BENCH_PINGPONG,
    BENCH_HALO,
    BENCH_COLLECTIVES,
    BENCH_HOST,
    BENCH_MESSAGES,
    BENCH_PENDING,
    BENCH_CALLS,
    BENCHMARKS
};

/* The cases of each benchmark, in that order. */
enum pattern {
    PATTERN_JACOBI,
    PATTERN_BOX,
    PATTERN_GATHER,
    PATTERN_FACE,
    PATTERN_CG,
    PATTERN_ALLREDUCE,
    PATTERN_BCAST,
    PATTERN_ALLGATHER,
    PATTERN_ALLTOALL,
    PATTERN_MAXIMUM,
    PATTERN_TO_STACK,
    PATTERN_TO_PINNED,
    PATTERN_LATENCY,
    PATTERN_BANDWIDTH,
    PATTERN_PUT,
    PATTERN_FACES,
    PATTERN_CUBE,
    PATTERN_OVERLAP,
    PATTERN_ALLTOALLV,
    PATTERN_RECEIVE,
    PATTERN_SUM,
    PATTERN_PARTICLES,
    PATTERN_NEIGHBORS,
    PATTERN_STAGGERED,
    PATTERN_SUBARRAYS,
    PATTERN_PIECES,
    PATTERN_IALLREDUCE,
    PATTERN_FLOAT,
    PATTERN_BFLOAT16,
    PATTERN_RESIDENT,
    PATTERNS,
};

enum scaling { SCALING_NONE, SCALING_WEAK, SCALING_STRONG, SCALINGS };

extern const char *const mode_names[MODES], *const pattern_names[PATTERNS],
                                                *const benchmark_names[BENCHMARKS],
                                                    *const scaling_names[SCALINGS];

static inline bool pattern_computes(enum pattern pattern)
{
    return pattern == PATTERN_JACOBI || pattern == PATTERN_BOX || pattern == PATTERN_CG;
}

static inline bool pattern_is_flat(enum pattern pattern)
{
    return pattern == PATTERN_JACOBI || pattern == PATTERN_CG;
}

static inline bool pattern_is_scalar(enum pattern pattern)
{
    return pattern == PATTERN_TO_STACK || pattern == PATTERN_TO_PINNED;
}

static inline bool mode_is_nccl(enum mode mode)
{
    return mode == MODE_NCCL || mode == MODE_NCCL_GRAPH;
}

static inline bool mode_is_in_kernel(enum mode mode)
{
    return mode == MODE_THREAD || mode == MODE_WARP || mode == MODE_BLOCK;
}

static inline bool mode_captures(enum mode mode)
{
    return mode == MODE_GRAPH || mode == MODE_NCCL_GRAPH;
}

enum benchmark pattern_benchmark(enum pattern pattern);
bool benchmark_has_mode(enum benchmark benchmark, enum mode mode);
/* Whether the case has rows in that mode, which is one of its benchmark's. Not for halos. */
bool pattern_has_mode(enum pattern pattern, enum mode mode);

/* Null where they depend on the case, or on --min and --max. */
const char *benchmark_usual_sizes(enum benchmark benchmark, bool gpu);
/* For the cases of halos and of calls. */
const char *pattern_usual_sizes(enum pattern pattern, bool gpu);
/* Whether its sizes are a tile's sides. */
bool pattern_takes_sides(enum pattern pattern);
size_t pattern_largest_size(enum pattern pattern);

#endif
