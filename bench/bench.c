/* mpix-gpu-bench */
#include <dlfcn.h>
#include <string.h>

#include "pingpong.h"

/* MPICH and Open MPI both have this call, where they know of CUDA at all. */
static bool mpi_takes_device_buffers(void)
{
    int (*query)(void);
    void *symbol = dlsym(RTLD_DEFAULT, "MPIX_Query_cuda_support");
    memcpy(&query, &symbol, sizeof query);
    return query && query();
}

/* Why a mode cannot run, or null. */
static const char *obstacle(const options *chosen, enum mode mode)
{
    const bool gpu = chosen->kind != MPIX_GPU_STREAM_HOST;
    if (mode == MODE_GRAPH && !gpu)
        return "it needs a GPU";
    if (mode == MODE_MPI && gpu && !chosen->gpu_aware && !mpi_takes_device_buffers())
        return "the MPI is not GPU-aware";
    return NULL;
}

static void choose_modes(options *chosen, bool speaks)
{
    for (enum mode mode = 0; mode < MODES; mode++) {
        const bool wanted = chosen->modes[mode] || !chosen->modes_given;
        const char *why_not = wanted ? obstacle(chosen, mode) : NULL;
        chosen->modes[mode] = wanted && !why_not;
        if (why_not && speaks)
            printf("# no %s rows: %s\n", mode_names[mode], why_not);
    }
}

static void print_path(const rig *stream)
{
    static const char *const keys[] = {"device", "transport", "cpu_free", "wait"};
    MPI_Info info;
    MPIX_GpuQueue_get_info(stream->queue, 1, &info);
    printf("#");
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
        char value[MPI_MAX_INFO_VAL + 1] = "";
        int found;
        MPI_Info_get(info, keys[i], MPI_MAX_INFO_VAL, value, &found);
        printf("%s %s: %s", i ? "," : "", keys[i], value);
    }
    putchar('\n');
    MPI_Info_free(&info);
}

static void run_size(pingpong *game, const options *chosen, table *rows)
{
    double baseline = 0;
    game->out = rig_alloc(game->rig, RIG_NATIVE, game->bytes);
    game->in = rig_alloc(game->rig, RIG_NATIVE, game->bytes);
    for (enum mode mode = 0; mode < MODES; mode++) {
        if (!chosen->modes[mode])
            continue;
        int trips = chosen->trips;
        const summary time = pingpong_measure(game, mode, chosen->samples, &trips);
        if (game->rank == 0)
            table_row(rows, game->bytes, mode_names[mode], trips, time,
                      mode > MODE_COPY ? baseline : 0);
        if (mode <= MODE_STAGED && (baseline == 0 || time.median < baseline))
            baseline = time.median;
    }
    rig_free(game->rig, RIG_NATIVE, game->out);
    rig_free(game->rig, RIG_NATIVE, game->in);
}

static bool measuring;

/* If the queue cannot be made, all ranks know it and end in order. A later error ends the job. */
static void on_error(MPI_Comm *comm, int *error, ...) /* NOLINT(readability-non-const-parameter) */
{
    (void)comm;
    if (measuring)
        rig_die("mpix-gpu-bench: MPI error %d. %s", *error, MPIX_GpuLast_error());
}

static int run(MPI_Comm pair, int rank, options *chosen)
{
    rig stream;
    table rows = {0};
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(on_error, &handler);
    MPI_Comm_set_errhandler(pair, handler);
    MPI_Errhandler_free(&handler);
    if (rig_open(&stream, chosen->kind, pair, MPI_INFO_NULL) != MPI_SUCCESS) {
        if (rank == 0)
            fprintf(stderr, "mpix-gpu-bench: %s\n", MPIX_GpuLast_error());
        return 1;
    }
    measuring = true;
    if (rank == 0)
        print_path(&stream);
    choose_modes(chosen, rank == 0);
    int good = rank != 0 || table_open(&rows, chosen->csv,
                                       chosen->kind == MPIX_GPU_STREAM_HOST ? "host" : "cuda");
    MPI_Bcast(&good, 1, MPI_INT, 0, pair);
    for (int i = 0; good && i < chosen->size_count; i++)
        run_size(&(pingpong){&stream, pair, rank, chosen->sizes[i], NULL, NULL}, chosen, &rows);
    rig_close(&stream);
    return !(table_close(&rows) && good);
}

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    options chosen;
    int result = options_parse(argc, argv, rank == 0, &chosen);
    if (result == PARSE_RUN && size < 2) {
        fputs("mpix-gpu-bench: the ping-pong needs two ranks: start it with mpiexec -n 2\n",
              stderr);
        result = PARSE_FAILED;
    }
    if (result == PARSE_RUN) {
        MPI_Comm pair;
        MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, &pair);
        result = rank < 2 ? run(pair, rank, &chosen) : 0;
        MPI_Comm_free(&pair);
        rig_barrier(MPI_COMM_WORLD);
    }
    MPI_Finalize();
    return result;
}
