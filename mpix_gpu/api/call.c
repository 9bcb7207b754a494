/* Checks handles and arguments, and passes errors to MPI's error handlers. */
#include "api/call.h"

#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "api/join.h"
#include "util/handle.h"
#include "util/log.h"

const char *MPIX_GpuLast_error(void)
{
    return mg_message();
}

bool mg_mpi_is_running(void)
{
    return mg_world_is_running() || mg_join_is_running();
}

bool mg_errhandler_is_fatal(MPI_Errhandler handler)
{
    bool fatal = handler == MPI_ERRORS_ARE_FATAL;
#if MPI_VERSION >= 4 && defined(MPI_ERRORS_ABORT)
    fatal |= handler == MPI_ERRORS_ABORT;
#endif
    MPI_Errhandler_free(&handler);
    return fatal;
}

bool mg_errors_are_fatal(MPI_Comm comm)
{
    MPI_Errhandler handler;
    MPI_Comm_get_errhandler(comm, &handler);
    return mg_errhandler_is_fatal(handler);
}

int mg_raise_on(MPI_Comm comm, const char *call, int status)
{
    if (status == MPI_SUCCESS)
        return MPI_SUCCESS;
    mg_message_set("%s: %s", call, mg_message());
    if (!(comm == MPI_COMM_NULL ? mg_world_is_running() : mg_mpi_is_running()))
        return status;
    /* MPI 3 gives such errors to the one, and MPI 4 to the other. */
    if (comm == MPI_COMM_NULL)
        comm = mg_errors_are_fatal(MPI_COMM_WORLD) ? MPI_COMM_SELF : MPI_COMM_WORLD;
    if (mg_errors_are_fatal(comm))
        mg_log_fatal(mg_message());
    MPI_Comm_call_errhandler(comm, status);
    return status;
}

int mg_begin_p2p_call(mg_queue *queue)
{
    static _Thread_local pid_t thread;
    mg_context *context = &queue->context;
    thread = thread ? thread : (pid_t)syscall(SYS_gettid);
    atomic_store_explicit(&context->counts.thread, thread, memory_order_relaxed);
    context->device->calls++;
    queue->truncations_before_call =
        __atomic_load_n(&context->report->truncations, __ATOMIC_ACQUIRE);
    if (context->health.state || __atomic_load_n(&context->report->fault, __ATOMIC_ACQUIRE))
        MG_TRY(mg_health_report(context));
    if (context->device->ops->check_order)
        MG_TRY(context->device->ops->check_order(context->device));
    return LIST_EMPTY(&context->mem.captures.holds) && !queue->p2p.sweep_due
               ? MPI_SUCCESS
               : mg_queue_sweep_captures(queue);
}

int mg_begin_call(mg_queue *queue)
{
    MG_TRY(mg_begin_p2p_call(queue));
    return mg_starts_launch(&queue->p2p.starts);
}

/* A truncation that comes during the call is left for the next, so that a receive never returns its
 * own on some runs only. */
int mg_end_call(mg_queue *queue)
{
    _Atomic uint64_t *reported = &queue->context.health.truncations_reported;
    if (queue->truncations_before_call <= *reported)
        return MPI_SUCCESS;
    const int status =
        mg_health_truncation(&queue->context, *reported, queue->truncations_before_call);
    *reported = queue->truncations_before_call;
    return MG_FAIL(status, "this call is enqueued, but an earlier receive has failed: %s",
                   mg_message());
}

int mg_check_queue(MPIX_GpuQueue handle, mg_queue **queue)
{
    *queue = mg_handle_find(MG_HANDLE_QUEUE, handle);
    if (*queue)
        return MPI_SUCCESS;
    return MG_FAIL(MPI_ERR_COMM, handle ? "the queue has been freed, or the handle is not a queue's"
                                        : "the queue is MPIX_GPU_QUEUE_NULL");
}

int mg_check_rank(const mg_queue *queue, int rank, const char *name)
{
    if (rank >= 0 && rank < queue->context.peers.config.size)
        return MPI_SUCCESS;
    return MG_FAIL(MPI_ERR_RANK, "the %s is rank %d, but the queue has ranks 0 to %d", name, rank,
                   queue->context.peers.config.size - 1);
}

int mg_check_count(int count, const void *array, const char *name)
{
    if (count < 0)
        return MG_FAIL(MPI_ERR_COUNT, "the count is %d, but must not be negative", count);
    return count ? mg_check_pointer(array, name) : MPI_SUCCESS;
}

int mg_check_message(const mg_queue *queue, const void *buffer, MPI_Count count, MPI_Datatype type,
                     int peer, int tag, enum mg_role role, mg_message_spec *spec)
{
    const bool receives = role == MG_RECV;
    *spec = (mg_message_spec){.role = role, .peer = peer, .tag = tag};
    int status = MPI_SUCCESS;
    if (peer != MPI_PROC_NULL && !(receives && peer == MPI_ANY_SOURCE))
        status = mg_check_rank(queue, peer, receives ? "source" : "destination");
    if (status == MPI_SUCCESS && (tag < 0 || tag > queue->tag_limit) &&
        !(receives && tag == MPI_ANY_TAG))
        status = MG_FAIL(MPI_ERR_TAG, "the tag must be from 0 to %d%s", queue->tag_limit,
                         receives ? ", or MPI_ANY_TAG" : "");
    /* A boundary rank often has no buffer for the neighbour that it does not have. */
    MG_THEN(status, mg_datatype_span(buffer, peer == MPI_PROC_NULL && count > 0 ? 0 : count, type,
                                     &spec->span));
    if (status == MPI_SUCCESS)
        return MPI_SUCCESS;
    return MG_FAIL(status, "%s (%s %d, tag %d)", mg_message(), receives ? "source" : "destination",
                   peer, tag);
}

static int check_request(mg_request_array *array, int index, MPIX_GpuRequest handle,
                         bool only_persistent)
{
    mg_request *request = array->at[index] = mg_handle_find(MG_HANDLE_REQUEST, handle);
    if (!handle)
        return MPI_SUCCESS;
    if (!request)
        return MG_FAIL(MPI_ERR_REQUEST,
                       "request %d has been freed, or the handle is not a request's", index);
    if (!array->queue) {
        array->queue = mg_queue_of(request->p2p->context);
        array->queue->p2p.visits++;
    }
    if (request->p2p != &array->queue->p2p)
        return MG_FAIL(MPI_ERR_REQUEST, "request %d belongs to another queue than those before it",
                       index);
    if (request->visit == array->queue->p2p.visits)
        return MG_FAIL(MPI_ERR_REQUEST, "request %d is in the array twice", index);
    request->visit = array->queue->p2p.visits;
    if (only_persistent && !request->persistent)
        return MG_FAIL(MPI_ERR_REQUEST, "request %d is not a persistent request", index);
    return MPI_SUCCESS;
}

int mg_check_requests(int count, const MPIX_GpuRequest handles[], bool only_persistent,
                      mg_request_array *array)
{
    array->queue = NULL;
    array->at = array->few;
    MG_TRY(mg_check_count(count, handles, "requests"));
    if (count > MG_MAX_STEPS)
        array->at = malloc((size_t)count * sizeof(mg_request *));
    if (!array->at)
        return MG_NO_MEMORY();
    for (int i = 0; i < count; i++)
        MG_TRY(check_request(array, i, handles[i], only_persistent));
    return MPI_SUCCESS;
}
