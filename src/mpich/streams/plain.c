/* Replaces MPI's point-to-point calls and its allreduce. On a stream communicator they may meet an
 * enqueued call, so they go through its queue too. Those that a queue lacks are refused there.
 * On any other communicator, a send's device buffer is checked, and the call is MPICH's. */
#include "api/call.h"
#include "mpich/streams/requests.h"

static int wait_for(int status, int count, MPI_Request requests[], MPI_Status *last_status)
{
    for (int i = 0; i < count; i++)
        if (requests[i] != MPI_REQUEST_NULL) {
            const int waited =
                mg_stream_request_wait(&requests[i], status == MPI_SUCCESS,
                                       i == count - 1 ? last_status : MPI_STATUS_IGNORE);
            MG_THEN(status, waited);
        }
    return status;
}

static int exchange(mg_stream_comm *comm, int count, const mg_stream_message messages[],
                    MPI_Status *last_status)
{
    MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    int status = mg_check_pointer(last_status, "status");
    for (int i = 0; i < count; i++)
        MG_THEN(status, mg_stream_request_start(comm, &messages[i], true, &requests[i]));
    return wait_for(status, count, requests, last_status);
}

static int allreduce(const mg_stream_comm *comm, const void *in, void *out, MPI_Count count,
                     MPI_Datatype type, MPI_Op op)
{
    mg_mirror source, target = {0};
    int status = mg_stream_reach(comm, in, count, type, true, &source);
    MG_THEN(status, mg_stream_reach(comm, out, count, type, true, &target));
    MG_THEN(status, MPIX_GpuAllreduce(source.buffer, target.buffer, count, type, op, comm->queue));
    MG_THEN(status, MPIX_GpuQueue_wait(comm->queue));
    mg_mirror_close(&source, false);
    const int closed = mg_mirror_close(&target, status == MPI_SUCCESS);
    return status == MPI_SUCCESS ? closed : status;
}

static int refuse(void)
{
    return MG_FAIL(MPI_ERR_UNSUPPORTED_OPERATION,
                   "a communicator with a GPU stream takes only standard and ready sends, receives "
                   "and MPI_Sendrecv: use its parent for this call");
}

/* `check` is for MPICH's call, and `in_queue` takes its place. */
#define PLAIN(name, parameters, arguments, check, in_queue)                                        \
    MG_STAND_IN(name)                                                                              \
    static __attribute__((noinline)) int route_##name(MG_LIST parameters)                          \
    {                                                                                              \
        mg_stream_comm *with_queue = mg_stream_comm_find(comm);                                    \
        const int outcome = with_queue ? (in_queue) : (check);                                     \
        return with_queue || outcome != MPI_SUCCESS ? mg_stream_raise(comm, "MPI_" #name, outcome) \
                                                    : mg_stock_##name(MG_LIST arguments);          \
    }                                                                                              \
    int PMPI_##name(MG_LIST parameters)                                                            \
    {                                                                                              \
        return mg_handle_table_is_used(&mg_stream_comms) || mg_memory_is_watched()                 \
                   ? route_##name(MG_LIST arguments)                                               \
                   : mg_stock_##name(MG_LIST arguments);                                           \
    }

#define NO_CHECK MPI_SUCCESS
#define CHECK_SEND(buffer, count, type)                                                            \
    (dest == MPI_PROC_NULL ? MPI_SUCCESS : mg_check_device_buffer(buffer, count, type))
#define SEND (&(mg_stream_message){buf, count, datatype, dest, tag, false})
#define RECEIVE (&(mg_stream_message){buf, count, datatype, source, tag, true})

/* NOLINTBEGIN(bugprone-macro-parentheses): types and initialisers */
#define BUFFER_OF(Count) void *buf, Count count, MPI_Datatype datatype
#define BLOCKING_SEND(name, Count, in_queue)                                                       \
    PLAIN(name, (const BUFFER_OF(Count), int dest, int tag, MPI_Comm comm),                        \
          (buf, count, datatype, dest, tag, comm), CHECK_SEND(buf, count, datatype), in_queue)
#define REQUEST_SEND(name, Count, in_queue)                                                        \
    PLAIN(name, (const BUFFER_OF(Count), int dest, int tag, MPI_Comm comm, MPI_Request *request),  \
          (buf, count, datatype, dest, tag, comm, request), CHECK_SEND(buf, count, datatype),      \
          in_queue)
#define ANY_RECEIVE(name, Count, Last, last, in_queue)                                             \
    PLAIN(name, (BUFFER_OF(Count), int source, int tag, MPI_Comm comm, Last *last),                \
          (buf, count, datatype, source, tag, comm, last), NO_CHECK, in_queue)
#define SENDRECV(name, Count, Last, last, in_queue)                                                \
    PLAIN(name,                                                                                    \
          (const void *sendbuf, Count sendcount, MPI_Datatype sendtype, int dest, int sendtag,     \
           void *recvbuf, Count recvcount, MPI_Datatype recvtype, int source, int recvtag,         \
           MPI_Comm comm, Last *last),                                                             \
          (sendbuf, sendcount, sendtype, dest, sendtag, recvbuf, recvcount, recvtype, source,      \
           recvtag, comm, last),                                                                   \
          CHECK_SEND(sendbuf, sendcount, sendtype), in_queue)
#define REPLACE(name, Count, Last, last)                                                           \
    PLAIN(name,                                                                                    \
          (BUFFER_OF(Count), int dest, int sendtag, int source, int recvtag, MPI_Comm comm,        \
           Last *last),                                                                            \
          (buf, count, datatype, dest, sendtag, source, recvtag, comm, last),                      \
          CHECK_SEND(buf, count, datatype), refuse())

#define BLOCK(message, status) exchange(with_queue, 1, message, status)
#define START(message) mg_stream_request_start(with_queue, message, true, request)
#define BOTH                                                                                       \
    exchange(with_queue, 2,                                                                        \
             (mg_stream_message[]){{sendbuf, sendcount, sendtype, dest, sendtag, false},           \
                                   {recvbuf, recvcount, recvtype, source, recvtag, true}},         \
             status)

#define CALLS_WITH(Count, suffix)                                                                  \
    BLOCKING_SEND(Send##suffix, Count, BLOCK(SEND, MPI_STATUS_IGNORE))                             \
    BLOCKING_SEND(Rsend##suffix, Count, BLOCK(SEND, MPI_STATUS_IGNORE))                            \
    BLOCKING_SEND(Ssend##suffix, Count, refuse())                                                  \
    BLOCKING_SEND(Bsend##suffix, Count, refuse())                                                  \
    REQUEST_SEND(Isend##suffix, Count, START(SEND))                                                \
    REQUEST_SEND(Irsend##suffix, Count, START(SEND))                                               \
    REQUEST_SEND(Issend##suffix, Count, refuse())                                                  \
    REQUEST_SEND(Ibsend##suffix, Count, refuse())                                                  \
    REQUEST_SEND(Send_init##suffix, Count, refuse())                                               \
    REQUEST_SEND(Rsend_init##suffix, Count, refuse())                                              \
    REQUEST_SEND(Ssend_init##suffix, Count, refuse())                                              \
    REQUEST_SEND(Bsend_init##suffix, Count, refuse())                                              \
    ANY_RECEIVE(Recv##suffix, Count, MPI_Status, status, BLOCK(RECEIVE, status))                   \
    ANY_RECEIVE(Irecv##suffix, Count, MPI_Request, request, START(RECEIVE))                        \
    ANY_RECEIVE(Recv_init##suffix, Count, MPI_Request, request, refuse())                          \
    SENDRECV(Sendrecv##suffix, Count, MPI_Status, status, (BOTH))                                  \
    SENDRECV(Isendrecv##suffix, Count, MPI_Request, request, refuse())                             \
    REPLACE(Sendrecv_replace##suffix, Count, MPI_Status, status)                                   \
    REPLACE(Isendrecv_replace##suffix, Count, MPI_Request, request)                                \
    PLAIN(Allreduce##suffix,                                                                       \
          (const void *sendbuf, void *recvbuf, Count count, MPI_Datatype datatype, MPI_Op op,      \
           MPI_Comm comm),                                                                         \
          (sendbuf, recvbuf, count, datatype, op, comm), NO_CHECK,                                 \
          allreduce(with_queue, sendbuf, recvbuf, count, datatype, op))
/* NOLINTEND(bugprone-macro-parentheses) */

CALLS_WITH(int, )
CALLS_WITH(MPI_Count, _c)

PLAIN(Probe, (int source, int tag, MPI_Comm comm, MPI_Status *status), (source, tag, comm, status),
      NO_CHECK, refuse())
PLAIN(Iprobe, (int source, int tag, MPI_Comm comm, int *flag, MPI_Status *status),
      (source, tag, comm, flag, status), NO_CHECK, refuse())
PLAIN(Mprobe, (int source, int tag, MPI_Comm comm, MPI_Message *message, MPI_Status *status),
      (source, tag, comm, message, status), NO_CHECK, refuse())
PLAIN(Improbe,
      (int source, int tag, MPI_Comm comm, int *flag, MPI_Message *message, MPI_Status *status),
      (source, tag, comm, flag, message, status), NO_CHECK, refuse())
