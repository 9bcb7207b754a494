/* Lets the ranks of a node map each other's device memory, for plain calls.
 *
 * A rank lends an allocation from its second use on, within MPIX_GPU_MAX_LENT, or else a part of
 * its staging buffer. Each loan lists all that the rank still lends. So a borrower keeps its
 * mappings from call to call, and drops those of freed memory with the next loan.
 *
 * All functions need the copiers' lock. */
#pragma once

#include "mpich/gpu/copier.h"
#include "transport/ipc/mapping.h"

enum { MG_LENT_ALLOCATIONS = 64, MG_OWN_LOAN = -1 };

/* It is sent as plain bytes. */
typedef struct mg_loan {
    uint64_t lent_ids[MG_LENT_ALLOCATIONS]; /* 0 for a free entry */
    mg_remote remote;
    uint32_t entry;
    char *address;         /* for the lender's stream */
    uint64_t staged_bytes; /* 0 for the program's own memory */
} mg_loan;

/* Returns false if this contiguous device memory is not lent. */
bool mg_lend_buffer(mg_copier *copier, const char *start, uint64_t bytes, mg_loan *loan);
/* Takes `most` bytes, or fewer, down to `least`. It returns false if there is no room. */
bool mg_lend_staging(mg_copier *copier, uint64_t least, uint64_t most, mg_loan *loan);
/* No borrower may use it any more. It does nothing to a loan that is all zero. */
void mg_loan_end(mg_loan *loan);

/* `lender` is a process's number on the node, or MG_OWN_LOAN. A mapping that has failed is not
 * tried again. */
bool mg_borrow(mg_copier *copier, int lender, const mg_loan *loan, mg_mapping **mapping,
               char **address);
/* It does nothing to null. */
void mg_borrow_end(mg_copier *copier, mg_mapping **mapping);
/* For the end of MPI, after which the processes may have other numbers. */
void mg_borrow_end_all(void);
