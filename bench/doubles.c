/* A rank's i-th term is rank + i, so a sum is exact in any order. */
#include "doubles.h"

void doubles_fill(harness *stream, char *terms, size_t bytes)
{
    double *values = (double *)harness_alloc(stream, HARNESS_PINNED, bytes);
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (size_t i = 0; i < bytes / sizeof(double); i++)
        values[i] = rank + (double)i;
    harness_copy(stream, terms, (char *)values, bytes);
    harness_sync(stream);
    harness_free(stream, HARNESS_PINNED, (char *)values);
}

size_t doubles_count_wrong(harness *stream, const char *results, size_t bytes, MPI_Op op)
{
    double *values = (double *)harness_alloc(stream, HARNESS_PINNED, bytes);
    size_t wrong = 0;
    int size;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const double ranks = size;
    harness_copy(stream, (char *)values, results, bytes);
    harness_sync(stream);
    for (size_t i = 0; i < bytes / sizeof(double); i++)
        wrong += values[i] !=
                 (op == MPI_MAX ? ranks - 1 + (double)i : ranks * ((ranks - 1) / 2 + (double)i));
    harness_free(stream, HARNESS_PINNED, (char *)values);
    return wrong;
}
