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

int mg_own_pairs_add(mg_own_pairs *pairs, const mg_collective *call, enum mg_role role, int peer,
                     mg_span span)
{
    const mg_message_spec spec = {span, role, peer, .tag = MG_INIT_TAG - (int)call->kind};
    MG_TRY(mg_request_create(call->colls->p2p, &spec, true, &pairs->requests[pairs->count]));
    pairs->requests[pairs->count++]->pair->mine.signature =
        call->pattern->reduces && call->piece ? call->signature : 0;
    return MPI_SUCCESS;
}

static int compare_sides(const mg_pair *pair)
{
    if (pair->mine.bytes != pair->theirs.bytes)
        return MG_FAIL((pair->mine.bytes < pair->theirs.bytes) == pair->receives ? MPI_ERR_TRUNCATE
                                                                                 : MPI_ERR_COUNT,
                       "this rank %s rank %d %" PRIu64 " bytes, but that %s %" PRIu64,
                       pair->receives ? "expects of" : "sends", pair->wanted_peer, pair->mine.bytes,
                       pair->receives ? "sends" : "expects", pair->theirs.bytes);
    if (pair->mine.signature != pair->theirs.signature)
        return MG_FAIL(MPI_ERR_OP, "rank %d has another operation or datatype in this call",
                       pair->wanted_peer);
    return MPI_SUCCESS;
}

int mg_own_pairs_match(const mg_own_pairs *pairs, const mg_collective *call)
{
    if (!pairs->count)
        return MPI_SUCCESS;
    const int status = mg_requests_match(call->colls->p2p, pairs->count, pairs->requests, true);
    for (int i = 0; i < pairs->count && (status == MPI_SUCCESS || status == MPI_ERR_TRUNCATE); i++)
        MG_TRY(compare_sides(pairs->requests[i]->pair));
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
