/* Carries out the zero-copy jobs of a channel's rendezvous (kernel/p2p/rndv.h).
 *
 * The receiver's thread adds its buffer's address and key to the CTS. The sender's thread writes
 * from buffer to buffer, and sends a FIN when that has been delivered. Only the progress thread
 * uses this module. */
#pragma once

#include "transport/ofi/send_queue.h"

typedef struct mg_zero_copy {
    mg_send_queue sq;
    uint64_t parts;  /* that this module has released to it */
    uint64_t number; /* of the job under way, or 0 */
    uint64_t left;   /* its bytes that come after the send queue's */
} mg_zero_copy;

/* The caller holds the set-up lock. */
void mg_zero_copy_open(mg_zero_copy *self, mg_send_queues *queues);

/* For the receiver. Completes the message for a whole CTS, if that is for a zero-copy job. */
int mg_zero_copy_offer(mg_ofi_memory *memory, const mg_channel_signals *out, mg_ctrl_msg *msg);
/* For the sender, before the stream sees that CTS. */
int mg_zero_copy_accept(mg_zero_copy *self, mg_ofi_memory *memory, const mg_ctrl_msg *msg);
/* Releases the next write if the stream allows it. Returns the job's number once all have been
 * delivered, and otherwise 0. */
uint64_t mg_zero_copy_advance(mg_zero_copy *self, const mg_channel_signals *out);
void mg_zero_copy_cancel(mg_zero_copy *self);
