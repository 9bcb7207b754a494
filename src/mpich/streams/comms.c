/* The calls that make, copy and free a stream communicator. */
#include "mpich/streams/comms.h"

#include <stdlib.h>

#include "api/call.h"
#include "mpich/insides.h"

mg_handle_table mg_stream_comms = MG_HANDLE_TABLE_INITIALIZER;

MG_STAND_IN(Comm_dup)
MG_STAND_IN(Comm_dup_with_info)
MG_STAND_IN(Comm_free)
MG_STAND_IN(Comm_disconnect)
MG_STAND_IN_X(Stream_comm_create)
MG_STAND_IN_X(Comm_get_stream)

void mg_stream_comm_drop(mg_stream_comm *comm)
{
    if (--comm->holders)
        return;
    mg_stream_drop(comm->stream);
    free(comm);
}

/* The queue only returns its errors, and the calls raise them with the communicator's handler of
 * that time. One that no call returns still ends the job, if the handler is fatal now. */
static int add_queue(mg_stream_comm *self)
{
    const bool has_stream = self->stream && self->stream->kind != MG_NO_QUEUE;
    MG_TRY(
        MPIX_GpuQueue_create(self->handle, has_stream ? self->stream->kind : MPIX_GPU_STREAM_HOST,
                             has_stream ? self->stream->value : NULL, MPI_INFO_NULL, &self->queue));
    mg_check_queue(self->queue, &self->inside);
    return PMPI_Comm_set_errhandler(self->inside->context.comm, MPI_ERRORS_RETURN);
}

/* It is collective if the communicator needs a queue, whose creation raises its own errors. */
static int attach(MPI_Comm *comm, mg_stream *stream, bool needs_queue, const char *call)
{
    mg_stream_comm *self = malloc(sizeof *self);
    if (!self)
        return mg_stream_raise(*comm, call, MG_NO_MEMORY());
    *self = (mg_stream_comm){*comm, stream, .holders = 1};
    mg_stream_hold(stream);
    int code = needs_queue ? add_queue(self) : MPI_SUCCESS;
    if (code != MPI_SUCCESS)
        code = mg_mpich_error(code, call);
    MG_THEN(code, mg_stream_raise(*comm, call, mg_handle_table_add(&mg_stream_comms, *comm, self)));
    if (code != MPI_SUCCESS) {
        mg_stream_comm_drop(self);
        mg_stock_Comm_free(comm);
    }
    return code;
}

int PMPIX_Stream_comm_create(MPI_Comm comm, MPIX_Stream stream, MPI_Comm *newcomm)
{
    static const char call[] = "MPIX_Stream_comm_create";
    mg_stream *own = mg_stream_find(stream);
#if MG_MPICH_HAS_STREAMS
    MG_TRY(mg_stock_Stream_comm_create(comm, own ? MPIX_STREAM_NULL : stream, newcomm));
#else
    if (!own && stream != MPIX_STREAM_NULL)
        return mg_stream_raise(comm, call, MG_FAIL(MPI_ERR_ARG, "the stream is not valid"));
    MG_TRY(mg_stock_Comm_dup(comm, newcomm));
#endif
    const int wants_queue = own && own->kind != MG_NO_QUEUE;
    int needs_queue;
    MG_TRY(PMPI_Allreduce(&wants_queue, &needs_queue, 1, MPI_INT, MPI_LOR, *newcomm));
    needs_queue |= wants_queue;
    return own || needs_queue ? attach(newcomm, own, needs_queue, call) : MPI_SUCCESS;
}

int PMPIX_Comm_get_stream(MPI_Comm comm, int idx, MPIX_Stream *stream)
{
    const mg_stream_comm *self = mg_handle_table_find(&mg_stream_comms, comm);
#if MG_MPICH_HAS_STREAMS
    if (!self || !self->stream)
        return mg_stock_Comm_get_stream(comm, idx, stream);
#endif
    if (stream)
        *stream = self && self->stream && !idx ? self->stream->handle : MPIX_STREAM_NULL;
    return mg_stream_raise(comm, "MPIX_Comm_get_stream", mg_check_pointer(stream, "stream"));
}

static int inherit(MPI_Comm comm, MPI_Comm *copy, const char *call)
{
    const mg_stream_comm *self = mg_handle_table_find(&mg_stream_comms, comm);
    return self ? attach(copy, self->stream, self->queue != NULL, call) : MPI_SUCCESS;
}

int PMPI_Comm_dup(MPI_Comm comm, MPI_Comm *newcomm)
{
    MG_TRY(mg_stock_Comm_dup(comm, newcomm));
    return inherit(comm, newcomm, "MPI_Comm_dup");
}

int PMPI_Comm_dup_with_info(MPI_Comm comm, MPI_Info info, MPI_Comm *newcomm)
{
    MG_TRY(mg_stock_Comm_dup_with_info(comm, info, newcomm));
    return inherit(comm, newcomm, "MPI_Comm_dup_with_info");
}

/* Freeing the queue waits for its stream. */
static int detach(const MPI_Comm *comm, const char *call)
{
    mg_stream_comm *self = comm ? mg_handle_table_find(&mg_stream_comms, *comm) : NULL;
    if (!self)
        return MPI_SUCCESS;
    const int code =
        mg_stream_raise(*comm, call, self->queue ? MPIX_GpuQueue_free(&self->queue) : MPI_SUCCESS);
    if (!self->queue) {
        mg_handle_table_remove(&mg_stream_comms, *comm);
        mg_stream_comm_drop(self);
    }
    return code;
}

int PMPI_Comm_free(MPI_Comm *comm)
{
    const int code = detach(comm, "MPI_Comm_free");
    if (!comm || !mg_stream_comm_find(*comm))
        MG_TRY(mg_stock_Comm_free(comm));
    return code;
}

int PMPI_Comm_disconnect(MPI_Comm *comm)
{
    const int code = detach(comm, "MPI_Comm_disconnect");
    if (!comm || !mg_stream_comm_find(*comm))
        MG_TRY(mg_stock_Comm_disconnect(comm));
    return code;
}
