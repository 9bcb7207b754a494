/* An entry's write and its signal, as libfabric takes them from either executor. Each points into
 * itself, so it must stay where it was made. */
#ifndef MG_TRANSPORT_OFI_VERBS_H
#define MG_TRANSPORT_OFI_VERBS_H

#include <rdma/fi_trigger.h>

#include "transport/ofi/ofi.h"

typedef struct mg_write_verb {
    struct fi_op_rma op;
    struct iovec from;
    void *descriptor;
    struct fi_rma_iov to;
} mg_write_verb;

typedef struct mg_add_verb {
    struct fi_op_atomic op;
    uint64_t amount; /* a NIC reads it when the entry fires */
    struct fi_ioc from;
    struct fi_rma_ioc to;
} mg_add_verb;

static inline void mg_write_verb_init(mg_write_verb *verb, const mg_send_queue *sq,
                                      const mg_work_request *wr, void *context)
{
    verb->from = (struct iovec){wr->from, wr->bytes};
    verb->descriptor = sq->descriptor;
    verb->to = (struct fi_rma_iov){wr->to, wr->bytes, sq->target.data_key};
    verb->op.msg = (struct fi_msg_rma){.msg_iov = &verb->from,
                                       .desc = &verb->descriptor,
                                       .iov_count = 1,
                                       .addr = sq->peer->address,
                                       .rma_iov = &verb->to,
                                       .rma_iov_count = 1,
                                       .context = context};
}

static inline void mg_add_verb_init(mg_add_verb *verb, const mg_send_queue *sq,
                                    const mg_work_request *wr, void *context)
{
    verb->amount = wr->amount;
    verb->from = (struct fi_ioc){&verb->amount, 1};
    verb->to = (struct fi_rma_ioc){sq->target.page + wr->signal * sizeof(uint64_t), 1,
                                   sq->target.page_key};
    verb->op.msg = (struct fi_msg_atomic){.msg_iov = &verb->from,
                                          .iov_count = 1,
                                          .addr = sq->peer->address,
                                          .rma_iov = &verb->to,
                                          .rma_iov_count = 1,
                                          .datatype = FI_UINT64,
                                          .op = FI_SUM,
                                          .context = context};
}

#endif
