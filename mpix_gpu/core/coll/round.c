/* Runs a round: first its messages on inter-node pairs, and then the rest as direct requests. */
#include "core/coll/round.h"

#include <stdlib.h>

#include "core/coll/net_round.h"
#include "core/p2p/request_table.h"

static void append(mg_round *round, mg_message_spec spec)
{
    if (round->status != MPI_SUCCESS)
        return;
    if (round->count == round->room) {
        const int room = 2 * round->room + 16;
        mg_message_spec *grown = realloc(round->specs, (size_t)room * sizeof *grown);
        if (!grown) {
            round->status = MG_NO_MEMORY();
            return;
        }
        round->specs = grown;
        round->room = room;
    }
    round->specs[round->count++] = spec;
}

/* A queue has channels for direct messages only for `max_peers`. Where those are enough, two kinds
 * of message take them. If only the two ends know a length, they may disagree, and a direct message
 * then tells the receiver. And where data needs a signal, a short direct message has the faster
 * kernel. Neighbours take pairs although only they know the lengths, so that a halo needs no CPU.
 * A side queue has no such channels. */
static bool takes_pair(const mg_collective *call, int peer, uint64_t bytes)
{
    const mg_peers *peers = &call->context->peers;
    if (peers->config.local_index[peer] >= 0)
        return false;
    const bool only_ends_know =
        call->pattern->varies && call->kind != MG_CALL_ALLGATHERV && !call->pattern->of_neighbours;
    return peers->config.is_side || call->size - 1 > peers->config.max_peers ||
           !(only_ends_know || (peers->net->counted && bytes <= MG_SMALL_BYTES));
}

/* In the other calls every rank needs something of every other. */
static bool lets_senders_run_ahead(const mg_collective *call)
{
    const mg_pattern *pattern = call->pattern;
    return pattern->reduces ? pattern->scans
                            : pattern->varies || pattern->from_root || pattern->to_root;
}

/* A sender that ran ahead for many calls would fill its receiver's store of unexpected messages,
 * which the program needs too. So it also waits for an empty message that says the receiver has got
 * this far, unless data from the receiver says so. */
void mg_round_add(mg_round *round, enum mg_role role, int peer, mg_span span)
{
    const mg_collective *call = round->call;
    const int tag = mg_collective_tag(call), pace_tag = tag - (1 << MG_SIGNATURE_BITS);
    const bool paced = lets_senders_run_ahead(call) && peer != call->rank && !round->is_mutual &&
                       !takes_pair(call, peer, span.bytes);
    if (!span.bytes && call->kind != MG_CALL_BARRIER)
        return;
    if (paced && role == MG_RECV)
        append(round, (mg_message_spec){.role = MG_SEND, .peer = peer, .tag = pace_tag});
    append(round, (mg_message_spec){span, role, peer, .tag = tag});
    if (paced && role == MG_SEND)
        append(round, (mg_message_spec){.role = MG_RECV, .peer = peer, .tag = pace_tag});
}

void mg_round_add_pieces(mg_round *round, enum mg_role role, int peer, const mg_pieces *pieces,
                         int index, MPI_Count elements)
{
    mg_span span = {0};
    MG_THEN(round->status, mg_pieces_span(pieces, index, elements, &span));
    mg_round_add(round, role, peer, span);
}

void mg_round_copy(mg_round *round, mg_span to, mg_span from)
{
    mg_round_add(round, MG_SEND, round->call->rank, from);
    mg_round_add(round, MG_RECV, round->call->rank, to);
}

/* As a rule the sends are from one allocation, and the receives into another. */
static int create_requests(mg_p2p *p2p, int count, mg_message_spec specs[], mg_request *requests[])
{
    mg_allocation last[2] = {{0}};
    for (int i = 0; i < count; i++) {
        mg_allocation *known = &last[specs[i].role == MG_RECV];
        specs[i].allocation = mg_span_is_within(&specs[i].span, known) ? known : NULL;
        MG_TRY(mg_request_create(p2p, &specs[i], false, &requests[i]));
        if (requests[i]->buffer.allocation.id)
            *known = requests[i]->buffer.allocation;
    }
    return MPI_SUCCESS;
}

static int run_as_requests(mg_p2p *p2p, int count, mg_message_spec specs[])
{
    mg_request **requests = (mg_request **)calloc((size_t)count, sizeof(mg_request *));
    int status = requests ? create_requests(p2p, count, specs, requests) : MG_NO_MEMORY();
    MG_THEN(status, mg_requests_enqueue(p2p, count, requests, MG_START | MG_WAIT, NULL));
    for (int i = 0; requests && i < count && requests[i]; i++) {
        requests[i]->active = false;
        mg_request_free(requests[i]);
    }
    free((void *)requests);
    return status;
}

/* Leaves the direct messages in the round, in their order. */
static int run_on_pairs(mg_round *round)
{
    if (!round->call->context->peers.config.has_network || !round->count)
        return MPI_SUCCESS;
    mg_message_spec *remote = malloc((size_t)round->count * sizeof *remote);
    if (!remote)
        return MG_NO_MEMORY();
    const int all = round->count;
    int count = round->count = 0;
    for (const mg_message_spec *spec = round->specs; spec < round->specs + all; spec++)
        *(takes_pair(round->call, spec->peer, spec->span.bytes) ? &remote[count++]
                                                                : &round->specs[round->count++]) =
            *spec;
    const int status = count ? mg_net_round_run(round->call, count, remote) : MPI_SUCCESS;
    free(remote);
    return status;
}

int mg_round_run(mg_round *round)
{
    mg_p2p *p2p = round->call->colls->p2p;
    int status = round->status == MPI_SUCCESS ? run_on_pairs(round) : round->status;
    mg_message_spec *specs = round->specs;
    const int count = round->count;
    if (status == MPI_SUCCESS && count)
        status = count == 1 || (count == 2 && specs[0].role == MG_SEND && specs[1].role == MG_RECV)
                     ? mg_enqueue_blocking(p2p, count, specs, NULL)
                     : run_as_requests(p2p, count, specs);
    free(round->specs);
    *round = (mg_round){.call = round->call};
    return status;
}
