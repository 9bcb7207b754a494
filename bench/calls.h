/* A row of the benchmark that times a call beside other ways to do the same work. */
#ifndef BENCH_CALLS_H
#define BENCH_CALLS_H

#include "harness/harness.h"
#include "table.h"

typedef struct call_row {
    harness *stream;
    MPI_Comm comm; /* the queue's, which is periodic in three dimensions */
    int rank, ranks;
    enum pattern pattern;
    enum mode mode;
    bool captures;
    int samples;
    size_t size;        /* a case may round it up */
    int steps;          /* of a sample; a case chooses them if they are 0 */
    long long launches; /* set to the library's in one step */
} call_row;

/* Collective. It times steps of one tiny kernel and `call`, and sets the row's launches. */
summary call_time(call_row *row, void (*call)(void *context), void *context);

/* Ends the job if there are wrong results. */
void call_verify(const call_row *row, size_t wrong);

/* These copy between the host's memory and the stream's, and wait for the copy. The first allocates
 * native memory, and the second memory for free(). */
char *call_upload(const call_row *row, const void *values, size_t bytes);
void *call_download(const call_row *row, const char *buffer, size_t bytes);

#endif
