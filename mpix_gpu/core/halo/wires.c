/* The pairs of a halo. */
#include <stdlib.h>

#include "core/halo/halo.h"

enum { PAIRS_OF_A_LINK = 2 * MG_FLOWS };

/* What a link sends or receives in a flow. */
static mg_form cells_of(const mg_link *link, enum mg_flow flow, bool sends)
{
    return sends == (flow == MG_GATHER) ? link->owned : link->ghosts;
}

static uint64_t longer_message(const mg_outline *outline, uint32_t link)
{
    return mg_max(outline->links[link].owned.bytes, outline->links[link].ghosts.bytes) *
           outline->fields;
}

/* Whether all messages are packed, and have a block for each lane. That is the quickest way. */
static bool has_blocks_enough(const mg_terms *terms, const mg_outline *outline, uint64_t lane_bytes)
{
    uint64_t lanes = 0;
    for (uint32_t i = 0; i < outline->link_count; i++) {
        if (!mg_pair_is_packed(terms, longer_message(outline, i)))
            return false;
        lanes += mg_lanes_for(longer_message(outline, i), lane_bytes, MG_MAX_SEATS);
    }
    return lanes <= terms->lanes;
}

static uint64_t choose_lane_bytes(const mg_terms *terms, const mg_outline *outline)
{
    for (uint64_t bytes = MG_PACKED_LANE_BYTES; bytes <= MG_LANE_BYTES; bytes *= 2)
        if (has_blocks_enough(terms, outline, bytes))
            return bytes;
    /* Otherwise each message is spread over many blocks, since a strided face takes an SM far
     * longer than a contiguous one. But no lane is less than a block moves at once, if there are
     * enough. */
    uint64_t total = 0;
    for (uint32_t i = 0; i < outline->link_count; i++)
        total += longer_message(outline, i);
    return total / terms->lanes > MG_PACKED_LANE_BYTES ? 2 * MG_PACKED_LANE_BYTES
                                                       : MG_PACKED_LANE_BYTES;
}

static int wire(mg_halo *halo, const mg_link *link, bool sends, uint64_t lane_bytes,
                mg_pair *pairs[])
{
    for (enum mg_flow flow = 0; flow < MG_FLOWS; flow++) {
        const mg_step step = {.bytes = cells_of(link, flow, sends).bytes * halo->outline.fields,
                              .peer = link->peer,
                              .tag = sends ? link->send_tag : link->receive_tag,
                              .role = sends ? MG_SEND : MG_RECV};
        if (flow == MG_SCATTER && link->owned.bytes == link->ghosts.bytes)
            pairs[flow] = pairs[MG_GATHER];
        else if (step.bytes)
            MG_TRY(mg_matcher_create_pair(&halo->queue->matcher, &step, NULL, lane_bytes,
                                          &pairs[flow]));
    }
    return MPI_SUCCESS;
}

int mg_halo_wire(mg_halo *halo)
{
    const mg_outline *outline = &halo->outline;
    halo->wires = calloc(outline->link_count + 1, sizeof *halo->wires);
    if (!halo->wires)
        return MG_NO_MEMORY();
    const uint64_t lane_bytes = choose_lane_bytes(&halo->queue->peers.terms, outline);
    for (uint32_t i = 0; i < outline->link_count; i++) {
        MG_TRY(wire(halo, &outline->links[i], true, lane_bytes, halo->wires[i].out));
        MG_TRY(wire(halo, &outline->links[i], false, 0, halo->wires[i].in));
    }
    return MPI_SUCCESS;
}

mg_pair *mg_halo_next_pair(const mg_halo *halo, size_t *cursor)
{
    while (halo->wires && *cursor < (size_t)halo->outline.link_count * PAIRS_OF_A_LINK) {
        const size_t at = (*cursor)++, flow = at % MG_FLOWS;
        const mg_wires *wires = &halo->wires[at / PAIRS_OF_A_LINK];
        mg_pair *const *pairs = at / MG_FLOWS % 2 ? wires->in : wires->out;
        if (pairs[flow] && (flow == MG_GATHER || pairs[flow] != pairs[MG_GATHER]))
            return pairs[flow];
    }
    return NULL;
}
