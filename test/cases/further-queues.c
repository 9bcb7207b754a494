/* A process's further queues: they take no thread, and no memory until some rank uses them. */
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "collective-buffers.h"
#include "footprint.h"
#include "log.h"

enum { MANY = 50 };

/* A queue that uses the network is always set up at its creation. */
#define NEED_LAZY() NEED(!has_network())

static int count_threads(const char *name)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/task");
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        char path[sizeof entry->d_name + 8], text[32] = "";
        snprintf(path, sizeof path, "%s/comm", entry->d_name);
        const int fd = openat(dirfd(folder), path, O_RDONLY | O_CLOEXEC);
        if (fd < 0)
            continue;
        count += read(fd, text, sizeof text - 1) > 0 && !strncmp(text, name, strlen(name));
        close(fd);
    }
    assert_true(folder && !closedir(folder));
    return count;
}

/* The kernel may still list a thread for a moment after it has been joined. */
static void expect_library_threads(int each)
{
    for (int tries = 0;
         count_threads("mpix-gpu-serve") != each || count_threads("mpix-gpu-watch") != each;
         tries++) {
        assert_true(tries < 10000);
        usleep(1000);
    }
}

/* It has the stream of the case's queue. `key` may be null. */
static MPIX_GpuQueue create_on(MPI_Comm comm, const char *key, const char *value)
{
    MPIX_GpuQueue queue;
    MPI_Info info;
    MPI_Info_create(&info);
    if (key)
        MPI_Info_set(info, key, value);
    OK(MPIX_GpuQueue_create(comm, kind, stream->stream, info, &queue));
    MPI_Info_free(&info);
    return queue;
}

static MPIX_GpuQueue create(void)
{
    return create_on(MPI_COMM_WORLD, NULL, NULL);
}

/* A host queue has no device memory, but its arena is at least this much shared memory. */
#define LEAST_ARENA_BYTES ((long long)(6 * MIB))

static long long device_memory(MPIX_GpuQueue queue)
{
    return info_number(queue, 0, "device_memory");
}

/* Makes a new lazy queue the case's. Returns the first, which the caller frees. */
static MPIX_GpuQueue use_further_queue(const char *key, const char *value)
{
    MPIX_GpuQueue first = QUEUE;
    OK(MPIX_GpuQueue_connect(first, 0, NULL));
    const long long before = segment_bytes();
    QUEUE = create_on(MPI_COMM_WORLD, key, value);
    assert_int_equal(device_memory(QUEUE), 0);
    assert_true(segment_bytes() - before < LEAST_ARENA_BYTES * size);
    barrier();
    return first;
}

static void pass_around(MPIX_GpuQueue queue, int tag)
{
    MPI_Status status;
    OK(MPIX_GpuSendrecv(NULL, 0, MPI_BYTE, next, tag, NULL, 0, MPI_BYTE, previous, MPI_ANY_TAG,
                        queue, &status));
    OK(MPIX_GpuQueue_wait(queue));
    EXPECT_STATUS(&status, previous, tag, 0);
}

TEST(fifty_take_no_thread_and_no_memory_until_one_is_used)
{
    NEED_LAZY();
    MPIX_GpuQueue queues[MANY];
    pass_around(QUEUE, 0);
    barrier();
    const long long shared = segment_bytes(), device = (long long)harness_device_bytes(stream);
    for (int i = 0; i < MANY; i++)
        queues[i] = create();
    expect_library_threads(1);
    const long long unused = segment_bytes();
    assert_true(unused - shared <= (long long)(MANY * MIB) * size);
    assert_true((long long)harness_device_bytes(stream) - device <=
                (long long)(2 * MIB * MANY) * size);
    barrier();
    pass_around(queues[7], 7);
    assert_true(on_gpu() ? device_memory(queues[7]) > 0
                         : segment_bytes() - unused >= LEAST_ARENA_BYTES * size);
    for (int i = 0; i < MANY; i++)
        assert_int_equal(device_memory(queues[i]), i == 7 ? device_memory(QUEUE) : 0);
    for (int i = 0; i < MANY; i++)
        OK(MPIX_GpuQueue_free(&queues[i]));
}

TEST(the_threads_end_with_the_last_queue)
{
    MPIX_GpuQueue further = create();
    OK(MPIX_GpuQueue_free(&QUEUE));
    expect_library_threads(1);
    pass_around(further, 1);
    OK(MPIX_GpuQueue_free(&further));
    expect_library_threads(has_first_queue());
}

static void set_flag(void *flag)
{
    *(int *)flag = 1;
}

TEST(waiting_asking_and_freeing_are_no_use)
{
    NEED_LAZY();
    pass_around(QUEUE, 0);
    const int segments = count_segments();
    MPIX_GpuQueue further = create();
    const long long before = segment_bytes();
    int done = 0, called = 0;
    OK(MPIX_GpuQueue_set_stream(further, stream->stream));
    OK(MPIX_GpuQueue_call(further, set_flag, &called));
    OK(MPIX_GpuQueue_mark(further));
    OK(MPIX_GpuQueue_wait(further));
    OK(MPIX_GpuQueue_test(further, &done));
    FAILS(MPIX_GpuSend(NULL, 0, MPI_BYTE, size, 0, further), MPI_ERR_RANK, "destination");
    assert_true(done && called);
    assert_true(info_is(further, next, "transport", info_get(QUEUE, next, "transport").text));
    barrier();
    assert_true(device_memory(further) == 0 && segment_bytes() <= before);
    OK(MPIX_GpuQueue_free(&further));
    assert_true(on_gpu() || count_segments() == segments);
}

static void use_by_blocking_call(void)
{
    pass_around(QUEUE, 3);
}

static void use_by_direct_requests(void)
{
    MPIX_GpuRequest requests[2];
    char *out = buffer(MIB), *in = buffer(MIB);
    harness_fill(stream, out, MIB, (uint64_t)rank);
    OK(MPIX_GpuIrecv(in, MIB, MPI_BYTE, previous, 0, QUEUE, &requests[0]));
    OK(MPIX_GpuIsend(out, MIB, MPI_BYTE, next, 0, QUEUE, &requests[1]));
    OK(MPIX_GpuWaitall(2, requests, MPI_STATUSES_IGNORE));
    harness_check(stream, in, MIB, (uint64_t)previous, 0);
}

static void use_by_persistent_requests(void)
{
    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 100 * KIB, 0);
    ring_fill(&link, 0);
    OK(MPIX_GpuExchange(2, link.requests, MPI_STATUSES_IGNORE));
    ring_check(&link, 0);
}

static void use_by_halo(void)
{
    MPIX_GpuHalo halo = ring_halo_create();
    void *cells = buffer(2 * sizeof(int));
    copy_now(cells, (int[]){rank, -1}, 2 * sizeof(int));
    OK(MPIX_GpuHalo_gather(halo, &cells));
    EXPECT_BYTES(cells, ((int[]){rank, previous}), 2 * sizeof(int));
}

static void use_by_collective(void)
{
    char *sum = buffer(sizeof(int));
    copy_now(sum, &(int){1}, sizeof(int));
    OK(MPIX_GpuAllreduce(MPI_IN_PLACE, sum, 1, MPI_INT, MPI_SUM, QUEUE));
    EXPECT_BYTES(sum, &size, sizeof size);
}

TEST(every_kind_of_call_can_be_the_first_under_every_setting)
{
    static void (*const uses[])(void) = {use_by_blocking_call, use_by_direct_requests,
                                         use_by_persistent_requests, use_by_halo,
                                         use_by_collective};
    static const char *const settings[] = {NULL, "wrap", "stats", "check"};
    NEED_LAZY();
    for (int i = 0; i < COUNT_OF(settings); i++)
        for (int j = 0; j < COUNT_OF(uses); j++) {
            MPIX_GpuQueue first = use_further_queue(settings[i], "1");
            uses[j]();
            OK(MPIX_GpuQueue_free(&first));
            reopen_with("name", "first");
        }
}

TEST(the_first_use_can_be_captured)
{
    NEED(on_gpu() && !has_network());
    char *out = buffer(KIB), *in = buffer(KIB);
    MPIX_GpuQueue first = use_further_queue(NULL, NULL);
    harness_capture(stream);
    OK(MPIX_GpuSendrecv(out, KIB, MPI_BYTE, next, 0, in, KIB, MPI_BYTE, previous, 0, QUEUE,
                        MPI_STATUS_IGNORE));
    void *graph = harness_capture_end(stream);
    harness_fill(stream, out, KIB, (uint64_t)rank);
    harness_replay(stream, graph);
    harness_check(stream, in, KIB, (uint64_t)previous, 0);
    EXPECT_DATA();
    harness_graph_free(stream, graph);
    OK(MPIX_GpuQueue_free(&first));
}

TEST(one_ranks_connect_sets_up_all_while_they_are_in_plain_mpi)
{
    NEED_LAZY();
    MPIX_GpuQueue first = use_further_queue(NULL, NULL);
    const long long before = segment_bytes();
    barrier();
    if (rank == 0)
        OK(MPIX_GpuQueue_connect(QUEUE, 0, NULL));
    barrier();
    assert_int_equal(device_memory(QUEUE), device_memory(first));
    assert_true(on_gpu() || segment_bytes() - before >= LEAST_ARENA_BYTES * size);
    pass_around(QUEUE, 1);
    OK(MPIX_GpuQueue_free(&first));
}

TEST(the_first_use_needs_nothing_of_peers_that_wait_for_another_queue)
{
    MPI_Status status;
    MPIX_GpuQueue further = create();
    if (rank == 0)
        OK(MPIX_GpuSend(NULL, 0, MPI_BYTE, 1, 4, further));
    OK(MPIX_GpuBarrier(QUEUE));
    OK(MPIX_GpuQueue_wait(QUEUE));
    if (rank == 1)
        OK(MPIX_GpuRecv(NULL, 0, MPI_BYTE, 0, MPI_ANY_TAG, further, &status));
    OK(MPIX_GpuQueue_free(&further));
    if (rank == 1)
        EXPECT_STATUS(&status, 0, 4, 0);
}

/* Rank 1's free waits for its stream, and that for a message which rank 0 sends only afterwards. */
TEST(the_first_use_passes_a_peer_whose_free_blocks_the_driver)
{
    NEED(on_gpu() && !has_network() && !getenv("MPIX_GPU_WRAP"));
    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 300 * KIB, 0);
    char *freed = harness_alloc(stream, HARNESS_NATIVE, 8 * MIB);
    MPIX_GpuQueue first = use_further_queue(NULL, NULL);
    if (rank == 0) {
        usleep(300000);
        harness_fill(stream, link.out, KIB, 7);
        OK(MPIX_GpuSend(link.out, KIB, MPI_BYTE, 1, 0, QUEUE));
        OK(MPIX_GpuSend(NULL, 0, MPI_BYTE, 1, 0, first));
    }
    if (rank == 1)
        OK(MPIX_GpuRecv(NULL, 0, MPI_BYTE, 0, 0, first, MPI_STATUS_IGNORE));
    harness_free(stream, HARNESS_NATIVE, freed);
    if (rank == 1) {
        OK(MPIX_GpuRecv(link.in.data, KIB, MPI_BYTE, 0, 0, QUEUE, MPI_STATUS_IGNORE));
        harness_check(stream, link.in.data, KIB, 7, 0);
    }
    EXPECT_DATA();
    link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 300 * KIB, 0);
    ring_fill(&link, 0);
    OK(MPIX_GpuExchange(2, link.requests, MPI_STATUSES_IGNORE));
    ring_check(&link, 0);
    const sums vector = sums_create(sum_counts[1]);
    OK(sum_up(&vector));
    expect_sums(&vector);
    EXPECT_DATA();
    OK(MPIX_GpuQueue_free(&first));
}

TEST(peers_that_are_freeing_the_queue_still_set_it_up)
{
    MPI_Status status;
    MPIX_GpuQueue further = create();
    if (rank == 0) {
        usleep(200000);
        OK(MPIX_GpuSendrecv(NULL, 0, MPI_BYTE, 0, 6, NULL, 0, MPI_BYTE, 0, 6, further, &status));
    }
    OK(MPIX_GpuQueue_free(&further));
    if (rank == 0)
        EXPECT_STATUS(&status, 0, 6, 0);
}

TEST(a_peer_that_has_gone_fails_the_first_use)
{
    NEED_LAZY();
    MPIX_GpuQueue further = create_on(MPI_COMM_WORLD, "timeout", rank ? "0.1" : "0");
    log_begin();
    if (rank != 0)
        OK(MPIX_GpuQueue_free(&further));
    log_end(NULL);
    barrier();
    if (rank != 0)
        return;
    FAILS(MPIX_GpuBarrier(further), MPI_ERR_OTHER, "rank 1 has freed it before its first use");
    OK(MPIX_GpuQueue_free(&further));
}

TEST(an_abort_of_an_unused_queue_reaches_those_that_use_it_later)
{
    NEED_LAZY();
    MPIX_GpuQueue further = create();
    if (rank == 1) {
        OK(MPIX_GpuQueue_abort(further, "no need"));
        FAILS(MPIX_GpuBarrier(further), MPI_ERR_OTHER, "no need");
        assert_int_equal(device_memory(further), 0);
    }
    barrier();
    if (rank == 0) {
        OK(MPIX_GpuRecv(NULL, 0, MPI_BYTE, 1, 0, further, MPI_STATUS_IGNORE));
        FAILS(MPIX_GpuQueue_wait(further), MPI_ERR_OTHER, "has failed on that rank");
    }
    barrier();
    OK(MPIX_GpuQueue_free(&further));
}

/* Without IPC an arena is a file on every back end, which a limit can refuse. */
TEST(a_lack_of_memory_on_one_rank_fails_the_queue_on_all)
{
    NEED_LAZY();
    struct rlimit usual;
    reopen_with("ipc", "off");
    MPIX_GpuQueue further = create_on(MPI_COMM_WORLD, "ipc", "off");
    OK(MPIX_GpuQueue_connect(QUEUE, 0, NULL));
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    if (rank == 1)
        assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){5 * MIB, usual.rlim_max}), 0);
    barrier();
    if (rank == 0)
        FAILS(MPIX_GpuBarrier(further), MPI_ERR_NO_MEM, "rank 1 could not set it up");
    barrier();
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
    FAILS(MPIX_GpuBarrier(further), MPI_ERR_NO_MEM, "ulimit -f");
    OK(MPIX_GpuQueue_free(&further));
    pass_around(QUEUE, 2);
}

/* Runs `use` on rank 0 while rank 1's process, and so its service thread, is stopped. */
static void use_while_a_peer_is_stopped(MPIX_GpuQueue queue, void (*use)(MPIX_GpuQueue))
{
    int pid = getpid();
    MPI_Bcast(&pid, 1, MPI_INT, 1, MPI_COMM_WORLD);
    barrier();
    if (rank == 1)
        raise(SIGSTOP);
    if (rank == 0) {
        char path[32], text[512] = "";
        snprintf(path, sizeof path, "/proc/%d/stat", pid);
        for (; !strstr(text, ") T "); usleep(1000)) {
            const int fd = open(path, O_RDONLY | O_CLOEXEC);
            assert_true(fd >= 0 && read(fd, text, sizeof text - 1) > 0 && !close(fd));
        }
        use(queue);
        kill(pid, SIGCONT);
    }
    barrier();
}

static void time_out(MPIX_GpuQueue queue)
{
    FAILS(MPIX_GpuBarrier(queue), MPI_ERR_OTHER, "(MPIX_GPU_TIMEOUT) while setting up its memory");
}

static void *abort_after_the_report(void *queue)
{
    log_end("while setting up its memory with rank");
    OK(MPIX_GpuQueue_abort(queue, "too slow"));
    return NULL;
}

static void stall_and_abort(MPIX_GpuQueue queue)
{
    pthread_t thread;
    log_begin();
    assert_int_equal(pthread_create(&thread, NULL, abort_after_the_report, queue), 0);
    FAILS(MPIX_GpuBarrier(queue), MPI_ERR_OTHER, "too slow");
    pthread_join(thread, NULL);
}

TEST(the_wait_for_the_set_up_is_reported_and_ends_at_an_abort_or_the_timeout)
{
    NEED_LAZY();
    MPIX_GpuQueue timed = create_on(MPI_COMM_WORLD, rank ? NULL : "timeout", "0.3");
    MPIX_GpuQueue watched = create_on(MPI_COMM_WORLD, rank ? NULL : "stall", "0.2");
    use_while_a_peer_is_stopped(timed, time_out);
    use_while_a_peer_is_stopped(watched, stall_and_abort);
    /* These wait for the set-up to end, so that rank 0 is not gone in the middle of it. */
    if (rank != 0) {
        OK(MPIX_GpuQueue_connect(timed, 0, NULL));
        OK(MPIX_GpuQueue_connect(watched, 0, NULL));
    }
    barrier();
    OK(MPIX_GpuQueue_free(&timed));
    OK(MPIX_GpuQueue_free(&watched));
}

TEST(a_queue_with_new_peers_is_set_up_at_its_creation)
{
    NEED(!has_network() && !has_first_queue());
    OK(MPIX_GpuQueue_free(&QUEUE));
    MPIX_GpuQueue alone = create_on(MPI_COMM_SELF, NULL, NULL);
    const long long before = segment_bytes();
    MPIX_GpuQueue all = create();
    assert_true(on_gpu() ? device_memory(all) > 0
                         : segment_bytes() - before >= LEAST_ARENA_BYTES * size);
    OK(MPIX_GpuQueue_free(&alone));

    /* Fewer of the same ranks need no such proof. */
    const long long with_all = segment_bytes();
    alone = create_on(MPI_COMM_SELF, NULL, NULL);
    assert_true(device_memory(alone) == 0 && segment_bytes() - with_all < LEAST_ARENA_BYTES);
    OK(MPIX_GpuQueue_free(&alone));
    OK(MPIX_GpuQueue_free(&all));
}

/* Host queues, so that no thread's wait is in another's stream. */
static void *make_use_and_free(void *comm)
{
    for (int i = 0; i < 12; i++) {
        MPIX_GpuQueue queue;
        OK(MPIX_GpuQueue_create(*(MPI_Comm *)comm, MPIX_GPU_STREAM_HOST, NULL, MPI_INFO_NULL,
                                &queue));
        if (i % 3)
            pass_around(queue, i);
        OK(MPIX_GpuQueue_free(&queue));
    }
    return NULL;
}

TEST(threads_make_and_free_the_first_and_the_last_queue_at_once)
{
    NEED_LAZY();
    MPI_Comm comms[3];
    pthread_t threads[COUNT_OF(comms)];
    OK(MPIX_GpuQueue_free(&QUEUE));
    for (int i = 0; i < COUNT_OF(comms); i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    for (int i = 0; i < COUNT_OF(comms); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, make_use_and_free, &comms[i]), 0);
    for (int i = 0; i < COUNT_OF(comms); i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < COUNT_OF(comms); i++)
        MPI_Comm_free(&comms[i]);
    expect_library_threads(has_first_queue());
}

GROUP(further_queues, CASE(fifty_take_no_thread_and_no_memory_until_one_is_used),
      CASE(the_threads_end_with_the_last_queue), CASE(waiting_asking_and_freeing_are_no_use),
      CASE(every_kind_of_call_can_be_the_first_under_every_setting),
      CASE(the_first_use_can_be_captured),
      CASE(one_ranks_connect_sets_up_all_while_they_are_in_plain_mpi),
      CASE(the_first_use_needs_nothing_of_peers_that_wait_for_another_queue),
      CASE(the_first_use_passes_a_peer_whose_free_blocks_the_driver),
      CASE(peers_that_are_freeing_the_queue_still_set_it_up),
      CASE(a_peer_that_has_gone_fails_the_first_use),
      CASE(an_abort_of_an_unused_queue_reaches_those_that_use_it_later),
      CASE(a_lack_of_memory_on_one_rank_fails_the_queue_on_all),
      CASE(the_wait_for_the_set_up_is_reported_and_ends_at_an_abort_or_the_timeout),
      CASE(a_queue_with_new_peers_is_set_up_at_its_creation),
      CASE(threads_make_and_free_the_first_and_the_last_queue_at_once));
