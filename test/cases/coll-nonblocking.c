/* What only nonblocking and persistent collectives do: they stay active beside other work, and
 * kernels start them. The other groups compare their results. */
#include "collective-buffers.h"
#include "harness/user-kernel.h"
#include "stop.h"

static MPIX_GpuRequest init_sum(const sums *vector)
{
    MPIX_GpuRequest request;
    OK(MPIX_GpuAllreduce_init(vector->in, vector->out, (MPI_Count)vector->count, MPI_INT, MPI_SUM,
                              QUEUE, MPI_INFO_NULL, &request));
    return request;
}

static MPIX_GpuRequest start_sum(const sums *vector, bool persistent)
{
    MPIX_GpuRequest request = persistent ? init_sum(vector) : MPIX_GPU_REQUEST_NULL;
    OK(persistent ? MPIX_GpuStart(&request)
                  : MPIX_GpuIallreduce(vector->in, vector->out, (MPI_Count)vector->count, MPI_INT,
                                       MPI_SUM, QUEUE, &request));
    return request;
}

/* Rank 1 starts only after a message that rank 0 sends after its own start. */
TEST(a_start_waits_for_no_other_rank)
{
    NEED(size > 1);
    for (int i = 0; i < 2 * COUNT_OF(sum_counts); i++) {
        const sums vector = sums_create(sum_counts[i / 2]);
        MPIX_GpuRequest request = i % 2 ? init_sum(&vector) : MPIX_GPU_REQUEST_NULL;
        if (rank == 1) {
            OK(MPIX_GpuRecv(NULL, 0, MPI_BYTE, 0, 0, QUEUE, MPI_STATUS_IGNORE));
            OK(MPIX_GpuQueue_wait(QUEUE));
        }
        if (request)
            OK(MPIX_GpuStart(&request));
        else
            request = start_sum(&vector, false);
        if (rank == 0)
            OK(MPIX_GpuSend(NULL, 0, MPI_BYTE, 1, 0, QUEUE));
        OK(MPIX_GpuWait(&request, MPI_STATUS_IGNORE));
        expect_sums(&vector);
    }
}

/* The other ranks wait only after rank 0 has its result. */
TEST(a_wait_completes_once_all_have_started)
{
    for (int i = 0; i < 2 * COUNT_OF(sum_counts); i++) {
        const sums vector = sums_create(sum_counts[i / 2]);
        MPIX_GpuRequest request = start_sum(&vector, i % 2);
        if (rank != 0)
            barrier();
        OK(MPIX_GpuWait(&request, MPI_STATUS_IGNORE));
        expect_sums(&vector);
        if (rank == 0)
            barrier();
    }
}

TEST(active_collectives_and_messages_are_waited_for_in_any_order)
{
    enum { SUMS = 6, ALL = SUMS + 2 };
    uint64_t own_seed = setting("TEST_SEED", 1) + (uint64_t)rank;
    const ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 100 * KIB, 0);
    const sums between = sums_create(100);
    MPIX_GpuRequest requests[ALL] = {link.requests[0], link.requests[1]};
    sums vectors[SUMS];
    ring_fill(&link, 0);
    OK(MPIX_GpuStartall(2, requests));
    for (int i = 0; i < SUMS; i++) {
        vectors[i] = sums_create(sum_counts[i / 2]);
        requests[2 + i] = start_sum(&vectors[i], i % 2);
    }
    OK(sum_up(&between));
    for (int i = 0; i < ALL / 2; i++)
        OK(MPIX_GpuWait(&requests[draw(&own_seed, ALL)], MPI_STATUS_IGNORE));
    MPI_Status statuses[ALL];
    OK(MPIX_GpuWaitall(ALL, requests, statuses));
    ring_check(&link, 0);
    EXPECT_DATA();
    expect_sums(&between);
    for (int i = 0; i < SUMS; i++)
        expect_sums(&vectors[i]);
}

enum { REQUESTS = 2 + COUNT_OF(sum_counts) };

typedef struct iteration {
    sums vectors[COUNT_OF(sum_counts)];
    ring link;
    MPIX_GpuRequest requests[REQUESTS];
    int rounds;
} iteration;

static iteration iteration_create(int rounds)
{
    iteration self = {.link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 64, 0), .rounds = rounds};
    for (int i = 0; i < COUNT_OF(sum_counts); i++) {
        self.vectors[i] = sums_create(sum_counts[i]);
        self.requests[i] = init_sum(&self.vectors[i]);
    }
    for (int i = 0; i < 2; i++)
        self.requests[COUNT_OF(sum_counts) + i] = self.link.requests[i];
    return self;
}

/* Each round's input is the result of the round before. */
static void iterate(void *context)
{
    iteration *self = context;
    for (int round = 0; round < self->rounds; round++) {
        ring_fill(&self->link, round);
        OK(MPIX_GpuStartall(REQUESTS, self->requests));
        OK(MPIX_GpuWaitall(REQUESTS, self->requests, MPI_STATUSES_IGNORE));
        ring_check(&self->link, round);
        for (const sums *each = self->vectors; each < self->vectors + COUNT_OF(sum_counts); each++)
            harness_copy(stream, each->in, each->out, each->count * sizeof(int));
    }
}

static void expect_repeated_sums(const sums *vector, int rounds)
{
    unsigned wanted = (unsigned)(size * (size + 1) / 2);
    while (--rounds)
        wanted *= (unsigned)size;
    expect_all(vector, (int)wanted);
}

static void expect_iterations(const iteration *self, int rounds)
{
    EXPECT_DATA();
    for (int i = 0; i < COUNT_OF(sum_counts); i++)
        expect_repeated_sums(&self->vectors[i], rounds);
}

TEST(each_start_reads_what_the_stream_wrote_before_it)
{
    iteration work = iteration_create(3);
    iterate(&work);
    expect_iterations(&work, 3);
    if (!on_gpu())
        return;
    harness_capture(stream);
    iterate(&work);
    void *graph = harness_capture_end(stream);
    harness_replay(stream, graph);
    expect_iterations(&work, 6);
    harness_graph_free(stream, graph);
}

TEST(a_start_follows_the_stream_that_the_queue_has_left)
{
    NEED_GPU();
    harness other;
    OK(harness_open(&other, kind, MPI_COMM_SELF, MPI_INFO_NULL));
    const sums vector = sums_create(100);
    MPIX_GpuRequest request = start_sum(&vector, false);
    OK(MPIX_GpuWait(&request, MPI_STATUS_IGNORE));
    harness_delay(stream, 20000);
    OK(sum_up(&vector));
    OK(MPIX_GpuQueue_set_stream(QUEUE, other.stream));
    OK(MPIX_GpuIallreduce(MPI_IN_PLACE, vector.out, 100, MPI_INT, MPI_SUM, QUEUE, &request));
    OK(MPIX_GpuQueue_set_stream(QUEUE, stream->stream));
    OK(MPIX_GpuWait(&request, MPI_STATUS_IGNORE));
    expect_repeated_sums(&vector, 2);
    harness_close(&other);
}

TEST(they_need_no_cpu)
{
    NEED_CPU_FREE();
    iteration work = iteration_create(3);
    iterate(&work);
    run_while_stopped(iterate, &work);
    expect_iterations(&work, 6);
}

TEST(the_queues_wait_completes_one_that_was_freed_while_active)
{
    for (int i = 0; i < 2 * COUNT_OF(sum_counts); i++) {
        const sums vector = sums_create(sum_counts[i / 2]);
        harness_delay(stream, rank == 0 ? 2000 : 0);
        MPIX_GpuRequest request = start_sum(&vector, i % 2);
        OK(MPIX_GpuRequest_free(&request));
        expect_sums(&vector);
    }
}

static void run_in_kernel(MPIX_GpuRequest request, enum user_scope scope, int rounds)
{
    user_kernel kernel = {.scope = scope,
                          .loop = rank % 2 ? LOOP_TEST : LOOP_WAIT,
                          .rounds = rounds,
                          .answer = (int *)buffer_of(HARNESS_PINNED, sizeof(int))};
    *kernel.answer = -1;
    OK(MPIX_GpuRequest_get_device(request, &kernel.receive));
    user_kernel_launch(stream, kernel);
    OK(MPIX_GpuQueue_wait(QUEUE));
    assert_int_equal(*kernel.answer, 0);
}

/* In the last round only some ranks use a kernel. */
static void sum_in_kernels(size_t count, enum user_scope scope)
{
    sums vector = sums_create(count);
    MPIX_GpuRequest request;
    vector.out = vector.in;
    OK(MPIX_GpuAllreduce_init(MPI_IN_PLACE, vector.out, (MPI_Count)count, MPI_UNSIGNED, MPI_SUM,
                              QUEUE, MPI_INFO_NULL, &request));
    run_in_kernel(request, scope, 4);
    if (rank % 2)
        run_in_kernel(request, scope, 1);
    else
        OK(MPIX_GpuExchange(1, &request, MPI_STATUSES_IGNORE));
    expect_repeated_sums(&vector, 5);
    OK(MPIX_GpuRequest_free(&request));
}

TEST(a_kernel_sums_by_thread_warp_and_block)
{
    static const size_t counts[] = {1, 2, 63, 8 * KIB / sizeof(int)};
    for (enum user_scope scope = 0; scope <= (on_gpu() ? SCOPE_BLOCK : SCOPE_THREAD); scope++)
        for (int i = 0; i < COUNT_OF(counts); i++)
            sum_in_kernels(counts[i], scope);
}

TEST(one_rank_sums_for_a_mix_of_host_and_gpu_queues)
{
    NEED(on_gpu() && size > 1);
    reopen_with_odd_ranks_on_hosts();
    sum_in_kernels(63, SCOPE_THREAD);
}

TEST(a_kernel_leaves_a_barrier_only_after_all_have_entered)
{
    MPIX_GpuRequest request;
    OK(MPIX_GpuBarrier_init(QUEUE, MPI_INFO_NULL, &request));
    barrier();
    const double began = MPI_Wtime();
    barrier();
    harness_delay(stream, rank == size - 1 ? 30000 : 0);
    run_in_kernel(request, SCOPE_THREAD, 1);
    assert_true(MPI_Wtime() - began > 0.025);
}

TEST(a_bad_argument_or_use_enqueues_nothing)
{
    const sums small = sums_create(1), large = sums_create(8 * KIB / sizeof(int) + 1);
    MPIX_GpuRequest request = init_sum(&large), other;
    MPIX_GpuDeviceRequest handle;
    if (rank == 0) {
        FAILS(MPIX_GpuIallreduce(small.in, small.out, -1, MPI_INT, MPI_SUM, QUEUE, &other),
              MPI_ERR_COUNT, "negative");
        FAILS(MPIX_GpuIbcast(small.in, 1, MPI_INT, size, QUEUE, &other), MPI_ERR_ROOT, NULL);
        FAILS(MPIX_GpuIbarrier(QUEUE, NULL), MPI_ERR_ARG, "null");
        FAILS(MPIX_GpuAllreduce_init(small.in, small.out, 1, MPI_FLOAT, MPI_BOR, QUEUE,
                                     MPI_INFO_NULL, &other),
              MPI_ERR_OP, "is not defined");
        FAILS(MPIX_GpuNeighbor_alltoall_init(NULL, 0, MPI_INT, NULL, 0, MPI_INT, QUEUE,
                                             MPI_INFO_NULL, &other),
              MPI_ERR_TOPOLOGY, "has no neighbours");
        FAILS(MPIX_GpuRequest_get_device(request, &handle), MPI_ERR_REQUEST, "8 KiB");
    }
    OK(MPIX_GpuMatchall(1, &request));
    OK(MPIX_GpuStart(&request));
    FAILS(MPIX_GpuStart(&request), MPI_ERR_REQUEST, "active");
    other = start_sum(&small, false);
    FAILS(MPIX_GpuStart(&other), MPI_ERR_REQUEST, NULL);
    OK(MPIX_GpuWaitall(2, (MPIX_GpuRequest[]){other, request}, MPI_STATUSES_IGNORE));
    expect_sums(&small);
    expect_sums(&large);
}

static MPI_Datatype reduced_type;

static void add_if_of_type(void *in, void *inout, int *count, MPI_Datatype *type)
{
    for (int i = 0; i < *count && *type == reduced_type; i++)
        ((int *)inout)[i] += ((int *)in)[i];
}

/* The other types give it a high handle, with which MPICH 4.0 packs it wrongly. */
TEST(a_user_defined_operation_gets_the_programs_datatype)
{
    enum { OTHERS = 1400 };
    MPI_Datatype others[OTHERS];
    for (int i = 0; i < OTHERS; i++)
        MPI_Type_contiguous(1, MPI_INT, &others[i]);
    MPI_Op op;
    MPI_Op_create(add_if_of_type, true, &op);
    for (int persistent = 0; persistent < 2; persistent++) {
        const sums vector = sums_create(3);
        MPIX_GpuRequest request;
        MPI_Type_contiguous(1, MPI_INT, &reduced_type);
        MPI_Type_commit(&reduced_type);
        MPI_Datatype type = reduced_type;
        OK(persistent ? MPIX_GpuAllreduce_init(vector.in, vector.out, 3, type, op, QUEUE,
                                               MPI_INFO_NULL, &request)
                      : MPIX_GpuIallreduce(vector.in, vector.out, 3, type, op, QUEUE, &request));
        MPI_Type_free(&type);
        OK(persistent ? MPIX_GpuExchange(1, &request, MPI_STATUSES_IGNORE)
                      : MPIX_GpuWait(&request, MPI_STATUS_IGNORE));
        expect_sums(&vector);
    }
    MPI_Op_free(&op);
    for (int i = 0; i < OTHERS; i++)
        MPI_Type_free(&others[i]);
}

/* Other MPIs give no sign that an operation has been freed. */
TEST(a_freed_operation_is_an_error_in_the_wait)
{
    NEED(sizeof(MPI_Op) > sizeof(MPI_Fint));
    const sums vector = sums_create(1);
    MPIX_GpuRequest request;
    MPI_Op op;
    MPI_Op_create(add_if_of_type, true, &op);
    OK(MPIX_GpuIallreduce(vector.in, vector.out, 1, MPI_INT, op, QUEUE, &request));
    barrier();
    if (rank == 0) {
        MPI_Op_free(&op);
        FAILS(MPIX_GpuWait(&request, MPI_STATUS_IGNORE), MPI_ERR_OP, "has been freed");
    }
    barrier();
    MPIX_GpuQueue_free(&QUEUE);
    if (rank != 0)
        MPI_Op_free(&op);
}

TEST(persistent_sums_with_different_operations_do_not_match)
{
    const MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX};
    const MPI_Datatype types[] = {MPI_INT, MPI_UNSIGNED, MPI_FLOAT};
    enum { WAYS = COUNT_OF(ops) * COUNT_OF(types) };
    NEED(size == 2);
    const sums vector = sums_create(1);
    MPIX_GpuRequest request;
    for (size_t first = 0; first < WAYS; first++)
        for (size_t second = first + 1; second < WAYS; second++) {
            const size_t own = rank ? second : first;
            FAILS(MPIX_GpuAllreduce_init(vector.in, vector.out, 1, types[own / COUNT_OF(ops)],
                                         ops[own % COUNT_OF(ops)], QUEUE, MPI_INFO_NULL, &request),
                  MPI_ERR_OP, "another operation or datatype");
        }
}

static void enter_barrier(void)
{
    MPIX_GpuRequest request;
    OK(MPIX_GpuIbarrier(QUEUE, &request));
    OK_UNLESS_FAILED(MPIX_GpuWait(&request, MPI_STATUS_IGNORE));
}

TEST(one_that_a_rank_never_starts_times_out)
{
    NEED(size > 1 && size < 5);
    reopen_with("timeout", "0.4");
    if (rank == 0) {
        enter_barrier();
        FAILS(MPIX_GpuQueue_wait(QUEUE), MPI_ERR_OTHER, "timeout");
    }
    barrier();
    MPIX_GpuQueue_free(&QUEUE);
}

TEST(an_abort_ends_one_that_is_waiting)
{
    NEED(size > 1);
    if (rank == 0) {
        enter_barrier();
        OK(MPIX_GpuQueue_abort(QUEUE, "enough"));
        FAILS(MPIX_GpuQueue_wait(QUEUE), MPI_ERR_OTHER, "enough");
    }
    barrier();
    MPIX_GpuQueue_free(&QUEUE);
}

GROUP(coll_nonblocking, CASE(a_start_waits_for_no_other_rank),
      CASE(a_wait_completes_once_all_have_started),
      CASE(active_collectives_and_messages_are_waited_for_in_any_order),
      CASE(each_start_reads_what_the_stream_wrote_before_it),
      CASE(a_start_follows_the_stream_that_the_queue_has_left), CASE(they_need_no_cpu),
      CASE(the_queues_wait_completes_one_that_was_freed_while_active),
      CASE(a_kernel_sums_by_thread_warp_and_block),
      CASE(one_rank_sums_for_a_mix_of_host_and_gpu_queues),
      CASE(a_kernel_leaves_a_barrier_only_after_all_have_entered),
      CASE(a_bad_argument_or_use_enqueues_nothing),
      CASE(a_user_defined_operation_gets_the_programs_datatype),
      CASE(a_freed_operation_is_an_error_in_the_wait),
      CASE(persistent_sums_with_different_operations_do_not_match),
      CASE(one_that_a_rank_never_starts_times_out), CASE(an_abort_ends_one_that_is_waiting));
