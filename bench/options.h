/* The command line of mpix-gpu-bench. */
#ifndef BENCH_OPTIONS_H
#define BENCH_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>

/* In the order in which they run: the baselines first. */
enum mode {
    MODE_MPI,
    MODE_STAGED,
    MODE_COPY,
    MODE_DIRECT,
    MODE_PERSISTENT,
    MODE_READY,
    MODE_EXCHANGE,
    MODE_GRAPH,
    MODES,
};

extern const char *const mode_names[MODES];

enum { MOST_SIZES = 64, MOST_SAMPLES = 1000 };

typedef struct options {
    int kind;
    size_t sizes[MOST_SIZES];
    int size_count;
    bool modes[MODES], modes_given;
    int trips; /* 0 chooses for each row */
    int samples;
    bool gpu_aware;
    const char *csv;
} options;

enum parse_result { PARSE_RUN = -1, PARSE_HELPED = 0, PARSE_FAILED = 2 };

/* Only the rank that `speaks` prints. */
enum parse_result options_parse(int argc, char **argv, bool speaks, options *chosen);

#endif
