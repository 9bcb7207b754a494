/* MPICH's stream objects. Those of a GPU's stream or a host queue are ours. From MPICH 4.1 on, the
 * others, which only choose a network endpoint, stay MPICH's. */
#pragma once

#include <stdatomic.h>

#include "mpich/stand_in.h"
#include "mpich/streams/mpix_stream.h"

#define MG_MPICH_HAS_STREAMS (MPICH_NUMVERSION >= 40100000)

enum { MG_NO_QUEUE = -1 };

typedef struct mg_stream {
    MPIX_Stream handle;
    int kind; /* MPIX_GPU_STREAM_*, or MG_NO_QUEUE */
    void *value;
    atomic_int holders; /* the program, and its communicators */
} mg_stream;

/* Returns null if the handle is not of one of ours. */
mg_stream *mg_stream_find(MPIX_Stream handle);
/* These two accept null. */
void mg_stream_hold(mg_stream *stream);
void mg_stream_drop(mg_stream *stream);

/* Raises a status, with the thread's message, and returns its error code. Without a communicator
 * the handler is chosen as for the MPIX_Gpu calls. */
int mg_stream_raise(MPI_Comm comm, const char *call, int status);
