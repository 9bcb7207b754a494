/* Parses and checks mpix-gpu-bench's command line. */
#include "options.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "harness/harness.h"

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
static const char *const benchmark_names[BENCHMARKS] = {
    "pingpong", "halo", "collectives", "host", "messages", "pending", "calls"};
const char *const scaling_names[SCALINGS] = {"none", "weak", "strong"};

static const char usage[] =
    "Usage: mpiexec -n 2 mpix-gpu-bench pingpong [OPTION]...\n"
    "       mpiexec -n N mpix-gpu-bench halo [OPTION]...\n"
    "       mpiexec -n N mpix-gpu-bench collectives [OPTION]...\n"
    "       mpiexec -n N mpix-gpu-bench messages [OPTION]...\n"
    "       mpiexec -n N mpix-gpu-bench pending [OPTION]...\n"
    "       mpiexec -n N mpix-gpu-bench calls [OPTION]...\n"
    "       mpiexec -n 2 mpix-gpu-bench host [OPTION]...\n"
    "\n"
    "  --backend NAME  auto (the GPU if there is one), host, gpu, cuda or hip\n"
    "  --modes LIST    some of the modes below (default: all that can run)\n"
    "  --samples N     samples a row (default 7)\n"
    "  --gpu-aware     the MPI takes device buffers, though it does not say so\n"
    "  --csv FILE      also write the rows there; mpix-gpu-plot draws the first two's\n"
    "  --help\n"
    "\n"
    "All check the data. The spread is half of the range of the samples. The speed-up is\n"
    "over the faster baseline. On a GPU, the mode mpi needs a GPU-aware MPI.\n"
    "The nccl modes are no baselines. They need a CUDA GPU and a libnccl.so.2 of 2.30 or later,\n"
    "and NCCL_MULTI_RANK_GPU_ENABLE=1 in the environment if ranks share a GPU.\n"
    "\n"
    "pingpong times a message and one tiny kernel a hop, between ranks 0 and 1.\n"
    "  --across        between the first rank and the last instead\n"
    "  --min SIZE      the smallest size, such as 16, 32K or 1MiB (default 1)\n"
    "  --max SIZE      the largest; sizes rise by a factor of 4 (default 1G)\n"
    "  --sizes LIST    these sizes instead, such as 16,32K,1M\n"
    "  --trips N       round trips a sample (default: up to 200, fewer if they are slow)\n"
    "Modes:\n"
    "  mpi         baseline: stream sync, MPI_Send and MPI_Recv\n"
    "  staged      baseline: the same through pinned host memory\n"
    "  copy        limit: the kernel and one copy within rank 0, with no message\n"
    "  direct      MPIX_GpuSend and MPIX_GpuRecv\n"
    "  enqueue     MPIX_Send_enqueue and MPIX_Recv_enqueue; on a GPU, in the patched MPICH\n"
    "  persistent  MPIX_GpuStartall and MPIX_GpuWaitall\n"
    "  ready       the same with ready sends\n"
    "  exchange    MPIX_GpuExchange\n"
    "  graph       the same, captured into one graph; on a GPU only\n"
    "  kernel      one resident kernel makes all the hops; up to 1M\n"
    "\n"
    "halo times the steps of a periodic grid of doubles with one layer of ghosts.\n"
    "  --cases LIST    some of the cases below (default: all)\n"
    "  --sizes LIST    the sides of a rank's tile: up to 16384 in 2-D, and 1024 in 3-D\n"
    "  --scaling NAME  none (default); weak also runs on 1, 2, 4, ... of the ranks; so does\n"
    "                  strong, for which the sizes are sides of the whole grid\n"
    "  --steps N       steps a sample (default: up to 200, fewer if they are slow)\n"
    "Cases:\n"
    "  jacobi      2-D: 4 neighbours, and a 5-point stencil\n"
    "  box         3-D: 26 neighbours, and a 27-point stencil\n"
    "  gather      3-D: 26 neighbours, and no stencil\n"
    "  face        3-D: the most strided face goes to the next rank, and no stencil\n"
    "  cg          2-D: an iteration of conjugate gradients, with its two allreduces\n"
    "Modes:\n"
    "  mpi         baseline: a pack kernel, stream sync, Irecv and Isend, an unpack kernel\n"
    "  staged      baseline: the same through pinned host memory\n"
    "  copy        limit: the baseline's two kernels, with no message and no sync\n"
    "  none        limit: the stencil with no exchange\n"
    "  direct      an MPIX_GpuSendrecv of subarray types for each neighbour\n"
    "  exchange    one MPIX_GpuExchange of subarray types\n"
    "  halo        MPIX_GpuHalo_gather\n"
    "  graph       the same, captured into one graph; on a GPU only\n"
    "\n"
    "collectives times one tiny kernel and one collective a step.\n"
    "  --cases LIST    allreduce (a sum of doubles), bcast, allgather, alltoall (default: these\n"
    "                  four), maximum (the allreduce with MPI_MAX), or the two below\n"
    "  --sizes LIST    of a rank's send buffer (default: 8,8K,1M, and 64M on a GPU)\n"
    "  --steps N       as for halo\n"
    "Cases of one size, with no copy or graph modes:\n"
    "  to-stack    a sum of one double into a variable on the host's stack, and a stream sync\n"
    "  to-pinned   the same into pinned host memory\n"
    "Modes:\n"
    "  mpi         baseline: stream sync and the MPI's collective\n"
    "  staged      baseline: the same through pinned host memory\n"
    "  copy        limit: each rank copies as many bytes as it receives, with no message\n"
    "  direct      the MPIX_Gpu call\n"
    "  graph       the same, captured into one graph; on a GPU only\n"
    "  nccl        NCCL's collective, or for alltoall a group of ncclSend and ncclRecv\n"
    "  nccl-graph  the same, captured into one graph\n"
    "\n"
    "messages times one tiny kernel and some messages each way a step.\n"
    "  --cases LIST    some of the cases below (default: all)\n"
    "  --sizes LIST    of one message (default: 2K,32K,512K)\n"
    "  --steps N       as for halo\n"
    "Cases:\n"
    "  faces       6 messages, to the other ranks in turn\n"
    "  cube        26 messages\n"
    "  overlap     1 message, with a kernel of 300 us between its start and its wait\n"
    "  alltoallv   1 message for each rank, in one collective\n"
    "Modes:\n"
    "  mpi         baseline: stream sync, MPI_Irecv, MPI_Isend and their waits\n"
    "  staged      baseline: the same through pinned host memory\n"
    "  none        limit: the overlap's kernel with no message\n"
    "  direct      MPIX_GpuIrecv, MPIX_GpuIsend and MPIX_GpuWaitall, or MPIX_GpuAlltoallv\n"
    "  persistent  MPIX_GpuStartall and MPIX_GpuWaitall\n"
    "  exchange    MPIX_GpuExchange\n"
    "  graph       the mode direct, captured into one graph; on a GPU only\n"
    "  nccl        a group of ncclSend and ncclRecv; not for overlap\n"
    "  nccl-graph  the same, captured into one graph\n"
    "\n"
    "pending times a kernel that fills rank 0's GPU from another stream, while the queue waits\n"
    "for ranks that come only after it. On a host queue, the program's thread computes.\n"
    "  --cases LIST    receive (from rank 1) or sum (an allreduce of doubles) (default: both)\n"
    "  --sizes LIST    of the buffer (default: 8,1M, and 64M on a GPU)\n"
    "  --steps N       kernels a sample, beside one wait (default 4)\n"
    "Modes:\n"
    "  none        baseline: the kernel with nothing pending\n"
    "  direct      MPIX_GpuRecv or MPIX_GpuAllreduce\n"
    "  persistent  MPIX_GpuStart and MPIX_GpuWait; for receive only\n"
    "  nccl        ncclRecv or ncclAllReduce\n"
    "\n"
    "calls times one tiny kernel and one call a step, beside other ways to do the same. The ranks\n"
    "form a periodic 3-D grid. With no baseline, the speed-up is over the first row of that size.\n"
    "  --cases LIST    some of the cases below (default: all)\n"
    "  --sizes LIST    in bytes, unless the case says otherwise (default: each case's own)\n"
    "  --steps N       as for halo\n"
    "  --graph         capture each sample into one graph, and leave out what cannot be\n"
    "Cases, and their modes:\n"
    "  particles   uneven blocks for all ranks, in buffers of 64 MiB\n"
    "    mpi, staged  baselines: a copy of the counts, stream sync, MPI_Alltoall, MPI_Alltoallv\n"
    "    direct       MPIX_GpuAlltoallv, with counts that the host knows\n"
    "    counted      MPIX_GpuAlltoallv_counted\n"
    "  neighbors   the same for 6 neighbours, with the modes direct and counted\n"
    "  staggered   the faces of 4 fields; the size is a side, up to 1024\n"
    "    halo         one halo of 4 fields of one shape\n"
    "    apart        4 halos, of which 3 are one cell longer in one dimension each\n"
    "    joined       those 4 after MPIX_GpuHalo_join\n"
    "  subarrays   the faces of 1 field; the size is a side, up to 1024\n"
    "    exchange     MPIX_GpuExchange of a request of MPIX_GpuNeighbor_alltoallw_init\n"
    "    halo         MPIX_GpuHalo_gather\n"
    "  pieces      a halo of pieces of 64 to 128 B; the size is their number each way, up to 1M\n"
    "    halo         MPIX_GpuHalo_gather\n"
    "    create       MPIX_GpuHalo_create_pieces, once a sample, for up to 3 samples\n"
    "  iallreduce  a sum of floats, and a kernel of 300 us with one thread\n"
    "    none         the kernel alone\n"
    "    direct       MPIX_GpuAllreduce, and then the kernel\n"
    "    persistent   the kernel between MPIX_GpuStart and MPIX_GpuWait\n"
    "    nonblocking  the kernel between MPIX_GpuIallreduce and MPIX_GpuWait\n"
    "  float       a sum of floats, with the modes direct and nccl\n"
    "  bfloat16    the same in bfloat16\n"
    "  resident    a sum of doubles, up to 8K\n"
    "    direct       MPIX_GpuAllreduce\n"
    "    thread, warp, block  that group makes all steps of a sample in one kernel (default 5000)\n"
    "\n"
    "host times the MPI's own calls on host memory, between ranks 0 and 1. It has no modes.\n"
    "  --cases LIST    some of the cases below (default: all)\n"
    "  --sizes LIST    of a message (default: 8,4K,1M)\n"
    "  --steps N       steps a sample (default: up to 20000, fewer if they are slow)\n"
    "Cases:\n"
    "  latency     one way of a ping-pong with MPI_Send and MPI_Recv\n"
    "  bandwidth   one of up to 64 messages in flight, which one reply follows\n"
    "  put         MPI_Put and MPI_Win_flush, on a window of MPI_Win_allocate\n";

enum { LONGEST_SIDE_2D = 16384, LONGEST_SIDE_3D = 1024 };
enum { MOST_PIECES = 1 << 20, MOST_RESIDENT_BYTES = 8 << 10 };

#define LARGEST_SIZE ((size_t)1 << 30)

static bool parse_size(const char *text, size_t *size)
{
    static const char *const units[][3] = {
        {"", "B", "B"}, {"K", "KB", "KiB"}, {"M", "MB", "MiB"}, {"G", "GB", "GiB"}};
    char *end;
    errno = 0;
    const unsigned long long number = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || errno)
        return false;
    end += strspn(end, " ");
    for (int power = 0; power < 4; power++)
        for (int spelling = 0; spelling < 3; spelling++)
            if (!strcasecmp(end, units[power][spelling])) {
                *size = (size_t)number << 10 * power;
                return number && number <= LARGEST_SIZE >> 10 * power;
            }
    return false;
}

static bool parse_count(const char *text, int most, int *count)
{
    char *end;
    const long number = strtol(text, &end, 10);
    *count = (int)number;
    return end != text && !*end && number >= 1 && number <= most;
}

static bool add_size(const char *text, options *chosen)
{
    return chosen->size_count < MOST_SIZES &&
           parse_size(text, &chosen->sizes[chosen->size_count++]);
}

/* -1 for a name that is not there. */
static int find_name(const char *text, const char *const names[], int count)
{
    while (count-- && strcmp(text, names[count]) != 0)
        continue;
    return count;
}

static bool add_mode(const char *text, options *chosen)
{
    const int mode = find_name(text, mode_names, MODES);
    return mode >= 0 && (chosen->modes[mode] = true);
}

static bool add_pattern(const char *text, options *chosen)
{
    const int pattern = find_name(text, pattern_names, PATTERNS);
    return pattern >= 0 && (chosen->patterns[pattern] = true);
}

static bool parse_list(const char *text, bool (*add)(const char *, options *), options *chosen)
{
    for (;; text++) {
        char item[32];
        text += strspn(text, " ");
        const size_t length = strcspn(text, ",");
        snprintf(item, sizeof item, "%.*s", (int)length, text);
        if (length >= sizeof item || !add(item, chosen))
            return false;
        text += length;
        if (!*text)
            return true;
    }
}

typedef struct range {
    size_t least, most;
} range;

/* Returns what the value should have been, or null. */
static const char *apply(int key, const char *value, range *span, options *chosen)
{
    switch (key) {
    case 'b':
        return (chosen->kind = harness_kind_named(value)) < 0 ? "auto, host, gpu, cuda or hip"
                                                              : NULL;
    case 'l':
    case 'u':
        return parse_size(value, key == 'l' ? &span->least : &span->most) ? NULL
                                                                          : "a size from 1 to 1G";
    case 's':
        return parse_list(value, add_size, chosen) ? NULL : "at most 64 sizes from 1 to 1G";
    case 'm':
        return parse_list(value, add_mode, chosen) ? NULL : "a list of the modes in --help";
    case 'p':
        return parse_list(value, add_pattern, chosen) ? NULL : "a list of the cases in --help";
    case 'w': {
        const int scaling = find_name(value, scaling_names, SCALINGS);
        chosen->scaling = scaling < 0 ? SCALING_NONE : (enum scaling)scaling;
        return scaling < 0 ? "none, weak or strong" : NULL;
    }
    case 'e':
    case 't':
        return parse_count(value, 1000000, &chosen->trips) ? NULL : "a number from 1 to 1000000";
    case 'n':
        return parse_count(value, MOST_SAMPLES, &chosen->samples) ? NULL
                                                                  : "a number from 1 to 1000";
    case 'A':
        chosen->across = true;
        return NULL;
    case 'G':
        chosen->graph = true;
        return NULL;
    case 'g':
        chosen->gpu_aware = true;
        return NULL;
    default:
        chosen->csv = value;
        return NULL;
    }
}

#define REFUSE(...)                                                                                \
    (speaks                          ? fprintf(stderr, "mpix-gpu-bench: " __VA_ARGS__),            \
     fputs("; see --help\n", stderr) : 0, PARSE_FAILED)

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

static bool has_mode(enum benchmark benchmark, enum mode mode)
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

bool options_case_has_mode(enum pattern pattern, enum mode mode)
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

static bool is_any(const bool flags[], int count)
{
    return memchr(flags, true, (size_t)count) != NULL;
}

/* For the cases of halos and of calls. */
static const char *usual_sizes_of(enum pattern pattern, bool gpu)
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

int options_sizes(const options *chosen, enum pattern pattern, size_t sizes[])
{
    options copy = *chosen;
    if (!copy.size_count)
        parse_list(usual_sizes_of(pattern, chosen->kind != MPIX_GPU_STREAM_HOST), add_size, &copy);
    memcpy(sizes, copy.sizes, (size_t)copy.size_count * sizeof *sizes);
    return copy.size_count;
}

static enum benchmark benchmark_of(enum pattern pattern)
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

static bool takes_sides(enum pattern pattern)
{
    return benchmark_of(pattern) == BENCH_HALO || pattern == PATTERN_STAGGERED ||
           pattern == PATTERN_SUBARRAYS;
}

static size_t largest_size_of(enum pattern pattern)
{
    if (takes_sides(pattern))
        return pattern_is_flat(pattern) ? LONGEST_SIDE_2D : LONGEST_SIDE_3D;
    if (pattern == PATTERN_PIECES)
        return MOST_PIECES;
    return pattern == PATTERN_RESIDENT ? MOST_RESIDENT_BYTES : LARGEST_SIZE;
}

/* Null where they depend on the case, or on --min and --max. */
static const char *usual_sizes(const options *chosen)
{
    switch (chosen->benchmark) {
    case BENCH_COLLECTIVES:
        return chosen->kind == MPIX_GPU_STREAM_HOST ? "8,8K,1M" : "8,8K,1M,64M";
    case BENCH_HOST:
        return "8,4K,1M";
    case BENCH_MESSAGES:
        return "2K,32K,512K";
    case BENCH_PENDING:
        return chosen->kind == MPIX_GPU_STREAM_HOST ? "8,1M" : "8,1M,64M";
    default:
        return NULL;
    }
}

static enum parse_result complete_cases(bool speaks, options *chosen)
{
    const bool given = is_any(chosen->patterns, PATTERNS);
    for (enum pattern pattern = 0; pattern < PATTERNS; pattern++) {
        const size_t largest = largest_size_of(pattern);
        const bool belongs = benchmark_of(pattern) == chosen->benchmark;
        if (chosen->patterns[pattern] && !belongs)
            return REFUSE("the case %s belongs to another benchmark", pattern_names[pattern]);
        chosen->patterns[pattern] |=
            !given && belongs && pattern != PATTERN_MAXIMUM && !pattern_is_scalar(pattern);
        for (int i = 0; chosen->patterns[pattern] && i < chosen->size_count; i++)
            if (chosen->sizes[i] > largest)
                return REFUSE("--sizes has %zu, but the case %s takes %s up to %zu",
                              chosen->sizes[i], pattern_names[pattern],
                              takes_sides(pattern) ? "sides" : "sizes", largest);
    }
    return PARSE_RUN;
}

/* Fills in what was not given. */
static enum parse_result complete(bool speaks, range span, options *chosen)
{
    chosen->modes_named = is_any(chosen->modes, MODES);
    for (enum mode mode = 0; mode < MODES; mode++) {
        if (chosen->modes[mode] && !has_mode(chosen->benchmark, mode))
            return REFUSE("the mode %s belongs to another benchmark", mode_names[mode]);
        chosen->modes[mode] |= !chosen->modes_named && has_mode(chosen->benchmark, mode);
    }
    if (span.least > span.most)
        return REFUSE("--min is above --max");
    if (chosen->benchmark == BENCH_HOST)
        chosen->kind = MPIX_GPU_STREAM_HOST;
    if (chosen->kind < 0)
        chosen->kind = harness_best_kind();
    if (chosen->graph && chosen->kind == MPIX_GPU_STREAM_HOST)
        return REFUSE("--graph needs a GPU");
    const char *const usual = usual_sizes(chosen);
    if (usual && !chosen->size_count)
        parse_list(usual, add_size, chosen);
    if (chosen->benchmark != BENCH_PINGPONG)
        return complete_cases(speaks, chosen);
    if (!chosen->size_count) {
        for (size_t size = span.least; size < span.most; size *= 4)
            chosen->sizes[chosen->size_count++] = size;
        chosen->sizes[chosen->size_count++] = span.most;
    }
    return PARSE_RUN;
}

enum parse_result options_parse(int argc, char **argv, bool speaks, options *chosen)
{
    static const struct option known[] = {
        {"backend", required_argument, NULL, 'b'}, {"min", required_argument, NULL, 'l'},
        {"max", required_argument, NULL, 'u'},     {"sizes", required_argument, NULL, 's'},
        {"modes", required_argument, NULL, 'm'},   {"trips", required_argument, NULL, 't'},
        {"steps", required_argument, NULL, 'e'},   {"cases", required_argument, NULL, 'p'},
        {"scaling", required_argument, NULL, 'w'}, {"samples", required_argument, NULL, 'n'},
        {"gpu-aware", no_argument, NULL, 'g'},     {"csv", required_argument, NULL, 'c'},
        {"across", no_argument, NULL, 'A'},        {"graph", no_argument, NULL, 'G'},
        {"help", no_argument, NULL, 'h'},          {NULL, 0, NULL, 0}};
    range span = {1, LARGEST_SIZE};
    *chosen = (options){.kind = -1, .samples = 7};
    static const char *const foreign_keys[BENCHMARKS] = {"epwG",   "lutAG",   "lutwAG", "lutwbgAG",
                                                         "lutwAG", "lutwgAG", "lutwA"};
    const char *foreign[BENCHMARKS] = {NULL}; /* an option that it does not have */
    opterr = 0;
    for (int key, index = 0; (key = getopt_long(argc, argv, ":h", known, &index)) != -1;) {
        if (key == 'h') {
            fputs(speaks ? usage : "", stdout);
            return PARSE_HELPED;
        }
        if (key == '?' || key == ':')
            return REFUSE("%s %s", argv[optind - 1], key == ':' ? "needs a value" : "is no option");
        for (int i = 0; i < BENCHMARKS; i++)
            foreign[i] = strchr(foreign_keys[i], key) ? known[index].name : foreign[i];
        const char *wanted = apply(key, optarg, &span, chosen);
        if (wanted)
            return REFUSE("--%s is \"%s\", but must be %s", known[index].name, optarg, wanted);
    }
    const int named =
        optind == argc - 1 ? find_name(argv[optind], benchmark_names, BENCHMARKS) : -1;
    if (named < 0)
        return REFUSE(
            "name one benchmark: pingpong, halo, collectives, messages, pending, calls or host");
    chosen->benchmark = (enum benchmark)named;
    if (foreign[named])
        return REFUSE("--%s belongs to another benchmark", foreign[named]);
    return complete(speaks, span, chosen);
}
