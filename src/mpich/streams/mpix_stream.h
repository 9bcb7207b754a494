/* MPICH's stream calls, for the releases before 4.1, which lack them. */
#ifndef MPIX_STREAM_H
#define MPIX_STREAM_H

#include <mpi.h>

#if MPICH_NUMVERSION < 40100000
#ifdef __cplusplus
extern "C" {
#endif

typedef int MPIX_Stream;
#define MPIX_STREAM_NULL ((MPIX_Stream)0x3c000000)

/* NOLINTBEGIN(bugprone-macro-parentheses): declarations */
#define MPIX_STREAM_CALL(name, parameters)                                                         \
    int MPIX_##name parameters;                                                                    \
    int PMPIX_##name parameters;
#define MPIX_STREAM_CALLS_WITH(Count, suffix)                                                      \
    MPIX_STREAM_CALL(Send_enqueue##suffix, (const void *buf, Count count, MPI_Datatype datatype,   \
                                            int dest, int tag, MPI_Comm comm))                     \
    MPIX_STREAM_CALL(Recv_enqueue##suffix,                                                         \
                     (void *buf, Count count, MPI_Datatype datatype, int source, int tag,          \
                      MPI_Comm comm, MPI_Status *status))                                          \
    MPIX_STREAM_CALL(Isend_enqueue##suffix,                                                        \
                     (const void *buf, Count count, MPI_Datatype datatype, int dest, int tag,      \
                      MPI_Comm comm, MPI_Request *request))                                        \
    MPIX_STREAM_CALL(Irecv_enqueue##suffix,                                                        \
                     (void *buf, Count count, MPI_Datatype datatype, int source, int tag,          \
                      MPI_Comm comm, MPI_Request *request))                                        \
    MPIX_STREAM_CALL(Allreduce_enqueue##suffix, (const void *sendbuf, void *recvbuf, Count count,  \
                                                 MPI_Datatype datatype, MPI_Op op, MPI_Comm comm))
/* NOLINTEND(bugprone-macro-parentheses) */

MPIX_STREAM_CALL(Info_set_hex, (MPI_Info info, const char *key, const void *value, int value_size))
MPIX_STREAM_CALL(Stream_create, (MPI_Info info, MPIX_Stream *stream))
MPIX_STREAM_CALL(Stream_free, (MPIX_Stream * stream))
MPIX_STREAM_CALL(Stream_comm_create, (MPI_Comm comm, MPIX_Stream stream, MPI_Comm *newcomm))
MPIX_STREAM_CALL(Comm_get_stream, (MPI_Comm comm, int idx, MPIX_Stream *stream))
MPIX_STREAM_CALL(Stream_progress, (MPIX_Stream stream))
MPIX_STREAM_CALL(Start_progress_thread, (MPIX_Stream stream))
MPIX_STREAM_CALL(Stop_progress_thread, (MPIX_Stream stream))
MPIX_STREAM_CALL(Wait_enqueue, (MPI_Request * request, MPI_Status *status))
MPIX_STREAM_CALL(Waitall_enqueue,
                 (int count, MPI_Request array_of_requests[], MPI_Status *array_of_statuses))
MPIX_STREAM_CALLS_WITH(int, )
MPIX_STREAM_CALLS_WITH(MPI_Count, _c)

#undef MPIX_STREAM_CALL
#undef MPIX_STREAM_CALLS_WITH

#ifdef __cplusplus
}
#endif
#endif

#endif
