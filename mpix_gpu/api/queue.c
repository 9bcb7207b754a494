/* The public calls on queues and their memory. */
#include <string.h>

#include "api/call.h"
#include "api/join.h"
#include "backend/trace.h"
#include "util/handle.h"

static int check_comm(MPI_Comm comm)
{
    int inter = 0;
    if (!mg_mpi_is_running())
        return MG_FAIL(MPI_ERR_OTHER, "MPI is not initialised");
    if (mg_is_forked_child())
        return MG_FAIL(MPI_ERR_UNSUPPORTED_OPERATION,
                       "a forked child cannot make a queue, since it lacks the library's threads");
    if (comm == MPI_COMM_NULL)
        return MG_FAIL(MPI_ERR_COMM, "the communicator is MPI_COMM_NULL");
    if (MPI_Comm_test_inter(comm, &inter) != MPI_SUCCESS || inter)
        return MG_FAIL(MPI_ERR_COMM, "the communicator must be an intracommunicator");
    return MPI_SUCCESS;
}

int MPIX_GpuQueue_create(MPI_Comm comm, int kind, void *stream, MPI_Info info, MPIX_GpuQueue *queue)
{
    mg_trace_init();
    MG_TRACE(__func__);
    mg_queue *self = NULL;
    int status = check_comm(comm);
    MG_THEN(status,
            mg_queue_create(comm, kind, stream, info, mg_check_pointer(queue, "queue"), &self));
    if (status == MPI_SUCCESS && queue) {
        *queue = self->handle;
        self->unreported.is_fatal = mg_errors_are_fatal(comm);
        mg_join_at_end(mg_queues_end);
    }
    return mg_raise_on(comm, __func__, status);
}

int MPIX_GpuQueue_free(MPIX_GpuQueue *queue)
{
    MG_TRACE(__func__);
    mg_queue *self = NULL;
    int status = mg_check_pointer(queue, "queue");
    MG_THEN(status, mg_check_queue(*queue, &self));
    if (status != MPI_SUCCESS)
        return mg_raise(self, __func__, status);
    if (mg_is_forked_child()) {
        *queue = MPIX_GPU_QUEUE_NULL;
        return MPI_SUCCESS;
    }

    const bool reported = self->context.health.reported;
    status = mg_queue_wait(self);
    if (status == MPI_ERR_UNSUPPORTED_OPERATION)
        return mg_raise(self, __func__, status);
    status = reported ? MPI_SUCCESS : mg_raise(self, __func__, status);
    mg_queue_destroy(self);
    *queue = MPIX_GPU_QUEUE_NULL;
    return status;
}

int MPIX_GpuQueue_set_stream(MPIX_GpuQueue queue, void *stream)
{
    mg_queue *self;
    int status = mg_check_queue(queue, &self);
    MG_THEN(status, self->context.device->ops->set_stream(self->context.device, stream));
    return mg_raise(self, __func__, status);
}

int MPIX_GpuQueue_await_stream(MPIX_GpuQueue queue, void *stream)
{
    mg_queue *self;
    int status = mg_check_queue(queue, &self);
    MG_THEN(status, self->context.device->ops->await_stream(self->context.device, stream));
    return mg_raise(self, __func__, status);
}

int MPIX_GpuQueue_wait(MPIX_GpuQueue queue)
{
    MG_TRACE(__func__);
    mg_queue *self;
    int status = mg_check_queue(queue, &self);
    MG_THEN(status, mg_queue_wait(self));
    return mg_raise(self, __func__, status);
}

static int ask(const char *call, MPIX_GpuQueue queue, int (*question)(mg_queue *, bool *),
               int *flag)
{
    mg_queue *self;
    bool yes = false;
    int status = mg_check_queue(queue, &self);
    MG_THEN(status, mg_check_pointer(flag, "flag"));
    if (status == MPI_SUCCESS) {
        status = question(self, &yes);
        *flag = yes;
    }
    return mg_raise(self, call, status);
}

int MPIX_GpuQueue_test(MPIX_GpuQueue queue, int *flag)
{
    return ask(__func__, queue, mg_queue_test, flag);
}

int MPIX_GpuQueue_abort(MPIX_GpuQueue queue, const char *reason)
{
    mg_queue *self;
    const int status = mg_check_queue(queue, &self);
    if (status == MPI_SUCCESS && !mg_is_forked_child()) {
        char cause[MG_MESSAGE_BYTES];
        snprintf(cause, sizeof cause, "the program has aborted it%s%s", reason ? ": " : "",
                 reason ? reason : "");
        mg_health_abandon(&self->context, cause);
    }
    return mg_raise(self, __func__, status);
}

int MPIX_GpuQueue_call_errhandler(MPIX_GpuQueue queue, int error_class, const char *call,
                                  const char *cause)
{
    if (error_class != MPI_SUCCESS)
        mg_message_set("%s", cause ? cause : "");
    return mg_raise(mg_handle_find(MG_HANDLE_QUEUE, queue), call ? call : __func__, error_class);
}

int MPIX_GpuQueue_mark(MPIX_GpuQueue queue)
{
    mg_queue *self;
    int status = mg_check_queue(queue, &self);
    MG_THEN(status, mg_queue_mark(self));
    return mg_raise(self, __func__, status);
}

static int is_capturing(mg_queue *queue, bool *yes)
{
    *yes = queue->context.device->ops->is_capturing(queue->context.device);
    return MPI_SUCCESS;
}

int MPIX_GpuQueue_is_capturing(MPIX_GpuQueue queue, int *flag)
{
    return ask(__func__, queue, is_capturing, flag);
}

int MPIX_GpuQueue_test_mark(MPIX_GpuQueue queue, int *flag)
{
    return ask(__func__, queue, mg_queue_test_mark, flag);
}

int MPIX_GpuQueue_get_rank(MPIX_GpuQueue queue, int *rank)
{
    mg_queue *self;
    int status = mg_check_queue(queue, &self);
    MG_THEN(status, mg_check_pointer(rank, "rank"));
    if (status == MPI_SUCCESS)
        *rank = self->context.peers.config.rank;
    return mg_raise(self, __func__, status);
}

int MPIX_GpuQueue_query(MPIX_GpuQueue queue, int *size, int *indegree, int *outdegree)
{
    mg_queue *self;
    int status = mg_check_queue(queue, &self);
    MG_THEN(status, mg_check_pointer(size, "size"));
    MG_THEN(status, mg_check_pointer(indegree, "indegree"));
    MG_THEN(status, mg_check_pointer(outdegree, "outdegree"));
    MG_THEN(status, mg_topology_read(self->context.comm, &self->colls.topology));
    if (status == MPI_SUCCESS) {
        *size = self->context.peers.config.size;
        *indegree = self->colls.topology.indegree;
        *outdegree = self->colls.topology.outdegree;
    }
    return mg_raise(self, __func__, status);
}

int MPIX_GpuQueue_call(MPIX_GpuQueue queue, void (*fn)(void *), void *arg)
{
    mg_queue *self;
    int status = mg_check_queue(queue, &self);
    MG_THEN(status, fn ? mg_begin_call(self) : mg_check_pointer(NULL, "fn"));
    MG_THEN(status, self->context.device->ops->call(self->context.device, fn, arg));
    MG_THEN(status, mg_end_call(self));
    return mg_raise(self, __func__, status);
}

int MPIX_GpuQueue_call_after_graph(MPIX_GpuQueue queue, void (*fn)(void *), void *arg)
{
    mg_queue *self;
    int status = mg_check_queue(queue, &self);
    if (status == MPI_SUCCESS && !fn)
        status = mg_check_pointer(NULL, "fn");
    MG_THEN(status, self->context.device->ops->is_capturing(self->context.device)
                        ? mg_captures_hold(&self->context.mem.captures, fn, arg)
                        : MG_FAIL(MPI_ERR_UNSUPPORTED_OPERATION,
                                  "the queue's stream is not being captured"));
    return mg_raise(self, __func__, status);
}

int MPIX_GpuQueue_connect(MPIX_GpuQueue queue, int count, const int peers[])
{
    MG_TRACE(__func__);
    mg_queue *self;
    int status = mg_check_queue(queue, &self);
    MG_THEN(status, mg_check_count(count, peers, "peers"));
    for (int i = 0; status == MPI_SUCCESS && i < count; i++)
        if (peers[i] != MPI_PROC_NULL)
            status = mg_check_rank(self, peers[i], "peer");
    MG_THEN(status, mg_queue_require_setup(self));
    MG_THEN(status, mg_begin_call(self));
    MG_THEN(status, mg_queue_connect(self, count, peers));
    return mg_raise(self, __func__, status);
}

int MPIX_GpuQueue_get_info(MPIX_GpuQueue queue, int peer, MPI_Info *info)
{
    mg_queue *self;
    int status = mg_check_queue(queue, &self);
    MG_THEN(status, mg_check_rank(self, peer, "peer"));
    MG_THEN(status, mg_check_pointer(info, "info"));
    MG_THEN(status, mg_queue_describe(self, peer, info));
    return mg_raise(self, __func__, status);
}

int MPIX_GpuAlloc_mem(MPI_Aint size, MPIX_GpuQueue queue, void *baseptr)
{
    mg_queue *self;
    void *address = NULL;
    int status = mg_check_queue(queue, &self);
    MG_THEN(status, size < 0 ? MG_FAIL(MPI_ERR_SIZE, "the size is %lld, but must not be negative",
                                       (long long)size)
                             : mg_check_pointer(baseptr, "baseptr"));
    MG_THEN(status, mg_allocation_create(&self->context.allocations, (uint64_t)size, &address));
    if (status == MPI_SUCCESS)
        memcpy(baseptr, &address, sizeof address);
    return mg_raise(self, __func__, status);
}

int MPIX_GpuFree_mem(void *base, MPIX_GpuQueue queue)
{
    mg_queue *self;
    int status = mg_check_queue(queue, &self);
    if (status == MPI_SUCCESS && !mg_is_forked_child())
        status = mg_queue_free_memory(self, base);
    return mg_raise(self, __func__, status);
}
