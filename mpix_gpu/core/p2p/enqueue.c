#include "core/p2p/enqueue.h"

#include <assert.h>

#include "core/p2p/request_check.h"
#include "core/plan/launch.h"
#include "core/plan/wait_flags.h"
#include "core/queue/completion.h"

/* One call's work. */
typedef struct work {
    mg_queue *queue;
    int count;
    mg_request *const *requests;
    bool captured; /* only where it matters: with statuses, or a network */
    mg_launch launch;
} work;

static bool has_step(const mg_request *request)
{
    return request && !request->no_peer;
}

static bool is_awaited(const mg_request *request, unsigned actions)
{
    return request && actions & MG_WAIT && (actions & MG_START || request->active);
}

static int note_status(mg_queue *queue, mg_request *request, unsigned actions, MPI_Status *status)
{
    mg_envelope envelope = MG_EMPTY_ENVELOPE;
    if (is_awaited(request, actions) && request->direct.role == MG_RECV) {
        const mg_step *step = mg_request_step(request);
        if (request->no_peer)
            envelope.source = MPI_PROC_NULL;
        else if (request->pair)
            envelope = (mg_envelope){step->peer, step->tag, step->bytes};
        else
            return mg_statuses_expect(&queue->statuses, status, &request->direct.post);
    }
    return mg_statuses_promise(&queue->statuses, status, envelope);
}

static int ask_for_status(mg_queue *queue, mg_request *request, unsigned actions,
                          MPI_Status *status)
{
    return queue->device->ops->is_capturing(queue->device)
               ? MPI_SUCCESS
               : note_status(queue, request, actions, status);
}

static int add_step(work *self, const mg_request *request, unsigned actions)
{
    if (self->launch.head.count == MG_MAX_STEPS)
        MG_TRY(mg_launch_enqueue(self->queue, &self->launch));
    mg_step *step = &self->launch.steps[self->launch.head.count++];
    *step = *mg_request_step(request);
    step->actions = (uint8_t)actions;
    if (!request->pair && request->bounce.original)
        step->post.delivered = mg_host_bounce_length(&request->bounce);
    mg_net *net = self->queue->peers.net;
    if (request->pair)
        mg_pair_plan(request->pair, net, actions, self->captured);
    else if (net && actions & MG_START && (step->internode || step->peer == MG_ANY))
        net->ops->plan_direct(net, step, self->captured);
    return MPI_SUCCESS;
}

static int fill_host_bounces(const work *self)
{
    for (int i = 0; i < self->count; i++) {
        const mg_request *request = self->requests[i];
        if (request && request->bounce.original && request->direct.role != MG_RECV)
            MG_TRY(mg_host_bounce_fill(&self->queue->bounces, &request->bounce, request->span));
    }
    return MPI_SUCCESS;
}

static bool uses_copy_engine(const mg_request *request)
{
    return request && request->pair && request->pair->by_copy_engine;
}

static int add_starts(work *self)
{
    for (int i = 0; i < self->count; i++) {
        mg_request *request = self->requests[i];
        if (!has_step(request))
            continue;
        request->start_pending = mg_start_is_idle(mg_request_step(request));
        if (uses_copy_engine(request))
            MG_TRY(mg_copy_engine_begin(request));
        else if (!request->start_pending)
            MG_TRY(add_step(self, request, MG_START));
    }
    MG_TRY(mg_launch_enqueue(self->queue, &self->launch));
    for (int i = 0; i < self->count; i++)
        if (uses_copy_engine(self->requests[i]))
            MG_TRY(mg_copy_engine_fork(self->requests[i]));
    return MPI_SUCCESS;
}

static int await_wait_flags(const work *self)
{
    mg_wait_flags wait_flags;
    wait_flags.count = 0;
    for (int i = 0; self->queue->peers.config.wait_flags && i < self->count; i++) {
        const mg_request *request = self->requests[i];
        if (request && request->active && request->pair)
            MG_TRY(mg_wait_flags_add(self->queue, &wait_flags, &request->pair->step));
    }
    return mg_wait_flags_await(self->queue, &wait_flags);
}

/* Waits in separate launches cannot block each other: every wait advances all direct calls, and a
 * persistent pair needs only one side to be waiting. */
static int add_waits(work *self)
{
    MG_TRY(await_wait_flags(self));
    for (int i = 0; i < self->count; i++) {
        const mg_request *request = self->requests[i];
        if (uses_copy_engine(request) && request->active)
            MG_TRY(mg_copy_engine_join(request));
        if (has_step(request) && request->active)
            MG_TRY(add_step(self, request, request->start_pending ? MG_START | MG_WAIT : MG_WAIT));
    }
    return mg_launch_enqueue(self->queue, &self->launch);
}

static int end_waits(const work *self)
{
    for (int i = 0; i < self->count; i++) {
        mg_request *request = self->requests[i];
        if (!request || !request->active)
            continue;
        request->active = false;
        mg_span received = request->span;
        received.bytes = mg_request_step(request)->bytes;
        if (request->bounce.original && request->direct.role == MG_RECV)
            MG_TRY(mg_host_bounce_drain(&self->queue->bounces, &request->bounce, received,
                                        !request->pair));
    }
    return MPI_SUCCESS;
}

static void activate(mg_queue *queue, mg_request *request)
{
    request->active = request->start_pending = true;
    if (request->pair)
        mg_count_up(&request->pair->starts);
    else if (!request->no_peer)
        mg_call_counts_add(&queue->counts, &request->direct);
}

static int run(work *self, unsigned actions)
{
    if (actions & MG_START) {
        /* All starts come before any wait, so both go into one launch only if all steps fit. */
        int steps = 0;
        bool wait_flags = false;
        for (int i = 0; i < self->count; i++) {
            mg_request *request = self->requests[i];
            steps += has_step(request);
            wait_flags |= request && request->pair && request->pair->step.pair.my_wait_flag;
        }
        const bool fused = actions & MG_WAIT && steps <= MG_MAX_STEPS && !wait_flags;
        for (int i = 0; i < self->count; i++)
            if (self->requests[i])
                activate(self->queue, self->requests[i]);
        if (self->queue->peers.config.checks)
            MG_TRY(mg_request_check_starts(self->queue, self->count, self->requests));
        MG_TRY(fill_host_bounces(self));
        if (!fused)
            MG_TRY(add_starts(self));
    }
    if (!(actions & MG_WAIT))
        return MPI_SUCCESS;
    MG_TRY(add_waits(self));
    return end_waits(self);
}

int mg_enqueue(mg_queue *queue, int count, mg_request *const requests[], unsigned actions,
               MPI_Status *statuses)
{
    const bool captured =
        (statuses || queue->peers.net) && queue->device->ops->is_capturing(queue->device);
    if (statuses && !captured)
        for (int i = 0; i < count; i++)
            MG_TRY(note_status(queue, requests[i], actions, &statuses[i]));
    work self;
    self.queue = queue;
    self.count = count;
    self.requests = requests;
    self.captured = captured;
    self.launch.head.count = 0;
    return mg_enqueue_result(queue, run(&self, actions));
}

int mg_enqueue_blocking(mg_queue *queue, int count, const mg_message_spec specs[],
                        MPI_Status *status)
{
    assert(count == 1 || count == 2);
    mg_request requests[2];
    mg_request *const both[2] = {&requests[0], &requests[1]};
    int made = 0, result = MPI_SUCCESS;
    for (; made < count && result == MPI_SUCCESS; made++)
        result = mg_request_init_blocking(queue, &specs[made], &requests[made]);
    if (result == MPI_SUCCESS && status)
        result = ask_for_status(queue, &requests[count - 1], MG_START | MG_WAIT, status);
    if (result == MPI_SUCCESS)
        result = mg_enqueue(queue, count, both, MG_START | MG_WAIT, NULL);
    while (made--)
        mg_request_end(&requests[made]);
    return result;
}

int mg_enqueue_result(mg_queue *queue, int status)
{
    /* The peers cannot know which part was enqueued. A broken capture is never run, though. */
    if (status != MPI_SUCCESS && !queue->device->ops->is_capturing(queue->device))
        mg_health_fail(queue, mg_message());
    return status;
}
