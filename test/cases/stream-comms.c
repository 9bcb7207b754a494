/* MPICH's stream calls on our queues, in the patched MPICH. */
#include <string.h>

#include "device-memory.h"
#include "mpich/streams/mpix_stream.h"

enum { TAG = 3 };

static MPI_Info info_of(const char *type)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "type", type);
    return info;
}

/* The stream object is freed first, as PETSc does. */
static MPI_Comm comm_with(bool has_stream)
{
    MPIX_Stream given = MPIX_STREAM_NULL, found;
    MPI_Info info = info_of(!on_gpu()                      ? "mpix_gpu_host"
                            : kind == MPIX_GPU_STREAM_CUDA ? "cudaStream_t"
                                                           : "hipStream_t");
    MPI_Comm comm;
    OK(MPIX_Info_set_hex(info, "value", (void *)&stream->stream, sizeof stream->stream));
    if (has_stream)
        OK(MPIX_Stream_create(info, &given));
    OK(MPIX_Stream_comm_create(MPI_COMM_WORLD, given, &comm));
    OK(MPIX_Comm_get_stream(comm, 0, &found));
    assert_int_equal(found, given);
    if (has_stream)
        OK(MPIX_Stream_free(&given));
    assert_int_equal(given, MPIX_STREAM_NULL);
    MPI_Info_free(&info);
    return comm;
}

/* A host stream has no call of its own to wait with, but a plain call waits for it. */
static void await_comm(MPI_Comm comm)
{
    if (on_gpu())
        harness_sync(stream);
    else
        OK(MPI_Send(NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, comm));
}

static char *pattern_of(size_t bytes, int seed)
{
    char *made = buffer(bytes);
    harness_fill(stream, made, bytes, (uint64_t)seed);
    harness_sync(stream);
    return made;
}

static void expect_pattern(const char *data, size_t bytes, int seed)
{
    harness_check(stream, data, bytes, (uint64_t)seed, 0);
    EXPECT_DATA();
}

static void expect_error(int code, int wanted, const char *words)
{
    char text[MPI_MAX_ERROR_STRING];
    int error_class, length;
    MPI_Error_class(code, &error_class);
    MPI_Error_string(code, text, &length);
    assert_int_equal(error_class, wanted);
    if (!strstr(text, words))
        fail_msg("\"%s\" lacks \"%s\"", text, words);
}

TEST(enqueued_messages_arrive_and_have_their_status_after_a_sync)
{
    MPI_Comm comm = comm_with(true);
    for (int bytes = 8; bytes <= 1 << 23; bytes *= 32) {
        char *out = pattern_of((size_t)bytes, rank), *in = buffer((size_t)bytes),
             *again = buffer((size_t)bytes);
        MPI_Request requests[3] = {MPI_REQUEST_NULL};
        MPI_Status status, statuses[3];
        OK(MPIX_Irecv_enqueue(in, bytes, MPI_BYTE, MPI_ANY_SOURCE, TAG, comm, &requests[1]));
        OK(MPIX_Send_enqueue(out, bytes, MPI_BYTE, next, TAG, comm));
        OK(MPIX_Isend_enqueue(out, bytes / 2, MPI_BYTE, next, TAG + 1, comm, &requests[2]));
        OK(MPIX_Recv_enqueue(again, bytes, MPI_BYTE, previous, TAG + 1, comm, &status));
        OK(MPIX_Waitall_enqueue(3, requests, statuses));
        assert_true(requests[1] == MPI_REQUEST_NULL && requests[2] == MPI_REQUEST_NULL);
        await_comm(comm);
        EXPECT_STATUS(&statuses[1], previous, TAG, (size_t)bytes);
        EXPECT_STATUS(&status, previous, TAG + 1, (size_t)bytes / 2);
        expect_pattern(in, (size_t)bytes, previous);
        expect_pattern(again, (size_t)bytes / 2, previous);
    }
    OK(MPI_Comm_free(&comm));
}

TEST(a_status_that_is_named_again_has_the_last_outcome)
{
    MPI_Comm comm = comm_with(true);
    char *out = buffer(64), *in = buffer(64);
    MPI_Status status;
    for (int tag = 1; tag <= 50; tag++) {
        OK(MPIX_Send_enqueue(out, tag, MPI_BYTE, next, tag, comm));
        OK(MPIX_Recv_enqueue(in, 64, MPI_BYTE, previous, MPI_ANY_TAG, comm, &status));
    }
    await_comm(comm);
    EXPECT_STATUS(&status, previous, 50, 50);
    OK(MPI_Comm_free(&comm));
}

/* Rank 0 enqueues, and the others use plain calls on device memory, with a stream or without. */
TEST(enqueued_calls_match_plain_ones)
{
    NEED(size > 1);
    enum { COUNT = 1 << 15, BYTES = COUNT * sizeof(int) };
    for (int others_have_streams = 0; others_have_streams < 2; others_have_streams++) {
        MPI_Comm comm = comm_with(rank == 0 || others_have_streams);
        char *data = rank ? device_alloc(HARNESS_NATIVE, BYTES) : buffer(BYTES);
        int *values = host_memory(BYTES);
        MPI_Request request;
        MPI_Status status;
        values[COUNT - 1] = 1;
        device_copy(data, values, BYTES);
        if (rank == 0) {
            OK(MPIX_Allreduce_enqueue(MPI_IN_PLACE, data, COUNT, MPI_INT, MPI_SUM, comm));
            OK(MPIX_Send_enqueue(data, COUNT, MPI_INT, next, TAG, comm));
            OK(MPIX_Irecv_enqueue(data, COUNT, MPI_INT, previous, TAG, comm, &request));
            OK(MPI_Wait(&request, &status));
        } else {
            OK(MPI_Allreduce(MPI_IN_PLACE, data, COUNT, MPI_INT, MPI_SUM, comm));
            device_copy(data, values, BYTES);
            OK(MPI_Recv(data, COUNT, MPI_INT, previous, MPI_ANY_TAG, comm, &status));
            OK(MPI_Isend(data, COUNT, MPI_INT, next, TAG, comm, &request));
            harness_await(&request, MPI_STATUS_IGNORE);
        }
        EXPECT_STATUS(&status, previous, TAG, BYTES);
        device_copy(values, data, BYTES);
        assert_int_equal(values[COUNT - 1], size);
        OK(MPI_Comm_free(&comm));
        if (rank)
            device_free(HARNESS_NATIVE, data);
        free(values);
    }
}

TEST(plain_calls_among_themselves_keep_their_outcomes)
{
    MPI_Comm comm = comm_with(true);
    int out[2] = {rank, rank}, in[2] = {-1, -1};
    MPI_Request requests[2];
    MPI_Status statuses[2];
    OK(MPI_Irecv(in, 2, MPI_INT, previous, TAG, comm, &requests[0]));
    OK(MPI_Isend(out, 1, MPI_INT, next, TAG, comm, &requests[1]));
    OK(MPI_Waitall(2, requests, statuses));
    EXPECT_STATUS(&statuses[0], previous, TAG, sizeof(int));
    assert_true(in[0] == previous && in[1] == -1);
    expect_error(
        MPI_Sendrecv(out, 2, MPI_INT, next, TAG, in, 1, MPI_INT, previous, TAG, comm, statuses),
        MPI_ERR_TRUNCATE, "longer");
    OK(MPI_Isend(out, 2, MPI_INT, next, TAG, comm, &requests[0]));
    OK(MPI_Request_free(&requests[0]));
    OK(MPI_Recv(in, 2, MPI_INT, previous, TAG, comm, MPI_STATUS_IGNORE));
    assert_int_equal(in[1], previous);
    OK(MPI_Bcast(out, 2, MPI_INT, 0, comm));
    assert_int_equal(out[1], 0);
    OK(MPI_Comm_free(&comm));
}

TEST(many_communicators_and_their_copies_share_a_stream)
{
    enum { COMMS = 6, BYTES = 256 };
    MPI_Comm comms[COMMS];
    MPI_Request requests[2 * COMMS];
    char *out = pattern_of((size_t)COMMS * BYTES, rank), *in = buffer((size_t)COMMS * BYTES);
    for (int i = 0; i < COMMS; i++) {
        if (i % 2)
            OK(MPI_Comm_dup(comms[i - 1], &comms[i]));
        else
            comms[i] = comm_with(true);
        OK(MPIX_Isend_enqueue(out + (size_t)i * BYTES, BYTES, MPI_BYTE, next, TAG, comms[i],
                              &requests[i]));
    }
    for (int i = COMMS; i--;)
        OK(MPIX_Irecv_enqueue(in + (size_t)i * BYTES, BYTES, MPI_BYTE, previous, TAG, comms[i],
                              &requests[COMMS + i]));
    OK(MPIX_Waitall_enqueue(2 * COMMS, requests, MPI_STATUSES_IGNORE));
    for (int i = 0; i < COMMS; i++)
        OK(MPI_Comm_free(&comms[i]));
    expect_pattern(in, (size_t)COMMS * BYTES, previous);
}

TEST(what_a_stream_communicator_lacks_gets_an_error_with_the_cause)
{
    MPI_Comm comm = comm_with(rank == 0);
    MPIX_Stream made;
    MPI_Request request;
    int value = 0;
    MPI_Info foreign = info_of(kind == MPIX_GPU_STREAM_HIP ? "cudaStream_t" : "hipStream_t"),
             unknown = info_of("sycl::queue");
    if (on_gpu())
        expect_error(MPIX_Stream_create(foreign, &made), MPI_ERR_UNSUPPORTED_OPERATION,
                     "this build has no");
    expect_error(MPIX_Stream_create(unknown, &made), MPI_ERR_INFO_VALUE, "sycl::queue");
    expect_error(MPIX_Send_enqueue(&value, 1, MPI_INT, next, TAG, rank ? comm : MPI_COMM_WORLD),
                 MPI_ERR_COMM, "no GPU stream");
    expect_error(MPI_Iprobe(previous, TAG, comm, &value, MPI_STATUS_IGNORE),
                 MPI_ERR_UNSUPPORTED_OPERATION, "its parent");
    expect_error(MPI_Ssend(&value, 1, MPI_INT, next, TAG, comm), MPI_ERR_UNSUPPORTED_OPERATION,
                 "its parent");
    expect_error(MPI_Send(&value, 1, MPI_INT, size, TAG, comm), MPI_ERR_RANK, "the destination");
    OK(MPI_Irecv(&value, 1, MPI_INT, MPI_PROC_NULL, TAG, MPI_COMM_WORLD, &request));
    expect_error(MPIX_Wait_enqueue(&request, MPI_STATUS_IGNORE), MPI_ERR_REQUEST,
                 "MPIX_Isend_enqueue");
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    if (rank == 0) {
        char *small = device_alloc(HARNESS_NATIVE, 64);
        expect_error(MPIX_Isend_enqueue(small, 1 << 30, MPI_BYTE, next, TAG, comm, &request),
                     MPI_ERR_BUFFER,
                     on_gpu() ? "its allocation ends" : "a host stream cannot reach");
        device_free(HARNESS_NATIVE, small);
    }
    MPI_Info_free(&foreign);
    MPI_Info_free(&unknown);
    OK(MPI_Comm_free(&comm));
}

GROUP(stream_comms, CASE(enqueued_messages_arrive_and_have_their_status_after_a_sync),
      CASE(a_status_that_is_named_again_has_the_last_outcome),
      CASE(enqueued_calls_match_plain_ones), CASE(plain_calls_among_themselves_keep_their_outcomes),
      CASE(many_communicators_and_their_copies_share_a_stream),
      CASE(what_a_stream_communicator_lacks_gets_an_error_with_the_cause));
