/* The callbacks of the generalised requests. A wait or a test on the host enqueues the request's
 * wait, and the request is complete when the stream is idle. */
#include "mpich/streams/requests.h"

#include <stdlib.h>

#include "api/call.h"
#include "mpich/insides.h"

static mg_handle_table requests = MG_HANDLE_TABLE_INITIALIZER;

mg_stream_request *mg_stream_request_find(MPI_Request handle)
{
    return mg_handle_table_find(&requests, handle);
}

int mg_stream_reach(const mg_stream_comm *comm, const void *buffer, MPI_Count count,
                    MPI_Datatype type, bool may_mirror, mg_mirror *mirror)
{
    mg_span span;
    *mirror = (mg_mirror){.buffer = (void *)buffer};
    if (mg_stream_comm_is_on_gpu(comm) || buffer == MPI_IN_PLACE ||
        mg_datatype_span(buffer, count, type, &span) != MPI_SUCCESS || !span.bytes ||
        !mg_is_device_memory(span.start))
        return MPI_SUCCESS;
    if (!may_mirror)
        return MG_FAIL(MPI_ERR_BUFFER,
                       "the buffer %p is device memory, which a host stream cannot reach", buffer);
    return mg_mirror_open(buffer, count, mg_mpich_internal_type(type), mirror);
}

static void complete(mg_stream_request *self, int status)
{
    const int closed = mg_mirror_close(
        &self->mirror, self->receives && (status == MPI_SUCCESS || status == MPI_ERR_TRUNCATE));
    MG_THEN(status, closed);
    self->error_class = status;
    self->code =
        status == MPI_SUCCESS ? status : mg_mpich_error(status, "a stream communicator's request");
    self->is_complete = true;
    PMPI_Grequest_complete(self->handle);
}

static void advance(mg_stream_request *self, bool waits)
{
    int status = MPI_SUCCESS, is_idle = true;
    if (self->is_complete)
        return;
    /* Freeing the queue has waited for the request, or given it up. */
    if (!self->comm->queue) {
        complete(self,
                 self->request
                     ? MG_FAIL(MPI_ERR_COMM, "the communicator was freed before the request's wait")
                     : MPI_SUCCESS);
        return;
    }
    if (self->request)
        status = MPIX_GpuWait(&self->request, &self->status);
    MG_THEN(status, waits ? MPIX_GpuQueue_wait(self->comm->queue)
                          : MPIX_GpuQueue_test(self->comm->queue, &is_idle));
    /* The queue reports a truncation once, but the status says whose it is. */
    if (status == MPI_SUCCESS || status == MPI_ERR_TRUNCATE)
        status = is_idle && self->status.MPI_ERROR == MPI_ERR_TRUNCATE
                     ? MG_FAIL(MPI_ERR_TRUNCATE, "the message is longer than the receive's buffer")
                     : MPI_SUCCESS;
    if (is_idle || status != MPI_SUCCESS)
        complete(self, status);
}

static int on_poll(void *self, MPI_Status *unused)
{
    (void)unused;
    advance(self, false);
    return MPI_SUCCESS;
}

static int on_wait(int count, void **all, double timeout, MPI_Status *unused)
{
    (void)timeout, (void)unused;
    for (int i = 0; i < count; i++)
        advance(all[i], true);
    return MPI_SUCCESS;
}

static int on_query(void *argument, MPI_Status *status)
{
    const mg_stream_request *self = argument;
    *status = self->status;
    status->MPI_ERROR = self->code;
    return self->code;
}

/* MPI may leave a request uncancelled. */
static int on_cancel(void *self, int is_complete)
{
    (void)self, (void)is_complete;
    return MPI_SUCCESS;
}

static int on_free(void *argument)
{
    mg_stream_request *self = argument;
    mg_handle_table_remove(&requests, self->handle);
    mg_stream_comm_drop(self->comm);
    free(self);
    return MPI_SUCCESS;
}

/* on_free could not do this, since MPICH holds its lock there. A mirror must outlive its message.
 */
MG_STAND_IN(Request_free)
int PMPI_Request_free(MPI_Request *request)
{
    mg_stream_request *self = request ? mg_stream_request_find(*request) : NULL;
    if (self && self->mirror.memory)
        advance(self, true);
    if (self && self->request && self->comm->queue)
        MPIX_GpuRequest_free(&self->request);
    if (self && !self->is_complete)
        complete(self, MPI_SUCCESS);
    return mg_stock_Request_free(request);
}

void mg_stream_request_end(mg_stream_request *request, MPI_Request *handle)
{
    complete(request, MPI_SUCCESS);
    mg_stock_Request_free(handle);
}

int mg_stream_request_wait(MPI_Request *handle, bool waits, MPI_Status *status)
{
    mg_stream_request *self = mg_stream_request_find(*handle);
    if (waits)
        advance(self, true);
    if (waits && status != MPI_STATUS_IGNORE)
        *status = self->status;
    const int error_class = self->error_class;
    PMPI_Request_free(handle);
    return error_class;
}

static int start(mg_stream_request *self, const mg_stream_message *message, bool may_mirror)
{
    MPIX_GpuQueue queue = self->comm->queue;
    MG_TRY(mg_handle_table_add(&requests, self->handle, self));
    MG_TRY(mg_stream_reach(self->comm, message->buffer,
                           message->peer == MPI_PROC_NULL ? 0 : message->count, message->type,
                           may_mirror, &self->mirror));
    return message->receives ? MPIX_GpuIrecv(self->mirror.buffer, message->count, message->type,
                                             message->peer, message->tag, queue, &self->request)
                             : MPIX_GpuIsend(self->mirror.buffer, message->count, message->type,
                                             message->peer, message->tag, queue, &self->request);
}

int mg_stream_request_start(mg_stream_comm *comm, const mg_stream_message *message, bool may_mirror,
                            MPI_Request *handle)
{
    MG_TRY(mg_check_pointer(handle, "request"));
    mg_stream_request *self = malloc(sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    *self = (mg_stream_request){.comm = comm, .receives = message->receives};
    if (PMPIX_Grequest_start(on_query, on_free, on_cancel, on_poll, on_wait, self, &self->handle) !=
        MPI_SUCCESS) {
        free(self);
        return MG_FAIL(MPI_ERR_NO_MEM, "MPI has no request left");
    }
    comm->holders++;
    const int status = start(self, message, may_mirror);
    /* A call that reports an earlier truncation has started its own message. */
    if (self->request) {
        *handle = self->handle;
    } else {
        self->receives = false;
        mg_stream_request_end(self, &(MPI_Request){self->handle});
    }
    return status;
}
