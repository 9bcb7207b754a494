/* Posts work requests after the stream has released them: all of them on the proxy path, and on dwq
 * those that got no trigger slot in time. It needs no slot, so a lack of slots never hangs. */
#pragma once

#include "transport/ofi/memory.h"
#include "transport/ofi/work_request.h"

/* Without atomics, a signal travels as remote completion data: the word's index, and above it the
 * amount. If there are 64 bits, the top ones name the word of a piggybacked credit. */
enum { MG_PIGGYBACK_SHIFT = 64 - MG_SIGNAL_BITS, MG_PROXY_OPS = 128 };
#define MG_SIGNAL_AMOUNT(data) ((data) % (UINT64_C(1) << MG_PIGGYBACK_SHIFT) >> MG_SIGNAL_BITS)

typedef struct mg_proxy_op {
    struct fi_context2 context;
    mg_send_queue *sq, *credits; /* `credits` is null unless it carries a piggybacked credit */
    mg_work_request wr;
    /* A work request takes those of these steps that it needs, each after the one before. */
    enum mg_proxy_step { MG_PROXY_WRITE, MG_PROXY_FLUSH, MG_PROXY_SIGNAL, MG_PROXY_FLAG } step;
    STAILQ_ENTRY(mg_proxy_op) link;
} mg_proxy_op;

/* Only the progress thread changes it, so it has no lock. */
typedef struct mg_proxy {
    mg_ofi_status *status;
    const mg_ofi_memory *memory;
    STAILQ_HEAD(mg_proxy_ops, mg_proxy_op) free_ops, due;
    _Atomic uint64_t posted; /* operations so far, for `get_info` */
    mg_proxy_op ops[MG_PROXY_OPS];
} mg_proxy;

void mg_proxy_init(mg_proxy *self, mg_ofi_status *status, const mg_ofi_memory *memory);
/* Posts work requests up to `reached`, and returns whether it has posted any. The caller holds the
 * lock of mg_send_queues and, if the send queue has a chain, that of mg_deferred. */
bool mg_proxy_post(mg_proxy *self, mg_send_queue *sq, uint64_t reached, uint64_t scan);
/* Posts the steps that follow a completed one, and returns whether it has posted any. */
bool mg_proxy_post_due(mg_proxy *self);
/* Handles a completion; `error` is null on success. False if the context is another module's. */
bool mg_proxy_complete(mg_proxy *self, void *context, const char *error);
/* Applies the signal that a peer's write has brought as completion data. */
void mg_proxy_receive_signal(const mg_proxy *self, uint64_t data);
