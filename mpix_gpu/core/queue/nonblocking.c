/* A start lets the side queue's stream follow the queue's, and enqueues the blocking collective
 * there. A wait lets the queue's stream follow that. All ranks start them in the same order, so the
 * side queues can run them one at a time. */
#include "core/queue/nonblocking.h"

#include <stdlib.h>

#include "core/coll/collective.h"
#include "core/coll/gathered.h"
#include "core/coll/kept_call.h"
#include "core/coll/persistent.h"
#include "core/context/host_wait.h"
#include "core/queue/setup.h"

typedef struct side_call {
    mg_operation operation;
    mg_queue *queue, *side;
    mg_operation *stages; /* of a small allreduce, which then has no `call` */
    mg_collective call;   /* the program's arguments, or a copy if it `is_kept` */
    bool is_kept;
    /* For a user-defined operation, whose function may compare the datatype's handle with its own.
     * The copy in `call` refers to that datatype, so MPI keeps it even if the program frees it. */
    MPI_Datatype given_type;
    MPI_Fint op_number;
    /* From a start to its wait. */
    mg_collective reduction; /* with a user-defined operation, the call as it has been checked */
    mg_marker end;
    bool has_marker;
    uint64_t capture;
} side_call;

static uint64_t find_capture(mg_device *device)
{
    return device->ops->is_capturing(device) ? device->ops->find_capture_point(device).capture : 0;
}

static int start(side_call *self)
{
    mg_device *device = self->queue->context.device, *beside = self->side->context.device;
    mg_collective call = self->call;
    if (self->reduction.user_defined) {
        call.in.type = call.out.type = self->given_type;
        self->reduction = call;
        MG_TRY(mg_collective_check(&self->queue->colls, &self->reduction));
        MG_TRY(mg_collective_check_capture(&self->reduction));
        MG_TRY(mg_gathered_begin(&self->reduction, &call));
    }
    self->capture = find_capture(device);
    beside->calls++;
    self->side->context.counts.thread = self->queue->context.counts.thread;
    mg_captures_sweep(&self->side->context.mem.captures);
    MG_TRY(beside->ops->follow(beside, device, NULL));
    MG_TRY(self->stages ? self->stages->run(self->stages, MG_START | MG_WAIT)
                        : mg_collective_run(&self->side->colls, &call));
    MG_TRY(beside->ops->mark(beside, &self->end));
    self->has_marker = true;
    return MPI_SUCCESS;
}

/* A graph cannot depend on work outside it, so in a capture the host waits for that instead. */
static int join(side_call *self)
{
    mg_device *device = self->queue->context.device;
    if (find_capture(device) == self->capture)
        return device->ops->follow(device, self->side->context.device, &self->end);
    if (self->capture)
        return MG_FAIL(MPI_ERR_UNSUPPORTED_OPERATION,
                       "%s was started in a capture, and must be waited for in the same one",
                       self->operation.name);
    return mg_host_await_marker(&self->side->context, self->end);
}

/* MPI has no call that holds an operation. Where a handle is a pointer, its number shows that it
 * has been freed. */
static int check_op_exists(const side_call *self)
{
    if (MPI_Op_f2c(self->op_number) != self->call.op)
        return MG_FAIL(MPI_ERR_OP,
                       "the user-defined operation of %s has been freed, but the wait applies it: "
                       "call MPI_Op_free after the last wait",
                       self->operation.name);
    return MPI_SUCCESS;
}

static int wait(side_call *self)
{
    if (self->reduction.user_defined)
        MG_TRY(mg_collective_check_capture(&self->reduction));
    MG_TRY(join(self));
    if (!self->reduction.user_defined)
        return MPI_SUCCESS;
    int status = check_op_exists(self);
    MG_THEN(status, mg_gathered_reduce(&self->reduction));
    mg_collective_give_workspaces(&self->reduction);
    return status;
}

static int run(mg_operation *operation, unsigned actions)
{
    side_call *self = (side_call *)operation;
    MG_TRY(mg_starts_launch(&self->queue->p2p.starts));
    if (actions & MG_START)
        MG_TRY(start(self));
    return actions & MG_WAIT ? wait(self) : MPI_SUCCESS;
}

static int get_device(mg_operation *operation, void **device_request)
{
    mg_operation *stages = ((side_call *)operation)->stages;
    return stages->get_device(stages, device_request);
}

static int end(mg_operation *operation, bool queue_ends)
{
    side_call *self = (side_call *)operation;
    mg_device *beside = self->side->context.device;
    const int status = self->stages ? self->stages->end(self->stages, queue_ends) : MPI_SUCCESS;
    if (self->has_marker)
        beside->ops->unmark(beside, self->end);
    if (self->is_kept)
        mg_kept_call_destroy(&self->call);
    free(self);
    return status;
}

static int create_side_call(mg_queue *queue, const mg_collective *given,
                            const mg_collective *checked, bool persistent, mg_operation **operation)
{
    mg_queue *side;
    MG_TRY(mg_queue_require_side(queue, &side));
    side_call *self = malloc(sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    *self = (side_call){{checked->pattern->name, run, .end = end},
                        queue,
                        side,
                        .call = *given,
                        .given_type = given->in.type,
                        .op_number = checked->user_defined ? MPI_Op_c2f(given->op) : 0,
                        .reduction.user_defined = checked->user_defined};
    int status = MPI_SUCCESS;
    if (persistent && mg_suits_small_allreduce(checked)) {
        self->operation.get_device = get_device;
        status = mg_small_allreduce_init(checked, &side->context, &self->stages);
    } else if (persistent || checked->user_defined) {
        self->is_kept = true;
        status = mg_kept_call_create(given, checked, &self->call);
    }
    if (status == MPI_SUCCESS)
        *operation = &self->operation;
    else
        end(&self->operation, false);
    return status;
}

static int create_operation(mg_queue *queue, const mg_collective *given, bool persistent,
                            mg_operation **operation)
{
    mg_collective checked = *given;
    MG_TRY(mg_collective_check(&queue->colls, &checked));
    MG_TRY(mg_collective_locate(&checked));
    if (!persistent)
        MG_TRY(mg_collective_check_capture(&checked));
    if (persistent && checked.pattern->of_neighbours)
        return mg_neighbours_init(&checked, operation);
    if (persistent && mg_suits_small_allreduce(&checked) &&
        !mg_small_allreduce_has_stages(&checked))
        return mg_small_allreduce_init(&checked, &queue->context, operation);
    return create_side_call(queue, given, &checked, persistent, operation);
}

int mg_collective_request_create(mg_queue *queue, const mg_collective *given, bool persistent,
                                 mg_request **request)
{
    mg_operation *operation;
    MG_TRY(create_operation(queue, given, persistent, &operation));
    MG_TRY(mg_request_create_for(&queue->p2p, operation, persistent, request));
    const int status =
        persistent ? MPI_SUCCESS : mg_requests_enqueue(&queue->p2p, 1, request, MG_START, NULL);
    if (status != MPI_SUCCESS)
        mg_request_free(*request);
    return status;
}
