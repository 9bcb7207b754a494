/* Checks a counted exchange, and enqueues its two stages. */
#include "core/coll/counted.h"

#include <stdlib.h>

#include "core/coll/collective.h"
#include "core/datatype/decode.h"
#include "core/p2p/request_table.h"

enum { SENDS, RECEIVES, DIRECTIONS };

static const char *const names[DIRECTIONS] = {"send", "recv"};

typedef struct exchange {
    const mg_counted_call *given;
    mg_collective counts; /* the first stage, as it has been checked */
    int degrees[DIRECTIONS];
    mg_operand buffers[DIRECTIONS];
    mg_counted for_stream;
} exchange;

static mg_collective describe_counts(const mg_counted_call *given)
{
    return (mg_collective){given->of_neighbours ? MG_CALL_NEIGHBOR_ALLTOALL : MG_CALL_ALLTOALL,
                           {given->sides[SENDS].counts, MPI_COUNT, .count = 1},
                           {given->sides[RECEIVES].counts, MPI_COUNT, .count = 1},
                           .zeroes = true};
}

static int32_t tag_of(const exchange *self)
{
    return MG_COLLECTIVE_TAG - (self->given->of_neighbours ? MG_CALL_NEIGHBOR_ALLTOALLV_COUNTED
                                                           : MG_CALL_ALLTOALLV_COUNTED);
}

static int locate_counts(exchange *self, int direction)
{
    mg_device *device = self->counts.context->device;
    const MPI_Count *counts = self->given->sides[direction].counts;
    mg_location location = {.reach = MG_REACH_STREAM};
    if (self->degrees[direction] && (uintptr_t)counts % sizeof *counts)
        return MG_FAIL(MPI_ERR_BUFFER, "%scounts is not aligned to %zu bytes", names[direction],
                       sizeof *counts);
    if (self->degrees[direction])
        MG_TRY(device->ops->locate(device, counts,
                                   (uint64_t)self->degrees[direction] * sizeof *counts, &location));
    self->for_stream.counts[direction] = (const int64_t *)location.address;
    if (location.reach == MG_REACH_HOST)
        return MG_FAIL(MPI_ERR_BUFFER,
                       "%scounts is in pageable host memory, which the GPU cannot reach",
                       names[direction]);
    return MPI_SUCCESS;
}

/* A bounce buffer holds the elements packed. */
static int open_buffer(exchange *self, int direction)
{
    const mg_counted_side *side = &self->given->sides[direction];
    mg_operand *buffer = &self->buffers[direction];
    mg_span span;
    MPI_Count size;
    int status = mg_datatype_span(side->buffer, side->capacity, self->given->type, &span);
    MG_THEN(status, mg_operand_open(&self->counts.context->mem, &span, false, buffer));
    if (status != MPI_SUCCESS)
        return MG_FAIL(status, "%s (%sbuf and %scapacity)", mg_message(), names[direction],
                       names[direction]);
    MPI_Type_size_x(self->given->type, &size);
    self->for_stream.element_bytes = (uint64_t)size;
    self->for_stream.capacities[direction] = (uint64_t)side->capacity;
    self->for_stream.extents[direction] =
        buffer->bounce.original ? size : mg_type_extent(self->given->type);
    return MPI_SUCCESS;
}

static int check(mg_colls *colls, exchange *self)
{
    const mg_counted_side *sides = self->given->sides;
    const mg_topology *topology = &colls->topology;
    const bool of_neighbours = self->given->of_neighbours;
    if (of_neighbours)
        MG_TRY(mg_topology_read(colls->p2p->context->comm, &colls->topology));
    self->degrees[SENDS] =
        of_neighbours ? topology->outdegree : colls->p2p->context->peers.config.size;
    self->degrees[RECEIVES] = of_neighbours ? topology->indegree : self->degrees[SENDS];
    self->for_stream.outdegree = (uint32_t)self->degrees[SENDS];
    for (int direction = 0; direction < DIRECTIONS; direction++)
        if (self->degrees[direction] &&
            (!sides[direction].counts || sides[direction].counts == MPI_IN_PLACE))
            return MG_FAIL(MPI_ERR_ARG, "the argument %scounts is null, or MPI_IN_PLACE",
                           names[direction]);
    MG_TRY(mg_collective_check(colls, &self->counts));
    for (int direction = 0; direction < DIRECTIONS; direction++) {
        MG_TRY(locate_counts(self, direction));
        MG_TRY(open_buffer(self, direction));
    }
    if (self->buffers[SENDS].span.bytes && self->buffers[RECEIVES].span.bytes &&
        sides[SENDS].buffer == sides[RECEIVES].buffer)
        return MG_FAIL(MPI_ERR_BUFFER, "the two buffers are the same, but must not overlap");
    return MPI_SUCCESS;
}

/* The request is for an empty message at the buffer's start. */
static int add_edge(exchange *self, int direction, int index, mg_request *requests[], int *count)
{
    const mg_topology *topology = &self->counts.colls->topology;
    mg_p2p *p2p = self->counts.colls->p2p;
    const mg_operand *buffer = &self->buffers[direction];
    const int peer = !self->given->of_neighbours
                         ? index
                         : (direction == SENDS ? topology->destinations : topology->sources)[index];
    const mg_message_spec spec = {
        .role = direction == SENDS ? MG_SEND : MG_RECV, .peer = peer, .tag = tag_of(self)};
    if (peer == MPI_PROC_NULL)
        return MPI_SUCCESS;
    MG_TRY(mg_request_create(p2p, &spec, false, &requests[*count]));
    mg_step *step = &requests[(*count)++]->step;
    step->buffer = buffer->view.base;
    step->layout = buffer->view.layout;
    step->post.seq = (uint32_t)index;
    if (direction == SENDS && !step->layout && buffer->span.bytes > MG_SMALL_BYTES)
        step->post.mapped = mg_ipc_cache_use_for(&p2p->matcher->cache, buffer, peer);
    return MPI_SUCCESS;
}

static int exchange_in_stream(exchange *self)
{
    mg_colls *colls = self->counts.colls;
    mg_request **requests = (mg_request **)calloc(
        (size_t)self->degrees[SENDS] + (size_t)self->degrees[RECEIVES] + 1, sizeof(mg_request *));
    int count = 0, status = requests ? MPI_SUCCESS : MG_NO_MEMORY();
    for (int i = 0; i < self->degrees[SENDS]; i++)
        MG_THEN(status, add_edge(self, SENDS, i, requests, &count));
    for (int i = 0; i < self->degrees[RECEIVES]; i++)
        MG_THEN(status, add_edge(self, RECEIVES,
                                 self->given->of_neighbours
                                     ? mg_topology_source_in_turn(&colls->topology, i)
                                     : i,
                                 requests, &count));
    MG_THEN(status, mg_requests_enqueue_counted(colls->p2p, count, requests, &self->for_stream));
    for (int i = 0; i < count; i++) {
        requests[i]->active = false;
        mg_request_free(requests[i]);
    }
    free((void *)requests);
    return status;
}

/* What is not received keeps its value, so the receive buffer is copied in too. */
static int exchange_with_bounces(exchange *self)
{
    mg_host_bounces *bounces = &self->counts.context->mem.bounces;
    const mg_operand *received = &self->buffers[RECEIVES];
    for (const mg_operand *each = self->buffers; each < self->buffers + DIRECTIONS; each++)
        if (each->bounce.original)
            MG_TRY(mg_host_bounce_fill(bounces, &each->bounce, each->span));
    MG_TRY(exchange_in_stream(self));
    return received->bounce.original
               ? mg_host_bounce_drain(bounces, &received->bounce, received->span, false)
               : MPI_SUCCESS;
}

static int exchange_both(exchange *self)
{
    mg_context *context = self->counts.context;
    const mg_config *config = &context->peers.config;
    const bool needs_host =
        !self->given->of_neighbours && config->has_network && config->size - 1 > config->max_peers;
    mg_collective counts = describe_counts(self->given);
    if (needs_host && context->device->ops->is_capturing(context->device))
        return MG_FAIL(MPI_ERR_UNSUPPORTED_OPERATION,
                       "with more other ranks than max_peers, which is %d, the host must read the "
                       "counts, so the call cannot be captured",
                       config->max_peers);
    MG_TRY(mg_collective_run(self->counts.colls, &counts));
    if (needs_host)
        return mg_counted_run_by_host(&self->counts, self->given, self->for_stream.element_bytes);
    return mg_health_check_launches(context, exchange_with_bounces(self));
}

int mg_counted_run(mg_colls *colls, const mg_counted_call *given)
{
    exchange self = {given, .counts = describe_counts(given)};
    int status = check(colls, &self);
    MG_THEN(status, exchange_both(&self));
    for (int direction = 0; direction < DIRECTIONS; direction++)
        mg_operand_close(&colls->p2p->context->mem, &self.buffers[direction]);
    return status;
}
