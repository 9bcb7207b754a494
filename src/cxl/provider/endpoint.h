/* Opens, binds and closes endpoints. Their data transfer calls are in verbs.c. */
#ifndef MG_CXL_PROVIDER_ENDPOINT_H
#define MG_CXL_PROVIDER_ENDPOINT_H

#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "cxl/provider/objects.h"

int mg_pool_endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **endpoint,
                          void *context);

extern struct fi_ops_msg mg_pool_message_ops;
extern struct fi_ops_tagged mg_pool_tagged_ops;
extern struct fi_ops_rma mg_pool_rma_ops;

#endif
