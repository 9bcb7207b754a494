/* A small persistent allreduce, or a barrier, on pairs. A stream and a program's kernel run the
 * same stages, so the ranks need not agree on which does.
 *
 * A few ranks all send to each other, in one stage. More form a tree of groups. Each group's first
 * rank reduces for it, those at the top send to each other, and the result goes back down. */
#include <stdlib.h>

#include "core/coll/algorithms.h"
#include "core/coll/persistent.h"
#include "core/plan/device_request.h"

enum { NETWORK_RADIX = 8 }; /* each pair takes some of the NIC's counters */

/* Messages that go together, and then the reduction of those that have come in. */
typedef struct stage {
    int first_pair, pairs;
    mg_combination combination;
    mg_plan plan;
} stage;

typedef struct allreduce {
    mg_operation operation;
    mg_context *context, *runner;
    mg_operand in, out;
    mg_table *memory, *device_requests;
    void *handle; /* for kernels, once all stages are stored */
    mg_own_pairs pairs;
    int stage_count;
    stage *stages;
} allreduce;

/* A host and a GPU may round differently, so between them one rank works the result out. */
static int count_top_ranks(const mg_config *config, int radix)
{
    return config->has_gpu && config->has_host ? 1 : radix;
}

static int choose_radix(const mg_config *config)
{
    return config->has_network ? NETWORK_RADIX : MG_MAX_VECTORS;
}

bool mg_suits_small_allreduce(const mg_collective *call)
{
    return (call->kind == MG_CALL_BARRIER || call->kind == MG_CALL_ALLREDUCE) &&
           call->piece <= MG_ONESHOT_BYTES && !call->user_defined &&
           call->how.number.bytes <= sizeof(uint64_t);
}

bool mg_small_allreduce_has_stages(const mg_collective *call)
{
    const mg_config *config = &call->context->peers.config;
    return call->size > count_top_ranks(config, choose_radix(config));
}

typedef struct builder {
    allreduce *made;
    const mg_collective *call;
    mg_arithmetic how;
    uint64_t bytes, slot_bytes;
    char *inbox; /* with a slot for each rank of a group */
} builder;

/* Ranks a stride apart. */
typedef struct rank_range {
    int64_t first, stride, end;
} rank_range;

static int add_stage(const builder *self, rank_range to, char *sent, rank_range from, char *result)
{
    allreduce *made = self->made;
    stage *next = &made->stages[made->stage_count++];
    mg_combination *job = &next->combination;
    *job = (mg_combination){.out = {result}, .outputs = 1, .bytes = self->bytes, .how = self->how};
    next->first_pair = made->pairs.count;
    for (int64_t peer = to.first; peer < to.end && peer < self->call->size; peer += to.stride)
        MG_TRY(mg_own_pairs_add(&made->pairs, self->call, MG_SEND, (int)peer,
                                (mg_span){.start = sent, .bytes = self->bytes}));
    for (int64_t peer = from.first; peer < from.end && peer < self->call->size;
         peer += from.stride) {
        char *slot = self->inbox + job->inputs * self->slot_bytes;
        job->in[job->inputs++] = slot;
        MG_TRY(mg_own_pairs_add(&made->pairs, self->call, MG_RECV, (int)peer,
                                (mg_span){.start = slot, .bytes = self->bytes}));
    }
    next->pairs = made->pairs.count - next->first_pair;
    return MPI_SUCCESS;
}

/* The ranks that take part at a level are the multiples of its stride. */
static int add_stages(const builder *self, char *in, char *partial, char *out)
{
    const mg_collective *call = self->call;
    const mg_config *config = &call->context->peers.config;
    const int64_t radix = choose_radix(config), top = count_top_ranks(config, (int)radix),
                  rank = call->rank;
    const rank_range nobody = {0, 1, 0};
    int64_t stride = 1;
    for (; call->size > top * stride && rank % (stride * radix) == 0; stride *= radix, in = partial)
        MG_TRY(add_stage(self, (rank_range){rank, 1, rank + 1}, in,
                         (rank_range){rank, stride, rank + stride * radix}, partial));
    const int64_t leader = rank - rank % (stride * radix);
    const rank_range above = call->size > top * stride ? (rank_range){leader, 1, leader + 1}
                                                       : (rank_range){0, stride, call->size};
    MG_TRY(add_stage(self, above, in, above, out));
    for (; stride > 1; stride /= radix)
        MG_TRY(add_stage(self, (rank_range){rank + stride / radix, stride / radix, rank + stride},
                         out, nobody, NULL));
    return MPI_SUCCESS;
}

static int make_plan(allreduce *self, stage *each)
{
    MG_TRY(mg_plan_init(&each->plan, self->runner, NULL, (size_t)each->pairs));
    each->plan.is_kept = true;
    for (int i = each->first_pair; i < each->first_pair + each->pairs; i++) {
        mg_pair *pair = self->pairs.requests[i]->pair;
        pair->has_device_request = true;
        mg_plan_add(&each->plan, &pair->step, pair);
    }
    return MPI_SUCCESS;
}

static int open_operand(allreduce *self, const mg_collective *call, bool in)
{
    mg_span span;
    MG_TRY(mg_collective_span(call, in, &span));
    return mg_operand_open(&self->runner->mem, &span, true, in ? &self->in : &self->out);
}

/* A call without data reduces a byte that nobody looks at. */
static int build(allreduce *self, const mg_collective *call)
{
    const size_t radix = (size_t)choose_radix(&call->context->peers.config);
    const uint64_t bytes = mg_max(call->piece, 1), slot_bytes = mg_round_up(bytes, MG_UNIT_BYTES);
    const mg_arithmetic any_bits = {MG_BOR, .number = {MG_UNSIGNED, 1}};
    size_t levels = 1;
    for (size_t ranks = 1; ranks < (size_t)call->size; ranks *= radix)
        levels++;
    MG_TRY(open_operand(self, call, true));
    MG_TRY(open_operand(self, call, false));
    MG_TRY(mg_table_create(&self->context->mem.tables, (radix + 1) * slot_bytes, &self->memory));
    MG_TRY(mg_own_pairs_reserve(&self->pairs, 2 * radix * levels));
    if (!(self->stages = calloc(2 * levels, sizeof *self->stages)))
        return MG_NO_MEMORY();
    char *partial = self->memory->piece.address;
    const builder maker = {self,  call,       call->piece ? call->how : any_bits,
                           bytes, slot_bytes, partial + slot_bytes};
    MG_TRY(add_stages(&maker, call->piece ? self->in.view.base : partial, partial,
                      call->piece ? self->out.view.base : partial));
    MG_TRY(mg_own_pairs_match(&self->pairs, call));
    for (int i = 0; i < self->stage_count; i++)
        MG_TRY(make_plan(self, &self->stages[i]));
    return MPI_SUCCESS;
}

static int run(mg_operation *operation, unsigned actions)
{
    allreduce *self = (allreduce *)operation;
    mg_host_bounces *bounces = &self->runner->mem.bounces;
    MG_TRY(mg_starts_launch(&self->pairs.requests[0]->p2p->starts));
    if (actions & MG_START && self->in.bounce.original)
        MG_TRY(mg_host_bounce_fill(bounces, &self->in.bounce, self->in.span));
    for (stage *each = self->stages; each < self->stages + self->stage_count; each++) {
        MG_TRY(mg_plan_run(&each->plan, actions));
        if (actions & MG_WAIT && each->combination.inputs)
            MG_TRY(mg_combination_enqueue(self->runner, &each->combination));
    }
    return actions & MG_WAIT && self->out.bounce.original
               ? mg_host_bounce_drain(bounces, &self->out.bounce, self->out.span, false)
               : MPI_SUCCESS;
}

/* The stages are stored from the last to the first, since each names the next. */
static int get_device(mg_operation *operation, void **device_request)
{
    allreduce *self = (allreduce *)operation;
    void *next = NULL;
    if (self->in.bounce.original || self->out.bounce.original)
        return MG_REFUSE_PAGEABLE();
    for (int i = self->stage_count; !self->handle && i--;
         next = self->device_requests->piece.address) {
        mg_plan plan = self->stages[i].plan;
        plan.context = self->context;
        const mg_device_ending ending = {NULL, &self->stages[i].combination, next,
                                         self->runner == self->context};
        MG_TRY(mg_device_request_create(&plan, ending, &self->device_requests));
    }
    *device_request = self->handle = self->device_requests->piece.address;
    return MPI_SUCCESS;
}

static int end(mg_operation *operation, bool queue_ends)
{
    allreduce *self = (allreduce *)operation;
    mg_tables *tables = &self->context->mem.tables;
    int status = mg_own_pairs_end(&self->pairs, queue_ends);
    for (int i = 0; i < self->stage_count; i++)
        mg_plan_destroy(&self->stages[i].plan);
    mg_host_bounce_destroy(&self->runner->mem.bounces, &self->in.bounce, false);
    mg_host_bounce_destroy(&self->runner->mem.bounces, &self->out.bounce, false);
    if (!queue_ends) {
        MG_THEN(status, mg_table_retire(tables, self->device_requests));
        MG_THEN(status, mg_table_retire(tables, self->memory));
    }
    free(self->stages);
    free(self);
    return status;
}

int mg_small_allreduce_init(const mg_collective *call, mg_context *runner, mg_operation **operation)
{
    allreduce *self = malloc(sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    *self =
        (allreduce){{call->pattern->name, run, get_device, end}, call->context, .runner = runner};
    const int status = build(self, call);
    if (status == MPI_SUCCESS) {
        *operation = &self->operation;
        return status;
    }
    if (self->memory)
        mg_table_discard(&self->context->mem.tables, self->memory);
    self->memory = NULL;
    end(&self->operation, false);
    return status;
}
