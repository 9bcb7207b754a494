/* Set-up on one queue while another queue's stream waits. Set-up that waited for the whole GPU
 * would deadlock here. */
#include "support.h"

/* The answer to the pending receive comes only after the strided message has. */
TEST(a_first_strided_send_passes_a_pending_wait)
{
    harness other;
    MPI_Datatype strided;
    char *out = buffer(16 * KIB), *in = buffer(8 * KIB);
    OK(harness_open(&other, kind, MPI_COMM_WORLD, MPI_INFO_NULL));
    harness_fill(stream, out, 16 * KIB, 3);
    EXPECT_DATA();
    if (rank == 0)
        OK(MPIX_GpuRecv(NULL, 0, MPI_BYTE, 1, 0, other.queue, MPI_STATUS_IGNORE));
    MPI_Type_vector(KIB, 8, 16, MPI_BYTE, &strided);
    MPI_Type_commit(&strided);
    OK(MPIX_GpuSendrecv(out, 1, strided, next, 0, in, 8 * KIB, MPI_BYTE, previous, 0, QUEUE,
                        MPI_STATUS_IGNORE));
    MPI_Type_free(&strided);
    harness_check(stream, in + 8 * KIB - 8, 8, 3, 16 * KIB - 16);
    EXPECT_DATA();
    if (rank == 1)
        OK(MPIX_GpuSend(NULL, 0, MPI_BYTE, 0, 0, other.queue));
    harness_close(&other);
}

TEST(a_match_maps_memory_behind_a_pending_wait)
{
    harness other;
    OK(harness_open(&other, kind, MPI_COMM_WORLD, MPI_INFO_NULL));
    if (rank == 0)
        OK(MPIX_GpuRecv(NULL, 0, MPI_BYTE, 1, 0, other.queue, MPI_STATUS_IGNORE));
    ring link = ring_create(last_memory(), HARNESS_NATIVE, MIB, 0);
    ring_fill(&link, 0);
    OK(MPIX_GpuExchange(2, link.requests, MPI_STATUSES_IGNORE));
    ring_check(&link, 0);
    OK(MPIX_GpuRequest_free(&link.requests[1]));
    EXPECT_DATA();
    barrier();
    if (rank == 1)
        OK(MPIX_GpuSend(NULL, 0, MPI_BYTE, 0, 0, other.queue));
    harness_close(&other);
}

GROUP(pending_waits, CASE(a_first_strided_send_passes_a_pending_wait),
      CASE(a_match_maps_memory_behind_a_pending_wait));
