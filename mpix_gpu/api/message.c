/* The public calls that name a message: direct calls, and those that make persistent requests. */
#include "api/call.h"
#include "api/join.h"

typedef struct message {
    const void *buffer;
    MPI_Count count;
    MPI_Datatype type;
    int peer, tag;
    enum mg_role role;
} message;

static int check(const mg_queue *queue, const message *given, mg_message_spec *spec)
{
    return mg_check_message(queue, given->buffer, given->count, given->type, given->peer,
                            given->tag, given->role, spec);
}

static int block(mg_queue *queue, int count, const message given[], MPI_Status *status)
{
    mg_message_spec specs[2];
    for (int i = 0; i < count; i++)
        MG_TRY(check(queue, &given[i], &specs[i]));
    MG_TRY(mg_check_status(&status, MPI_STATUS_IGNORE));
    MG_TRY(mg_queue_require_setup(queue));
    MG_TRY(mg_begin_p2p_call(queue));
    MG_TRY(mg_enqueue_blocking(&queue->p2p, count, specs, status));
    return mg_end_call(queue);
}

static int call_blocking(const char *call, MPIX_GpuQueue handle, int count, const message given[],
                         MPI_Status *status)
{
    MG_TRACE(call);
    mg_queue *queue;
    int result = mg_check_queue(handle, &queue);
    MG_THEN(result, block(queue, count, given, status));
    return mg_raise(queue, call, result);
}

static int make_request(mg_queue *queue, const message *given, bool persistent,
                        MPIX_GpuRequest *handle)
{
    mg_message_spec spec;
    mg_request *request;
    MG_TRY(check(queue, given, &spec));
    MG_TRY(mg_check_pointer(handle, "request"));
    MG_TRY(mg_queue_require_setup(queue));
    MG_TRY(mg_begin_p2p_call(queue));
    MG_TRY(mg_request_create(&queue->p2p, &spec, persistent, &request));
    const int result = persistent ? MPI_SUCCESS : mg_request_start_direct(request);
    if (result != MPI_SUCCESS) {
        request->active = false;
        mg_request_free(request);
        return result;
    }
    *handle = request->handle;
    return persistent ? MPI_SUCCESS : mg_end_call(queue);
}

static int call_for_request(const char *call, MPIX_GpuQueue handle, message given, bool persistent,
                            MPIX_GpuRequest *request)
{
    MG_TRACE(call);
    mg_queue *queue;
    int result = mg_check_queue(handle, &queue);
    MG_THEN(result, make_request(queue, &given, persistent, request));
    return mg_raise(queue, call, result);
}

int MPIX_GpuSend(const void *buf, MPI_Count count, MPI_Datatype type, int dest, int tag,
                 MPIX_GpuQueue queue)
{
    const message send = {buf, count, type, dest, tag, MG_SEND};
    return call_blocking(__func__, queue, 1, &send, MPI_STATUS_IGNORE);
}

int MPIX_GpuRecv(void *buf, MPI_Count count, MPI_Datatype type, int source, int tag,
                 MPIX_GpuQueue queue, MPI_Status *status)
{
    const message receive = {buf, count, type, source, tag, MG_RECV};
    return call_blocking(__func__, queue, 1, &receive, status);
}

int MPIX_GpuSendrecv(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, int dest,
                     int sendtag, void *recvbuf, MPI_Count recvcount, MPI_Datatype recvtype,
                     int source, int recvtag, MPIX_GpuQueue queue, MPI_Status *status)
{
    const message both[] = {{sendbuf, sendcount, sendtype, dest, sendtag, MG_SEND},
                            {recvbuf, recvcount, recvtype, source, recvtag, MG_RECV}};
    return call_blocking(__func__, queue, 2, both, status);
}

int MPIX_GpuIsend(const void *buf, MPI_Count count, MPI_Datatype type, int dest, int tag,
                  MPIX_GpuQueue queue, MPIX_GpuRequest *request)
{
    return call_for_request(__func__, queue, (message){buf, count, type, dest, tag, MG_SEND}, false,
                            request);
}

int MPIX_GpuIrecv(void *buf, MPI_Count count, MPI_Datatype type, int source, int tag,
                  MPIX_GpuQueue queue, MPIX_GpuRequest *request)
{
    return call_for_request(__func__, queue, (message){buf, count, type, source, tag, MG_RECV},
                            false, request);
}

int MPIX_GpuSend_init(const void *buf, MPI_Count count, MPI_Datatype type, int dest, int tag,
                      MPIX_GpuQueue queue, MPIX_GpuRequest *request)
{
    return call_for_request(__func__, queue, (message){buf, count, type, dest, tag, MG_SEND}, true,
                            request);
}

int MPIX_GpuRsend_init(const void *buf, MPI_Count count, MPI_Datatype type, int dest, int tag,
                       MPIX_GpuQueue queue, MPIX_GpuRequest *request)
{
    return call_for_request(__func__, queue, (message){buf, count, type, dest, tag, MG_READY_SEND},
                            true, request);
}

int MPIX_GpuRecv_init(void *buf, MPI_Count count, MPI_Datatype type, int source, int tag,
                      MPIX_GpuQueue queue, MPIX_GpuRequest *request)
{
    return call_for_request(__func__, queue, (message){buf, count, type, source, tag, MG_RECV},
                            true, request);
}

static int import(mg_queue *queue, MPI_Request persistent, MPIX_GpuRequest *request)
{
    mg_persistent found;
    int likeness = MPI_UNEQUAL;
    MG_TRY(mg_join_describe(persistent, &found));
    MPI_Comm_compare(found.comm, queue->context.comm, &likeness);
    if (likeness != MPI_CONGRUENT)
        return MG_FAIL(
            MPI_ERR_COMM,
            "the request's communicator does not have the queue's ranks, in their order");
    const message given = {found.buffer, found.count, found.type,
                           found.peer,   found.tag,   found.receives ? MG_RECV : MG_SEND};
    return make_request(queue, &given, true, request);
}

int MPIX_GpuRequest_import(MPI_Request persistent, MPIX_GpuQueue queue, MPIX_GpuRequest *request)
{
    mg_queue *self;
    int result = mg_check_queue(queue, &self);
    MG_THEN(result, import(self, persistent, request));
    return mg_raise(self, __func__, result);
}
