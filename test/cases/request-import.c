/* Requests that come from the MPI's own persistent ones. */
#include "support.h"

#ifdef MG_GRAFT
static const bool patched = true;
#else
static const bool patched = false;
#endif

/* It frees the MPI's request. */
static MPIX_GpuRequest import(MPI_Request *plain)
{
    MPIX_GpuRequest request;
    OK(MPIX_GpuRequest_import(*plain, QUEUE, &request));
    MPI_Request_free(plain);
    return request;
}

TEST(the_layer_says_that_it_cannot)
{
    NEED(!patched);
    MPI_Request plain;
    MPIX_GpuRequest request = MPIX_GPU_REQUEST_NULL;
    MPI_Send_init(NULL, 0, MPI_BYTE, next, 0, MPI_COMM_WORLD, &plain);
    FAILS(MPIX_GpuRequest_import(plain, QUEUE, &request), MPI_ERR_UNSUPPORTED_OPERATION,
          "patched MPICH");
    assert_null(request);
    MPI_Request_free(&plain);
}

TEST(imported_requests_keep_their_arguments)
{
    NEED(patched);
    for (int ready = 0; ready < 2; ready++) {
        const int doubles = ready ? 3 : 100000;
        const size_t bytes = (size_t)doubles * sizeof(double);
        ring link = {buffer(bytes), guarded_create(HARNESS_NATIVE, bytes + 8, 0), {0}};
        MPI_Request plain[2];
        MPI_Status statuses[2];
        MPI_Recv_init(link.in.data, doubles + 1, MPI_DOUBLE, ready ? previous : MPI_ANY_SOURCE,
                      ready ? 8 : MPI_ANY_TAG, MPI_COMM_WORLD, &plain[0]);
        (ready ? MPI_Rsend_init : MPI_Send_init)(link.out, doubles, MPI_DOUBLE, next, 7 + ready,
                                                 MPI_COMM_WORLD, &plain[1]);
        for (int i = 0; i < 2; i++)
            link.requests[i] = import(&plain[i]);
        OK(MPIX_GpuMatchall(2, link.requests));
        OK(MPIX_GpuStart(&link.requests[0]));
        EXPECT_DATA();
        barrier();
        harness_fill(stream, link.out, bytes, (uint64_t)rank);
        OK(MPIX_GpuStart(&link.requests[1]));
        OK(MPIX_GpuWaitall(2, link.requests, statuses));
        guarded_check(&link.in, bytes, (uint64_t)previous);
        EXPECT_DATA();
        EXPECT_STATUS(&statuses[0], previous, 7 + ready, bytes);
    }
}

TEST(the_datatype_and_the_communicator_may_have_been_freed)
{
    NEED(patched);
    char *out = buffer(64);
    const guarded in = guarded_create(HARNESS_NATIVE, 64, 0);
    MPI_Datatype every_other;
    MPI_Comm comm;
    MPI_Request plain[3];
    MPI_Status statuses[3];
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Type_vector(2, 8, 16, MPI_BYTE, &every_other);
    MPI_Type_commit(&every_other);
    MPI_Recv_init(in.data, 1, MPI_INT, MPI_PROC_NULL, 0, comm, &plain[0]);
    MPI_Recv_init(in.data, 16, MPI_BYTE, previous, 0, comm, &plain[1]);
    MPI_Send_init(out, 1, every_other, next, 0, comm, &plain[2]);
    MPI_Type_free(&every_other);
    MPI_Comm_free(&comm);
    MPIX_GpuRequest requests[] = {import(&plain[0]), import(&plain[1]), import(&plain[2])};
    OK(MPIX_GpuMatchall(3, requests));
    harness_fill(stream, out, 64, 1);
    OK(MPIX_GpuExchange(3, requests, statuses));
    harness_check(stream, in.data, 8, 1, 0);
    harness_check(stream, in.data + 8, 8, 1, 16);
    EXPECT_DATA();
    EXPECT_STATUS(&statuses[0], MPI_PROC_NULL, MPI_ANY_TAG, 0);
}

TEST(other_requests_are_refused)
{
    NEED(patched);
    MPI_Request plain[4];
    MPIX_GpuRequest request = MPIX_GPU_REQUEST_NULL;
    MPI_Ssend_init(NULL, 0, MPI_BYTE, next, 0, MPI_COMM_WORLD, &plain[0]);
    MPI_Bsend_init(NULL, 0, MPI_BYTE, next, 0, MPI_COMM_WORLD, &plain[1]);
    MPI_Send_init(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_SELF, &plain[2]);
    MPI_Irecv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_SELF, &plain[3]);
    FAILS(MPIX_GpuRequest_import(plain[0], QUEUE, &request), MPI_ERR_REQUEST, "synchronous");
    FAILS(MPIX_GpuRequest_import(plain[1], QUEUE, &request), MPI_ERR_REQUEST, "buffered");
    FAILS(MPIX_GpuRequest_import(plain[2], QUEUE, &request), MPI_ERR_COMM, "queue's ranks");
    FAILS(MPIX_GpuRequest_import(plain[3], QUEUE, &request), MPI_ERR_REQUEST, "MPI_Send_init");
    FAILS(MPIX_GpuRequest_import(MPI_REQUEST_NULL, QUEUE, &request), MPI_ERR_REQUEST,
          "MPI_Send_init");
    MPI_Cancel(&plain[3]);
    MPI_Wait(&plain[3], MPI_STATUS_IGNORE);
    MPI_Request stale = plain[2];
    for (int i = 0; i < 3; i++)
        MPI_Request_free(&plain[i]);
    FAILS(MPIX_GpuRequest_import(stale, QUEUE, &request), MPI_ERR_REQUEST, "MPI_Send_init");
    assert_null(request);
}

GROUP(request_import, CASE(the_layer_says_that_it_cannot),
      CASE(imported_requests_keep_their_arguments),
      CASE(the_datatype_and_the_communicator_may_have_been_freed),
      CASE(other_requests_are_refused));
