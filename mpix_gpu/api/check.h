/* Checking the arguments of the public calls, and raising their errors. */
#ifndef MG_API_CHECK_H
#define MG_API_CHECK_H

#include "backend/trace.h"
#include "core/p2p/request.h"
#include "mpix_gpu.h"
#include "util/thread.h"

/* It frees the handler. */
bool mg_errhandler_is_fatal(MPI_Errhandler handler);
bool mg_errors_are_fatal(MPI_Comm comm);
int mg_raise_on(MPI_Comm comm, const char *call, int status);

/* The end of every public call. `queue` is null if the call has not found one. */
static inline int mg_raise(const mg_queue *queue, const char *call, int status)
{
    if (status == MPI_SUCCESS)
        return MPI_SUCCESS;
    return mg_raise_on(queue ? queue->comm : MPI_COMM_NULL, call, status);
}

static inline int mg_check_pointer(const void *pointer, const char *name)
{
    return pointer ? MPI_SUCCESS : MG_FAIL(MPI_ERR_ARG, "the argument %s is null", name);
}

bool mg_mpi_is_running(void);
int mg_check_queue(MPIX_GpuQueue handle, mg_queue **queue);
int mg_check_rank(const mg_queue *queue, int rank, const char *name);
int mg_check_count(int count, const void *array, const char *name);
int mg_check_message(const mg_queue *queue, const void *buffer, MPI_Count count, MPI_Datatype type,
                     int peer, int tag, enum mg_role role, mg_message_spec *spec);
/* Leaves null for a status, or an array of them, that is to be ignored. */
int mg_check_status(MPI_Status **status, const MPI_Status *ignore);

/* The requests behind an array of handles, with null for the null ones. */
typedef struct mg_request_array {
    mg_queue *queue; /* null if there is no request */
    mg_request **at;
    mg_request *few[MG_MAX_STEPS];
} mg_request_array;

/* mg_request_array_end must follow, whatever the result. */
int mg_check_requests(int count, const MPIX_GpuRequest handles[], bool only_persistent,
                      mg_request_array *array);
void mg_request_array_end(mg_request_array *array);

#endif
