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

static bool is_any(const bool flags[], int count)
{
    return memchr(flags, true, (size_t)count) != NULL;
}

int options_sizes(const options *chosen, enum pattern pattern, size_t sizes[])
{
    options copy = *chosen;
    if (!copy.size_count)
        parse_list(pattern_usual_sizes(pattern, chosen->kind != MPIX_GPU_STREAM_HOST), add_size,
                   &copy);
    memcpy(sizes, copy.sizes, (size_t)copy.size_count * sizeof *sizes);
    return copy.size_count;
}

static enum parse_result complete_cases(bool speaks, options *chosen)
{
    const bool given = is_any(chosen->patterns, PATTERNS);
    for (enum pattern pattern = 0; pattern < PATTERNS; pattern++) {
        const size_t largest = pattern_largest_size(pattern);
        const bool belongs = pattern_benchmark(pattern) == chosen->benchmark;
        if (chosen->patterns[pattern] && !belongs)
            return REFUSE("the case %s belongs to another benchmark", pattern_names[pattern]);
        chosen->patterns[pattern] |=
            !given && belongs && pattern != PATTERN_MAXIMUM && !pattern_is_scalar(pattern);
        for (int i = 0; chosen->patterns[pattern] && i < chosen->size_count; i++)
            if (chosen->sizes[i] > largest)
                return REFUSE("--sizes has %zu, but the case %s takes %s up to %zu",
                              chosen->sizes[i], pattern_names[pattern],
                              pattern_takes_sides(pattern) ? "sides" : "sizes", largest);
    }
    return PARSE_RUN;
}

/* Fills in what was not given. */
static enum parse_result complete(bool speaks, range span, options *chosen)
{
    chosen->modes_named = is_any(chosen->modes, MODES);
    for (enum mode mode = 0; mode < MODES; mode++) {
        if (chosen->modes[mode] && !benchmark_has_mode(chosen->benchmark, mode))
            return REFUSE("the mode %s belongs to another benchmark", mode_names[mode]);
        chosen->modes[mode] |= !chosen->modes_named && benchmark_has_mode(chosen->benchmark, mode);
    }
    if (span.least > span.most)
        return REFUSE("--min is above --max");
    if (chosen->benchmark == BENCH_HOST)
        chosen->kind = MPIX_GPU_STREAM_HOST;
    if (chosen->kind < 0)
        chosen->kind = harness_best_kind();
    if (chosen->graph && chosen->kind == MPIX_GPU_STREAM_HOST)
        return REFUSE("--graph needs a GPU");
    const char *const usual =
        benchmark_usual_sizes(chosen->benchmark, chosen->kind != MPIX_GPU_STREAM_HOST);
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
            fputs(speaks ? options_usage : "", stdout);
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
