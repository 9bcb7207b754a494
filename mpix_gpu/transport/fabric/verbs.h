/* An entry's write and its signal, as libfabric takes them from either executor. Each points into
 * itself, so it must stay where it was made. */
#ifndef MG_TRANSPORT_FABRIC_VERBS_H
#define MG_TRANSPORT_FABRIC_VERBS_H

#include <rdma/fi_trigger.h>

#include "transport/fabric/fabric.h"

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

static inline void mg_write_verb_init(mg_write_verb *verb, const mg_feed *feed,
                                      const mg_entry *entry, void *context)
{
    verb->from = (struct iovec){entry->from, entry->bytes};
    verb->descriptor = feed->descriptor;
    verb->to = (struct fi_rma_iov){entry->to, entry->bytes, feed->target.data_key};
    verb->op.msg = (struct fi_msg_rma){.msg_iov = &verb->from,
                                       .desc = &verb->descriptor,
                                       .iov_count = 1,
                                       .addr = feed->contact->address,
                                       .rma_iov = &verb->to,
                                       .rma_iov_count = 1,
                                       .context = context};
}

static inline void mg_add_verb_init(mg_add_verb *verb, const mg_feed *feed, const mg_entry *entry,
                                    void *context)
{
    verb->amount = entry->amount;
    verb->from = (struct fi_ioc){&verb->amount, 1};
    verb->to = (struct fi_rma_ioc){feed->target.board + entry->signal * sizeof(uint64_t), 1,
                                   feed->target.board_key};
    verb->op.msg = (struct fi_msg_atomic){.msg_iov = &verb->from,
                                          .iov_count = 1,
                                          .addr = feed->contact->address,
                                          .rma_iov = &verb->to,
                                          .rma_iov_count = 1,
                                          .datatype = FI_UINT64,
                                          .op = FI_SUM,
                                          .context = context};
}

#endif
