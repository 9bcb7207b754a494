/* MPIX_GPU_CHECK's looks at requests: their buffers, their ready sends, and those that are left. */
#ifndef MG_CORE_P2P_REQUEST_CHECK_H
#define MG_CORE_P2P_REQUEST_CHECK_H

#include "core/p2p/request.h"

/* Notes which allocation a new request's buffer is. */
void mg_request_check_register(mg_request *request);
/* MPI_ERR_BUFFER if one has lost it. If that one is active the queue fails too, so that the stream
 * touches it no more. Entries may be null. */
int mg_request_check_buffers(int count, mg_request *const requests[]);
/* MPI_ERR_BUFFER if a request has its buffer in this memory. */
int mg_request_check_unused(const mg_queue *queue, const char *memory, uint64_t bytes);

/* Launches the look at ready sends, ahead of these requests' starts. */
int mg_request_check_starts(mg_queue *queue, int count, mg_request *const requests[]);

/* Logs the requests and halos that the program has not freed, or the queue too. */
void mg_request_check_leftovers(const mg_queue *queue, bool is_freed);

#endif
