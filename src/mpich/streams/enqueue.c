/* MPICH's MPIX_*_enqueue calls, as those of the communicator's queue. */
#include "api/call.h"
#include "mpich/streams/requests.h"

static int find_comm(MPI_Comm handle, mg_stream_comm **comm)
{
    *comm = mg_stream_comm_find(handle);
    return *comm && (*comm)->stream && (*comm)->stream->kind != MG_NO_QUEUE
               ? MPI_SUCCESS
               : MG_FAIL(MPI_ERR_COMM, "this rank has given the communicator no GPU stream, with "
                                       "MPIX_Stream_comm_create");
}

static int check_reach(const mg_stream_comm *comm, const void *buffer, MPI_Count count,
                       MPI_Datatype type)
{
    mg_mirror none;
    return mg_stream_reach(comm, buffer, count, type, false, &none);
}

/* MPICH's programs read a status once they have synchronised with the stream. */
static int deliver_in_stream(const mg_stream_comm *comm, int status, int count,
                             MPI_Status statuses[])
{
    mg_device *device = comm->inside->context.device;
    if ((status == MPI_SUCCESS || status == MPI_ERR_TRUNCATE) && statuses != MPI_STATUSES_IGNORE &&
        !device->ops->is_capturing(device))
        MG_TRY(mg_statuses_deliver_in_stream(&comm->inside->p2p.statuses, count, statuses));
    return status;
}

static int send_or_receive(MPI_Comm handle, mg_stream_message message, MPI_Status *status)
{
    mg_stream_comm *comm;
    MG_TRY(find_comm(handle, &comm));
    MG_TRY(check_reach(comm, message.buffer, message.peer == MPI_PROC_NULL ? 0 : message.count,
                       message.type));
    if (!message.receives)
        return MPIX_GpuSend(message.buffer, message.count, message.type, message.peer, message.tag,
                            comm->queue);
    return deliver_in_stream(comm,
                             MPIX_GpuRecv((void *)message.buffer, message.count, message.type,
                                          message.peer, message.tag, comm->queue, status),
                             1, status);
}

static int start(MPI_Comm handle, mg_stream_message message, MPI_Request *request)
{
    mg_stream_comm *comm;
    MG_TRY(find_comm(handle, &comm));
    return mg_stream_request_start(comm, &message, false, request);
}

static int allreduce(MPI_Comm handle, const void *in, void *out, MPI_Count count, MPI_Datatype type,
                     MPI_Op op)
{
    mg_stream_comm *comm;
    MG_TRY(find_comm(handle, &comm));
    MG_TRY(check_reach(comm, in, count, type));
    MG_TRY(check_reach(comm, out, count, type));
    return MPIX_GpuAllreduce(in, out, count, type, op, comm->queue);
}

#define ENQUEUE(name, parameters, call)                                                            \
    MG_STAND_IN_X(name)                                                                            \
    int PMPIX_##name(MG_LIST parameters)                                                           \
    {                                                                                              \
        return mg_stream_raise(comm, "MPIX_" #name, call);                                         \
    }
#define MESSAGE(peer, receives) ((mg_stream_message){buf, count, datatype, peer, tag, receives})

/* NOLINTBEGIN(bugprone-macro-parentheses): types */
#define ENQUEUES_WITH(Count, suffix)                                                               \
    ENQUEUE(                                                                                       \
        Send_enqueue##suffix,                                                                      \
        (const void *buf, Count count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm),   \
        send_or_receive(comm, MESSAGE(dest, false), NULL))                                         \
    ENQUEUE(Recv_enqueue##suffix,                                                                  \
            (void *buf, Count count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,    \
             MPI_Status *status),                                                                  \
            send_or_receive(comm, MESSAGE(source, true), status))                                  \
    ENQUEUE(Isend_enqueue##suffix,                                                                 \
            (const void *buf, Count count, MPI_Datatype datatype, int dest, int tag,               \
             MPI_Comm comm, MPI_Request *request),                                                 \
            start(comm, MESSAGE(dest, false), request))                                            \
    ENQUEUE(Irecv_enqueue##suffix,                                                                 \
            (void *buf, Count count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,    \
             MPI_Request *request),                                                                \
            start(comm, MESSAGE(source, true), request))                                           \
    ENQUEUE(Allreduce_enqueue##suffix,                                                             \
            (const void *sendbuf, void *recvbuf, Count count, MPI_Datatype datatype, MPI_Op op,    \
             MPI_Comm comm),                                                                       \
            allreduce(comm, sendbuf, recvbuf, count, datatype, op))
/* NOLINTEND(bugprone-macro-parentheses) */

ENQUEUES_WITH(int, )
ENQUEUES_WITH(MPI_Count, _c)

/* A run is some neighbours in the array that are of one communicator, or null. */
typedef struct run {
    mg_stream_comm *comm;
    int count;
    mg_stream_request *owners[MG_MAX_STEPS];
    MPIX_GpuRequest requests[MG_MAX_STEPS];
} run;

static void collect(int count, const MPI_Request handles[], run *self)
{
    self->comm = NULL;
    for (self->count = 0; self->count < count && self->count < MG_MAX_STEPS; self->count++) {
        mg_stream_request *owner = mg_stream_request_find(handles[self->count]);
        if (owner && self->comm && owner->comm != self->comm)
            break;
        self->comm = owner ? owner->comm : self->comm;
        self->owners[self->count] = owner;
        self->requests[self->count] = owner ? owner->request : MPIX_GPU_REQUEST_NULL;
    }
}

static int wait_for_run(run *self, MPI_Request handles[], MPI_Status statuses[])
{
    int status = MPIX_GpuWaitall(self->count, self->requests, statuses);
    if (self->comm)
        status = deliver_in_stream(self->comm, status, self->count, statuses);
    for (int i = 0; i < self->count; i++)
        if (self->owners[i] && !self->requests[i]) {
            self->owners[i]->request = MPIX_GPU_REQUEST_NULL;
            mg_stream_request_end(self->owners[i], &handles[i]);
        }
    return status;
}

static int check_waitable(int count, const MPI_Request handles[], MPI_Comm *comm)
{
    MG_TRY(mg_check_count(count, handles, "requests"));
    for (int i = 0; i < count; i++) {
        const mg_stream_request *owner = mg_stream_request_find(handles[i]);
        if (owner && owner->comm->queue)
            *comm = owner->comm->handle;
        if (handles[i] != MPI_REQUEST_NULL &&
            (!owner || !owner->request || owner->mirror.memory || !owner->comm->queue))
            return MG_FAIL(
                MPI_ERR_REQUEST,
                "request %d is not an open one of MPIX_Isend_enqueue or MPIX_Irecv_enqueue", i);
    }
    return MPI_SUCCESS;
}

static int wait_all(const char *call, int count, MPI_Request handles[], MPI_Status statuses[])
{
    MPI_Comm comm = MPI_COMM_NULL;
    run next;
    int status = check_waitable(count, handles, &comm);
    for (int done = 0; status == MPI_SUCCESS && done < count; done += next.count) {
        collect(count - done, handles + done, &next);
        status = wait_for_run(&next, handles + done,
                              statuses == MPI_STATUSES_IGNORE ? statuses : statuses + done);
    }
    return mg_stream_raise(comm, call, status);
}

MG_STAND_IN_X(Wait_enqueue)
int PMPIX_Wait_enqueue(MPI_Request *request, MPI_Status *status)
{
    return wait_all("MPIX_Wait_enqueue", 1, request, status);
}

MG_STAND_IN_X(Waitall_enqueue)
int PMPIX_Waitall_enqueue(int count, MPI_Request array_of_requests[], MPI_Status *array_of_statuses)
{
    return wait_all("MPIX_Waitall_enqueue", count, array_of_requests, array_of_statuses);
}
