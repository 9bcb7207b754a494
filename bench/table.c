/* Prints a benchmark's rows, and writes them as CSV. */
#include "table.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static int compare(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

summary summarise(double *samples, int count)
{
    qsort(samples, (size_t)count, sizeof *samples, compare);
    return (summary){(samples[(count - 1) / 2] + samples[count / 2]) / 2, samples[0],
                     samples[count - 1]};
}

static bool cannot_write(const table *self)
{
    fprintf(stderr, "mpix-gpu-bench: cannot write %s: %s\n", self->csv_path, strerror(errno));
    return false;
}

bool table_open(table *self, const char *csv_path, enum benchmark benchmark, const char *backend)
{
    *self = (table){csv_path ? fopen(csv_path, "we") : NULL, csv_path, backend};
    if (csv_path && !self->csv)
        return cannot_write(self);
    static const char *const headings[BENCHMARKS] = {
        "backend,bytes,mode,trips,median_us,min_us,max_us,gb_per_s,speedup\n",
        "backend,case,scaling,ranks,side,mode,steps,median_us,min_us,max_us,speedup\n",
        "backend,collective,ranks,send_bytes,mode,steps,median_us,min_us,max_us,speedup\n",
        "case,bytes,mode,steps,median_us,min_us,max_us,gb_per_s\n",
        "backend,case,ranks,message_bytes,mode,steps,median_us,min_us,max_us,speedup\n",
        "backend,case,ranks,pending_bytes,mode,steps,median_us,min_us,max_us,speedup\n",
        "backend,case,ranks,size,launches,mode,steps,median_us,min_us,max_us,speedup\n"};
    if (self->csv)
        fputs(headings[benchmark], self->csv);
    if (benchmark == BENCH_HOST)
        printf("%-9s %9s  %-10s %12s %8s %10s\n", "case", "size", "mode", "each, us", "spread",
               "GB/s");
    else if (benchmark == BENCH_COLLECTIVES || benchmark == BENCH_MESSAGES ||
             benchmark == BENCH_PENDING)
        printf("%-9s %5s %9s  %-10s %12s %8s %9s\n", "case", "ranks", "size", "mode", "a step, us",
               "spread", "speed-up");
    else if (benchmark == BENCH_CALLS)
        printf("%-10s %5s %9s %8s  %-11s %11s %8s %9s\n", "case", "ranks", "size", "launches",
               "mode", "a step, us", "spread", "speed-up");
    else if (benchmark == BENCH_HALO)
        printf("%-7s %5s %6s  %-10s %12s %8s %9s\n", "case", "ranks", "side", "mode", "a step, us",
               "spread", "speed-up");
    else
        printf("%9s  %-10s %12s %8s %10s %9s\n", "size", "mode", "one way, us", "spread", "GB/s",
               "speed-up");
    fflush(stdout);
    return true;
}

static void put_times(table *self, const char *mode, int repeats, summary time)
{
    printf("  %-11s %11.2f %7.1f%%", mode, time.median,
           50 * (time.most - time.least) / time.median);
    if (self->csv)
        fprintf(self->csv, "%s,%d,%.3f,%.3f,%.3f,", mode, repeats, time.median, time.least,
                time.most);
}

static void end_row(table *self, summary time, double baseline)
{
    if (baseline > 0)
        printf(" %8.2fx", baseline / time.median);
    putchar('\n');
    fflush(stdout);
    if (!self->csv)
        return;
    if (baseline > 0)
        fprintf(self->csv, "%.3f", baseline / time.median);
    fputc('\n', self->csv);
    fflush(self->csv);
}

static void put_size(size_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB"};
    size_t unit = 0;
    for (; bytes % 1024 == 0 && unit < 3; unit++)
        bytes /= 1024;
    printf("%5zu %-3s", bytes, units[unit]);
}

void table_collective_row(table *self, const char *call, int ranks, size_t bytes, const char *mode,
                          int steps, summary time, double baseline)
{
    printf("%-9s %5d ", call, ranks);
    put_size(bytes);
    if (self->csv)
        fprintf(self->csv, "%s,%s,%d,%zu,", self->backend, call, ranks, bytes);
    put_times(self, mode, steps, time);
    end_row(self, time, baseline);
}

void table_pingpong_row(table *self, size_t bytes, const char *mode, int trips, summary time,
                        double baseline)
{
    const double rate = (double)bytes / time.median / 1e3;
    put_size(bytes);
    if (self->csv)
        fprintf(self->csv, "%s,%zu,", self->backend, bytes);
    put_times(self, mode, trips, time);
    printf(" %10.3f", rate);
    if (self->csv)
        fprintf(self->csv, "%.6g,", rate);
    end_row(self, time, baseline);
}

void table_host_row(table *self, const char *pattern, size_t bytes, int steps, summary time)
{
    const double rate = (double)bytes / time.median / 1e3;
    printf("%-9s ", pattern);
    put_size(bytes);
    if (self->csv)
        fprintf(self->csv, "%s,%zu,", pattern, bytes);
    put_times(self, "mpi", steps, time);
    printf(" %10.3f", rate);
    if (self->csv)
        fprintf(self->csv, "%.6g", rate);
    end_row(self, time, 0);
}

void table_halo_row(table *self, halo_label label, const char *mode, int steps, summary time,
                    double baseline)
{
    printf("%-7s %5d %6d", label.pattern, label.ranks, label.side);
    if (self->csv)
        fprintf(self->csv, "%s,%s,%s,%d,%d,", self->backend, label.pattern, label.scaling,
                label.ranks, label.side);
    put_times(self, mode, steps, time);
    end_row(self, time, baseline);
}

void table_call_row(table *self, call_label label, const char *mode, int steps, summary time,
                    double baseline)
{
    printf("%-10s %5d %9zu %8lld", label.pattern, label.ranks, label.size, label.launches);
    if (self->csv)
        fprintf(self->csv, "%s,%s,%d,%zu,%lld,", self->backend, label.pattern, label.ranks,
                label.size, label.launches);
    put_times(self, mode, steps, time);
    end_row(self, time, baseline);
}

bool table_close(table *self)
{
    if (!self->csv)
        return true;
    const bool failed = ferror(self->csv);
    return (fclose(self->csv) == 0 && !failed) || cannot_write(self);
}
