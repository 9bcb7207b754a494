#include "cases.h"

const char *const mode_names[MODES] = {
    "mpi",      "staged", "copy",  "none",   "direct",  "enqueue",   "persistent", "ready",
    "exchange", "halo",   "graph", "kernel", "counted", "apart",     "joined",     "nonblocking",
    "create",   "thread", "warp",  "block",  "nccl",    "nccl-graph"};
const char *const pattern_names[PATTERNS] = {
    "jacobi",    "box",       "gather",     "face",      "cg",        "allreduce",
    "bcast",     "allgather", "alltoall",   "maximum",   "to-stack",  "to-pinned",
    "latency",   "bandwidth", "put",        "faces",     "cube",      "overlap",
    "alltoallv", "receive",   "sum",        "particles", "neighbors", "staggered",
    "subarrays", "pieces",    "iallreduce", "float",     "bfloat16",  "resident"};
const char *const benchmark_names[BENCHMARKS] = {"pingpong", "halo",    "collectives", "host",
                                                 "messages", "pending", "calls"};
const char *const scaling_names[SCALINGS] = {"none", "weak", "strong"};

enum { LONGEST_SIDE_2D = 16384, LONGEST_SIDE_3D = 1024 };
enum { MOST_PIECES = 1 << 20, MOST_RESIDENT_BYTES = 8 << 10 };

static bool call_has_mode(enum pattern pattern, enum mode mode)
{
    switch (pattern) {
    case PATTERN_PARTICLES:
        return mode <= MODE_STAGED || mode == MODE_DIRECT || mode == MODE_COUNTED;
    case PATTERN_NEIGHBORS:
        return mode == MODE_DIRECT || mode == MODE_COUNTED;
    case PATTERN_STAGGERED:
        return mode == MODE_HALO || mode == MODE_APART || mode == MODE_JOINED;
    case PATTERN_SUBARRAYS:
        return mode == MODE_EXCHANGE || mode == MODE_HALO;
    case PATTERN_PIECES:
        return mode == MODE_HALO || mode == MODE_CREATE;
    case PATTERN_IALLREDUCE:
        return mode == MODE_NONE || mode == MODE_DIRECT || mode == MODE_PERSISTENT ||
               mode == MODE_NONBLOCKING;
    case PATTERN_RESIDENT:
        return mode == MODE_DIRECT || mode_is_in_kernel(mode);
    default:
        return mode == MODE_DIRECT || mode == MODE_NCCL;
    }
}

static bool any_call_has_mode(enum mode mode)
{
    for (enum pattern pattern = PATTERN_PARTICLES; pattern < PATTERNS; pattern++)
        if (call_has_mode(pattern, mode))
            return true;
    return false;
}

bool benchmark_has_mode(enum benchmark benchmark, enum mode mode)
{
    if (benchmark == BENCH_CALLS)
        return any_call_has_mode(mode);
    if (benchmark == BENCH_HOST || (mode >= MODE_COUNTED && mode <= MODE_BLOCK))
        return false;
    if (mode == MODE_ENQUEUE)
        return benchmark == BENCH_PINGPONG;
    if (benchmark == BENCH_PENDING)
        return mode == MODE_NONE || mode == MODE_DIRECT || mode == MODE_PERSISTENT ||
               mode == MODE_NCCL;
    if (mode_is_nccl(mode))
        return benchmark == BENCH_MESSAGES || benchmark == BENCH_COLLECTIVES;
    if (benchmark == BENCH_MESSAGES)
        return mode != MODE_COPY && mode != MODE_READY && mode != MODE_HALO && mode != MODE_KERNEL;
    if (benchmark == BENCH_COLLECTIVES)
        return mode <= MODE_COPY || mode == MODE_DIRECT || mode == MODE_GRAPH;
    return benchmark == BENCH_HALO
               ? mode != MODE_PERSISTENT && mode != MODE_READY && mode != MODE_KERNEL
               : mode != MODE_NONE && mode != MODE_HALO;
}

bool pattern_has_mode(enum pattern pattern, enum mode mode)
{
    switch (pattern) {
    case PATTERN_TO_STACK:
    case PATTERN_TO_PINNED:
        return mode != MODE_COPY && !mode_captures(mode);
    case PATTERN_FACES:
    case PATTERN_CUBE:
        return mode != MODE_NONE;
    case PATTERN_OVERLAP:
        return mode != MODE_EXCHANGE && !mode_is_nccl(mode);
    case PATTERN_ALLTOALLV:
        return mode != MODE_NONE && mode != MODE_PERSISTENT && mode != MODE_EXCHANGE;
    case PATTERN_SUM:
        return mode != MODE_PERSISTENT;
    default:
        return pattern < PATTERN_PARTICLES || call_has_mode(pattern, mode);
    }
}

const char *pattern_usual_sizes(enum pattern pattern, bool gpu)
{
    switch (pattern) {
    case PATTERN_PARTICLES:
    case PATTERN_NEIGHBORS:
        return "8K";
    case PATTERN_STAGGERED:
    case PATTERN_SUBARRAYS:
        return gpu ? "32,128" : "32";
    case PATTERN_PIECES:
        return gpu ? "1000,10000,100000" : "1000,10000";
    case PATTERN_IALLREDUCE:
        return gpu ? "16M" : "64K";
    case PATTERN_FLOAT:
    case PATTERN_BFLOAT16:
        return gpu ? "8,8K,128K,1M,16M" : "8,8K,1M";
    case PATTERN_RESIDENT:
        return "8";
    case PATTERN_JACOBI:
    case PATTERN_CG:
        return gpu ? "256,1024,4096" : "64,256";
    default:
        return gpu ? "64,128,256" : "16,32";
    }
}

enum benchmark pattern_benchmark(enum pattern pattern)
{
    if (pattern < PATTERN_ALLREDUCE)
        return BENCH_HALO;
    if (pattern < PATTERN_LATENCY)
        return BENCH_COLLECTIVES;
    if (pattern < PATTERN_FACES)
        return BENCH_HOST;
    if (pattern < PATTERN_RECEIVE)
        return BENCH_MESSAGES;
    return pattern < PATTERN_PARTICLES ? BENCH_PENDING : BENCH_CALLS;
}

bool pattern_takes_sides(enum pattern pattern)
{
    return pattern_benchmark(pattern) == BENCH_HALO || pattern == PATTERN_STAGGERED ||
           pattern == PATTERN_SUBARRAYS;
}

size_t pattern_largest_size(enum pattern pattern)
{
    if (pattern_takes_sides(pattern))
        return pattern_is_flat(pattern) ? LONGEST_SIDE_2D : LONGEST_SIDE_3D;
    if (pattern == PATTERN_PIECES)
        return MOST_PIECES;
    return pattern == PATTERN_RESIDENT ? MOST_RESIDENT_BYTES : LARGEST_SIZE;
}

const char *benchmark_usual_sizes(enum benchmark benchmark, bool gpu)
{
    switch (benchmark) {
    case BENCH_COLLECTIVES:
        return gpu ? "8,8K,1M,64M" : "8,8K,1M";
    case BENCH_HOST:
        return "8,4K,1M";
    case BENCH_MESSAGES:
        return "2K,32K,512K";
    case BENCH_PENDING:
        return gpu ? "8,1M,64M" : "8,1M";
    default:
        return NULL;
    }
}
