/* The domain: a process's access to the pool, and the memory regions that it has registered. */
#ifndef MG_CXL_PROVIDER_DOMAIN_H
#define MG_CXL_PROVIDER_DOMAIN_H

#include "cxl/provider/objects.h"

int mg_pool_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
                        void *context);
/* Checks a peer's RMA access, and gives its address. Returns 0, or a positive error. */
int mg_pool_domain_reach(const mg_pool_domain *self, uint64_t key, uint64_t offset, uint64_t bytes,
                         uint64_t access, char **start);

#endif
