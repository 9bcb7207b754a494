/* The command line of mpix-gpu-bench. */
#ifndef BENCH_OPTIONS_H
#define BENCH_OPTIONS_H

#include "cases.h"

enum { MOST_SIZES = 64, MOST_SAMPLES = 1000 };

typedef struct options {
    enum benchmark benchmark;
    int kind;
    size_t sizes[MOST_SIZES];
    int size_count;
    bool modes[MODES], patterns[PATTERNS];
    bool modes_named;
    enum scaling scaling;
    int trips; /* or steps; 0 chooses for each row */
    int samples;
    bool gpu_aware;
    bool across; /* the ping-pong is between the first rank and the last */
    bool graph;  /* each sample of the calls is one graph */
    const char *csv;
} options;

enum parse_result { PARSE_RUN = -1, PARSE_HELPED = 0, PARSE_FAILED = 2 };

extern const char options_usage[];

/* Only the rank that `speaks` prints. */
enum parse_result options_parse(int argc, char **argv, bool speaks, options *chosen);
/* The sizes that were given, or else the case's usual ones. Returns their number. */
int options_sizes(const options *chosen, enum pattern pattern, size_t sides[]);

#endif
