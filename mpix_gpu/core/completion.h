/* Where the host waits, and where it learns what became of the enqueued work. */
#ifndef MG_CORE_COMPLETION_H
#define MG_CORE_COMPLETION_H

#include "core/queue.h"

int mg_queue_wait(mg_queue *queue);
int mg_queue_test(mg_queue *queue, bool *done);
/* Waits for the stream, but leaves the statuses and truncations to those two. */
int mg_queue_catch_up(mg_queue *queue);

/* The program's mark in the stream. */
int mg_queue_mark(mg_queue *queue);
int mg_queue_test_mark(mg_queue *queue, bool *passed);
void mg_queue_unmark(mg_queue *queue);

/* The error of a failed queue; success if it has not failed. */
int mg_queue_report_failure(mg_queue *queue);

/* For calls that enqueue. A failure counts from when it has been reported. */
static inline int mg_queue_check_usable(mg_queue *queue)
{
    return queue->failure_reported ? mg_queue_report_failure(queue) : MPI_SUCCESS;
}

typedef struct mg_host_wait {
    uint64_t since, lost_at;
    uint32_t polls;
    bool stalled;
    bool matches; /* the watchdog then looks into a long wait */
    mg_incident match;
} mg_host_wait;

enum mg_host_news { MG_HOST_WAITING, MG_HOST_STALLED /* said once */, MG_HOST_TIMED_OUT };

mg_host_wait mg_host_wait_begin(void);
/* One pause of a wait. It keeps the program's own MPI messages moving, which a peer may need first.
 */
enum mg_host_news mg_host_wait_pause(mg_queue *queue, mg_host_wait *wait);

/* One pause of a wait for a rank's part in some set-up, or for all ranks' if `peer` is MG_ANY. It
 * fails the queue after the timeout, or if that part can no longer come, and returns its failure.
 * `doing` ends the messages. */
int mg_host_wait_for(mg_queue *queue, mg_host_wait *wait, int peer, const char *doing);

#endif
