/* A process's way into the pool, and the memory that it lets peers reach. */
#ifndef MG_CXL_PROVIDER_DOMAIN_H
#define MG_CXL_PROVIDER_DOMAIN_H

#include "cxl/provider/objects.h"

int mg_pool_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
                        void *context);
/* Finds the bytes that a peer names. Returns 0, or a positive error. */
int mg_pool_domain_reach(const mg_pool_domain *self, uint64_t key, uint64_t offset, uint64_t bytes,
                         uint64_t access, char **start);

#endif
