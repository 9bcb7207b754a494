/* The misuse that a queue finds with MPIX_GPU_CHECK. */
#include <string.h>
#include <sys/mman.h>

#include "log.h"

/* One rank's setting counts for all. No finding may depend on a timeout. */
static void reopen_checked(void)
{
    reopen_with("check", rank == size - 1 ? "1" : "0", "timeout", "0");
}

static void free_failed_queue(void)
{
    barrier();
    MPIX_GpuQueue_wait(QUEUE);
    OK(MPIX_GpuQueue_free(&QUEUE));
}

static MPIX_GpuRequest ready_pair(char *data, size_t bytes)
{
    MPIX_GpuRequest request = MPIX_GPU_REQUEST_NULL;
    if (rank == 0)
        OK(MPIX_GpuRsend_init(data, (MPI_Count)bytes, MPI_BYTE, 1, 9, QUEUE, &request));
    if (rank == 1)
        OK(MPIX_GpuRecv_init(data, (MPI_Count)bytes, MPI_BYTE, 0, 9, QUEUE, &request));
    OK(MPIX_GpuMatchall(1, &request));
    return request;
}

/* Two rounds start the ready send after its receive, and the third starts it before. */
static void send_early(enum harness_memory memory, size_t bytes)
{
    reopen_checked();
    const guarded data = guarded_create(memory, bytes, 0);
    MPIX_GpuRequest request = ready_pair(data.data, bytes);
    for (int round = 0; round < 3; round++) {
        if (rank == 0)
            harness_fill(stream, data.data, bytes, (uint64_t)round);
        if (rank == 1 && round < 2)
            OK(MPIX_GpuStart(&request));
        EXPECT_DATA();
        barrier();
        if (rank == 0)
            OK(MPIX_GpuExchange(1, &request, MPI_STATUSES_IGNORE));
        OK_UNLESS_FAILED(MPIX_GpuWait(&request, MPI_STATUS_IGNORE));
    }
    /* Through the network, it is the receiver that finds it. */
    const bool inter_node = rank < 2 && is_inter_node(!rank);
    if (rank == 1 && inter_node) {
        OK(MPIX_GpuRecv(NULL, 0, MPI_BYTE, 0, 0, QUEUE, MPI_STATUS_IGNORE));
        harness_delay(stream, 300000);
        OK(MPIX_GpuExchange(1, &request, MPI_STATUSES_IGNORE));
    }
    if (rank == 0 && inter_node)
        OK(MPIX_GpuSend(NULL, 0, MPI_BYTE, 1, 0, QUEUE));
    if (rank == inter_node) {
        FAILS(MPIX_GpuQueue_wait(QUEUE), MPI_ERR_OTHER,
              "a ready send was started before its receive");
        EXPECT_WORDS(MPIX_GpuLast_error(), "with tag 9");
    }
    barrier();
    if (rank == 1 && !inter_node) {
        guarded_check(&data, bytes, 1);
        EXPECT_DATA();
    }
    free_failed_queue();
}

TEST(an_early_ready_send_is_caught_on_every_route)
{
    send_early(HARNESS_NATIVE, 100);
    send_early(HARNESS_NATIVE, 200 * KIB);
    send_early(HARNESS_PINNED, 200 * KIB);
}

TEST(a_ready_send_to_oneself_may_start_with_its_receive)
{
    MPIX_GpuRequest requests[2];
    reopen_checked();
    char *data = buffer(16);
    OK(MPIX_GpuRsend_init(data, 8, MPI_BYTE, rank, 0, QUEUE, &requests[0]));
    OK(MPIX_GpuRecv_init(data + 8, 8, MPI_BYTE, rank, 0, QUEUE, &requests[1]));
    OK(MPIX_GpuMatchall(2, requests));
    harness_fill(stream, data, 8, 1);
    OK(MPIX_GpuExchange(2, requests, MPI_STATUSES_IGNORE));
    harness_check(stream, data + 8, 8, 1, 0);
}

static char *get_pages(void)
{
    return on_gpu() ? harness_alloc(stream, HARNESS_NATIVE, MIB)
                    : mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void drop_pages(char *pages)
{
    if (on_gpu())
        harness_free(stream, HARNESS_NATIVE, pages);
    else
        munmap(pages, MIB);
}

TEST(a_freed_buffer_is_caught_at_the_start_and_at_the_requests_end)
{
    MPIX_GpuRequest requests[2];
    reopen_checked();
    char *pages = get_pages();
    OK(MPIX_GpuRecv_init(pages, 8, MPI_BYTE, previous, 3, QUEUE, &requests[0]));
    OK(MPIX_GpuSend_init(buffer(8), 8, MPI_BYTE, next, 3, QUEUE, &requests[1]));
    OK(MPIX_GpuMatchall(2, requests));
    drop_pages(pages);
    /* A GPU's allocations are told apart, even at one address. */
    pages = kind == MPIX_GPU_STREAM_CUDA ? get_pages() : NULL;
    FAILS(MPIX_GpuStartall(2, requests), MPI_ERR_BUFFER,
          "with tag 3 was freed while the request lives");
    FAILS(MPIX_GpuRequest_free(&requests[0]), MPI_ERR_BUFFER, "was freed");
    assert_null(requests[0]);
    OK(MPIX_GpuRequest_free(&requests[1]));
    if (pages)
        drop_pages(pages);
}

TEST(a_buffer_freed_under_an_active_receive_is_never_written)
{
    MPIX_GpuRequest receive;
    reopen_checked();
    char *pages = get_pages();
    OK(MPIX_GpuIrecv(pages, 8, MPI_BYTE, rank, 0, QUEUE, &receive));
    OK(MPIX_GpuSend(buffer(8), 8, MPI_BYTE, rank, 0, QUEUE));
    EXPECT_DATA();
    barrier();
    drop_pages(pages);
    FAILS(MPIX_GpuRequest_free(&receive), MPI_ERR_BUFFER, "was freed");
    FAILS(MPIX_GpuQueue_wait(QUEUE), MPI_ERR_BUFFER, "the queue has failed");
    free_failed_queue();
}

/* Rank 0 makes no further call until rank 1's wait has ended. */
TEST(a_freed_buffer_releases_the_peer_that_waits)
{
    MPIX_GpuRequest receive;
    reopen_checked();
    if (rank == 0) {
        char *pages = get_pages();
        OK(MPIX_GpuIrecv(pages, 8, MPI_BYTE, 1, 0, QUEUE, &receive));
        EXPECT_DATA();
        drop_pages(pages);
        FAILS(MPIX_GpuRequest_free(&receive), MPI_ERR_BUFFER, "was freed");
    } else if (rank == 1) {
        MPIX_GpuRecv(NULL, 0, MPI_BYTE, 0, 0, QUEUE, MPI_STATUS_IGNORE);
        FAILS(MPIX_GpuQueue_wait(QUEUE), MPI_ERR_OTHER, "rank 0");
    }
    free_failed_queue();
}

TEST(memory_is_not_freed_under_a_request)
{
    char *memory;
    MPIX_GpuRequest request;
    reopen_checked();
    OK(MPIX_GpuAlloc_mem(100, QUEUE, &memory));
    OK(MPIX_GpuSend_init(memory + 99, 1, MPI_BYTE, next, 5, QUEUE, &request));
    FAILS(MPIX_GpuFree_mem(memory, QUEUE), MPI_ERR_BUFFER, "with tag 5 would be freed");
    OK(MPIX_GpuRequest_free(&request));
    OK(MPIX_GpuFree_mem(memory, QUEUE));
}

/* A rank may hear of a neighbour's failure before it has compared their calls itself. */
static void expect_disorder(const char *words)
{
    const int status = MPIX_GpuQueue_wait(QUEUE);
    int named = status == MPI_ERR_OTHER && strstr(MPIX_GpuLast_error(), words);
    if (rank == 0)
        FAILS(status, MPI_ERR_OTHER, NULL);
    MPI_Allreduce(MPI_IN_PLACE, &named, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    assert_true(named);
    barrier();
    MPIX_GpuQueue_free(&QUEUE);
}

TEST(halos_in_different_orders_are_caught)
{
    reopen_checked();
    const MPIX_GpuHalo halos[] = {ring_halo_create(), ring_halo_create()};
    void *field = buffer(8);
    for (int i = 0; i < 6; i++)
        OK_UNLESS_FAILED(MPIX_GpuHalo_gather(halos[i < 4 || rank ? i % 2 : 1 - i % 2], &field));
    expect_disorder("halos are called in different orders: call 5 with rank");
}

/* The gather and the scatter move as many bytes through the same pairs, so nothing would stall. */
TEST(a_gather_against_a_scatter_is_caught)
{
    MPIX_GpuHalo halo;
    reopen_checked();
    void *field = buffer(16);
    OK(MPIX_GpuHalo_create_indexed(2, (int[]){next, previous}, (int[]){1, 1}, (MPI_Aint[]){0, 1},
                                   (int[]){1, 1}, (MPI_Aint[]){2, 3}, MPI_INT, 1, MPI_INFO_NULL,
                                   QUEUE, &halo));
    OK(rank ? MPIX_GpuHalo_gather(halo, &field) : MPIX_GpuHalo_scatter(halo, &field, MPI_SUM));
    expect_disorder("scatter on halo 1");
}

TEST(requests_and_halos_that_are_left_are_reported)
{
    MPIX_GpuRequest request;
    reopen_checked();
    OK(MPIX_GpuRecv_init(NULL, 0, MPI_BYTE, 1, 77, QUEUE, &request));
    ring_halo_create();
    log_begin();
    OK(MPIX_GpuQueue_free(&QUEUE));
    log_end("is freed, with 1 requests and 1 halos that were not freed; the first is a persistent "
            "receive from rank 1 with tag 77");
}

TEST(a_checked_queue_does_not_claim_to_be_cpu_free)
{
    reopen_checked();
    assert_true(info_is(QUEUE, next, "cpu_free", "false"));
    assert_true(info_is(QUEUE, next, "cpu_cause", "MPIX_GPU_CHECK runs host functions"));
}

GROUP(check_mode, CASE(a_checked_queue_does_not_claim_to_be_cpu_free),
      CASE(an_early_ready_send_is_caught_on_every_route),
      CASE(a_ready_send_to_oneself_may_start_with_its_receive),
      CASE(a_freed_buffer_is_caught_at_the_start_and_at_the_requests_end),
      CASE(a_buffer_freed_under_an_active_receive_is_never_written),
      CASE(a_freed_buffer_releases_the_peer_that_waits), CASE(memory_is_not_freed_under_a_request),
      CASE(halos_in_different_orders_are_caught), CASE(a_gather_against_a_scatter_is_caught),
      CASE(requests_and_halos_that_are_left_are_reported));
