/* What the public calls have in common: their start and end, the checks of their arguments, and the
 * raising of their errors. */
#pragma once

#include <stdlib.h>

#include "backend/trace.h"
#include "core/queue/completion.h"
#include "core/queue/setup.h"
#include "mpix_gpu.h"
#include "util/thread.h"

/* It frees the handler. */
bool mg_errhandler_is_fatal(MPI_Errhandler handler);
bool mg_errors_are_fatal(MPI_Comm comm);
int mg_raise_on(MPI_Comm comm, const char *call, int status);

/* The end of every public call. `queue` is null if the call has not found one. */
static inline int mg_raise(const mg_queue *queue, const char *call, int status)
{
    return status == MPI_SUCCESS
               ? MPI_SUCCESS
               : mg_raise_on(queue ? queue->context.comm : MPI_COMM_NULL, call, status);
}

/* The start of every call that gives the queue work. It returns the error of a failed queue,
 * because a program may never wait with this library's calls. */
int mg_begin_call(mg_queue *queue);
/* The same, but it leaves the deferred starts for the call's own launch to take. */
int mg_begin_p2p_call(mg_queue *queue);
/* The end of a call that has enqueued new work. It returns MPI_ERR_TRUNCATE if a receive was
 * truncated before the call began, and no call has said so yet. A wait for started requests has no
 * such end: a program that ends its step with those and then waits for the queue hears of it there.
 */
int mg_end_call(mg_queue *queue);

/* Marks a range for profilers, from here to the end of the enclosing block. */
#define MG_TRACE(name)                                                                             \
    __attribute__((cleanup(mg_trace_end), unused)) const bool mg_traced = mg_trace_begin(name)

static inline bool mg_trace_begin(const char *name)
{
    const bool traces = atomic_load_explicit(&mg_tracing, memory_order_acquire);
    if (traces)
        mg_trace_push(name);
    return traces;
}

static inline void mg_trace_end(const bool *began)
{
    if (*began)
        mg_trace_pop();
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
static inline int mg_check_status(MPI_Status **status, const MPI_Status *ignore)
{
    if (*status != ignore)
        return mg_check_pointer(*status, "status");
    *status = NULL;
    return MPI_SUCCESS;
}

/* The requests behind an array of handles, with null for the null ones. */
typedef struct mg_request_array {
    mg_queue *queue; /* null if there is no request */
    mg_request **at;
    mg_request *few[MG_MAX_STEPS];
} mg_request_array;

/* mg_request_array_end must follow, whatever the result. */
int mg_check_requests(int count, const MPIX_GpuRequest handles[], bool only_persistent,
                      mg_request_array *array);

static inline void mg_request_array_end(mg_request_array *array)
{
    if (array->at != array->few)
        free(array->at);
}
