/* Runs the calls of mpix_gpu.jax on XLA's threads. Nothing here needs the GIL. */
#include "_xla.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

/* Kind and Call of jax/_primitive.py. */
enum { SENDRECV, ALLREDUCE, ALLGATHER, REDUCE_SCATTER, ALLTOALL, HALO_GATHER, HALO_SCATTER };
typedef struct xla_call {
    int64_t count, datatype, kind, key, dest, source, tag, op;
    MPIX_GpuHalo halo;
} xla_call;

/* An entry is never freed, since a compiled function may outlive its queue. */
typedef struct entry {
    struct entry *next;
    int64_t key;
    pthread_mutex_t lock;
    MPIX_GpuQueue queue;
    void *stream;
} entry;

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static entry *newest;

int64_t mg_xla_add_queue(MPIX_GpuQueue queue, void *stream)
{
    entry *self = malloc(sizeof *self);
    if (!self)
        return 0;
    pthread_mutex_lock(&table_lock);
    *self = (entry){newest, newest ? newest->key + 1 : 1, PTHREAD_MUTEX_INITIALIZER, queue, stream};
    newest = self;
    pthread_mutex_unlock(&table_lock);
    return self->key;
}

static entry *find(int64_t key)
{
    pthread_mutex_lock(&table_lock);
    entry *self = newest;
    pthread_mutex_unlock(&table_lock);
    while (self && self->key != key)
        self = self->next;
    return self;
}

void mg_xla_lock_queue(int64_t key)
{
    pthread_mutex_lock(&find(key)->lock);
}

void mg_xla_unlock_queue(int64_t key, int remove)
{
    entry *self = find(key);
    if (remove)
        self->queue = MPIX_GPU_QUEUE_NULL;
    pthread_mutex_unlock(&self->lock);
}

static void *fail(const mg_xla_frame *frame, const char *message)
{
    mg_xla_error_query query = {{sizeof query, NULL}, message, MG_XLA_FAILED_PRECONDITION};
    return frame->api->create_error(&query);
}

/* XLA calls a handler once with no operands, to learn its version and traits. */
static bool answer_metadata(const mg_xla_frame *frame, uint32_t traits)
{
    const mg_xla_extension *extension = frame->header.extension;
    if (!extension || extension->kind != MG_XLA_METADATA)
        return false;
    extension->metadata->version =
        (mg_xla_version){{sizeof(mg_xla_version), NULL}, MG_XLA_MAJOR, MG_XLA_MINOR};
    extension->metadata->traits = traits;
    return true;
}

static void *get_stream(const mg_xla_frame *frame, void **stream)
{
    mg_xla_stream_query query = {{sizeof query, NULL}, frame->context, NULL};
    void *error = frame->api->get_stream(&query);
    *stream = query.stream;
    return error;
}

static int enqueue(const xla_call *call, const void *in, void *out, MPIX_GpuQueue queue)
{
    const MPI_Count count = call->count;
    MPI_Datatype type = MPI_Type_f2c((MPI_Fint)call->datatype);
    switch (call->kind) {
    case SENDRECV:
        return MPIX_GpuSendrecv(in, count, type, (int)call->dest, (int)call->tag, out, count, type,
                                (int)call->source, (int)call->tag, queue, MPI_STATUS_IGNORE);
    case ALLREDUCE:
        return MPIX_GpuAllreduce(in, out, count, type, MPI_Op_f2c((MPI_Fint)call->op), queue);
    case ALLGATHER:
        return MPIX_GpuAllgather(in, count, type, out, count, type, queue);
    case REDUCE_SCATTER:
        return MPIX_GpuReduce_scatter_block(in, out, count, type, MPI_SUM, queue);
    case ALLTOALL:
        return MPIX_GpuAlltoall(in, count, type, out, count, type, queue);
    case HALO_GATHER: /* the result of a halo's call is its operand's buffer */
        return MPIX_GpuHalo_gather(call->halo, &out);
    default:
        return MPIX_GpuHalo_scatter(call->halo, &out, MPI_SUM);
    }
}

/* XLA skips the rest of a function after an error, so the peers must not wait for this rank. */
static void *check(const mg_xla_frame *frame, const entry *self, int status)
{
    if (status == MPI_SUCCESS)
        return NULL;
    void *error = fail(frame, MPIX_GpuLast_error());
    MPIX_GpuQueue_abort(self->queue, "a call has failed in a function of JAX");
    return error;
}

static void *enqueue_frame(const mg_xla_frame *frame, const entry *self, const xla_call *call)
{
    const void *in = frame->operands.items[0]->data;
    return check(frame, self, enqueue(call, in, frame->results.items[0]->data, self->queue));
}

/* XLA may reuse the buffers as soon as this returns, so it waits after an error too. */
static void *run_on_host(const mg_xla_frame *frame, const entry *self, const xla_call *call)
{
    void *error = enqueue_frame(frame, self, call);
    const int status = MPIX_GpuQueue_wait(self->queue);
    return error ? error : check(frame, self, status);
}

/* XLA captures on a stream that it borrows, and launches the graph into the queue's own stream. The
 * queue returns there, so that its wait covers the graph's runs. */
static void *run_in_stream(const mg_xla_frame *frame, const entry *self, const xla_call *call)
{
    void *stream = NULL, *error = get_stream(frame, &stream);
    if (error || (error = check(frame, self, MPIX_GpuQueue_set_stream(self->queue, stream))))
        return error;
    error = enqueue_frame(frame, self, call);
    const int status = MPIX_GpuQueue_set_stream(self->queue, self->stream);
    return error ? error : check(frame, self, status);
}

/* The replay of a graph calls no handler to execute. So the handlers for a GPU also serve the stage
 * that prepares each run, where they refuse a freed queue. */
static void *handle(const mg_xla_frame *frame, bool on_gpu, uint32_t traits)
{
    if (answer_metadata(frame, traits))
        return NULL;
    const xla_call *call = frame->attributes.items[0]->data;
    entry *self = find(call->key);
    if (!self)
        return fail(frame, "mpix_gpu: the function was compiled for a queue of another process");
    void *error = NULL;
    pthread_mutex_lock(&self->lock);
    if (!self->queue)
        error = fail(frame, "mpix_gpu: the function uses a queue that has been freed");
    else if (on_gpu != (self->stream != NULL))
        error =
            fail(frame, on_gpu ? "mpix_gpu: the function runs on a GPU, but its queue does not"
                               : "mpix_gpu: the function runs on the CPU, but its queue does not");
    else if (frame->stage == MG_XLA_EXECUTE)
        error = on_gpu ? run_in_stream(frame, self, call) : run_on_host(frame, self, call);
    pthread_mutex_unlock(&self->lock);
    return error;
}

void *mg_xla_on_host(mg_xla_frame *frame)
{
    return handle(frame, false, 0);
}

void *mg_xla_in_stream(mg_xla_frame *frame)
{
    return handle(frame, true, 0);
}

void *mg_xla_in_stream_or_graph(mg_xla_frame *frame)
{
    return handle(frame, true, MG_XLA_COMMAND_BUFFER_COMPATIBLE);
}

void *mg_xla_find_stream(mg_xla_frame *frame)
{
    if (answer_metadata(frame, 0))
        return NULL;
    void **const *address = frame->attributes.items[0]->data;
    return get_stream(frame, *address);
}
