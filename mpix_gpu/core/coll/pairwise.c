/* Collectives in which every rank exchanges data with every other, directly or through others. */
#include "core/coll/algorithms.h"
#include "core/coll/round.h"

/* In place, a piece may come in before the one that lies there has left. */
static int set_aside(mg_collective *call, mg_span *aside)
{
    mg_round round = {.call = call};
    uint64_t bytes = 0;
    for (int peer = 0; peer < call->size; peer++)
        bytes += peer == call->rank ? 0 : mg_pieces_bytes(&call->in, peer);
    MG_TRY(mg_collective_workspace(call, bytes, aside));
    bytes = 0;
    for (int turn = 1; turn < call->size; turn++) {
        const int peer = (call->rank + turn) % call->size;
        const mg_span copy = mg_span_part(*aside, bytes, mg_pieces_bytes(&call->in, peer));
        mg_round_add_piece(&round, MG_SEND, call->rank, &call->in, peer);
        mg_round_add(&round, MG_RECV, call->rank, copy);
        bytes += copy.bytes;
    }
    return mg_round_run(&round);
}

/* Both ranks come to the same answer. */
static bool is_mutual(const mg_collective *call, int peer)
{
    const mg_pattern *pattern = call->pattern;
    return !pattern->from_root && !pattern->to_root &&
           mg_pieces_bytes(&call->in, pattern->spreads ? peer : 0) &&
           mg_pieces_bytes(&call->out, pattern->gathers ? peer : 0);
}

int mg_collective_pairwise(mg_collective *call)
{
    const mg_pattern *pattern = call->pattern;
    mg_round round = {.call = call};
    mg_span aside = {0};
    uint64_t offset = 0;
    if (call->in_place && pattern->spreads && pattern->gathers)
        MG_TRY(set_aside(call, &aside));
    for (int turn = call->in_place; turn < call->size; turn++) {
        const int to = (call->rank + turn) % call->size;
        const int from = (call->rank + call->size - turn) % call->size;
        round.is_mutual = is_mutual(call, to);
        if (aside.start) {
            const uint64_t bytes = mg_pieces_bytes(&call->in, to);
            mg_round_add(&round, MG_SEND, to, mg_span_part(aside, offset, bytes));
            offset += bytes;
        } else if (call->sends && (!pattern->to_root || to == call->root)) {
            mg_round_add_piece(&round, MG_SEND, to, &call->in, pattern->spreads ? to : 0);
        }
        round.is_mutual = is_mutual(call, from);
        if (call->receives && (!pattern->from_root || from == call->root))
            mg_round_add_piece(&round, MG_RECV, from, &call->out, pattern->gathers ? from : 0);
    }
    return mg_round_run(&round);
}

/* `count` runs of so many bytes. The caller drops the layout. */
static int stride(char *start, uint64_t bytes, int64_t count, int64_t apart, mg_span *span)
{
    mg_layout_builder builder = {0};
    *span = (mg_span){0};
    if (count <= 0)
        return MPI_SUCCESS;
    span->ref = mg_layout_repeat(&builder, mg_layout_run(bytes), count, apart);
    span->start = start;
    span->bytes = span->ref.bytes;
    const int status =
        span->ref.node ? mg_layout_table_create(&builder, &span->layout_table) : builder.status;
    mg_layout_builder_destroy(&builder);
    return status;
}

/* Passes on the pieces whose place has that bit, and receives others into those places. */
static int pass_on(const mg_collective *call, mg_span all, mg_span inbox, int bit)
{
    const uint64_t run = (uint64_t)bit * call->piece;
    const int64_t period = 2 * (int64_t)bit, whole = call->size / period;
    const uint64_t rest_at = (uint64_t)(2 * whole + 1) * run;
    const mg_span rest = mg_span_part(all, rest_at, mg_bytes_from(all.bytes, rest_at, run));
    const int to = (int)(((int64_t)call->rank + bit) % call->size);
    const int from = call->rank - bit + (call->rank < bit ? call->size : 0);
    mg_round round = {.call = call};
    mg_span runs;
    MG_TRY(stride(all.start + run, run, whole, (int64_t)(2 * run), &runs));
    const mg_span first = mg_span_part(inbox, 0, runs.bytes);
    const mg_span second = mg_span_part(inbox, runs.bytes, rest.bytes);
    mg_round_add(&round, MG_SEND, to, runs);
    mg_round_add(&round, MG_SEND, to, rest);
    mg_round_add(&round, MG_RECV, from, first);
    mg_round_add(&round, MG_RECV, from, second);
    round.status = mg_round_run(&round);
    mg_round_copy(&round, runs, first);
    mg_round_copy(&round, rest, second);
    const int status = mg_round_run(&round);
    mg_layout_table_drop(runs.layout_table);
    return status;
}

/* Place n now holds the piece of the rank n below this one. */
static int deliver_backwards(const mg_collective *call, mg_span all)
{
    const int counts[2] = {call->rank + 1, call->size - call->rank - 1};
    const int firsts[2] = {0, call->rank + 1}, places[2] = {call->rank, call->size - 1};
    mg_round round = {.call = call};
    mg_span backwards[2] = {{0}};
    for (int i = 0; i < 2 && round.status == MPI_SUCCESS; i++) {
        round.status = stride(all.start + (uint64_t)places[i] * call->piece, call->piece, counts[i],
                              -(int64_t)call->piece, &backwards[i]);
        mg_round_add(&round, MG_SEND, call->rank, backwards[i]);
        mg_round_add_pieces(&round, MG_RECV, call->rank, &call->out, firsts[i],
                            counts[i] * call->out.count);
    }
    const int status = mg_round_run(&round);
    for (int i = 0; i < 2; i++)
        mg_layout_table_drop(backwards[i].layout_table);
    return status;
}

/* Bruck's algorithm. Place n starts with the piece for the rank n above, and that travels one leg
 * for each bit of n. */
int mg_collective_relay(mg_collective *call)
{
    const int above = call->size - call->rank;
    const uint64_t split = (uint64_t)above * call->piece;
    mg_round round = {.call = call};
    mg_span all, inbox;
    MG_TRY(mg_collective_workspace(call, (uint64_t)call->size * call->piece, &all));
    MG_TRY(mg_collective_workspace(call, all.bytes / 2, &inbox));
    mg_round_add_pieces(&round, MG_SEND, call->rank, &call->in, call->rank, above * call->in.count);
    mg_round_add_pieces(&round, MG_SEND, call->rank, &call->in, 0, call->rank * call->in.count);
    mg_round_add(&round, MG_RECV, call->rank, mg_span_part(all, 0, split));
    mg_round_add(&round, MG_RECV, call->rank, mg_span_part(all, split, all.bytes - split));
    MG_TRY(mg_round_run(&round));
    for (int64_t bit = 1; bit < call->size; bit *= 2)
        MG_TRY(pass_on(call, all, inbox, (int)bit));
    return deliver_backwards(call, all);
}
