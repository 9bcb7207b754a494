/* The pairs of a halo. */
#include <stdlib.h>

#include "core/halo/halo.h"

enum { PAIRS_OF_A_LINK = 2 * MG_FLOWS };

/* What a link sends or receives in a flow. */
static mg_layout_ref cells_of(const mg_link *link, enum mg_flow flow, bool sends)
{
    return sends == (flow == MG_GATHER) ? link->owned : link->ghosts;
}

static uint64_t longer_message(const mg_halo_pattern *pattern, uint32_t link)
{
    return mg_max(pattern->links[link].owned.bytes, pattern->links[link].ghosts.bytes) *
           pattern->fields;
}

/* Whether all messages are packed, and have a block for each lane. That is the quickest way. */
static bool has_blocks_enough(const mg_config *config, const mg_halo_pattern *pattern,
                              uint64_t slice_bytes)
{
    uint64_t slices = 0;
    for (uint32_t i = 0; i < pattern->link_count; i++) {
        if (!mg_pair_is_ll(config, longer_message(pattern, i)))
            return false;
        slices += mg_slices_for(longer_message(pattern, i), slice_bytes, MG_MAX_BLOCKS);
    }
    return slices <= config->slices;
}

static uint64_t choose_slice_bytes(const mg_config *config, const mg_halo_pattern *pattern)
{
    for (uint64_t bytes = MG_LL_SLICE_BYTES; bytes <= MG_SLICE_BYTES; bytes *= 2)
        if (has_blocks_enough(config, pattern, bytes))
            return bytes;
    /* Otherwise each message is spread over many blocks, since a strided face takes an SM far
     * longer than a contiguous one. But no lane is less than a block moves at once, if there are
     * enough. */
    uint64_t total = 0;
    for (uint32_t i = 0; i < pattern->link_count; i++)
        total += longer_message(pattern, i);
    return total / config->slices > MG_LL_SLICE_BYTES ? 2 * MG_LL_SLICE_BYTES : MG_LL_SLICE_BYTES;
}

static int create_pairs(mg_halo *halo, const mg_link *link, bool sends, uint64_t slice_bytes,
                        mg_pair *pairs[])
{
    for (enum mg_flow flow = 0; flow < MG_FLOWS; flow++) {
        const mg_step step = {.bytes = cells_of(link, flow, sends).bytes * halo->pattern.fields,
                              .peer = link->peer,
                              .tag = sends ? link->send_tag : link->receive_tag,
                              .role = sends ? MG_SEND : MG_RECV};
        if (flow == MG_SCATTER && link->owned.bytes == link->ghosts.bytes)
            pairs[flow] = pairs[MG_GATHER];
        else if (step.bytes)
            MG_TRY(mg_matcher_create_pair(&halo->queue->matcher, &step, NULL, slice_bytes,
                                          &pairs[flow]));
    }
    return MPI_SUCCESS;
}

int mg_halo_create_pairs(mg_halo *halo)
{
    const mg_halo_pattern *pattern = &halo->pattern;
    halo->link_pairs = calloc(pattern->link_count + 1, sizeof *halo->link_pairs);
    if (!halo->link_pairs)
        return MG_NO_MEMORY();
    const uint64_t slice_bytes = choose_slice_bytes(&halo->queue->peers.config, pattern);
    for (uint32_t i = 0; i < pattern->link_count; i++) {
        MG_TRY(create_pairs(halo, &pattern->links[i], true, slice_bytes, halo->link_pairs[i].out));
        MG_TRY(create_pairs(halo, &pattern->links[i], false, 0, halo->link_pairs[i].in));
    }
    return MPI_SUCCESS;
}

mg_pair *mg_halo_next_pair(const mg_halo *halo, size_t *cursor)
{
    while (halo->link_pairs && *cursor < (size_t)halo->pattern.link_count * PAIRS_OF_A_LINK) {
        const size_t at = (*cursor)++, flow = at % MG_FLOWS;
        const mg_link_pairs *link_pairs = &halo->link_pairs[at / PAIRS_OF_A_LINK];
        mg_pair *const *pairs = at / MG_FLOWS % 2 ? link_pairs->in : link_pairs->out;
        if (pairs[flow] && (flow == MG_GATHER || pairs[flow] != pairs[MG_GATHER]))
            return pairs[flow];
    }
    return NULL;
}
