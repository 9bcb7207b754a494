/* Exchanges whose counts only the stream knows. An ordinary collective exchanges the counts. The
 * data then goes as direct messages, which their kernel measures out (kernel/counted.h). */
#pragma once

#include "core/coll/call.h"

typedef struct mg_counted_side {
    const void *buffer;
    const MPI_Count *counts;
    MPI_Count capacity;
} mg_counted_side;

typedef struct mg_counted_call {
    bool of_neighbours;
    mg_counted_side sides[2]; /* the send's, and the receive's */
    MPI_Datatype type;
} mg_counted_call;

/* An error in the arguments changes nothing. One after the first launch fails the queue. */
int mg_counted_run(mg_colls *colls, const mg_counted_call *given);

/* The second stage for more ranks than a queue has channels for. The host waits for the counts, and
 * makes an ordinary exchange of them. `counts` is the first stage, as it has been checked. */
int mg_counted_run_by_host(const mg_collective *counts, const mg_counted_call *given,
                           uint64_t element_bytes);
