/* Where the host waits, and where it learns what became of the enqueued work. */
#ifndef MG_CORE_QUEUE_COMPLETION_H
#define MG_CORE_QUEUE_COMPLETION_H

#include "core/queue/queue.h"
#include "util/pause.h"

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

/* The start of every call that gives the queue work. It returns the error of a failed queue, for a
 * program may never wait with this library's calls. */
int mg_queue_begin_call(mg_queue *queue);
/* The end of a call that has enqueued new work. It returns MPI_ERR_TRUNCATE if a receive was
 * truncated before the call began, and no call has said so yet. A wait for started requests has no
 * such end: a program that ends its step with those and then waits for the queue hears of it there.
 */
int mg_queue_end_call(mg_queue *queue);

/* Lets the program's own MPI messages advance, which a peer may need before it can go on. Every
 * wait of the host calls it, and so does every test that says no. */
void mg_keep_mpi_moving(mg_queue *queue);
/* One pause of a wait that has no timeout, as mg_device's `pause`. */
void mg_queue_pause(void *queue, uint32_t polls);

typedef struct mg_host_wait {
    mg_stopwatch stopwatch;
    uint64_t lost_at; /* by the stopwatch */
    uint32_t polls;
    bool stalled;
    bool matches; /* the watchdog then looks into a long wait */
    mg_wait_record match;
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
