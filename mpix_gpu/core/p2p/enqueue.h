/* Puts the starts and waits of requests into the stream, in as few launches as it can. */
#ifndef MG_CORE_P2P_ENQUEUE_H
#define MG_CORE_P2P_ENQUEUE_H

#include "core/p2p/request.h"

/* `actions` is MG_START, MG_WAIT or both. Entries may be null, and so may `statuses`.
 * Those to be started must be inactive, and matched if they are persistent; inactive ones are not
 * waited for. If the stream refuses part of the work, the queue fails. */
int mg_enqueue(mg_queue *queue, int count, mg_request *const requests[], unsigned actions,
               MPI_Status *statuses);
/* A send, a receive, or both in that order. The status is the last one's, and may be null. */
int mg_enqueue_blocking(mg_queue *queue, int count, const mg_message_spec specs[],
                        MPI_Status *status);

/* Passes on the result of a call's launches, and fails the queue if that is an error. */
int mg_enqueue_result(mg_queue *queue, int status);

#endif
