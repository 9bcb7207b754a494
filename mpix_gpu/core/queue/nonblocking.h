/* The requests of nonblocking and persistent collectives. */
#pragma once

#include "core/queue/queue.h"

/* An error in the arguments changes nothing. A request that is not persistent has been started. */
int mg_collective_request_create(mg_queue *queue, const mg_collective *given, bool persistent,
                                 mg_request **request);
