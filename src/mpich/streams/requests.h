/* The requests of a stream communicator. Each is a generalised request round one of its queue, so
 * MPI's own waits and tests take it too. */
#pragma once

#include "mpich/gpu/types.h"
#include "mpich/streams/comms.h"

typedef struct mg_stream_message {
    const void *buffer;
    MPI_Count count;
    MPI_Datatype type;
    int peer, tag;
    bool receives;
} mg_stream_message;

typedef struct mg_stream_request {
    MPI_Request handle;
    mg_stream_comm *comm;
    MPIX_GpuRequest request; /* null once its wait is enqueued */
    mg_mirror mirror;
    bool receives, is_complete;
    int error_class, code;
    MPI_Status status;
} mg_stream_request;

/* A host queue cannot reach device memory, so it gets a mirror if it `may_mirror`, and else the
 * call fails. mg_mirror_close must follow, whatever the result. */
int mg_stream_reach(const mg_stream_comm *comm, const void *buffer, MPI_Count count,
                    MPI_Datatype type, bool may_mirror, mg_mirror *mirror);

/* Starts the message in the queue. */
int mg_stream_request_start(mg_stream_comm *comm, const mg_stream_message *message, bool may_mirror,
                            MPI_Request *handle);
/* Returns null if it is no such request. */
mg_stream_request *mg_stream_request_find(MPI_Request handle);
/* Frees a request, after a wait on the host if it `waits`. It raises no error. */
int mg_stream_request_wait(MPI_Request *handle, bool waits, MPI_Status *status);
/* For a request whose wait has been enqueued. It sets the handle to null. */
void mg_stream_request_end(mg_stream_request *request, MPI_Request *handle);
