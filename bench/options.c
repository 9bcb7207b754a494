#include "options.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "rig/rig.h"

const char *const mode_names[MODES] = {"mpi",        "staged", "copy",     "none", "direct",
                                       "persistent", "ready",  "exchange", "halo", "graph"};
const char *const pattern_names[PATTERNS] = {"jacobi", "box", "gather", "face"};
const char *const scaling_names[SCALINGS] = {"none", "weak", "strong"};

static const char usage[] =
    "Usage: mpiexec -n 2 mpix-gpu-bench pingpong [OPTION]...\n"
    "       mpiexec -n N mpix-gpu-bench halo [OPTION]...\n"
    "\n"
    "  --backend NAME  auto (the GPU if there is one), host, gpu, cuda or hip\n"
    "  --modes LIST    some of the modes below (default: all that can run)\n"
    "  --samples N     samples a row (default 7)\n"
    "  --gpu-aware     the MPI takes device buffers, though it does not say so\n"
    "  --csv FILE      also write the rows there; mpix-gpu-plot draws them\n"
    "  --help\n"
    "\n"
    "Both check the data. The spread is half of the range of the samples. The speed-up is\n"
    "over the faster baseline. On a GPU, the mode mpi needs a GPU-aware MPI.\n"
    "\n"
    "pingpong times a message and one tiny kernel a hop, between ranks 0 and 1.\n"
    "  --min SIZE      the smallest size, such as 16, 32K or 1MiB (default 1)\n"
    "  --max SIZE      the largest; sizes rise by a factor of 4 (default 1G)\n"
    "  --sizes LIST    these sizes instead, such as 16,32K,1M\n"
    "  --trips N       round trips a sample (default: up to 200, fewer if they are slow)\n"
    "Modes:\n"
    "  mpi         baseline: stream sync, MPI_Send and MPI_Recv\n"
    "  staged      baseline: the same through pinned host memory\n"
    "  copy        limit: the kernel and one copy within rank 0, with no message\n"
    "  direct      MPIX_GpuSend and MPIX_GpuRecv\n"
    "  persistent  MPIX_GpuStartall and MPIX_GpuWaitall\n"
    "  ready       the same with ready sends\n"
    "  exchange    MPIX_GpuExchange\n"
    "  graph       the same, captured into one graph; on a GPU only\n"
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
    "Modes:\n"
    "  mpi         baseline: a pack kernel, stream sync, Irecv and Isend, an unpack kernel\n"
    "  staged      baseline: the same through pinned host memory\n"
    "  copy        limit: the baseline's two kernels, with no message and no sync\n"
    "  none        limit: the stencil with no exchange\n"
    "  direct      an MPIX_GpuSendrecv of subarray types for each neighbour\n"
    "  exchange    one MPIX_GpuExchange of subarray types\n"
    "  halo        MPIX_GpuHalo_gather\n"
    "  graph       the same, captured into one graph; on a GPU only\n";

enum { LONGEST_SIDE_2D = 16384, LONGEST_SIDE_3D = 1024 };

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
        return (chosen->kind = rig_kind_named(value)) < 0 ? "auto, host, gpu, cuda or hip" : NULL;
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

static bool has_mode(bool halo, enum mode mode)
{
    return halo ? mode != MODE_PERSISTENT && mode != MODE_READY
                : mode != MODE_NONE && mode != MODE_HALO;
}

static bool is_any(const bool flags[], int count)
{
    return memchr(flags, true, (size_t)count) != NULL;
}

int options_sides(const options *chosen, enum pattern pattern, size_t sides[])
{
    static const size_t usual[2][2][3] = {{{16, 32}, {64, 256}},
                                          {{64, 128, 256}, {256, 1024, 4096}}};
    const bool gpu = chosen->kind != MPIX_GPU_STREAM_HOST;
    const int count = chosen->size_count ? chosen->size_count : 2 + gpu;
    memcpy(sides, chosen->size_count ? chosen->sizes : usual[gpu][pattern == PATTERN_JACOBI],
           (size_t)count * sizeof *sides);
    return count;
}

static enum parse_result complete_halo(bool speaks, options *chosen)
{
    const bool given = is_any(chosen->patterns, PATTERNS);
    for (enum pattern pattern = 0; pattern < PATTERNS; pattern++) {
        const size_t longest = pattern == PATTERN_JACOBI ? LONGEST_SIDE_2D : LONGEST_SIDE_3D;
        chosen->patterns[pattern] |= !given;
        for (int i = 0; chosen->patterns[pattern] && i < chosen->size_count; i++)
            if (chosen->sizes[i] > longest)
                return REFUSE("--sizes has %zu, but the case %s takes sides up to %zu",
                              chosen->sizes[i], pattern_names[pattern], longest);
    }
    return PARSE_RUN;
}

/* Fills in what was not given. */
static enum parse_result complete(bool speaks, range span, options *chosen)
{
    const bool given = is_any(chosen->modes, MODES);
    for (enum mode mode = 0; mode < MODES; mode++) {
        if (chosen->modes[mode] && !has_mode(chosen->halo, mode))
            return REFUSE("the mode %s belongs to the other benchmark", mode_names[mode]);
        chosen->modes[mode] |= !given && has_mode(chosen->halo, mode);
    }
    if (span.least > span.most)
        return REFUSE("--min is above --max");
    if (chosen->kind < 0)
        chosen->kind = rig_best_kind();
    if (chosen->halo)
        return complete_halo(speaks, chosen);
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
        {"help", no_argument, NULL, 'h'},          {NULL, 0, NULL, 0}};
    range span = {1, LARGEST_SIZE};
    *chosen = (options){.kind = -1, .samples = 7};
    const char *only[2] = {NULL, NULL}; /* an option of the ping-pong's, and one of the halo's */
    opterr = 0;
    for (int key, index = 0; (key = getopt_long(argc, argv, ":h", known, &index)) != -1;) {
        if (key == 'h') {
            fputs(speaks ? usage : "", stdout);
            return PARSE_HELPED;
        }
        if (key == '?' || key == ':')
            return REFUSE("%s %s", argv[optind - 1], key == ':' ? "needs a value" : "is no option");
        if (strchr("lutepw", key))
            only[strchr("epw", key) != NULL] = known[index].name;
        const char *wanted = apply(key, optarg, &span, chosen);
        if (wanted)
            return REFUSE("--%s is \"%s\", but must be %s", known[index].name, optarg, wanted);
    }
    chosen->halo = optind < argc && !strcmp(argv[optind], "halo");
    if (optind != argc - 1 || (!chosen->halo && strcmp(argv[optind], "pingpong") != 0))
        return REFUSE("name one benchmark: pingpong or halo");
    if (only[!chosen->halo])
        return REFUSE("--%s belongs to the other benchmark", only[!chosen->halo]);
    return complete(speaks, span, chosen);
}
