#include "util/bootstrap.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/pause.h"

enum collective { ALLGATHER, ALLTOALL, MINIMUM, BROADCAST };

/* The buffers of one collective. MPI may still write to those of an abandoned one, so they leak. */
typedef struct buffers {
    struct buffers *next;
    _Alignas(16) char bytes[];
} buffers;

static buffers *abandoned;

bool mg_world_is_running(void)
{
    int started = 0, ended = 0;
    MPI_Initialized(&started);
    MPI_Finalized(&ended);
    return started && !ended;
}

static int finish(mg_bootstrap *bootstrap, int started, MPI_Request *request)
{
    int done = 0;
    for (uint32_t polls = 0; started == MPI_SUCCESS && !done; polls++) {
        if (bootstrap->pause)
            MG_TRY(bootstrap->given_up = bootstrap->pause(bootstrap->context, polls));
        else
            mg_pause(polls);
        started = MPI_Test(request, &done, MPI_STATUS_IGNORE);
    }
    if (started == MPI_SUCCESS)
        return MPI_SUCCESS;
    char text[MPI_MAX_ERROR_STRING];
    int length, error_class;
    MPI_Error_class(started, &error_class);
    MPI_Error_string(started, text, &length);
    return MG_FAIL(error_class, "MPI failed during set-up: %s", text);
}

int mg_bootstrap_duplicate(mg_bootstrap *bootstrap, MPI_Comm *copy)
{
    MPI_Request request;
    return finish(bootstrap, MPI_Comm_idup(bootstrap->comm, copy, &request), &request);
}

static int begin(MPI_Comm comm, enum collective kind, int root, char *out, int bytes, char *in,
                 MPI_Request *request)
{
    switch (kind) {
    case ALLGATHER:
        return MPI_Iallgather(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, comm, request);
    case ALLTOALL:
        return MPI_Ialltoall(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, comm, request);
    case MINIMUM:
        return MPI_Iallreduce(out, in, bytes / (int)sizeof(int), MPI_INT, MPI_MIN, comm, request);
    default:
        memcpy(in, out, (size_t)bytes);
        return MPI_Ibcast(in, bytes, MPI_BYTE, root, comm, request);
    }
}

static void release(const mg_bootstrap *bootstrap, buffers *copy)
{
    if (bootstrap->given_up)
        copy->next = __atomic_exchange_n(&abandoned, copy, __ATOMIC_RELAXED);
    else
        free(copy);
}

static int run(mg_bootstrap *bootstrap, enum collective kind, int root, const void *out, int bytes,
               void *in)
{
    int size;
    MG_TRY(bootstrap->given_up);
    MPI_Comm_size(bootstrap->comm, &size);
    const size_t out_bytes = (size_t)bytes * (kind == ALLTOALL ? (size_t)size : 1);
    const size_t in_bytes =
        (size_t)bytes * (kind == ALLTOALL || kind == ALLGATHER ? (size_t)size : 1);
    buffers *copy = malloc(sizeof *copy + out_bytes + in_bytes);
    if (!copy)
        return bootstrap->given_up = MG_NO_MEMORY();
    memcpy(copy->bytes, out, out_bytes);
    MPI_Request request;
    const int status = finish(
        bootstrap,
        begin(bootstrap->comm, kind, root, copy->bytes, bytes, copy->bytes + out_bytes, &request),
        &request);
    if (status == MPI_SUCCESS)
        memcpy(in, copy->bytes + out_bytes, in_bytes);
    release(bootstrap, copy);
    return status;
}

int mg_bootstrap_allgather(mg_bootstrap *bootstrap, const void *mine, int bytes, void *all)
{
    return run(bootstrap, ALLGATHER, 0, mine, bytes, all);
}

int mg_bootstrap_alltoall(mg_bootstrap *bootstrap, const void *out, int bytes, void *in)
{
    return run(bootstrap, ALLTOALL, 0, out, bytes, in);
}

/* Fills in MPI's counts, and behind them its displacements. */
static void lay_out(int size, const uint64_t counts[], int *numbers)
{
    for (int rank = 0, place = 0; rank < size; place += numbers[rank++]) {
        numbers[rank] = (int)counts[rank];
        numbers[size + rank] = place;
    }
}

int mg_bootstrap_alltoallv(mg_bootstrap *bootstrap, const uint64_t out[],
                           const uint64_t out_counts[], uint64_t in[], const uint64_t in_counts[])
{
    int size;
    size_t sent = 0, received = 0;
    MG_TRY(bootstrap->given_up);
    MPI_Comm_size(bootstrap->comm, &size);
    for (int rank = 0; rank < size; rank++) {
        sent += out_counts[rank];
        received += in_counts[rank];
    }
    const size_t numbers = 2 * (size_t)size;
    buffers *copy =
        malloc(sizeof *copy + (sent + received + 1) * sizeof *out + 2 * numbers * sizeof(int));
    if (!copy)
        return bootstrap->given_up = MG_NO_MEMORY();
    uint64_t *words = memcpy(copy->bytes, out, sent * sizeof *out), *inbox = words + sent + 1;
    int *sends = (int *)(inbox + received), *receives = sends + numbers;
    lay_out(size, out_counts, sends);
    lay_out(size, in_counts, receives);
    MPI_Request request;
    const int status =
        finish(bootstrap,
               MPI_Ialltoallv(words, sends, sends + size, MPI_UINT64_T, inbox, receives,
                              receives + size, MPI_UINT64_T, bootstrap->comm, &request),
               &request);
    if (status == MPI_SUCCESS)
        memcpy(in, inbox, received * sizeof *in);
    release(bootstrap, copy);
    return status;
}

int mg_bootstrap_min_each(mg_bootstrap *bootstrap, int count, int values[])
{
    return run(bootstrap, MINIMUM, 0, values, count * (int)sizeof *values, values);
}

typedef struct error_report {
    int status;
    char message[MG_MESSAGE_BYTES];
} error_report;

static int broadcast_first(mg_bootstrap *bootstrap, const error_report *own)
{
    int rank;
    MPI_Comm_rank(bootstrap->comm, &rank);
    int first = own->status == MPI_SUCCESS ? INT_MAX : rank;
    MG_TRY(mg_bootstrap_min(bootstrap, &first));
    if (first == INT_MAX)
        return MPI_SUCCESS;
    error_report theirs = {0};
    MG_TRY(run(bootstrap, BROADCAST, first, own, sizeof *own, &theirs));
    return MG_FAIL(theirs.status, "on rank %d: %s", first, theirs.message);
}

int mg_bootstrap_first_error(mg_bootstrap *bootstrap, int status)
{
    error_report own = {status, ""};
    snprintf(own.message, sizeof own.message, "%s", mg_message());
    const int first = broadcast_first(bootstrap, &own);
    return status != MPI_SUCCESS ? MG_FAIL(status, "%s", own.message) : first;
}
