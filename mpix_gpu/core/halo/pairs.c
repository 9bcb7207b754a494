/* Creates a halo's pairs, and chooses the size of their slices. */
#include <stdlib.h>

#include "core/halo/halo.h"
#include "core/plan/launch.h"

/* A pair serves one flow or both, and sends or receives. Each such kind is a group. */
enum { PAIRS_OF_A_LINK = 2 * MG_FLOWS, GROUPS = 2 * (MG_FLOWS + 1) };

static uint64_t longer_message(const mg_halo_pattern *pattern, uint32_t link)
{
    return mg_max(pattern->links[link].cells[MG_OWNED].bytes,
                  pattern->links[link].cells[MG_GHOSTS].bytes);
}

/* Whether all messages take the LL route, and have a block for each slice. That is the quickest
 * way. */
static bool has_blocks_enough(const mg_context *context, const mg_halo_pattern *pattern,
                              uint64_t slice_bytes)
{
    uint64_t slices = 0;
    for (uint32_t i = 0; i < pattern->link_count; i++) {
        if (!mg_fits_ll(longer_message(pattern, i), context->peers.config.slices))
            return false;
        slices += mg_slices_for(longer_message(pattern, i), slice_bytes, MG_MAX_BLOCKS);
    }
    return 2 * slices <= mg_min(mg_launch_most_ll_blocks(context), MG_MAX_BLOCKS);
}

static uint64_t choose_slice_bytes(const mg_context *context, const mg_halo_pattern *pattern)
{
    for (uint64_t bytes = MG_LL_SLICE_BYTES; bytes <= MG_SLICE_BYTES; bytes *= 2)
        if (has_blocks_enough(context, pattern, bytes))
            return bytes;
    /* Otherwise each message is spread over many blocks, since a strided face takes an SM far
     * longer than a contiguous one. But no slice is shorter than what a block moves at once, if
     * there is enough data. */
    uint64_t total = 0;
    for (uint32_t i = 0; i < pattern->link_count; i++)
        total += longer_message(pattern, i);
    return total / context->peers.config.slices > MG_LL_SLICE_BYTES ? 2 * MG_LL_SLICE_BYTES
                                                                    : MG_LL_SLICE_BYTES;
}

static uint64_t count_remote_bytes(const mg_context *context, const mg_halo_pattern *pattern)
{
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < pattern->link_count; i++)
        if (context->peers.config.local_index[pattern->links[i].peer] < 0)
            bytes += longer_message(pattern, i);
    return bytes;
}

static int create_pairs(mg_halo *halo, const mg_link *link, bool sends, uint64_t slice_bytes,
                        bool shares_link, mg_pair *pairs[])
{
    const uint64_t owned = link->cells[MG_OWNED].bytes, ghosts = link->cells[MG_GHOSTS].bytes;
    const bool is_symmetric = owned == ghosts;
    for (enum mg_flow flow = 0; flow < MG_FLOWS; flow++) {
        const mg_step step = {.bytes = link->cells[mg_ownership_in(flow, sends)].bytes,
                              .peer = link->peer,
                              .tag = sends ? link->send_tag : link->receive_tag,
                              .role = sends ? MG_SEND : MG_RECV};
        const mg_pair_usage usage = {halo->halos->groups - 2 * (is_symmetric ? MG_FLOWS : flow) -
                                         sends,
                                     owned && ghosts, .shares_link = shares_link};
        if (flow == MG_SCATTER && is_symmetric) {
            pairs[flow] = pairs[MG_GATHER];
        } else if (step.bytes) {
            MG_TRY(mg_matcher_create_pair(halo->halos->matcher, &step, NULL, slice_bytes, usage,
                                          &pairs[flow]));
            halo->pairs[halo->pair_count++] = pairs[flow];
        }
    }
    return MPI_SUCCESS;
}

int mg_halo_create_pairs(mg_halo *halo)
{
    const mg_halo_pattern *pattern = &halo->pattern;
    halo->link_pairs = calloc(pattern->link_count + 1, sizeof *halo->link_pairs);
    halo->pairs =
        (mg_pair **)calloc((size_t)pattern->link_count * PAIRS_OF_A_LINK + 1, sizeof(mg_pair *));
    if (!halo->link_pairs || !halo->pairs)
        return MG_NO_MEMORY();
    const uint64_t slice_bytes = choose_slice_bytes(halo->context, pattern);
    const bool shares_link = count_remote_bytes(halo->context, pattern) > MG_NET_LL_BYTES;
    halo->halos->groups += GROUPS;
    for (uint32_t i = 0; i < pattern->link_count; i++) {
        MG_TRY(create_pairs(halo, &pattern->links[i], true, slice_bytes, shares_link,
                            halo->link_pairs[i].out));
        MG_TRY(
            create_pairs(halo, &pattern->links[i], false, 0, shares_link, halo->link_pairs[i].in));
    }
    return MPI_SUCCESS;
}
