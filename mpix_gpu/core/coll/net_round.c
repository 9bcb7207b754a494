/* Cuts messages into chunks, and runs one plan for each pass, in which a pair takes one chunk. */
#include "core/coll/net_round.h"

#include <stdlib.h>

/* Each pair holds counters, so there are few classes. An LL message is padded to its class, and a
 * larger one only in a graph. Credits matter only for the former, so only those can be mutual. */
enum { CHUNK_BYTES = 1 << 20, SMALL_CLASSES = 4, CLASSES = 6 };
static const uint64_t class_bytes[CLASSES] = {512,      2 << 10,   8 << 10,
                                              32 << 10, 256 << 10, CHUNK_BYTES};

/* One direction between this rank and a peer. */
typedef struct edge {
    /* The last are for mutual messages, which need no credits. */
    mg_plan_entry *by_class[CLASSES + SMALL_CLASSES];
    /* Its latest round, the passes that its messages take there, and the class of the last. */
    uint64_t round, passes;
    int last_class;
} edge;

typedef struct transfer {
    const mg_message_spec *spec;
    edge *edge;
    /* A step cannot begin within a layout, so a message of several chunks is packed first. */
    mg_piece packed;
    mg_operand operand;
    uint64_t first_pass, chunks;
    bool mutual;
} transfer;

static uint64_t key_of(int peer, bool receives)
{
    return 2 * ((uint64_t)peer + 1) + receives;
}

static int find_edge(mg_colls *colls, const mg_message_spec *spec, edge **found)
{
    const uint64_t key = key_of(spec->peer, spec->role == MG_RECV);
    const mg_value *known = mg_map_find(&colls->net_pairs, key);
    *found = known ? known->pointer : calloc(1, sizeof **found);
    const int status = known    ? MPI_SUCCESS
                       : *found ? mg_map_add(&colls->net_pairs, key, (mg_value){.pointer = *found})
                                : MG_NO_MEMORY();
    if (status != MPI_SUCCESS)
        free(*found);
    return status;
}

void mg_net_rounds_destroy(mg_colls *colls)
{
    const mg_value *each;
    for (size_t at = 0; (each = mg_map_next(&colls->net_pairs, &at)); free(each->pointer))
        for (int size_class = 0; size_class < CLASSES + SMALL_CLASSES; size_class++)
            free(((edge *)each->pointer)->by_class[size_class]);
    mg_map_destroy(&colls->net_pairs);
}

static uint64_t chunk_bytes(const transfer *self, uint64_t chunk)
{
    return mg_bytes_from(self->spec->span.bytes, chunk * CHUNK_BYTES, CHUNK_BYTES);
}

static int class_of(const transfer *self, uint64_t chunk)
{
    int size_class = 0;
    while (class_bytes[size_class] < chunk_bytes(self, chunk))
        size_class++;
    return size_class + (self->mutual ? CLASSES : 0);
}

/* Whether the two ranks exchange one chunk each in this round, of the same small class. */
static bool is_mutual(const mg_colls *colls, const transfer *self)
{
    const mg_value *found =
        mg_map_find(&colls->net_pairs, key_of(self->spec->peer, self->spec->role != MG_RECV));
    const edge *back = found ? found->pointer : NULL;
    return back && back->round == colls->net_rounds && back->passes == 1 &&
           self->edge->passes == 1 && back->last_class == self->edge->last_class &&
           back->last_class < SMALL_CLASSES;
}

static int open_pair(const mg_collective *call, const transfer *self, uint64_t chunk)
{
    mg_matcher *matcher = call->colls->matcher;
    const int first_tag =
        MG_COLLECTIVE_TAG - call->context->peers.config.is_side * (CLASSES + SMALL_CLASSES);
    const int size_class = class_of(self, chunk);
    const mg_step step = {.bytes = class_bytes[size_class % CLASSES],
                          .peer = self->spec->peer,
                          .tag = first_tag - size_class,
                          .role = (uint8_t)self->spec->role};
    if (self->edge->by_class[size_class])
        return MPI_SUCCESS;
    mg_plan_entry *entry = malloc(sizeof *entry);
    int status = entry
                     ? mg_matcher_create_pair(matcher, &step, NULL, 0,
                                              (mg_pair_usage){.mutual = self->mutual}, &entry->pair)
                     : MG_NO_MEMORY();
    MG_THEN(status, mg_matcher_open_early(matcher, entry->pair, &entry->step));
    if (status == MPI_SUCCESS)
        self->edge->by_class[size_class] = entry;
    else
        free(entry);
    return status;
}

static mg_span packed_span(const transfer *self)
{
    return (mg_span){.start = self->packed.address, .bytes = self->spec->span.bytes};
}

static int schedule(const mg_collective *call, const mg_message_spec *spec, transfer *self)
{
    self->spec = spec;
    self->chunks = mg_max(1, (spec->span.bytes + CHUNK_BYTES - 1) / CHUNK_BYTES);
    MG_TRY(find_edge(call->colls, spec, &self->edge));
    self->first_pass = self->edge->round == call->colls->net_rounds ? self->edge->passes : 0;
    self->edge->round = call->colls->net_rounds;
    self->edge->passes = self->first_pass + self->chunks;
    self->edge->last_class = class_of(self, self->chunks - 1);
    return MPI_SUCCESS;
}

/* For when all are scheduled. It enqueues nothing. */
static int open_transfer(const mg_collective *call, transfer *self)
{
    const mg_message_spec *spec = self->spec;
    self->mutual = is_mutual(call->colls, self);
    MG_TRY(open_pair(call, self, 0));
    MG_TRY(open_pair(call, self, self->chunks - 1));
    if (self->chunks > 1 && spec->span.layout_table)
        MG_TRY(mg_pool_take(&call->colls->workspace, spec->span.bytes, &self->packed));
    const mg_span span = self->packed.slab ? packed_span(self) : spec->span;
    return mg_operand_open(&call->context->mem, &span, false, &self->operand);
}

/* Copies a send's data to where its steps read it, or a receive's from where they have put it. */
static int stage(const mg_collective *call, const transfer *self)
{
    const mg_operand *operand = &self->operand;
    mg_host_bounces *bounces = &call->context->mem.bounces;
    const bool sends = self->spec->role != MG_RECV;
    const mg_message_spec copy[] = {
        {sends ? self->spec->span : packed_span(self), MG_SEND, call->rank, .tag = self->spec->tag},
        {sends ? packed_span(self) : self->spec->span, MG_RECV, call->rank,
         .tag = self->spec->tag}};
    if (self->packed.slab)
        return mg_enqueue_blocking(call->colls->p2p, 2, copy, NULL);
    if (!operand->bounce.original)
        return MPI_SUCCESS;
    return sends ? mg_host_bounce_fill(bounces, &operand->bounce, operand->span)
                 : mg_host_bounce_drain(bounces, &operand->bounce, operand->span, false);
}

static void add_chunk(mg_plan *plan, const transfer *self, uint64_t chunk)
{
    const mg_plan_entry *entry = self->edge->by_class[class_of(self, chunk)];
    mg_step step = entry->step;
    step.buffer = mg_pointer((uintptr_t)self->operand.view.base + chunk * CHUNK_BYTES);
    step.layout = self->operand.view.layout;
    step.bytes = chunk_bytes(self, chunk);
    step.tag = self->spec->tag;
    mg_plan_add(plan, &step, entry->pair);
}

/* The receives are `lag` passes behind the sends. */
static int run_pass(const mg_collective *call, int count, const transfer all[], uint64_t pass,
                    uint64_t lag)
{
    mg_plan plan;
    int status = mg_plan_init(&plan, call->context, NULL, (size_t)count);
    for (int turn = 0; status == MPI_SUCCESS && turn < 2 * count; turn++) {
        const transfer *each = &all[turn % count];
        const bool receives = each->spec->role == MG_RECV;
        const uint64_t chunk = pass - each->first_pass - (receives ? lag : 0);
        if (receives == (turn >= count) && chunk < each->chunks)
            add_chunk(&plan, each, chunk);
    }
    if (plan.count)
        MG_THEN(status, mg_plan_run(&plan, MG_START | MG_WAIT));
    mg_plan_destroy(&plan);
    return status;
}

/* With a lag, one chunk is on the wire while the stream copies the next. */
static int run_transfers(const mg_collective *call, int count, const transfer all[])
{
    uint64_t passes = 0;
    for (const transfer *each = all; each < all + count; each++) {
        passes = mg_max(passes, each->edge->passes);
        if (each->spec->role != MG_RECV)
            MG_TRY(stage(call, each));
    }
    MG_TRY(mg_starts_launch(&call->colls->p2p->starts));
    const uint64_t lag = passes > 1;
    for (uint64_t pass = 0; pass < passes + lag; pass++)
        MG_TRY(run_pass(call, count, all, pass, lag));
    for (const transfer *each = all; each < all + count; each++)
        if (each->spec->role == MG_RECV)
            MG_TRY(stage(call, each));
    return MPI_SUCCESS;
}

int mg_net_round_run(const mg_collective *call, int count, const mg_message_spec specs[])
{
    transfer *all = calloc((size_t)count, sizeof *all);
    if (!all)
        return MG_NO_MEMORY();
    int status = MPI_SUCCESS;
    call->colls->net_rounds++;
    for (int i = 0; i < count; i++)
        MG_THEN(status, schedule(call, &specs[i], &all[i]));
    for (int i = 0; i < count; i++)
        MG_THEN(status, open_transfer(call, &all[i]));
    /* The peers may have their pairs, and would wait for ever. */
    status = mg_health_check_launches(call->context, status);
    MG_THEN(status, run_transfers(call, count, all));
    for (int i = 0; i < count; i++) {
        mg_operand_close(&call->context->mem, &all[i].operand);
        mg_pool_give(&call->colls->workspace, &all[i].packed);
    }
    free(all);
    return status;
}
