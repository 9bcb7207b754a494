/* Declares the cxi provider's extensions that this transport uses. Their own header is installed
 * only with that provider. Where it is, these declarations are checked against it. */
#pragma once

#include <rdma/fabric.h>
#include <stdbool.h>
#include <stddef.h>

#define MG_CXI_COUNTER_OPS "cxi_counter_ops"
/* Each version of the domain's operations has added one. */
#define MG_CXI_DESCRIPTOR_OPS "dom_ops_v3"
#define MG_CXI_DEPTH_OPS "dom_ops_v5"
#define MG_CXI_WRITE_BACK (UINT64_C(1) << 62)
#define MG_CXI_COUNTER_MAX ((UINT64_C(1) << 48) - 1)

typedef struct mg_cxi_counter_ops {
    int (*set_write_back)(struct fid *counter, void *buffer, size_t bytes);
    /* A 64-bit store to that address adds to the counter. */
    int (*get_doorbell)(struct fid *counter, void **address, size_t *bytes);
} mg_cxi_counter_ops;

typedef struct mg_cxi_domain_ops {
    void (*first[2])(void);
    /* Later endpoints then use the caller's descriptors, and do not look each buffer up. */
    int (*use_descriptors)(struct fid *domain, bool enable);
    void (*fourth)(void);
    /* Gives the number of trigger slots, which the job step's processes on this NIC share. */
    int (*get_depth)(struct fid *domain, size_t *slots);
} mg_cxi_domain_ops;

#ifdef MG_WITH_CXI_HEADER
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <rdma/fi_cxi_ext.h>

#define MG_SAME_MEMBER(ours, member, theirs, their_member)                                         \
    _Static_assert(                                                                                \
        offsetof(ours, member) == offsetof(struct theirs, their_member) &&                         \
            __builtin_types_compatible_p(__typeof__(((ours *)0)->member),                          \
                                         __typeof__(((struct theirs *)0)->their_member)),          \
        #member " is as the provider declares it")

MG_SAME_MEMBER(mg_cxi_counter_ops, set_write_back, fi_cxi_cntr_ops, set_wb_buffer);
MG_SAME_MEMBER(mg_cxi_counter_ops, get_doorbell, fi_cxi_cntr_ops, get_mmio_addr);
_Static_assert(MG_CXI_COUNTER_MAX == FI_CXI_CNTR_SUCCESS_MAX, "a counter has 48 bits");
_Static_assert(MG_CXI_WRITE_BACK == FI_CXI_CNTR_WB, "the flag is the provider's");
#undef MG_CXI_COUNTER_OPS
#define MG_CXI_COUNTER_OPS FI_CXI_COUNTER_OPS
#ifdef FI_CXI_DOM_OPS_5
MG_SAME_MEMBER(mg_cxi_domain_ops, use_descriptors, fi_cxi_dom_ops, enable_hybrid_mr_desc);
MG_SAME_MEMBER(mg_cxi_domain_ops, get_depth, fi_cxi_dom_ops, get_dwq_depth);
#endif
#endif
