/* Buffers that a rank lends to its team, for large collectives to read (device/protocol/loan.h).
 * No call waits for that: the peers map a buffer in the background, once it has been used twice,
 * and calls are staged until all have answered. A loan ends when its allocation is found freed. */
#ifndef MG_CORE_LOANS_H
#define MG_CORE_LOANS_H

#include "core/memo.h"

struct mg_queue;
struct mg_operand;

enum { MG_MOST_LOANS = 8 };

typedef struct mg_loan {
    const char *start;    /* of the allocation; null for no loan */
    uint64_t fingerprint; /* which a later allocation there does not have */
    uint64_t id;          /* 0 until it has been offered */
    uint64_t bytes;
    _Atomic uint32_t answers;           /* behind their addresses */
    char *addresses[MG_MOST_BORROWERS]; /* of the start, for each member */
} mg_loan;

/* The service thread writes them under the matcher's lock, and reads only those with an id. */
typedef struct mg_loans {
    mg_loan lent[MG_MOST_LOANS];
    uint32_t turn; /* of those not offered, the next to give way */
    uint64_t borrowed_bytes[MG_MOST_BORROWERS][MG_MOST_LOANS];
    mg_mapping *borrowed[MG_MOST_BORROWERS][MG_MOST_LOANS];
} mg_loans;

/* For the thread that uses the queue. The first sets each member's address of the buffer, or leaves
 * them. */
void mg_loans_use(struct mg_queue *queue, const struct mg_operand *buffer, const char *addresses[]);
void mg_loans_review(struct mg_queue *queue);

/* For the matcher, under its lock. */
int mg_loans_hear(mg_loans *loans, mg_peers *peers, int rank, const mg_memo *memo);
void mg_loans_destroy(mg_loans *loans, mg_node *node);

#endif
