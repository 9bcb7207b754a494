/* mpix-gpu-info: prints the build, the devices, the paths to the peers and the settings. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness/harness.h"
#include "harness/queue-info.h"
#include "selftest.h"
#include "util/settings.h"

#ifdef MG_WITH_GPU
#include "harness/vendor.h"
#endif

enum { LINE_BYTES = 2048, USUAL_SECONDS = 40, MOST_SECONDS = 3600 };

static const char usage[] =
    "Usage: [mpiexec -n N] mpix-gpu-info [--backend auto|host|gpu|cuda|hip] "
    "[--selftest[=SECONDS]]\n"
    "\n"
    "Shows the build, the devices, the settings, and the path from each rank to each peer.\n"
    "--selftest tries each assumption about the GPUs, their links and the NIC instead of the "
    "last,\n"
    "for under a minute, and names the one that fails. Start it on two nodes, with a rank\n"
    "on each GPU.\n";

static void print_build(void)
{
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Get_library_version(library, &length);
    library[strcspn(library, ",\n")] = '\0';
#ifdef MG_GRAFT
    const char *form = "patched into";
#else
    const char *form = "a layer over";
#endif
    printf("mpix-gpu %d.%d.%d\n\nBuild\n  MPI: %s %s\n", MPIX_GPU_VERSION_MAJOR,
           MPIX_GPU_VERSION_MINOR, MPIX_GPU_VERSION_PATCH, form, library);
#ifdef MG_WITH_CUDA
    printf("  back ends: host, CUDA %d.%d (architectures %s, and PTX for later ones)\n",
           CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10, MG_GPU_ARCHS);
#elif defined MG_WITH_HIP
    printf("  back ends: host, HIP %d.%d (architectures %s)\n", HIP_VERSION_MAJOR,
           HIP_VERSION_MINOR, MG_GPU_ARCHS);
#else
    puts("  back ends: host");
#endif
#if defined MG_WITH_LIBFABRIC && defined MG_WITH_HWLOC
    puts("  network: libfabric, with hwloc");
#elif defined MG_WITH_LIBFABRIC
    puts("  network: libfabric, without hwloc");
#else
    puts("  network: none");
#endif
}

static void print_devices(void)
{
    puts("\nDevices seen by rank 0");
#ifdef MG_WITH_CUDA
    int devices = 0, driver = 0;
    const cudaError_t error = cudaGetDeviceCount(&devices);
    cudaDriverGetVersion(&driver);
    if (error != cudaSuccess)
        printf("  no GPU: %s\n",
               driver ? cudaGetErrorString(error) : "no NVIDIA driver is installed");
    for (int i = 0; error == cudaSuccess && i < devices; i++) {
        struct cudaDeviceProp device;
        if (cudaGetDeviceProperties(&device, i) == cudaSuccess)
            printf("  %d: %s, architecture %d%d, %d SMs, %zu MiB, driver for CUDA %d.%d\n", i,
                   device.name, device.major, device.minor, device.multiProcessorCount,
                   device.totalGlobalMem >> 20, driver / 1000, driver % 1000 / 10);
    }
#elif defined MG_WITH_HIP
    int devices = 0;
    const hipError_t error = hipGetDeviceCount(&devices);
    if (error != hipSuccess)
        printf("  no GPU: %s\n", hipGetErrorString(error));
    for (int i = 0; error == hipSuccess && i < devices; i++) {
        hipDeviceProp_t device;
        if (hipGetDeviceProperties(&device, i) == hipSuccess)
            printf("  %d: %s, architecture %s, %d compute units, %zu MiB\n", i, device.name,
                   device.gcnArchName, device.multiProcessorCount, device.totalGlobalMem >> 20);
    }
#else
    puts("  no GPU: this build has no GPU back end");
#endif
}

typedef struct path {
    char text[2 * sizeof(info_value)];
} path;

static path describe_path(MPIX_GpuQueue queue, int peer)
{
    const info_value link = info_get(queue, peer, "link"),
                     cause = info_get(queue, peer, "cpu_cause");
    const bool pushes_only = info_is(queue, peer, "push_only", "true");
    char way[64] = "";
    path found;
    if (pushes_only || (*link.text && strcmp(link.text, "none") != 0))
        snprintf(way, sizeof way, " link=%.16s way=%s", link.text,
                 info_is(queue, peer, "transport", "shm") ? "host"
                 : pushes_only                            ? "push"
                                                          : "push+pull");
    snprintf(found.text, sizeof found.text, "transport=%.16s%s cpu_free=%.8s%s%s%s",
             info_get(queue, peer, "transport").text, way, info_get(queue, peer, "cpu_free").text,
             *cause.text ? " (" : "", cause.text, *cause.text ? ")" : "");
    return found;
}

/* Runs of peers that have the same path share an entry. */
static void describe_paths(MPIX_GpuQueue queue, int rank, int size, char line[LINE_BYTES])
{
    FILE *text = fmemopen(line, LINE_BYTES, "w");
    if (!text)
        harness_die("mpix-gpu-info: out of memory");
    fprintf(text, "  rank %d on %s: %s waits, %s blocks, %lld MiB of device memory\n", rank,
            info_get(queue, rank, "device").text, info_get(queue, rank, "wait").text,
            info_get(queue, rank, "blocks").text, info_number(queue, rank, "device_memory") >> 20);
    if (*info_get(queue, rank, "provider").text)
        fprintf(text, "    network: provider=%s nic=%s hmem=%s slots=%s zero_copy=%s ordered=%s\n",
                info_get(queue, rank, "provider").text, info_get(queue, rank, "nic").text,
                info_get(queue, rank, "hmem").text, info_get(queue, rank, "slots").text,
                info_get(queue, rank, "zero_copy").text, info_get(queue, rank, "ordered").text);
    for (int first = 0, last; first < size; first = last + 1) {
        const path found = describe_path(queue, first);
        for (last = first;
             last + 1 < size && !strcmp(describe_path(queue, last + 1).text, found.text);)
            last++;
        if (first == last)
            fprintf(text, "    to rank %d", first);
        else
            fprintf(text, "    to ranks %d-%d", first, last);
        fprintf(text, ": %s\n", found.text);
    }
    fclose(text);
}

static int print_paths(int kind, int rank)
{
    int size;
    harness stream;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (harness_open(&stream, kind, MPI_COMM_WORLD, MPI_INFO_NULL) != MPI_SUCCESS) {
        if (rank == 0)
            fprintf(stderr, "mpix-gpu-info: %s\n", MPIX_GpuLast_error());
        return 1;
    }
    char line[LINE_BYTES] = "";
    describe_paths(stream.queue, rank, size, line);
    harness_close(&stream);
    if (rank != 0)
        return MPI_Send(line, LINE_BYTES, MPI_CHAR, 0, 0, MPI_COMM_WORLD) != MPI_SUCCESS;
    printf("\nPaths\n%s", line);
    for (int peer = 1; peer < size; peer++) {
        MPI_Recv(line, LINE_BYTES, MPI_CHAR, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        fputs(line, stdout);
    }
    return 0;
}

/* Null unless the argument is the option, with or without "=VALUE". */
static const char *after_option(const char *argument, const char *option)
{
    const size_t length = strlen(option);
    return !strncmp(argument, option, length) && (!argument[length] || argument[length] == '=')
               ? argument + length
               : NULL;
}

/* `seconds` stays negative without a self-test. */
static bool parse(int argc, char **argv, int *kind, double *seconds)
{
    const char *name = "auto";
    for (int i = 1; i < argc; i++) {
        const char *backend = after_option(argv[i], "--backend"),
                   *load = after_option(argv[i], "--selftest");
        char *end = NULL;
        if (backend)
            name = *backend ? backend + 1 : i + 1 < argc ? argv[++i] : "";
        else if (load)
            *seconds = *load ? strtod(load + 1, &end) : USUAL_SECONDS;
        else
            return false;
        if (end && (*end || !(*seconds > 0 && *seconds <= MOST_SECONDS)))
            return false;
    }
    *kind = harness_kind_named(name);
    return *kind >= 0;
}

static int run(int argc, char **argv, int rank)
{
    const bool helps = argc == 2 && (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h"));
    int kind;
    double seconds = -1;
    if (!parse(argc, argv, &kind, &seconds)) {
        fputs(rank == 0 ? usage : "", helps ? stdout : stderr);
        return helps ? 0 : 2;
    }
    if (rank == 0) {
        print_build();
        print_devices();
        puts("\nSettings");
        mg_settings_print(stdout);
        fflush(stdout);
    }
    return seconds > 0 ? !selftest(kind, seconds) : print_paths(kind, rank);
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    const int result = run(argc, argv, rank);
    MPI_Finalize();
    return result;
}
