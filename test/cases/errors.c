/* Bad input gets its error class and a message, and changes nothing. */
#include <stdlib.h>
#include <string.h>

#include "footprint.h"
#include "support.h"

static void expect_a_clean_queue(void)
{
    MPI_Status status;
    char *data = buffer(16);
    OK(MPIX_GpuSendrecv(data, 5, MPI_BYTE, next, 42, data + 8, 8, MPI_BYTE, MPI_ANY_SOURCE,
                        MPI_ANY_TAG, QUEUE, &status));
    OK(MPIX_GpuQueue_wait(QUEUE));
    EXPECT_STATUS(&status, previous, 42, 5);
}

typedef int request_call(const void *, MPI_Count, MPI_Datatype, int, int, MPIX_GpuQueue,
                         MPIX_GpuRequest *);

static int blocking_send(const void *data, MPI_Count count, MPI_Datatype type, int peer, int tag,
                         MPIX_GpuQueue queue, MPIX_GpuRequest *request)
{
    (void)request;
    return MPIX_GpuSend(data, count, type, peer, tag, queue);
}

/* Its good send must not be enqueued either. */
static int second_half(const void *data, MPI_Count count, MPI_Datatype type, int peer, int tag,
                       MPIX_GpuQueue queue, MPIX_GpuRequest *request)
{
    (void)request;
    return MPIX_GpuSendrecv(NULL, 0, MPI_BYTE, next, 0, (void *)data, count, type, peer, tag, queue,
                            MPI_STATUS_IGNORE);
}

static int open_receive(const void *data, MPI_Count count, MPI_Datatype type, int peer, int tag,
                        MPIX_GpuQueue queue, MPIX_GpuRequest *request)
{
    return MPIX_GpuIrecv((void *)data, count, type, peer, tag, queue, request);
}

TEST(a_bad_message_is_refused_by_every_call)
{
    request_call *const calls[] = {blocking_send,      MPIX_GpuIsend, MPIX_GpuSend_init,
                                   MPIX_GpuRsend_init, second_half,   open_receive};
    char *data = buffer(64);
    MPI_Datatype gaps;
    MPI_Type_vector(2, 1, 1 << 20, MPI_INT, &gaps);
    MPI_Type_commit(&gaps);
    for (int i = 0; i < COUNT_OF(calls); i++) {
        request_call *call = calls[i];
        MPIX_GpuRequest request = MPIX_GPU_REQUEST_NULL;
        FAILS(call(data, 1, MPI_BYTE, size, 9, QUEUE, &request), MPI_ERR_RANK, "tag 9");
        FAILS(call(data, 1, MPI_BYTE, -100, 0, QUEUE, &request), MPI_ERR_RANK, "rank -100");
        FAILS(call(data, 1, MPI_BYTE, 0, -100, QUEUE, &request), MPI_ERR_TAG, "tag -100");
        FAILS(call(data, -1, MPI_BYTE, 0, 0, QUEUE, &request), MPI_ERR_COUNT, "count is -1");
        FAILS(call(data, INT64_MAX, MPI_INT, 0, 0, QUEUE, &request), MPI_ERR_COUNT, "more than");
        FAILS(call(NULL, 1, MPI_BYTE, 0, 0, QUEUE, &request), MPI_ERR_BUFFER, "null");
        FAILS(call(data, 1, MPI_DATATYPE_NULL, 0, 0, QUEUE, &request), MPI_ERR_TYPE, "null");
        FAILS(call(NULL, 1, gaps, 0, 0, QUEUE, &request), MPI_ERR_BUFFER, "null");
        FAILS(call(data, INT64_C(1) << 40, gaps, 0, 0, QUEUE, &request), MPI_ERR_COUNT,
              "more than");
        FAILS(call(data, 1, MPI_BYTE, 0, 0, MPIX_GPU_QUEUE_NULL, &request), MPI_ERR_COMM, "NULL");
        FAILS(call(data, 1, MPI_BYTE, 0, 0, (MPIX_GpuQueue)data, &request), MPI_ERR_COMM, "handle");
        if (on_gpu())
            FAILS(call(data, 64 * MIB, MPI_BYTE, 0, 0, QUEUE, &request), MPI_ERR_BUFFER, "ends");
        if (i < 4) {
            FAILS(call(data, 1, MPI_BYTE, MPI_ANY_SOURCE, 0, QUEUE, &request), MPI_ERR_RANK, NULL);
            FAILS(call(data, 1, MPI_BYTE, 0, MPI_ANY_TAG, QUEUE, &request), MPI_ERR_TAG, NULL);
        }
        assert_null(request);
    }
    FAILS(MPIX_GpuIsend(data, 1, MPI_BYTE, next, 0, QUEUE, NULL), MPI_ERR_ARG, "request");
    MPI_Type_free(&gaps);
    expect_a_clean_queue();
}

TEST(a_bad_start_starts_nothing)
{
    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 8, 0);
    MPIX_GpuRequest unmatched, direct, freed, stale, foreign;
    MPIX_GpuQueue other;
    OK(MPIX_GpuQueue_create(MPI_COMM_SELF, kind, stream->stream, MPI_INFO_NULL, &other));
    OK(MPIX_GpuSend_init(NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, other, &foreign));
    OK(MPIX_GpuSend_init(NULL, 0, MPI_BYTE, next, 6, QUEUE, &unmatched));
    OK(MPIX_GpuIsend(NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, QUEUE, &direct));
    OK(MPIX_GpuSend_init(NULL, 0, MPI_BYTE, next, 0, QUEUE, &freed));
    stale = freed;
    OK(MPIX_GpuRequest_free(&freed));
    const struct {
        MPIX_GpuRequest request;
        const char *words;
    } bad[] = {{unmatched, "tag 6 is not matched"},
               {direct, "not a persistent"},
               {stale, "freed"},
               {foreign, "another queue"},
               {link.requests[1], "twice"},
               {(MPIX_GpuRequest)QUEUE, "handle"}};
    for (int i = 0; i < COUNT_OF(bad); i++) {
        MPIX_GpuRequest both[] = {link.requests[1], bad[i].request};
        FAILS(MPIX_GpuStartall(2, both), MPI_ERR_REQUEST, bad[i].words);
        FAILS(MPIX_GpuExchange(2, both, MPI_STATUSES_IGNORE), MPI_ERR_REQUEST, bad[i].words);
    }
    ring_fill(&link, 1);
    OK(MPIX_GpuStartall(2, link.requests));
    FAILS(MPIX_GpuStart(&link.requests[1]), MPI_ERR_REQUEST, "still active");
    OK(MPIX_GpuWaitall(2, link.requests, MPI_STATUSES_IGNORE));
    ring_check(&link, 1);
    OK(MPIX_GpuQueue_free(&other));
}

TEST(other_bad_arguments_are_refused)
{
    MPIX_GpuRequest none = MPIX_GPU_REQUEST_NULL;
    MPIX_GpuQueue no_queue = MPIX_GPU_QUEUE_NULL;
    MPI_Info info;
    int flag;
    void *memory;
    FAILS(MPIX_GpuStartall(-1, &none), MPI_ERR_COUNT, "-1");
    FAILS(MPIX_GpuMatchall(1, NULL), MPI_ERR_ARG, "requests");
    FAILS(MPIX_GpuWait(NULL, MPI_STATUS_IGNORE), MPI_ERR_ARG, "null");
    FAILS(MPIX_GpuRequest_free(&none), MPI_ERR_REQUEST, "NULL");
    FAILS(MPIX_GpuRequest_free(NULL), MPI_ERR_ARG, "null");
    FAILS(MPIX_GpuIs_matched(none, &flag), MPI_ERR_REQUEST, "NULL");
    FAILS(MPIX_GpuQueue_free(&no_queue), MPI_ERR_COMM, "NULL");
    FAILS(MPIX_GpuQueue_free(NULL), MPI_ERR_ARG, "null");
    FAILS(MPIX_GpuQueue_wait(no_queue), MPI_ERR_COMM, "MPIX_GpuQueue_wait");
    FAILS(MPIX_GpuQueue_test(QUEUE, NULL), MPI_ERR_ARG, "flag");
    FAILS(MPIX_GpuQueue_call(QUEUE, NULL, NULL), MPI_ERR_ARG, "fn");
    FAILS(MPIX_GpuQueue_connect(QUEUE, 1, &size), MPI_ERR_RANK, "peer");
    FAILS(MPIX_GpuQueue_get_info(QUEUE, size, &info), MPI_ERR_RANK, "peer");
    FAILS(MPIX_GpuAlloc_mem(-1, QUEUE, &memory), MPI_ERR_SIZE, "-1");
    FAILS(MPIX_GpuAlloc_mem((MPI_Aint)1 << 60, QUEUE, &memory), MPI_ERR_NO_MEM, NULL);
    FAILS(MPIX_GpuFree_mem(&flag, QUEUE), MPI_ERR_BASE, "MPIX_GpuAlloc_mem");
    expect_a_clean_queue();
}

TEST(creation_fails_on_every_rank_if_it_fails_on_one)
{
    MPIX_GpuQueue queue = MPIX_GPU_QUEUE_NULL;
    MPI_Comm world = MPI_COMM_WORLD;
    const int descriptors = count_descriptors();
    FAILS(MPIX_GpuQueue_create(MPI_COMM_NULL, kind, NULL, MPI_INFO_NULL, &queue), MPI_ERR_COMM,
          "NULL");
    FAILS(MPIX_GpuQueue_create(world, rank == 1 ? 17 : kind, stream->stream, MPI_INFO_NULL, &queue),
          MPI_ERR_ARG, "kind is 17");
    FAILS(MPIX_GpuQueue_create(world, MPIX_GPU_STREAM_HOST, &queue, MPI_INFO_NULL, &queue),
          MPI_ERR_ARG, "must be NULL");
    FAILS(MPIX_GpuQueue_create(world, kind, stream->stream, MPI_INFO_NULL, rank ? &queue : NULL),
          MPI_ERR_ARG, "queue is null");
    if (harness_best_kind() != MPIX_GPU_STREAM_HIP)
        FAILS(MPIX_GpuQueue_create(world, MPIX_GPU_STREAM_HIP, NULL, MPI_INFO_NULL, &queue),
              MPI_ERR_UNSUPPORTED_OPERATION, "HIP");
    if (harness_best_kind() != MPIX_GPU_STREAM_CUDA)
        FAILS(MPIX_GpuQueue_create(world, MPIX_GPU_STREAM_CUDA, NULL, MPI_INFO_NULL, &queue),
              MPI_ERR_UNSUPPORTED_OPERATION, "CUDA");
    assert_null(queue);
    assert_true(harness_best_kind() != kind || count_descriptors() == descriptors);
}

static void expect_refusal_of(const char *name, const char *value, int error)
{
    MPIX_GpuQueue queue;
    const char *before = getenv(name);
    if (rank == 1)
        setenv(name, value, 1);
    FAILS(MPIX_GpuQueue_create(MPI_COMM_WORLD, kind, stream->stream, MPI_INFO_NULL, &queue), error,
          name);
    if (before)
        setenv(name, before, 1);
    else
        unsetenv(name);
}

TEST(a_bad_setting_is_named)
{
    static const struct {
        const char *name, *value;
        int error;
    } bad[] = {{"MPIX_GPU_TRANSPORT", "tcp", MPI_ERR_ARG},
               {"MPIX_GPU_LOG", "loud", MPI_ERR_ARG},
               {"MPIX_GPU_STALL", "-1", MPI_ERR_ARG}};
    MPIX_GpuQueue queue;
    for (int i = 0; i < COUNT_OF(bad); i++)
        expect_refusal_of(bad[i].name, bad[i].value, bad[i].error);
    /* The ranks differ. */
    expect_refusal_of("MPIX_GPU_TRANSPORT", getenv("MPIX_GPU_TRANSPORT") ? "auto" : "dwq",
                      MPI_ERR_ARG);
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "max_peers", "many");
    FAILS(MPIX_GpuQueue_create(MPI_COMM_WORLD, kind, stream->stream, info, &queue),
          MPI_ERR_INFO_VALUE, "max_peers is \"many\"");
    MPI_Info_free(&info);
}

static int handled;

static void record_error(MPI_Comm *comm, int *error,
                         ...) /* NOLINT(readability-non-const-parameter) */
{
    (void)comm;
    handled = *error;
}

TEST(errors_go_to_the_handler_that_the_communicator_had)
{
    MPI_Comm comm;
    MPI_Errhandler handler;
    MPIX_GpuQueue queue;
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    MPI_Comm_create_errhandler(record_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    OK(MPIX_GpuQueue_create(comm, kind, stream->stream, MPI_INFO_NULL, &queue));
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_ARE_FATAL);
    FAILS(MPIX_GpuSend(NULL, 0, MPI_BYTE, 1, 0, queue), MPI_ERR_RANK, "MPIX_GpuSend: ");
    assert_int_equal(handled, MPI_ERR_RANK);
    OK(MPIX_GpuQueue_free(&queue));
    MPI_Comm_free(&comm);
}

TEST(requests_past_the_limit_are_refused)
{
    enum { LIMIT = 16384 };
    MPIX_GpuRequest *requests = calloc(LIMIT + 1, sizeof(MPIX_GpuRequest));
    for (int i = 0; rank == 0 && i < LIMIT; i += 2) {
        OK(MPIX_GpuIrecv(NULL, 0, MPI_BYTE, 0, i, QUEUE, &requests[i]));
        OK(MPIX_GpuIsend(NULL, 0, MPI_BYTE, 0, i, QUEUE, &requests[i + 1]));
    }
    if (rank == 0)
        FAILS(MPIX_GpuIsend(NULL, 0, MPI_BYTE, next, 0, QUEUE, &requests[LIMIT]), MPI_ERR_NO_MEM,
              "16384");
    OK(MPIX_GpuWaitall(LIMIT + 1, requests, MPI_STATUSES_IGNORE));
    OK(MPIX_GpuQueue_wait(QUEUE));
    barrier();
    free(requests);
    expect_a_clean_queue();
}

GROUP(errors, CASE(a_bad_message_is_refused_by_every_call), CASE(a_bad_start_starts_nothing),
      CASE(other_bad_arguments_are_refused), CASE(creation_fails_on_every_rank_if_it_fails_on_one),
      CASE(a_bad_setting_is_named), CASE(errors_go_to_the_handler_that_the_communicator_had),
      CASE(requests_past_the_limit_are_refused));
