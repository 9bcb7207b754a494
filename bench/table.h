/* The rows of a benchmark, on the screen and as CSV. Rank 0 only. */
#ifndef BENCH_TABLE_H
#define BENCH_TABLE_H

#include <stdbool.h>
#include <stdio.h>

#include "options.h"

typedef struct summary {
    double median, least, most; /* microseconds */
} summary;

typedef struct table {
    FILE *csv;
    const char *csv_path, *backend;
} table;

/* Sorts the samples. */
summary summarise(double *samples, int count);

/* These return false, after saying why, if the CSV file cannot be written. */
bool table_open(table *self, const char *csv_path, enum benchmark benchmark, const char *backend);
bool table_close(table *self);

typedef struct halo_label {
    const char *pattern, *scaling;
    int ranks, side;
} halo_label;

typedef struct call_label {
    const char *pattern;
    int ranks;
    size_t size;
    long long launches;
} call_label;

/* `baseline` is 0 if there is none. */
void table_pingpong_row(table *self, size_t bytes, const char *mode, int trips, summary time,
                        double baseline);
void table_halo_row(table *self, halo_label label, const char *mode, int steps, summary time,
                    double baseline);
void table_collective_row(table *self, const char *call, int ranks, size_t bytes, const char *mode,
                          int steps, summary time, double baseline);
void table_call_row(table *self, call_label label, const char *mode, int steps, summary time,
                    double baseline);
void table_host_row(table *self, const char *pattern, size_t bytes, int steps, summary time);

#endif
