/* Queues: their contexts, their order, their resources, and the host beside them. */
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "footprint.h"
#include "support.h"

TEST(info_names_the_path)
{
    const char *ipc = getenv("MPIX_GPU_IPC");
    const bool device = (on_gpu() || getenv("MPIX_GPU_LINK")) && !(ipc && !strcmp(ipc, "off"));
    assert_true(info_is(QUEUE, rank, "transport", "self"));
    const char *forced = getenv("MPIX_GPU_TRANSPORT");
    if (forced)
        assert_true(info_is(QUEUE, next, "transport", forced));
    else if (!is_inter_node(next))
        assert_true(info_is(QUEUE, next, "transport", device ? "ipc" : "shm"));
    /* Only the checker has doorbells here. */
    const bool unaided = !is_inter_node(next) || (info_is(QUEUE, next, "transport", "dwq") &&
                                                  info_is(QUEUE, next, "provider", "cxi"));
    assert_true(info_is(QUEUE, next, "cpu_free", on_gpu() && unaided ? "true" : "false"));
    OK(MPIX_GpuQueue_connect(QUEUE, 3, (int[]){next, rank, MPI_PROC_NULL}));
}

TEST(each_queue_has_its_own_context_and_ranks)
{
    MPI_Comm reversed;
    MPIX_GpuQueue other;
    MPI_Status status;
    char *data = buffer(16);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
    OK(MPIX_GpuQueue_create(reversed, kind, stream->stream, MPI_INFO_NULL, &other));
    MPI_Comm_free(&reversed);
    OK(MPIX_GpuSend(data, 1, MPI_BYTE, next, 0, QUEUE));
    OK(MPIX_GpuSend(data, 2, MPI_BYTE, size - 1 - next, 0, other));
    OK(MPIX_GpuRecv(data + 8, 8, MPI_BYTE, MPI_ANY_SOURCE, 0, other, &status));
    OK(MPIX_GpuQueue_free(&other));
    assert_null(other);
    EXPECT_STATUS(&status, size - 1 - previous, 0, 2);
    OK(MPIX_GpuRecv(data + 8, 8, MPI_BYTE, MPI_ANY_SOURCE, 0, QUEUE, &status));
    OK(MPIX_GpuQueue_wait(QUEUE));
    EXPECT_STATUS(&status, previous, 0, 1);
}

TEST(a_queue_is_made_and_freed_while_another_waits)
{
    harness other;
    char *data = buffer(8);
    /* The stream and its pinned memory stay, since CUDA frees nothing behind a waiting kernel. */
    OK(harness_open(&other, kind, MPI_COMM_SELF, MPI_INFO_NULL));
    if (rank == 0)
        OK(MPIX_GpuRecv(data, 8, MPI_BYTE, 1, 0, QUEUE, MPI_STATUS_IGNORE));
    MPIX_GpuQueue brief;
    OK(MPIX_GpuQueue_create(MPI_COMM_WORLD, kind, other.stream, MPI_INFO_NULL, &brief));
    OK(MPIX_GpuSendrecv(NULL, 0, MPI_BYTE, next, 0, NULL, 0, MPI_BYTE, previous, 0, brief,
                        MPI_STATUS_IGNORE));
    OK(MPIX_GpuQueue_free(&brief));
    barrier();
    if (rank == 1) {
        harness_fill(stream, data, 8, 1);
        OK(MPIX_GpuSend(data, 8, MPI_BYTE, 0, 0, QUEUE));
    }
    if (rank == 0)
        harness_check(stream, data, 8, 1, 0);
    EXPECT_DATA();
    harness_close(&other);
}

TEST(a_status_is_written_only_when_the_host_waits)
{
    MPI_Status status = {0};
    int done = 1;
    if (rank == 0) {
        OK(MPIX_GpuRecv(NULL, 0, MPI_BYTE, 1, 5, QUEUE, &status));
        OK(MPIX_GpuQueue_test(QUEUE, &done));
        assert_false(done);
    }
    barrier();
    if (rank == 1)
        OK(MPIX_GpuSend(NULL, 0, MPI_BYTE, 0, 5, QUEUE));
    if (rank != 0)
        return;
    usleep(20000);
    assert_true(status.MPI_TAG < 0 && status.MPI_ERROR != MPI_SUCCESS);
    for (; !done; usleep(100))
        OK(MPIX_GpuQueue_test(QUEUE, &done));
    EXPECT_STATUS(&status, 1, 5, 0);
}

TEST(a_status_that_is_named_again_holds_the_last_outcome)
{
    enum { MANY = 5000 }; /* more than one page of records */
    MPI_Status reused, *each = calloc(MANY, sizeof *each);
    for (int i = 0; i < 2 * MANY; i++)
        OK(MPIX_GpuSendrecv(NULL, 0, MPI_BYTE, rank, i, NULL, 0, MPI_BYTE, rank, MPI_ANY_TAG, QUEUE,
                            i % 2 ? &reused : &each[i / 2]));
    OK(MPIX_GpuQueue_wait(QUEUE));
    EXPECT_STATUS(&reused, rank, 2 * MANY - 1, 0);
    for (int i = 0; i < MANY; i++)
        EXPECT_STATUS(&each[i], rank, 2 * i, 0);
    free(each);
}

static void record_order(void *argument)
{
    static atomic_int clock;
    *(int *)argument = ++clock;
}

TEST(the_host_runs_256_operations_ahead)
{
    enum { AHEAD = 256 };
    char *data = buffer(8);
    int before = 0, after = 0;
    if (rank == 0) {
        OK(MPIX_GpuQueue_call(QUEUE, record_order, &before));
        for (int i = 0; i < AHEAD; i++)
            OK(MPIX_GpuRecv(data, 8, MPI_BYTE, 1, i, QUEUE, MPI_STATUS_IGNORE));
        OK(MPIX_GpuQueue_call(QUEUE, record_order, &after));
    }
    barrier();
    for (int i = 0; rank == 1 && i < AHEAD; i++)
        OK(MPIX_GpuSend(data, 8, MPI_BYTE, 0, i, QUEUE));
    OK(MPIX_GpuQueue_wait(QUEUE));
    assert_int_equal(after - before, rank == 0);
}

/* Rank 1 does its part of `both` only after a large MPI_Send to rank 0, whose host is in `both`. */
static void need_plain_mpi(void (*both)(void))
{
    char *plain = buffer_of(HARNESS_PAGEABLE, 4 * MIB);
    MPI_Request request = MPI_REQUEST_NULL;
    memset(plain, rank + 1, 4 * MIB);
    barrier();
    if (rank == 0) {
        MPI_Irecv(plain, 4 * MIB, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
    } else if (rank == 1) {
        usleep(100000);
        MPI_Send(plain, 4 * MIB, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    }
    if (rank < 2)
        both();
    OK(MPIX_GpuQueue_wait(QUEUE));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    assert_int_equal(plain[4 * MIB - 1], rank ? rank + 1 : 2);
}

static void exchange_once(void)
{
    OK(MPIX_GpuSendrecv(NULL, 0, MPI_BYTE, !rank, 0, NULL, 0, MPI_BYTE, !rank, 0, QUEUE,
                        MPI_STATUS_IGNORE));
}

static void poll_the_queue(void)
{
    exchange_once();
    for (int done = 0; !done; usleep(100))
        OK(MPIX_GpuQueue_test(QUEUE, &done));
}

static void poll_a_match(void)
{
    MPIX_GpuRequest request;
    OK(rank ? MPIX_GpuSend_init(NULL, 0, MPI_BYTE, 0, 0, QUEUE, &request)
            : MPIX_GpuRecv_init(NULL, 0, MPI_BYTE, 1, 0, QUEUE, &request));
    OK(MPIX_GpuImatchall(1, &request));
    for (int matched = 0; !matched; usleep(100))
        OK(MPIX_GpuIs_matched(request, &matched));
}

/* Only the first step needs the peer. There are more than any stream has room for. */
static void run_far_ahead(void)
{
    char *data = buffer(8);
    exchange_once();
    for (int step = 0; rank == 0 && step < (on_gpu() ? 2000 : 40000); step++) {
        harness_step(stream, data, data);
        OK(MPIX_GpuSendrecv(NULL, 0, MPI_BYTE, 0, 0, NULL, 0, MPI_BYTE, 0, 0, QUEUE,
                            MPI_STATUS_IGNORE));
    }
}

TEST(plain_messages_move_in_every_wait_and_test)
{
    need_plain_mpi(exchange_once);
    need_plain_mpi(poll_the_queue);
    need_plain_mpi(poll_a_match);
}

TEST(plain_messages_move_while_a_call_waits_for_room)
{
    need_plain_mpi(run_far_ahead);
}

typedef struct worker {
    harness stream;
    char *out, *in;
    int trips;
} worker;

static void *exchange_in_a_ring(void *argument)
{
    worker *self = argument;
    for (int i = 0; i < self->trips; i++) {
        const size_t bytes = i % 4 ? 64 : 200 * KIB;
        MPIX_GpuRequest send;
        harness_fill(&self->stream, self->out, bytes, (uint64_t)i);
        OK(MPIX_GpuIsend(self->out, (MPI_Count)bytes, MPI_BYTE, next, 0, self->stream.queue,
                         &send));
        OK(MPIX_GpuRecv(self->in, (MPI_Count)bytes, MPI_BYTE, previous, 0, self->stream.queue,
                        MPI_STATUS_IGNORE));
        OK(MPIX_GpuWait(&send, MPI_STATUS_IGNORE));
        harness_check(&self->stream, self->in, bytes, (uint64_t)i, 0);
    }
    return NULL;
}

TEST(threads_use_different_queues_at_once)
{
    worker workers[2];
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) {
        OK(harness_open(&workers[i].stream, kind, MPI_COMM_WORLD, MPI_INFO_NULL));
        workers[i].out = buffer(200 * KIB);
        workers[i].in = buffer(200 * KIB);
        workers[i].trips = rounds(80);
    }
    for (int i = 0; i < 2; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, exchange_in_a_ring, &workers[i]), 0);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < 2; i++)
        assert_int_equal(harness_mismatches(&workers[i].stream), 0);
    for (int i = 0; i < 2; i++)
        harness_close(&workers[i].stream);
}

TEST(shared_memory_is_private_and_has_no_name)
{
    int segments = 0;
    DIR *folder = opendir("/proc/self/fd");
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        char target[128] = "";
        struct stat file;
        if (readlinkat(dirfd(folder), entry->d_name, target, sizeof target - 1) < 0 ||
            strncmp(target, "/memfd:mpix-gpu", strlen("/memfd:mpix-gpu")) != 0)
            continue;
        assert_int_equal(fstatat(dirfd(folder), entry->d_name, &file, 0), 0);
        assert_int_equal(file.st_mode & 0777, 0600);
        assert_int_equal(file.st_nlink, 0);
        segments++;
    }
    assert_true(folder && !closedir(folder) && segments > 0);
}

TEST(freeing_a_queue_frees_all_that_it_holds)
{
    ring link = ring_create(HARNESS_PAGEABLE, HARNESS_NATIVE, 5 * MIB, 0);
    MPIX_GpuRequest never;
    MPI_Status status;
    OK(MPIX_GpuIrecv(NULL, 0, MPI_BYTE, previous, 1, QUEUE, &never));
    OK(MPIX_GpuSendrecv(NULL, 0, MPI_BYTE, next, 0, NULL, 0, MPI_BYTE, previous, 0, QUEUE,
                        &status));
    OK(MPIX_GpuQueue_free(&QUEUE));
    EXPECT_STATUS(&status, previous, 0, 0);
    if (!has_first_queue())
        assert_int_equal(count_segments(), 0);
    FAILS(MPIX_GpuStart(&link.requests[0]), MPI_ERR_REQUEST, "freed");
}

static void ask_for_status(MPI_Status *status)
{
    OK(MPIX_GpuSendrecv(NULL, 0, MPI_BYTE, rank, 4, NULL, 0, MPI_BYTE, rank, 4, QUEUE, status));
}

/* Status i has only its byte i used again. */
TEST(a_status_whose_memory_is_used_again_or_gone_is_not_written)
{
    enum { COUNT = sizeof(MPI_Status) };
    MPI_Status reused[COUNT], before[COUNT], kept;
    MPI_Status *gone =
        mmap(NULL, 2 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(gone != MAP_FAILED);
    for (int i = 0; i < COUNT; i++) {
        ask_for_status(&reused[i]);
        ((char *)&reused[i])[i] = 0;
    }
    memcpy(before, reused, sizeof before);
    ask_for_status(gone);
    ask_for_status((MPI_Status *)((char *)gone + MIB));
    ask_for_status(&kept);
    assert_true(!mprotect(gone, MIB, PROT_NONE) && !munmap((char *)gone + MIB, MIB));
    OK(MPIX_GpuQueue_wait(QUEUE));
    assert_memory_equal(reused, before, sizeof before);
    EXPECT_STATUS(&kept, rank, 4, 0);
    munmap(gone, MIB);
}

TEST(a_status_that_two_queues_have_holds_the_later_calls_outcome)
{
    MPIX_GpuQueue other;
    MPI_Status status;
    OK(MPIX_GpuQueue_create(MPI_COMM_WORLD, MPIX_GPU_STREAM_HOST, NULL, MPI_INFO_NULL, &other));
    ask_for_status(&status);
    OK(MPIX_GpuSendrecv(NULL, 0, MPI_BYTE, rank, 5, NULL, 0, MPI_BYTE, rank, 5, other, &status));
    OK(MPIX_GpuQueue_wait(QUEUE));
    OK(MPIX_GpuQueue_free(&other));
    EXPECT_STATUS(&status, rank, 5, 0);
}

GROUP(queues, CASE(info_names_the_path), CASE(each_queue_has_its_own_context_and_ranks),
      CASE(a_queue_is_made_and_freed_while_another_waits),
      CASE(a_status_is_written_only_when_the_host_waits),
      CASE(a_status_that_is_named_again_holds_the_last_outcome),
      CASE(the_host_runs_256_operations_ahead), CASE(plain_messages_move_in_every_wait_and_test),
      CASE(plain_messages_move_while_a_call_waits_for_room),
      CASE(threads_use_different_queues_at_once), CASE(shared_memory_is_private_and_has_no_name),
      CASE(freeing_a_queue_frees_all_that_it_holds),
      CASE(a_status_whose_memory_is_used_again_or_gone_is_not_written),
      CASE(a_status_that_two_queues_have_holds_the_later_calls_outcome));
