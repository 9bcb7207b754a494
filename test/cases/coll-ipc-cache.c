/* Collectives that read their peers' buffers in place, and the cache of those mappings. */
#include "collective-buffers.h"
#include "footprint.h"
#include "log.h"

/* Each rank's piece for rank r is the r-th part of its own pattern. */
static void exchange_pieces(char *in, char *out, size_t piece, int round)
{
    const uint64_t seed = (uint64_t)round * MOST_RANKS;
    const bool spreads = round % 3;
    harness_fill(stream, in, piece * (size_t)size, seed + (uint64_t)rank);
    harness_delay(stream, round == 4 && rank == 1 ? 50000 : 0);
    OK((spreads ? MPIX_GpuAlltoall : MPIX_GpuAllgather)(in, (MPI_Count)piece, MPI_BYTE, out,
                                                        (MPI_Count)piece, MPI_BYTE, QUEUE));
    harness_fill(stream, in, piece * (size_t)size, UINT32_MAX);
    for (size_t from = 0; from < (size_t)size; from++)
        harness_check(stream, out + from * piece, piece, seed + from,
                      spreads ? (size_t)rank * piece : 0);
    OK(MPIX_GpuGather(out, (MPI_Count)piece, MPI_BYTE, in, (MPI_Count)piece, MPI_BYTE, 1, QUEUE));
    for (size_t from = 0; rank == 1 && from < (size_t)size; from++)
        harness_check(stream, in + from * piece, piece, seed, spreads ? from * piece : 0);
    OK(MPIX_GpuBcast(out, (MPI_Count)piece, MPI_BYTE, round % size, QUEUE));
    harness_check(stream, out, piece, seed, spreads ? (size_t)(round % size) * piece : 0);
    EXPECT_DATA();
}

#define PIECE_BYTES (MIB + 40)
#define BUFFER_BYTES (PIECE_BYTES * (size_t)size + 8)

/* Rank 0 gets a new buffer each time, as a rule at the address of the last. */
static void use_one_allocation(int number, void *kept)
{
    char **buffers = kept, *out = buffers[1];
    char *in = rank ? buffers[0] : harness_alloc(stream, HARNESS_NATIVE, BUFFER_BYTES);
    for (int round = 0; round < 2; round++)
        exchange_pieces(in, out, PIECE_BYTES, round);
    if (number == 0 || rank == 0)
        log_end("in place");
    barrier();
    for (int round = 2; round < (number ? 3 : 6); round++)
        exchange_pieces(in + 8, out, PIECE_BYTES, round);
    if (rank == 0) {
        harness_free(stream, HARNESS_NATIVE, in);
        log_begin();
    }
}

TEST(buffers_that_are_used_again_are_read_in_place_until_they_are_freed)
{
    NEED(size > 1 && maps_buffers() && !getenv("MPIX_GPU_COPY_ENGINE"));
    setenv("MPIX_GPU_LOG", "debug", 1);
    log_begin();
    reopen_with("name", "ipc-cache");
    unsetenv("MPIX_GPU_LOG");
    char *kept[] = {buffer(BUFFER_BYTES), buffer(BUFFER_BYTES)};
    const bool grows = heap_grows(use_one_allocation, kept, 2, 8);
    if (rank == 0)
        log_end(NULL);
    assert_false(grows);
}

TEST(no_more_is_mapped_than_max_lent)
{
    NEED(size > 1);
    reopen_with("max_lent", "1");
    char *in = buffer(MIB * (size_t)size), *out = buffer(MIB * (size_t)size);
    exchange_pieces(in, out, MIB, 0);
    const footprint before = measure_footprint();
    for (int round = 1; round < 4; round++)
        exchange_pieces(in, out, MIB, round);
    assert_int_equal(measure_footprint().segments, before.segments);
}

GROUP(coll_ipc_cache, CASE(buffers_that_are_used_again_are_read_in_place_until_they_are_freed),
      CASE(no_more_is_mapped_than_max_lent));
