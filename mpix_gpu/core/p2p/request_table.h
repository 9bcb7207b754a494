/* The requests that the program holds by handle, from their creation to their end. */
#pragma once

#include "core/p2p/request.h"

/* mg_p2p_destroy must follow, whatever the result. It ends the requests that are left, and does
 * nothing to a state that is all zero. */
int mg_p2p_init(mg_p2p *p2p, mg_context *context, mg_matcher *matcher);
void mg_p2p_destroy(mg_p2p *p2p);

int mg_request_create(mg_p2p *p2p, const mg_message_spec *spec, bool persistent,
                      mg_request **request);
/* The request takes the operation over, and ends it after an error too. */
int mg_request_create_for(mg_p2p *p2p, mg_operation *operation, bool persistent,
                          mg_request **request);
/* MPI_ERR_REQUEST unless it is matched and not active. */
int mg_request_check_startable(const mg_request *request);
/* Begins the matches of persistent requests, and perhaps waits for them. Entries may be null. */
int mg_requests_match(mg_p2p *p2p, int count, mg_request *const requests[], bool waits);
/* A persistent request has one device request, which ends with it. */
int mg_request_get_device(mg_request *request, void **device_request);
/* The program gives up its handle. */
int mg_request_free(mg_request *request);
/* Finishes those that were freed during a capture whose graph has ended and, if the stream may be
 * made to `wait`, those that were freed while active. */
int mg_requests_sweep(mg_p2p *p2p, bool wait);
