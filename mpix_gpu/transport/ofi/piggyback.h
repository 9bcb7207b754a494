/* Decides when the proxy piggybacks a credit on a write.
 *
 * The stream releases a credit just before its reply. Sent alone, the credit delays that reply, by
 * several microseconds over tcp. So where data flows both ways, the credit waits briefly for the
 * next write to its peer. Callers hold the lock of mg_send_queues, and pass its `scan`. */
#pragma once

#include "transport/ofi/work_request.h"

/* In this time a GPU can end one kernel, run a small one, and send from a third. */
#define MG_PIGGYBACK_WAIT_NS UINT64_C(16000)

/* A longer write would delay the credit. */
enum { MG_PIGGYBACK_MAX_BYTES = 128 << 10 };

/* Takes a send queue that has a credit to send. If this is false, the caller must post it. */
bool mg_piggyback_waits(mg_send_queue *credits, uint64_t scan, uint64_t now);
/* If the next write of `sq` is too long to carry a credit, ends the wait of one send queue of
 * credits and returns it, for the caller to post first. Otherwise returns null. */
mg_send_queue *mg_piggyback_flush_one(const mg_send_queue *sq, uint64_t reached);
/* Returns the send queue whose credit this work request would carry, or null. */
mg_send_queue *mg_piggyback_for(const mg_send_queue *sq, const mg_work_request *wr);
/* Records that the work request was posted, with one credit of `credits` unless that is null. */
void mg_piggyback_posted(const mg_send_queue *sq, const mg_work_request *wr, mg_send_queue *credits,
                         uint64_t scan);
/* Ends the send queue's wait, if it waits. */
void mg_piggyback_cancel(mg_send_queue *credits);
