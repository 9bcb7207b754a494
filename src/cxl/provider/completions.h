/* Completion queues and counters. Reading one drives progress on the endpoints bound to it. */
#ifndef MG_CXL_PROVIDER_COMPLETIONS_H
#define MG_CXL_PROVIDER_COMPLETIONS_H

#include "cxl/provider/objects.h"

int mg_pool_queue_open(struct fid_domain *domain, struct fi_cq_attr *attributes,
                       struct fid_cq **queue, void *context);
int mg_pool_counter_open(struct fid_domain *domain, struct fi_cntr_attr *attributes,
                         struct fid_cntr **counter, void *context);

/* The queue may be null. */
void mg_pool_queue_add(mg_pool_queue *self, const struct fi_cq_err_entry *entry);
/* Reports a transfer's completion, and frees it. It must be in no list. `error` is not negative. */
void mg_transfer_end(mg_pool_endpoint *endpoint, mg_transfer *transfer, int error);

#endif
