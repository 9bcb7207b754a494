#include "options.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "rig/rig.h"

const char *const mode_names[MODES] = {"mpi",        "staged", "copy",     "direct",
                                       "persistent", "ready",  "exchange", "graph"};

static const char usage[] =
    "Usage: mpiexec -n 2 mpix-gpu-bench pingpong [OPTION]...\n"
    "\n"
    "Times a message and one tiny kernel a hop, between ranks 0 and 1, and checks the data.\n"
    "\n"
    "  --backend NAME  auto (the GPU if there is one), host or cuda\n"
    "  --min SIZE      the smallest size, such as 16, 32K or 1MiB (default 1)\n"
    "  --max SIZE      the largest; sizes rise by a factor of 4 (default 1G)\n"
    "  --sizes LIST    these sizes instead, such as 16,32K,1M\n"
    "  --modes LIST    some of the modes below (default: all that can run)\n"
    "  --trips N       round trips a sample (default: up to 200, fewer if they are slow)\n"
    "  --samples N     samples a row (default 7)\n"
    "  --gpu-aware     the MPI takes device buffers, though it does not say so\n"
    "  --csv FILE      also write the rows there; mpix-gpu-plot draws them\n"
    "  --help\n"
    "\n"
    "Modes:\n"
    "  mpi         baseline: stream sync, MPI_Send and MPI_Recv; on a GPU, if the MPI is "
    "GPU-aware\n"
    "  staged      baseline: the same through pinned host memory\n"
    "  copy        limit: the kernel and one copy within rank 0, with no message\n"
    "  direct      MPIX_GpuSend and MPIX_GpuRecv\n"
    "  persistent  MPIX_GpuStartall and MPIX_GpuWaitall\n"
    "  ready       the same with ready sends\n"
    "  exchange    MPIX_GpuExchange\n"
    "  graph       the same, captured into one graph; on a GPU only\n"
    "\n"
    "The spread is half of the range of the samples. The speed-up is over the faster baseline.\n";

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

static bool add_mode(const char *text, options *chosen)
{
    chosen->modes_given = true;
    for (int mode = 0; mode < MODES; mode++)
        if (!strcmp(text, mode_names[mode]))
            return chosen->modes[mode] = true;
    return false;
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
        return (chosen->kind = rig_kind_named(value)) < 0 ? "auto, host or cuda" : NULL;
    case 'l':
    case 'u':
        return parse_size(value, key == 'l' ? &span->least : &span->most) ? NULL
                                                                          : "a size from 1 to 1G";
    case 's':
        return parse_list(value, add_size, chosen) ? NULL : "at most 64 sizes from 1 to 1G";
    case 'm':
        return parse_list(value, add_mode, chosen) ? NULL : "a list of the modes in --help";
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

enum parse_result options_parse(int argc, char **argv, bool speaks, options *chosen)
{
    static const struct option known[] = {{"backend", required_argument, NULL, 'b'},
                                          {"min", required_argument, NULL, 'l'},
                                          {"max", required_argument, NULL, 'u'},
                                          {"sizes", required_argument, NULL, 's'},
                                          {"modes", required_argument, NULL, 'm'},
                                          {"trips", required_argument, NULL, 't'},
                                          {"samples", required_argument, NULL, 'n'},
                                          {"gpu-aware", no_argument, NULL, 'g'},
                                          {"csv", required_argument, NULL, 'c'},
                                          {"help", no_argument, NULL, 'h'},
                                          {NULL, 0, NULL, 0}};
    range span = {1, LARGEST_SIZE};
    *chosen = (options){.kind = -1, .samples = 7};
    opterr = 0;
    for (int key, index = 0; (key = getopt_long(argc, argv, ":h", known, &index)) != -1;) {
        if (key == 'h') {
            fputs(speaks ? usage : "", stdout);
            return PARSE_HELPED;
        }
        if (key == '?' || key == ':')
            return REFUSE("%s %s", argv[optind - 1], key == ':' ? "needs a value" : "is no option");
        const char *wanted = apply(key, optarg, &span, chosen);
        if (wanted)
            return REFUSE("--%s is \"%s\", but must be %s", known[index].name, optarg, wanted);
    }
    if (optind != argc - 1 || strcmp(argv[optind], "pingpong") != 0)
        return REFUSE("name one benchmark: pingpong");
    if (span.least > span.most)
        return REFUSE("--min is above --max");
    if (chosen->kind < 0)
        chosen->kind = rig_best_kind();
    if (!chosen->size_count) {
        for (size_t size = span.least; size < span.most; size *= 4)
            chosen->sizes[chosen->size_count++] = size;
        chosen->sizes[chosen->size_count++] = span.most;
    }
    return PARSE_RUN;
}
