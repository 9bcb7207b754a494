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

bool table_open(table *self, const char *csv_path, const char *backend)
{
    *self = (table){csv_path ? fopen(csv_path, "we") : NULL, csv_path, backend};
    if (csv_path && !self->csv)
        return cannot_write(self);
    if (self->csv)
        fputs("backend,bytes,mode,trips,median_us,min_us,max_us,gb_per_s,speedup\n", self->csv);
    printf("%9s  %-10s %12s %8s %10s %9s\n", "size", "mode", "one way, us", "spread", "GB/s",
           "speed-up");
    fflush(stdout);
    return true;
}

void table_row(table *self, size_t bytes, const char *mode, int trips, summary time,
               double baseline)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB"};
    size_t number = bytes, unit = 0;
    for (; number % 1024 == 0 && unit < 3; unit++)
        number /= 1024;
    const double rate = (double)bytes / time.median / 1e3;
    printf("%5zu %-3s  %-10s %12.2f %7.1f%% %10.3f", number, units[unit], mode, time.median,
           50 * (time.most - time.least) / time.median, rate);
    if (baseline > 0)
        printf(" %8.2fx", baseline / time.median);
    putchar('\n');
    fflush(stdout);
    if (!self->csv)
        return;
    fprintf(self->csv, "%s,%zu,%s,%d,%.3f,%.3f,%.3f,%.6g,", self->backend, bytes, mode, trips,
            time.median, time.least, time.most, rate);
    if (baseline > 0)
        fprintf(self->csv, "%.3f", baseline / time.median);
    fputc('\n', self->csv);
    fflush(self->csv);
}

bool table_close(table *self)
{
    if (!self->csv)
        return true;
    const bool failed = ferror(self->csv);
    return (fclose(self->csv) == 0 && !failed) || cannot_write(self);
}
