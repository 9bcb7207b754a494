#include "util/together.h"

#include <limits.h>
#include <stdio.h>

#include "util/pause.h"

static int finish(int started, MPI_Request *request)
{
    int done = 0;
    for (uint32_t polls = 0; started == MPI_SUCCESS && !done; polls++) {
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

int mg_together_duplicate(MPI_Comm comm, MPI_Comm *copy)
{
    MPI_Request request;
    return finish(MPI_Comm_idup(comm, copy, &request), &request);
}

int mg_together_gather(MPI_Comm comm, const void *mine, int bytes, void *all)
{
    MPI_Request request;
    return finish(MPI_Iallgather(mine, bytes, MPI_BYTE, all, bytes, MPI_BYTE, comm, &request),
                  &request);
}

int mg_together_first_error(MPI_Comm comm, int status)
{
    MPI_Request request;
    int rank, first;
    MPI_Comm_rank(comm, &rank);
    const int mine = status == MPI_SUCCESS ? INT_MAX : rank;
    MG_TRY(finish(MPI_Iallreduce(&mine, &first, 1, MPI_INT, MPI_MIN, comm, &request), &request));
    if (first == INT_MAX)
        return MPI_SUCCESS;

    struct {
        int status;
        char message[MG_MESSAGE_BYTES];
    } cause = {status, ""};
    snprintf(cause.message, sizeof cause.message, "%s", mg_message());
    MG_TRY(finish(MPI_Ibcast(&cause, sizeof cause, MPI_BYTE, first, comm, &request), &request));
    if (status != MPI_SUCCESS)
        return status;
    return MG_FAIL(cause.status, "on rank %d: %s", first, cause.message);
}
