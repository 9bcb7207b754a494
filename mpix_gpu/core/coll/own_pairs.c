/* The persistent requests behind a persistent collective. Ranks make those in the same order, so
 * the tags need not tell two equal calls apart. */
#include <inttypes.h>
#include <stdlib.h>

#include "core/coll/persistent.h"
#include "core/p2p/request_table.h"

int mg_own_pairs_reserve(mg_own_pairs *pairs, size_t count)
{
    pairs->requests = (mg_request **)calloc(count + 1, sizeof(mg_request *));
    return pairs->requests ? MPI_SUCCESS : MG_NO_MEMORY();
}

/* The tag names the call for reports, and keeps calls with different arithmetic from matching. */
static int tag_of(const mg_collective *call)
{
    enum { VARIANTS = (MG_INIT_TAG - MG_COLLECTIVE_TAG) / MG_CALL_KINDS };
    const mg_arithmetic how = call->piece ? call->how : (mg_arithmetic){0};
    const uint32_t variant = (how.reduction + how.number.kind + how.number.bytes) % VARIANTS;
    return MG_INIT_TAG - (int)(variant * MG_CALL_KINDS + call->kind);
}

int mg_own_pairs_add(mg_own_pairs *pairs, const mg_collective *call, enum mg_role role, int peer,
                     mg_span span)
{
    const mg_message_spec spec = {span, role, peer, .tag = tag_of(call)};
    MG_TRY(mg_request_create(call->colls->p2p, &spec, true, &pairs->requests[pairs->count]));
    pairs->count++;
    return MPI_SUCCESS;
}

int mg_own_pairs_match(const mg_own_pairs *pairs, const mg_collective *call)
{
    if (!pairs->count)
        return MPI_SUCCESS;
    const int status = mg_requests_match(call->colls->p2p, pairs->count, pairs->requests, true);
    for (int i = 0; i < pairs->count && (status == MPI_SUCCESS || status == MPI_ERR_TRUNCATE);
         i++) {
        const mg_pair *pair = pairs->requests[i]->pair;
        if (pair->mine.bytes != pair->theirs.bytes)
            return MG_FAIL(
                (pair->mine.bytes < pair->theirs.bytes) == pair->receives ? MPI_ERR_TRUNCATE
                                                                          : MPI_ERR_COUNT,
                "this rank %s rank %d %" PRIu64 " bytes, but that %s %" PRIu64,
                pair->receives ? "expects of" : "sends", pair->wanted_peer, pair->mine.bytes,
                pair->receives ? "sends" : "expects", pair->theirs.bytes);
    }
    return status;
}

int mg_own_pairs_end(mg_own_pairs *pairs, bool queue_ends)
{
    int status = MPI_SUCCESS;
    for (int i = 0; !queue_ends && i < pairs->count; i++) {
        const int freed = mg_request_free(pairs->requests[i]);
        MG_THEN(status, freed);
    }
    free((void *)pairs->requests);
    return status;
}
