/* Gives a queue its device memory: at its creation or, if it is lazy (transport/ipc/setup.h), when
 * any of its ranks first uses it. */
#pragma once

#include "core/queue/queue.h"

/* For the creation of a queue that is not lazy. Its arenas are mapped by then. */
int mg_queue_set_up_now(mg_queue *queue);
/* The service thread's part for a lazy queue. An error fails the queue. */
void mg_queue_advance_setup(mg_queue *queue);

/* Asks for the set-up, and waits for the service threads of all ranks. An error has failed the
 * queue. */
int mg_queue_await_setup(mg_queue *queue);

/* Comes first in each call that needs the memory. Requests and halos exist only after it. */
static inline int mg_queue_require_setup(mg_queue *queue)
{
    return mg_queue_is_set_up(queue) ? MPI_SUCCESS : mg_queue_await_setup(queue);
}

/* The same for its side queue. The queue itself is set up by then. */
int mg_queue_require_side(mg_queue *queue, mg_queue **side);
