/* The calls that make, free and progress a stream object. */
#include "mpich/streams/streams.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/call.h"
#include "mpich/gpu/memory.h"
#include "mpich/insides.h"
#include "mpich/streams/table.h"

/* MPICH takes the handles that follow its null one for invalid. */
enum { HANDLES = 1 << 26 };

static mg_handle_table streams = MG_HANDLE_TABLE_INITIALIZER;

mg_stream *mg_stream_find(MPIX_Stream handle)
{
    return mg_handle_table_find(&streams, handle);
}

void mg_stream_hold(mg_stream *stream)
{
    if (stream)
        stream->holders++;
}

void mg_stream_drop(mg_stream *stream)
{
    if (!stream || --stream->holders)
        return;
    mg_handle_table_remove(&streams, stream->handle);
    free(stream);
}

int mg_stream_raise(MPI_Comm comm, const char *call, int status)
{
    if (status == MPI_SUCCESS)
        return MPI_SUCCESS;
    return mg_raise_on(comm, call, mg_mpich_error(status, call));
}

static bool read_key(MPI_Info info, const char *key, char value[MPI_MAX_INFO_VAL + 1])
{
    int found = 0;
    return info != MPI_INFO_NULL &&
           PMPI_Info_get(info, key, MPI_MAX_INFO_VAL, value, &found) == MPI_SUCCESS && found;
}

static int read_kind(const char *type, int *kind)
{
    const bool is_cuda = !strcmp(type, "cudaStream_t"), is_hip = !strcmp(type, "hipStream_t");
    *kind = is_cuda ? MPIX_GPU_STREAM_CUDA : is_hip ? MPIX_GPU_STREAM_HIP : MPIX_GPU_STREAM_HOST;
    if (!is_cuda && !is_hip && strcmp(type, "mpix_gpu_host") != 0)
        return MG_FAIL(
            MPI_ERR_INFO_VALUE,
            "the stream's type is \"%s\", but must be cudaStream_t, hipStream_t or mpix_gpu_host",
            type);
    if (*kind != MPIX_GPU_STREAM_HOST && *kind != mg_memory_kind())
        return MG_FAIL(MPI_ERR_UNSUPPORTED_OPERATION,
                       "the stream's type is %s, but this build has no %s back end", type,
                       is_cuda ? "CUDA" : "HIP");
    return MPI_SUCCESS;
}

static int describe(MPI_Info info, mg_stream *stream)
{
    char text[MPI_MAX_INFO_VAL + 1];
    if (!read_key(info, "type", text))
        return MPI_SUCCESS;
    MG_TRY(read_kind(text, &stream->kind));
    if (stream->kind != MPIX_GPU_STREAM_HOST &&
        !(read_key(info, "value", text) &&
          mg_mpich_decode_hex(text, (void *)&stream->value, sizeof stream->value)))
        return MG_FAIL(
            MPI_ERR_INFO_VALUE,
            "the key \"value\" must hold the stream, from MPIX_Info_set_hex with its size");
    return MPI_SUCCESS;
}

static int add(mg_stream *stream)
{
    static atomic_uint serial;
    do
        stream->handle = MPIX_STREAM_NULL + (int)(++serial % HANDLES);
    while (stream->handle == MPIX_STREAM_NULL || mg_stream_find(stream->handle));
    return mg_handle_table_add(&streams, stream->handle, stream);
}

MG_STAND_IN_X(Stream_create)
int PMPIX_Stream_create(MPI_Info info, MPIX_Stream *stream)
{
#if MG_MPICH_HAS_STREAMS
    char type[MPI_MAX_INFO_VAL + 1];
    if (!read_key(info, "type", type))
        return mg_stock_Stream_create(info, stream);
#endif
    mg_stream *self = malloc(sizeof *self);
    if (!self)
        return mg_stream_raise(MPI_COMM_NULL, "MPIX_Stream_create", MG_NO_MEMORY());
    *self = (mg_stream){.kind = MG_NO_QUEUE, .holders = 1};
    int status = mg_check_pointer(stream, "stream");
    MG_THEN(status, describe(info, self));
    MG_THEN(status, add(self));
    if (status == MPI_SUCCESS && stream)
        *stream = self->handle;
    else
        free(self);
    return mg_stream_raise(MPI_COMM_NULL, "MPIX_Stream_create", status);
}

/* Evaluates to MPICH's call where there is one, and else to the error. */
#if MG_MPICH_HAS_STREAMS
#define PASS_ON(name, argument) mg_stock_##name(argument)
#else
#define PASS_ON(name, argument)                                                                    \
    mg_stream_raise(MPI_COMM_NULL, "MPIX_" #name,                                                  \
                    MG_FAIL(MPI_ERR_ARG, "the stream is not valid for this call"))
#endif

/* Its communicators keep it. */
MG_STAND_IN_X(Stream_free)
int PMPIX_Stream_free(MPIX_Stream *stream)
{
    mg_stream *self = stream ? mg_stream_find(*stream) : NULL;
    if (!self)
        return PASS_ON(Stream_free, stream);
    mg_stream_drop(self);
    *stream = MPIX_STREAM_NULL;
    return MPI_SUCCESS;
}

/* A queue makes its own progress. */
#define PROGRESS_CALL(name)                                                                        \
    MG_STAND_IN_X(name)                                                                            \
    int PMPIX_##name(MPIX_Stream stream)                                                           \
    {                                                                                              \
        const mg_stream *self = mg_stream_find(stream);                                            \
        return self && self->kind != MG_NO_QUEUE ? MPI_SUCCESS : PASS_ON(name, stream);            \
    }
PROGRESS_CALL(Stream_progress)
PROGRESS_CALL(Start_progress_thread)
PROGRESS_CALL(Stop_progress_thread)

#if !MG_MPICH_HAS_STREAMS
MG_STAND_IN_X(Info_set_hex)
int PMPIX_Info_set_hex(MPI_Info info, const char *key, const void *value, int value_size)
{
    char text[MPI_MAX_INFO_VAL + 1] = "";
    if (!value || value_size < 1 || value_size > MPI_MAX_INFO_VAL / 2)
        return mg_stream_raise(
            MPI_COMM_NULL, "MPIX_Info_set_hex",
            MG_FAIL(MPI_ERR_INFO_VALUE, "the value must have 1 to %d bytes", MPI_MAX_INFO_VAL / 2));
    for (size_t i = 0; i < (size_t)value_size; i++)
        snprintf(text + 2 * i, 3, "%02x", ((const unsigned char *)value)[i]);
    return PMPI_Info_set(info, key, text);
}
#endif
