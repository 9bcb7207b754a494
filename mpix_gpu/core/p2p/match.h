/* The program's side of pairing persistent requests. */
#ifndef MG_CORE_P2P_MATCH_H
#define MG_CORE_P2P_MATCH_H

#include "core/p2p/request.h"
#include "core/queue/completion.h"

/* Entries may be null. */
void mg_match_begin(mg_queue *queue, int count, mg_request *const requests[]);
int mg_match_wait(mg_queue *queue, int count, mg_request *const requests[]);

/* Returns the error of a match that has failed. */
int mg_match_test(mg_queue *queue, const mg_pair *pair, bool *matched);
/* Until the match has ended, well or not. Only the queue's failure is an error. */
int mg_match_await(mg_queue *queue, const mg_pair *pair, mg_host_wait *wait);
/* MPI_ERR_REQUEST unless the request may be started. */
int mg_match_check_startable(const mg_request *request);

#endif
