#include "core/plan/device_request.h"

#include <stdlib.h>
#include <string.h>

#include "core/p2p/match.h"
#include "core/plan/launch.h"
#include "kernel/abi/device_request.h"

/* A warrant in host memory, with what follows it. */
typedef struct draft {
    mg_device_request device_request;
    mg_step steps[];
} draft;

static size_t fields_offset(size_t steps)
{
    return sizeof(draft) + 2 * steps * sizeof(mg_step);
}

static void choose_way(mg_device_request *device_request, const mg_step *step)
{
    if (step->route != MG_ROUTE_LL || step->slices > 1 || step->internode || step->layout ||
        step->pair.my_wait_flag || device_request->checks)
        return;
    device_request->way = step->role == MG_RECV ? MG_WAY_RECEIVE : MG_WAY_SEND;
    device_request->bytes = (uint32_t)step->bytes;
    device_request->stride = (uint32_t)mg_bounce_bytes(step->route, 1, step->pair.slice_bytes);
    device_request->buffer = step->buffer;
    device_request->bounce = step->pair.remote;
    device_request->mine = step->pair.mine;
    device_request->theirs = step->pair.theirs;
}

/* The draft has its first `count` steps, and is written with the fields into the table. */
static int store(mg_queue *queue, draft *self, uint16_t count, uint32_t fields,
                 const mg_table *table)
{
    mg_device_request *device_request = &self->device_request;
    const mg_step *stored = ((const draft *)table->piece.address)->steps;
    device_request->fields = (char *const *)(table->piece.address + fields_offset(count));
    device_request->failed = &((mg_device_state *)queue->device_state.address)->head.failed;
    for (mg_step *step = self->steps; step < self->steps + count; step++) {
        step->buffer =
            step->buffer || !step->layout ? step->buffer : (char *)device_request->fields;
        step->first_block = 0;
        step->actions = MG_WAIT;
        step[count] = *step;
        step->actions = MG_START;
    }
    device_request->start = device_request->wait =
        mg_launch_plan_device_request(queue, self->steps, count);
    device_request->start.plan = stored;
    device_request->wait.plan = stored + count;
    return mg_table_write(&queue->tables, table, self,
                          fields_offset(count) + fields * sizeof(char *));
}

static int issue(mg_queue *queue, draft *self, uint16_t count, uint32_t fields, mg_table **issued)
{
    mg_table *table;
    MG_TRY(mg_table_create(&queue->tables, fields_offset(count) + fields * sizeof(char *), &table));
    const int status = store(queue, self, count, fields, table);
    if (status != MPI_SUCCESS) {
        mg_table_discard(&queue->tables, table);
        return status;
    }
    table->sibling = *issued;
    *issued = table;
    return MPI_SUCCESS;
}

static draft *begin_draft(size_t most_steps, uint32_t fields)
{
    draft *self = calloc(1, fields_offset(most_steps) + fields * sizeof(char *));
    if (self)
        self->device_request.way = MG_WAY_GENERAL;
    return self;
}

/* As for a graph, the host does not know how often it will be started. */
static void expect_starts(const mg_queue *queue, const mg_pair *pair)
{
    if (pair)
        mg_pair_plan(pair, queue->peers.net, MG_START | MG_WAIT, true);
}

static int refuse_pageable(void)
{
    return MG_FAIL(MPI_ERR_BUFFER, "a kernel cannot reach pageable host memory");
}

static int issue_for_request(mg_request *request)
{
    const mg_pair *pair = request->pair;
    if (request->bounce.original)
        return refuse_pageable();
    draft *self = begin_draft(1, 0);
    if (!self)
        return MG_NO_MEMORY();
    if (pair) {
        self->steps[0] = pair->step;
        self->device_request.checks = request->queue->peers.config.checks && mg_pair_is_ready(pair);
        choose_way(&self->device_request, &pair->step);
    }
    const int status = issue(request->queue, self, pair != NULL, 0, &request->device_request);
    free(self);
    expect_starts(request->queue, pair);
    return status;
}

int mg_device_request_of_request(mg_request *request, void **device_request)
{
    if (!request->device_request) {
        MG_TRY(mg_match_check_startable(request));
        MG_TRY(issue_for_request(request));
    }
    *device_request = request->device_request->piece.address;
    return MPI_SUCCESS;
}

static int issue_for_halo(mg_halo *halo, enum mg_flow flow)
{
    const uint32_t field_count = halo->pattern.fields;
    draft *self = begin_draft(2 * (size_t)halo->pattern.link_count, field_count);
    if (!self)
        return MG_NO_MEMORY();
    const uint16_t count = mg_halo_list_steps(halo, flow, MG_START | MG_WAIT, self->steps);
    memcpy((char *)self + fields_offset(count), (const void *)halo->fields,
           field_count * sizeof(char *));
    if (flow == MG_SCATTER)
        self->device_request.merge = halo->merger.head;
    const int status = issue(halo->queue, self, count, field_count, &halo->device_requests);
    free(self);
    MG_TRY(status);
    for (uint32_t i = 0; i < 2 * halo->pattern.link_count; i++)
        expect_starts(halo->queue,
                      (i % 2 ? halo->link_pairs[i / 2].in : halo->link_pairs[i / 2].out)[flow]);
    return MPI_SUCCESS;
}

/* A program may ask in every step, so it gets the same handle for the same arguments. */
int mg_device_request_of_halo(mg_halo *halo, enum mg_flow flow, void *const fields[], MPI_Op op,
                              void **device_request)
{
    const size_t field_bytes = halo->pattern.fields * sizeof(char *);
    MG_TRY(mg_halo_prepare(halo, flow, fields, op));
    for (uint32_t i = 0; i < halo->pattern.fields; i++)
        if (halo->bounces[i].original)
            return refuse_pageable();
    mg_halo_device_request *known;
    SLIST_FOREACH (known, &halo->issued, link)
        if (known->flow == flow && known->reduction == halo->merger.head.reduction &&
            !memcmp((const void *)known->fields, (const void *)halo->fields, field_bytes)) {
            *device_request = known->address;
            return MPI_SUCCESS;
        }
    known = malloc(sizeof *known + field_bytes);
    const int status = known ? issue_for_halo(halo, flow) : MG_NO_MEMORY();
    if (status != MPI_SUCCESS) {
        free(known);
        return status;
    }
    *known = (mg_halo_device_request){.address = halo->device_requests->piece.address,
                                      .flow = flow,
                                      .reduction = halo->merger.head.reduction};
    memcpy((void *)known->fields, (const void *)halo->fields, field_bytes);
    SLIST_INSERT_HEAD(&halo->issued, known, link);
    *device_request = known->address;
    return MPI_SUCCESS;
}
