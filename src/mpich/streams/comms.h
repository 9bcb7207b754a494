/* Stream communicators. If any rank gives a stream of ours, the communicator has a queue, which
 * carries all of its point-to-point calls and allreduces. A rank with no such stream has a host
 * queue. */
#pragma once

#include "core/queue/queue.h"
#include "mpich/streams/streams.h"
#include "mpich/streams/table.h"
#include "mpix_gpu.h"

typedef struct mg_stream_comm {
    MPI_Comm handle;
    mg_stream *stream;   /* null if this rank has given none of ours */
    MPIX_GpuQueue queue; /* null if no rank needs one */
    mg_queue *inside;
    int holders; /* the program, and its requests */
} mg_stream_comm;

extern mg_handle_table mg_stream_comms;

/* Returns null unless the communicator has a queue. */
static inline mg_stream_comm *mg_stream_comm_find(MPI_Comm comm)
{
    mg_stream_comm *found = mg_handle_table_find(&mg_stream_comms, comm);
    return found && found->queue ? found : NULL;
}

static inline bool mg_stream_comm_is_on_gpu(const mg_stream_comm *comm)
{
    return comm->stream && comm->stream->kind > MPIX_GPU_STREAM_HOST;
}

void mg_stream_comm_drop(mg_stream_comm *comm);
