/* Persistent collectives that have pairs of their own, and so need no side queue as a rule. Their
 * creation waits for the peers, to match those. Each takes a call that has been checked. */
#pragma once

#include "core/coll/call.h"

/* Pairs in the order of their creation. All zero at first. */
typedef struct mg_own_pairs {
    mg_request **requests;
    int count;
} mg_own_pairs;

int mg_own_pairs_reserve(mg_own_pairs *pairs, size_t count);
int mg_own_pairs_add(mg_own_pairs *pairs, const mg_collective *call, enum mg_role role, int peer,
                     mg_span span);
/* MPI_ERR_COUNT or MPI_ERR_TRUNCATE if the two ends of one disagree on its length. */
int mg_own_pairs_match(const mg_own_pairs *pairs, const mg_collective *call);
int mg_own_pairs_end(mg_own_pairs *pairs, bool queue_ends);

/* A neighbourhood collective is a persistent request for each edge. */
int mg_neighbours_init(const mg_collective *call, mg_operation **operation);

/* A barrier, or an allreduce of up to 8 KiB, which a kernel can run too. */
bool mg_suits_small_allreduce(const mg_collective *call);
/* Whether it has several stages, and so must run in a side queue. */
bool mg_small_allreduce_has_stages(const mg_collective *call);
/* Its launches go to `runner`, the queue or its side queue. With stages, it takes only a start and
 * its wait together. */
int mg_small_allreduce_init(const mg_collective *call, mg_context *runner,
                            mg_operation **operation);
