/* MPIX_GPU_CHECK's tests of requests: their buffers, and those that are not freed. */
#pragma once

#include "core/p2p/request.h"

/* Notes which allocation a new request's buffer is. */
void mg_request_check_register(mg_request *request);
/* Returns MPI_ERR_BUFFER if one has lost its buffer. If that one is active the queue fails too, so
 * that the stream touches it no more. Entries may be null. */
int mg_request_check_buffers(int count, mg_request *const requests[]);
/* Returns MPI_ERR_BUFFER if a request has its buffer in this memory. */
int mg_request_check_unused(const mg_p2p *p2p, const char *memory, uint64_t bytes);

/* Logs the requests and halos that the program has not freed, or the queue too. */
void mg_request_check_leftovers(const mg_p2p *p2p, size_t halos, bool is_freed);
