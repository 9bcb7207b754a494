/* How a rank leaves a queue. Until all have, the peers may use its memory and need its threads. */
#pragma once

#include "core/context/context.h"

/* In which of the queue's communicators some rank may have left a collective unfinished. */
typedef struct mg_teardown {
    bool comm_in_use, teardown_comm_in_use;
} mg_teardown;

/* Collective; the stream must be idle. After the timeout it goes on without the others, which does
 * them no harm: a region lasts as long as its last mapping, and the network refuses their writes.
 */
mg_teardown mg_queue_teardown(mg_context *context, MPI_Comm teardown_comm);
