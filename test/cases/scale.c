/* Every rank talks to every other. It is also run with many more ranks than cores. */
#include <stdlib.h>

#include "support.h"

static size_t bytes_between(int from, int to)
{
    return (from + to) % 3 ? (size_t)from * 40 + (size_t)to : 70 * KIB;
}

static void all_to_all(bool persistent)
{
    const size_t slot = 70 * KIB;
    char *out = buffer(slot), *in = buffer(slot * (size_t)size);
    MPIX_GpuRequest *requests = calloc(2 * (size_t)size, sizeof(MPIX_GpuRequest));
    for (int round = 0; round < 3; round++) {
        harness_fill(stream, out, slot, (uint64_t)round * size + rank);
        for (int peer = 0; peer < size && (!persistent || round == 0); peer++) {
            OK((persistent ? MPIX_GpuSend_init
                           : MPIX_GpuIsend)(out, (MPI_Count)bytes_between(rank, peer), MPI_BYTE,
                                            peer, 0, QUEUE, &requests[peer]));
            OK((persistent ? MPIX_GpuRecv_init : MPIX_GpuIrecv)(in + peer * slot, (MPI_Count)slot,
                                                                MPI_BYTE, peer, 0, QUEUE,
                                                                &requests[size + peer]));
        }
        if (persistent) {
            OK(MPIX_GpuMatchall(2 * size, requests));
            OK(MPIX_GpuStartall(2 * size, requests));
        }
        OK(MPIX_GpuWaitall(2 * size, requests, MPI_STATUSES_IGNORE));
        for (int peer = 0; peer < size; peer++)
            harness_check(stream, in + peer * slot, bytes_between(peer, rank),
                          (uint64_t)round * size + peer, 0);
    }
    EXPECT_DATA();
    free(requests);
}

TEST(all_to_all_with_direct_calls)
{
    all_to_all(false);
}

TEST(all_to_all_with_persistent_requests)
{
    all_to_all(true);
}

GROUP(scale, CASE(all_to_all_with_direct_calls), CASE(all_to_all_with_persistent_requests));
