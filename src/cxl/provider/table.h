/* Address vectors, which map an fi_addr_t to an endpoint's id. */
#ifndef MG_CXL_PROVIDER_TABLE_H
#define MG_CXL_PROVIDER_TABLE_H

#include "cxl/provider/objects.h"

int mg_pool_table_open(struct fid_domain *domain, struct fi_av_attr *attributes,
                       struct fid_av **table, void *context);

/* Returns the endpoint's id, or 0. */
static inline uint64_t mg_pool_table_find(const mg_pool_table *self, fi_addr_t address)
{
    return address < self->count ? self->endpoints[address] : 0;
}

#endif
