/* The letters between service threads: about pairs (matcher.h), and about loans (loans.h). */
#ifndef MG_CORE_MEMO_H
#define MG_CORE_MEMO_H

#include "core/pair.h"

enum mg_memo_kind {
    MG_MATCH_OFFER,
    MG_MATCH_ACCEPT,
    MG_MATCH_CONFIRM,
    MG_MATCH_STAGE,
    MG_MATCH_REFUSE,
    MG_MATCH_RELEASE,
    MG_LOAN_OFFER,
    MG_LOAN_ANSWER,
    MG_LOAN_RECALL,
};

typedef struct mg_memo {
    uint32_t kind;
    uint64_t to; /* the pair; 0 in an offer, in the release that withdraws one, and for a loan */
    mg_side side;
} mg_memo;

_Static_assert(sizeof(mg_memo) <= MG_LETTER_BYTES, "a memo fits its box");

/* Under the matcher's lock. */
static inline int mg_memo_send(mg_peers *peers, int rank, enum mg_memo_kind kind, uint64_t to,
                               const mg_side *side)
{
    const mg_memo memo = {kind, to, *side};
    return mg_peers_send(peers, MG_LINE_SERVICE, rank, &memo, sizeof memo);
}

#endif
