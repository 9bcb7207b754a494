/* mpix-gpu-bench: which rows there are, and on which ranks they run. */
#include <dlfcn.h>
#include <string.h>

#include "collectives.h"
#include "faces.h"
#include "halo.h"
#include "harness/queue-info.h"
#include "host.h"
#include "messages.h"
#include "nccl-calls.h"
#include "particles.h"
#include "pending.h"
#include "pieces.h"
#include "pingpong.h"
#include "scalar.h"
#include "sums.h"

/* One block moves all of it. */
enum { MOST_KERNEL_BYTES = 1 << 20 };

typedef struct bench {
    options chosen;
    table rows;
    int rank, size;
} bench;

/* MPICH and Open MPI both have these calls, where they know of GPUs at all. */
static bool mpi_takes_device_buffers(int kind)
{
    int (*query)(void);
    void *symbol = dlsym(RTLD_DEFAULT, kind == MPIX_GPU_STREAM_CUDA ? "MPIX_Query_cuda_support"
                                                                    : "MPIX_Query_hip_support");
    if (!symbol && kind == MPIX_GPU_STREAM_HIP)
        symbol = dlsym(RTLD_DEFAULT, "MPIX_Query_rocm_support");
    memcpy(&query, &symbol, sizeof query);
    return query && query();
}

/* Why a mode cannot run, or null. */
static const char *obstacle(const options *chosen, enum mode mode)
{
    const bool gpu = chosen->kind != MPIX_GPU_STREAM_HOST;
#ifndef MG_GRAFT
    if (mode == MODE_ENQUEUE)
        return "it needs the patched MPICH";
#endif
    if ((mode == MODE_GRAPH || mode == MODE_ENQUEUE || mode == MODE_WARP || mode == MODE_BLOCK) &&
        !gpu)
        return "it needs a GPU";
    if (chosen->graph && (mode <= MODE_STAGED || mode == MODE_CREATE || mode_is_in_kernel(mode)))
        return "it is not for a graph";
    if (mode == MODE_MPI && gpu && !chosen->gpu_aware && !mpi_takes_device_buffers(chosen->kind))
        return "the MPI is not GPU-aware";
    return NULL;
}

static void choose_modes(options *chosen, bool speaks)
{
    for (enum mode mode = 0; mode < MODES; mode++) {
        const char *why_not = chosen->modes[mode] ? obstacle(chosen, mode) : NULL;
        chosen->modes[mode] &= !why_not;
        if (why_not && speaks)
            printf("# no %s rows: %s\n", mode_names[mode], why_not);
    }
}

/* Collective. Returns false if NCCL was asked for by name, and cannot be used. */
static bool choose_nccl(options *chosen, const harness *stream, bool speaks)
{
    const bool wanted = chosen->modes[MODE_NCCL] || chosen->modes[MODE_NCCL_GRAPH];
    const char *why_not = wanted ? nccl_open(stream) : NULL;
    if (!why_not)
        return true;
    chosen->modes[MODE_NCCL] = chosen->modes[MODE_NCCL_GRAPH] = false;
    if (speaks && chosen->modes_named)
        fprintf(stderr, "mpix-gpu-bench: cannot use NCCL: %s\n", why_not);
    else if (speaks)
        printf("# no nccl rows: %s\n", why_not);
    return !chosen->modes_named;
}

static void print_path(const harness *stream, int peer)
{
    static const char *const keys[] = {"device", "transport", "cpu_free",
                                       "wait",   "provider",  "nic"};
    printf("#");
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
        const info_value value = info_get(stream->queue, peer, keys[i]);
        if (*value.text)
            printf("%s %s: %s", i ? "," : "", keys[i], value.text);
    }
    putchar('\n');
}

static bool measuring;

/* If the queue cannot be made, all ranks know it and end in order. A later error ends the job. */
static void on_error(MPI_Comm *comm, int *error, ...) /* NOLINT(readability-non-const-parameter) */
{
    (void)comm;
    if (measuring)
        harness_die("mpix-gpu-bench: MPI error %d. %s", *error, MPIX_GpuLast_error());
}

static bool open_stream(const bench *self, MPI_Comm comm, harness *stream)
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(on_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    const bool opened = harness_open(stream, self->chosen.kind, comm, MPI_INFO_NULL) == MPI_SUCCESS;
    if (!opened && self->rank == 0)
        fprintf(stderr, "mpix-gpu-bench: %s\n", MPIX_GpuLast_error());
    measuring |= opened;
    return opened;
}

/* Begins the output, with the path to the last of the queue's ranks. */
static bool introduce(bench *self, const harness *stream, MPI_Comm comm, int size)
{
    if (self->rank == 0)
        print_path(stream, size - 1);
    choose_modes(&self->chosen, self->rank == 0);
    if (!choose_nccl(&self->chosen, stream, self->rank == 0))
        return false;
    int good = self->rank != 0 || table_open(&self->rows, self->chosen.csv, self->chosen.benchmark,
                                             harness_kind_name(self->chosen.kind));
    MPI_Bcast(&good, 1, MPI_INT, 0, comm);
    return good;
}

/* Returns what a row's speed-up is over, which is 0 for none, and keeps the faster baseline. */
static double compare(double *baseline, enum mode mode, summary time)
{
    if (mode <= MODE_STAGED && (*baseline == 0 || time.median < *baseline))
        *baseline = time.median;
    return mode >= MODE_DIRECT ? *baseline : 0;
}

static void run_pingpong_size(bench *self, pingpong *setup)
{
    double baseline = 0;
    setup->out = harness_alloc(setup->stream, HARNESS_NATIVE, setup->bytes);
    setup->in = harness_alloc(setup->stream, HARNESS_NATIVE, setup->bytes);
    for (enum mode mode = 0; mode < MODES; mode++) {
        if (!self->chosen.modes[mode] || (mode == MODE_KERNEL && setup->bytes > MOST_KERNEL_BYTES))
            continue;
        int trips = self->chosen.trips;
        const summary time = pingpong_measure(setup, mode, self->chosen.samples, &trips);
        if (setup->rank == 0)
            table_pingpong_row(&self->rows, setup->bytes, mode_names[mode], trips, time,
                               compare(&baseline, mode, time));
    }
    harness_free(setup->stream, HARNESS_NATIVE, setup->out);
    harness_free(setup->stream, HARNESS_NATIVE, setup->in);
}

static bool run_pingpong(bench *self, MPI_Comm pair)
{
    harness stream;
    if (!open_stream(self, pair, &stream))
        return false;
    const bool good = introduce(self, &stream, pair, 2);
    for (int i = 0; good && i < self->chosen.size_count; i++)
        run_pingpong_size(
            self, &(pingpong){&stream, pair, self->rank != 0, self->chosen.sizes[i], NULL, NULL});
    harness_close(&stream);
    return good;
}

static void run_halo_size(bench *self, const domain *grid, halo_label label)
{
    double baseline = 0, residual = -1;
    for (enum mode mode = 0; mode < MODES; mode++) {
        if (!self->chosen.modes[mode] || (mode == MODE_NONE && !pattern_computes(grid->pattern)))
            continue;
        int steps = self->chosen.trips;
        const summary time = halo_measure(grid, mode, self->chosen.samples, &steps, &residual);
        if (self->rank == 0)
            table_halo_row(&self->rows, label, mode_names[mode], steps, time,
                           compare(&baseline, mode, time));
    }
}

static void run_halo_case(bench *self, MPI_Comm ranks, int size, enum pattern pattern)
{
    const options *chosen = &self->chosen;
    size_t sides[MOST_SIZES];
    harness stream;
    MPI_Comm comm = domain_arrange(ranks, pattern);
    open_stream(self, comm, &stream);
    for (int i = 0, count = options_sizes(chosen, pattern, sides); i < count; i++) {
        domain grid;
        const halo_label label = {pattern_names[pattern], scaling_names[chosen->scaling], size,
                                  (int)sides[i]};
        if (domain_cut(&stream, comm, pattern, label.side, chosen->scaling != SCALING_STRONG,
                       &grid))
            run_halo_size(self, &grid, label);
        else if (self->rank == 0)
            printf("# no %s rows of side %d on %d ranks: a rank would have no cells\n",
                   label.pattern, label.side, size);
    }
    harness_close(&stream);
    MPI_Comm_free(&comm);
}

static bool run_host(bench *self, MPI_Comm pair)
{
    const options *chosen = &self->chosen;
    int good = self->rank != 0 || table_open(&self->rows, chosen->csv, BENCH_HOST, NULL);
    MPI_Bcast(&good, 1, MPI_INT, 0, pair);
    for (enum pattern pattern = 0; good && pattern < PATTERNS; pattern++)
        for (int i = 0; chosen->patterns[pattern] && i < chosen->size_count; i++) {
            int steps = chosen->trips;
            const summary time =
                host_measure(pair, pattern, chosen->sizes[i], chosen->samples, &steps);
            if (self->rank == 0)
                table_host_row(&self->rows, pattern_names[pattern], chosen->sizes[i], steps, time);
        }
    return good;
}

/* The others wait for the first `size` ranks, or for the first and the last. */
static bool run_on_first(bench *self, int size, enum pattern pattern)
{
    bool good = true;
    MPI_Comm ranks;
    const bool takes_part =
        self->chosen.across ? !self->rank || self->rank == self->size - 1 : self->rank < size;
    MPI_Comm_split(MPI_COMM_WORLD, takes_part, self->rank, &ranks);
    if (takes_part && self->chosen.benchmark == BENCH_HALO)
        run_halo_case(self, ranks, size, pattern);
    else if (takes_part)
        good = (self->chosen.benchmark == BENCH_HOST ? run_host : run_pingpong)(self, ranks);
    MPI_Comm_free(&ranks);
    harness_barrier(MPI_COMM_WORLD);
    return good;
}

static bool run_halos(bench *self)
{
    harness stream;
    if (!open_stream(self, MPI_COMM_WORLD, &stream))
        return false;
    const bool good = introduce(self, &stream, MPI_COMM_WORLD, self->size);
    harness_close(&stream);
    if (!good)
        return false;
    for (enum pattern pattern = 0; pattern < PATTERNS; pattern++) {
        if (!self->chosen.patterns[pattern])
            continue;
        for (int size = 1; self->chosen.scaling != SCALING_NONE && size < self->size; size *= 2)
            run_on_first(self, size, pattern);
        run_on_first(self, self->size, pattern);
    }
    return true;
}

static summary measure(const options *chosen, harness *stream, enum pattern call, size_t *bytes,
                       enum mode mode, int *steps)
{
    if (chosen->benchmark == BENCH_MESSAGES)
        return messages_measure(stream, call, *bytes, mode, chosen->samples, steps);
    if (chosen->benchmark == BENCH_PENDING)
        return pending_measure(stream, call, bytes, mode, chosen->samples, steps);
    if (pattern_is_scalar(call))
        return scalar_measure(stream, call, mode, chosen->samples, steps);
    return collective_measure(stream, call, bytes, mode, chosen->samples, steps);
}

static void run_size(bench *self, harness *stream, enum pattern call, size_t bytes)
{
    double baseline = 0;
    for (enum mode mode = 0; mode < MODES; mode++) {
        if (!self->chosen.modes[mode] || !pattern_has_mode(call, mode))
            continue;
        int steps = self->chosen.trips;
        const summary time = measure(&self->chosen, stream, call, &bytes, mode, &steps);
        /* A wait of the MPI's own leaves the GPU alone, so there it equals no wait. */
        if (self->chosen.benchmark == BENCH_PENDING && mode == MODE_NONE)
            baseline = time.median;
        if (self->rank == 0)
            table_collective_row(&self->rows, pattern_names[call], self->size, bytes,
                                 mode_names[mode], steps, time, compare(&baseline, mode, time));
    }
}

static void run_case(bench *self, harness *stream, enum pattern call)
{
    if (pattern_is_scalar(call))
        run_size(self, stream, call, sizeof(double));
    else
        for (int i = 0; i < self->chosen.size_count; i++)
            run_size(self, stream, call, self->chosen.sizes[i]);
}

static summary measure_call(call_row *row)
{
    switch (row->pattern) {
    case PATTERN_PARTICLES:
    case PATTERN_NEIGHBORS:
        return particles_measure(row);
    case PATTERN_STAGGERED:
    case PATTERN_SUBARRAYS:
        return faces_measure(row);
    case PATTERN_PIECES:
        return pieces_measure(row);
    default:
        return sums_measure(row);
    }
}

static void run_call_size(bench *self, call_row like)
{
    double baseline = 0;
    for (like.mode = 0; like.mode < MODES; like.mode++) {
        if (!self->chosen.modes[like.mode] || !pattern_has_mode(like.pattern, like.mode))
            continue;
        call_row row = like;
        const summary time = measure_call(&row);
        const double over = row.mode == MODE_CREATE ? 0 : compare(&baseline, row.mode, time);
        if (baseline == 0)
            baseline = time.median;
        if (self->rank == 0)
            table_call_row(
                &self->rows,
                (call_label){pattern_names[row.pattern], row.ranks, row.size, row.launches},
                mode_names[row.mode], row.steps, time, over);
    }
}

static void run_call_case(bench *self, harness *stream, MPI_Comm comm, enum pattern pattern)
{
    const options *chosen = &self->chosen;
    size_t sizes[MOST_SIZES];
    for (int i = 0, count = options_sizes(chosen, pattern, sizes); i < count; i++)
        run_call_size(self, (call_row){stream, comm, self->rank, self->size, pattern,
                                       .captures = chosen->graph, .samples = chosen->samples,
                                       .size = sizes[i], .steps = chosen->trips});
}

static bool run_on_all(bench *self)
{
    harness stream;
    const bool of_calls = self->chosen.benchmark == BENCH_CALLS;
    MPI_Comm comm = of_calls ? domain_arrange(MPI_COMM_WORLD, PATTERN_GATHER) : MPI_COMM_WORLD;
    if (!open_stream(self, comm, &stream))
        return false;
    const bool good = introduce(self, &stream, comm, self->size);
    for (enum pattern call = 0; good && call < PATTERNS; call++)
        if (self->chosen.patterns[call] && of_calls)
            run_call_case(self, &stream, comm, call);
        else if (self->chosen.patterns[call])
            run_case(self, &stream, call);
    nccl_close();
    harness_close(&stream);
    if (of_calls)
        MPI_Comm_free(&comm);
    return good;
}

static bool run_chosen(bench *self)
{
    switch (self->chosen.benchmark) {
    case BENCH_HALO:
        return run_halos(self);
    case BENCH_COLLECTIVES:
    case BENCH_MESSAGES:
    case BENCH_PENDING:
    case BENCH_CALLS:
        return run_on_all(self);
    default:
        return run_on_first(self, 2, PATTERNS);
    }
}

int main(int argc, char **argv)
{
    bench self = {0};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &self.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &self.size);
    int result = options_parse(argc, argv, self.rank == 0, &self.chosen);
    if (result == PARSE_RUN && self.size < 2 && self.chosen.benchmark != BENCH_HALO &&
        self.chosen.benchmark != BENCH_COLLECTIVES && self.chosen.benchmark != BENCH_CALLS) {
        fputs("mpix-gpu-bench: this benchmark needs two ranks: start it with mpiexec -n 2\n",
              stderr);
        result = PARSE_FAILED;
    }
    if (result == PARSE_RUN) {
        const bool good = run_chosen(&self);
        result = !(table_close(&self.rows) && good);
    }
    MPI_Finalize();
    return result;
}
