/* MPI's own point-to-point calls and MPI_Pack on device memory, in the patched MPICH. */
#include <string.h>

#include "device-memory.h"
#include "types.h"

#define WORLD MPI_COMM_WORLD

enum { MOST_BYTES = 1 << 20, TAG = 5 };

/* Half are contiguous. No type overlaps itself. */
static typed random_data(trial *self)
{
    const size_t skew = draw(&self->seed, 2) * draw(&self->seed, 16);
    for (const bool is_plain = draw(&self->seed, 2);;) {
        MPI_Datatype type;
        int bytes;
        if (is_plain)
            MPI_Type_dup(skew ? MPI_CHAR : MPI_DOUBLE, &type);
        else
            type = random_type(&self->seed);
        MPI_Type_size(type, &bytes);
        const typed one = typed_of(type, 1, skew);
        const typed data = typed_of(
            type,
            trial_size(self, is_plain ? MOST_BYTES / bytes : 8 * MOST_BYTES / (int)one.room + 1),
            skew);
        if (data.room <= (size_t)16 * MOST_BYTES && !typed_overlaps(&data))
            return data;
        MPI_Type_free(&type);
    }
}

static void note_status(trial *self, const MPI_Status *status)
{
    MPI_Count bytes;
    MPI_Get_elements_x(status, MPI_BYTE, &bytes);
    trial_note(self, bytes);
    trial_note(self, status->MPI_SOURCE);
    trial_note(self, status->MPI_TAG);
}

typedef struct message {
    typed data;
    char *out, *in;
    int to, from;
} message;

static message random_message(trial *self)
{
    const typed data = random_data(self);
    char *out = trial_buffer(self, data.room) + data.base;
    const bool to_self = !draw(&self->seed, 8);
    return (message){data, out, trial_buffer(self, data.room) + data.base, to_self ? rank : next,
                     to_self ? rank : previous};
}

#define OUT(m) (m).out, (m).data.count, (m).data.type, (m).to, TAG
#define IN(m) (m).in, (m).data.count, (m).data.type, (m).from, TAG

static void send_in_mode(trial *self, int variant)
{
    static __typeof__(MPI_Send) *const blocking[] = {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    static __typeof__(MPI_Isend) *const with_request[] = {
        MPI_Isend,     MPI_Issend,     MPI_Ibsend,     MPI_Irsend,
        MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init, MPI_Rsend_init};
    message m = random_message(self);
    int room = 3 * ((int)m.data.bytes + MPI_BSEND_OVERHEAD);
    char *attached = host_memory((size_t)room);
    MPI_Request receive, send = MPI_REQUEST_NULL;
    MPI_Status status;
    OK(MPI_Buffer_attach(attached, room));
    OK(MPI_Recv_init(IN(m), WORLD, &receive));
    if (variant >= 8)
        OK(with_request[variant - 4](OUT(m), WORLD, &send));
    /* A buffer is lent from its second use on. */
    for (int use = 0; use < 3; use++) {
        OK(MPI_Start(&receive));
        barrier();
        OK(variant < 4   ? blocking[variant](OUT(m), WORLD)
           : variant < 8 ? with_request[variant - 4](OUT(m), WORLD, &send)
                         : MPI_Start(&send));
        harness_await(&receive, &status);
        harness_await(&send, MPI_STATUS_IGNORE);
        note_status(self, &status);
    }
    OK(MPI_Buffer_detach((void *)&attached, &room));
    OK(MPI_Request_free(&receive));
    if (variant >= 8)
        OK(MPI_Request_free(&send));
    free(attached);
    MPI_Type_free(&m.data.type);
}

TEST(every_send_mode_gives_what_host_memory_does)
{
    compare_with_host(send_in_mode, 12);
}

/* The message is unexpected, and may be received as packed bytes. */
static void receive_in_way(trial *self, int variant)
{
    message m = random_message(self);
    MPI_Request send, receive;
    MPI_Message matched;
    MPI_Status status;
    OK(MPI_Isend(OUT(m), WORLD, &send));
    if (variant < 4)
        OK(MPI_Probe(m.from, TAG, WORLD, &status));
    else
        OK(MPI_Mprobe(MPI_ANY_SOURCE, TAG, WORLD, &matched, &status));
    note_status(self, &status);
    if (variant == 0)
        OK(MPI_Recv(IN(m), WORLD, &status));
    if (variant == 1)
        OK(MPI_Recv(m.in, m.data.count, m.data.type, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status));
    if (variant == 2)
        OK(MPI_Recv(trial_buffer(self, m.data.bytes + 9) + 1, (int)m.data.bytes + 8, MPI_PACKED,
                    m.from, TAG, WORLD, &status));
    if (variant == 3)
        OK(MPI_Irecv(IN(m), WORLD, &receive));
    if (variant == 4)
        OK(MPI_Mrecv(m.in, m.data.count, m.data.type, &matched, &status));
    if (variant == 5)
        OK(MPI_Imrecv(m.in, m.data.count, m.data.type, &matched, &receive));
    if (variant == 3 || variant == 5)
        harness_await(&receive, &status);
    note_status(self, &status);
    harness_await(&send, MPI_STATUS_IGNORE);
    barrier();
    MPI_Type_free(&m.data.type);
}

TEST(probes_and_receives_give_what_host_memory_does)
{
    compare_with_host(receive_in_way, 6);
}

static void send_from_bottom(const message *m)
{
    MPI_Datatype absolute[2];
    MPI_Aint addresses[2];
    MPI_Get_address(m->out, &addresses[0]);
    MPI_Get_address(m->in, &addresses[1]);
    for (int i = 0; i < 2; i++) {
        MPI_Type_create_hindexed(1, &m->data.count, &addresses[i], m->data.type, &absolute[i]);
        MPI_Type_commit(&absolute[i]);
    }
    OK(MPI_Sendrecv(MPI_BOTTOM, 1, absolute[0], m->to, TAG, MPI_BOTTOM, 1, absolute[1], m->from,
                    TAG, WORLD, MPI_STATUS_IGNORE));
    MPI_Type_free(&absolute[0]);
    MPI_Type_free(&absolute[1]);
}

static void exchange_in_way(trial *self, int variant)
{
    message m = random_message(self);
    MPI_Request request = MPI_REQUEST_NULL;
    if (variant == 0)
        OK(MPI_Sendrecv(OUT(m), IN(m), WORLD, MPI_STATUS_IGNORE));
    if (variant == 1)
        OK(MPI_Sendrecv_replace(OUT(m), m.from, TAG, WORLD, MPI_STATUS_IGNORE));
    if (variant == 2)
        OK(MPI_Sendrecv(m.out, m.data.count, m.data.type, 0, TAG, m.in, m.data.count, m.data.type,
                        0, TAG, MPI_COMM_SELF, MPI_STATUS_IGNORE));
    if (variant == 3)
        send_from_bottom(&m);
    /* MPICH's MPI_Isendrecv_replace sends wrong bytes for a type with gaps, on any memory. */
    if ((variant == 4 && !MPICH_KEEPS_TYPES) || variant == 5) {
        MPI_Type_free(&m.data.type);
        m = (message){{.type = MPI_BYTE, .count = (int)m.data.bytes},
                      m.out - m.data.base,
                      m.in - m.data.base,
                      m.to,
                      m.from};
    }
    if (variant == 4)
        OK(MPI_Isendrecv(OUT(m), IN(m), WORLD, &request));
    if (variant == 5)
        OK(MPI_Isendrecv_replace(OUT(m), m.from, TAG, WORLD, &request));
    if (variant == 6)
        OK(MPI_Sendrecv_c(OUT(m), IN(m), WORLD, MPI_STATUS_IGNORE));
    harness_await(&request, MPI_STATUS_IGNORE);
    if (m.data.type != MPI_BYTE)
        MPI_Type_free(&m.data.type);
}

TEST(exchanges_give_what_host_memory_does)
{
    compare_with_host(exchange_in_way, 7);
}

static MPI_Datatype join_buffers(trial *self, const int counts[2], MPI_Datatype second)
{
    MPI_Aint addresses[2];
    MPI_Datatype joined;
    for (int i = 0; i < 2; i++)
        MPI_Get_address(trial_buffer(self, (size_t)counts[i] * 2 * sizeof(int)), &addresses[i]);
    MPI_Type_create_struct(2, counts, addresses, (MPI_Datatype[]){MPI_INT, second}, &joined);
    MPI_Type_commit(&joined);
    return joined;
}

static void send_joined(trial *self, int variant)
{
    int counts[2] = {trial_size(self, 1 << 16)};
    counts[1] = trial_size(self, 1 << 16);
    MPI_Datatype every_other;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &every_other);
    MPI_Datatype out = join_buffers(self, counts, variant & 1 ? every_other : MPI_INT);
    MPI_Datatype in = join_buffers(self, counts, variant & 2 ? every_other : MPI_INT);
    OK(MPI_Sendrecv(MPI_BOTTOM, 1, out, next, TAG, MPI_BOTTOM, 1, in, previous, TAG, WORLD,
                    MPI_STATUS_IGNORE));
    MPI_Type_free(&every_other);
    MPI_Type_free(&out);
    MPI_Type_free(&in);
}

TEST(a_datatype_may_join_two_kinds_of_memory)
{
    compare_with_host(send_joined, 16);
}

static void send_in_partitions(trial *self, int variant)
{
    const int partitions = 2 + variant, count = trial_size(self, MOST_BYTES / 16);
    const size_t bytes = (size_t)partitions * (size_t)count * sizeof(int);
    char *out = trial_buffer(self, bytes), *in = trial_buffer(self, bytes);
    MPI_Request requests[2];
    OK(MPI_Precv_init(in, partitions, count, MPI_INT, previous, TAG, WORLD, MPI_INFO_NULL,
                      &requests[0]));
    OK(MPI_Psend_init(out, partitions, count, MPI_INT, next, TAG, WORLD, MPI_INFO_NULL,
                      &requests[1]));
    OK(MPI_Startall(2, requests));
    OK(MPI_Pready_range(0, partitions - 1, requests[1]));
    for (int i = 0; i < 2; i++) {
        harness_await(&requests[i], MPI_STATUS_IGNORE);
        OK(MPI_Request_free(&requests[i]));
    }
}

TEST(partitioned_messages_give_what_host_memory_does)
{
    compare_with_host(send_in_partitions, 3);
}

static void pack_and_unpack(trial *self, int variant)
{
    message m = random_message(self);
    const int start = (int)draw(&self->seed, 9), room = start + (int)m.data.bytes;
    char *packed = trial_buffer(self, (size_t)room);
    int positions[2] = {start, start};
    MPI_Aint places[2] = {start, start};
    if (variant) {
        OK(MPI_Pack(m.out, m.data.count, m.data.type, packed, room, &positions[0], WORLD));
        OK(MPI_Unpack(packed, room, &positions[1], m.in, m.data.count, m.data.type, WORLD));
    } else {
        const int count = trial_size(self, (int)(m.data.bytes / sizeof(short)) + 1) - 1;
        OK(MPI_Pack_external("external32", m.out - m.data.base, count, MPI_SHORT, packed, room,
                             &places[0]));
        OK(MPI_Unpack_external("external32", packed, room, &places[1], m.in - m.data.base, count,
                               MPI_SHORT));
    }
    trial_note(self, positions[0] + places[0]);
    trial_note(self, positions[1] + places[1]);
    MPI_Type_free(&m.data.type);
}

TEST(packing_gives_what_host_memory_does)
{
    compare_with_host(pack_and_unpack, 8);
}

/* It is larger than a part of the staging buffer. */
static void send_in_parts(trial *self, int variant)
{
    enum { DOUBLES = 17 << 17 };
    MPI_Datatype every_other;
    MPI_Type_create_resized(MPI_DOUBLE, 0, 2 * sizeof(double), &every_other);
    MPI_Type_commit(&every_other);
    char *out = trial_buffer(self, (size_t)DOUBLES * 16),
         *in = trial_buffer(self, (size_t)DOUBLES * 16);
    OK(MPI_Sendrecv(out, DOUBLES, variant ? MPI_DOUBLE : every_other, next, TAG, in, DOUBLES,
                    variant ? every_other : MPI_DOUBLE, previous, TAG, WORLD, MPI_STATUS_IGNORE));
    MPI_Type_free(&every_other);
}

TEST(a_message_in_several_parts_arrives_whole)
{
    compare_with_host(send_in_parts, 2);
}

static int class_of(int code)
{
    int error_class;
    MPI_Error_class(code, &error_class);
    return error_class;
}

static void expect_ints(const char *buffer, int count, int value)
{
    int *seen = host_memory((size_t)count * sizeof *seen);
    device_copy(seen, buffer, (size_t)count * sizeof *seen);
    for (int i = 0; i < count; i++)
        assert_int_equal(seen[i], value);
    free(seen);
}

static char *ints_of(int count, int value)
{
    int *values = host_memory((size_t)count * sizeof *values);
    char *made = device_alloc(HARNESS_NATIVE, (size_t)count * sizeof *values);
    for (int i = 0; i < count; i++)
        values[i] = value;
    device_copy(made, values, (size_t)count * sizeof *values);
    free(values);
    return made;
}

/* Over tcp a truncation ends the connection, on any memory. */
TEST(a_truncated_or_cancelled_receive_writes_nothing_beyond_its_buffer)
{
    NEED(!getenv("MPIR_CVAR_NOLOCAL"));
    for (int turn = 0; turn < 6; turn++) {
        const int count = 16 << 7 * (turn / 2);
        const enum harness_memory source = turn % 2 ? HARNESS_PAGEABLE : HARNESS_NATIVE;
        char *out = device_alloc(source, (size_t)count * sizeof(int)), *in = ints_of(count, -1);
        MPI_Request request;
        MPI_Status status;
        int cancelled;
        OK(MPI_Irecv(in, count, MPI_INT, previous, TAG + 1, WORLD, &request));
        OK(MPI_Cancel(&request));
        harness_await(&request, &status);
        MPI_Test_cancelled(&status, &cancelled);
        assert_true(cancelled);
        expect_ints(in, count, -1);

        OK(MPI_Isend(out, count, MPI_INT, next, TAG, WORLD, &request));
        assert_int_equal(class_of(MPI_Recv(in, count / 2, MPI_INT, previous, TAG, WORLD, &status)),
                         MPI_ERR_TRUNCATE);
        harness_await(&request, MPI_STATUS_IGNORE);
        expect_ints(in + (size_t)count / 2 * sizeof(int), count / 2, -1);
        device_free(source, out);
        device_free(HARNESS_NATIVE, in);
    }
}

TEST(only_what_a_message_touches_must_lie_in_the_allocation)
{
    enum { COUNT = 1 << 19 };
    char *out = ints_of(COUNT, rank), *in = ints_of(COUNT, -1), text[MPI_MAX_ERROR_STRING];
    int length;
    const int code = MPI_Send(out, 64 * COUNT, MPI_INT, next, TAG, WORLD);
    assert_int_equal(class_of(code), MPI_ERR_BUFFER);
    MPI_Error_string(code, text, &length);
    assert_non_null(strstr(text, "its allocation ends"));
    OK(MPI_Send(out, 64 * COUNT, MPI_INT, MPI_PROC_NULL, TAG, WORLD));
    OK(MPI_Sendrecv(out, 8, MPI_INT, next, TAG, in, 2 * COUNT, MPI_INT, previous, TAG, WORLD,
                    MPI_STATUS_IGNORE));
    expect_ints(in, 8, previous);
    device_free(HARNESS_NATIVE, out);
    device_free(HARNESS_NATIVE, in);
}

/* The type's description is too long for one of MPICH's headers. */
TEST(a_message_from_the_host_fills_an_irregular_type)
{
    enum { COUNT = 20000 };
    int *places = host_memory(COUNT * sizeof(int)), *seen = host_memory(3 * sizeof(int) * COUNT);
    char *in = ints_of(3 * COUNT, -1);
    MPI_Datatype type;
    for (int i = 0; i < COUNT; i++)
        places[i] = 3 * i + i * i % 7 % 2;
    MPI_Type_create_indexed_block(COUNT, 1, places, MPI_INT, &type);
    MPI_Type_commit(&type);
    OK(MPI_Sendrecv(places, COUNT, MPI_INT, next, TAG, in, 1, type, previous, TAG, WORLD,
                    MPI_STATUS_IGNORE));
    device_copy(seen, in, 3 * sizeof(int) * COUNT);
    for (int i = 0; i < 3 * COUNT; i++)
        assert_int_equal(seen[i], places[i / 3] == i ? i : -1);
    MPI_Type_free(&type);
    device_free(HARNESS_NATIVE, in);
    free(places);
    free(seen);
}

/* One kernel may do all of these copies, and must not keep what it has read. */
TEST(a_burst_of_small_copies_reads_the_newest_values)
{
    enum { COUNT = 8 };
    char *strided = ints_of(2 * COUNT, -1);
    MPI_Datatype type;
    MPI_Type_vector(COUNT, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    for (int turn = 0; turn < 300; turn++) {
        int values[2 * COUNT], packed[COUNT];
        for (int i = 0; i < 2 * COUNT; i++)
            values[i] = turn + i;
        device_copy(strided, values, sizeof values);
        for (int repeat = 0; repeat < 3; repeat++) {
            int position = 0;
            OK(MPI_Pack(strided, 1, type, packed, sizeof packed, &position, WORLD));
            for (int i = 0; i < COUNT; i++)
                assert_int_equal(packed[i], turn + 2 * i);
        }
    }
    MPI_Type_free(&type);
    device_free(HARNESS_NATIVE, strided);
}

/* There are more of them than a rank lends at once. */
TEST(a_new_allocation_is_never_served_from_a_freed_one)
{
    enum { COUNT = 1 << 15 };
    char *in = ints_of(COUNT, -1);
    for (int turn = 0; turn < 70; turn++) {
        char *out = ints_of(COUNT, turn);
        for (int use = 0; use < 2; use++) {
            MPI_Request requests[2];
            OK(MPI_Irecv(in, COUNT, MPI_INT, previous, TAG, WORLD, &requests[0]));
            OK(MPI_Isend(out, COUNT, MPI_INT, next, TAG, WORLD, &requests[1]));
            harness_await(&requests[0], MPI_STATUS_IGNORE);
            harness_await(&requests[1], MPI_STATUS_IGNORE);
            expect_ints(in, COUNT, turn);
        }
        device_free(HARNESS_NATIVE, out);
    }
    device_free(HARNESS_NATIVE, in);
}

/* Each stream waits for a message that its peer enqueues only after the plain calls. */
TEST(plain_calls_end_behind_a_pending_receive_of_a_queue)
{
    enum { COUNT = 1 << 18 };
    char *out = ints_of(2 * COUNT, 1), *in = ints_of(2 * COUNT, -1), *sum = ints_of(COUNT, -1),
         *late = buffer(16);
    MPI_Datatype strided;
    MPI_Type_vector(COUNT, 1, 2, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    OK(MPIX_GpuQueue_connect(QUEUE, 0, NULL));
    if (rank % 2)
        OK(MPIX_GpuRecv(late, 8, MPI_BYTE, rank - 1, TAG, QUEUE, MPI_STATUS_IGNORE));
    for (int count = 4; count <= COUNT; count *= 16)
        for (int use = 0; use < 3; use++) {
            OK(MPI_Sendrecv(out, count, MPI_INT, next, TAG, in, count, MPI_INT, previous, TAG,
                            WORLD, MPI_STATUS_IGNORE));
            OK(MPI_Allreduce(in, sum, count, MPI_INT, MPI_SUM, WORLD));
        }
    OK(MPI_Sendrecv(out, 1, strided, next, TAG, in, COUNT, MPI_INT, previous, TAG, WORLD,
                    MPI_STATUS_IGNORE));
    if (rank % 2 == 0 && rank + 1 < size)
        OK(MPIX_GpuSend(late, 8, MPI_BYTE, rank + 1, TAG, QUEUE));
    OK(MPIX_GpuQueue_wait(QUEUE));
    expect_ints(sum, COUNT, size);
    MPI_Type_free(&strided);
    device_free(HARNESS_NATIVE, out);
    device_free(HARNESS_NATIVE, in);
    device_free(HARNESS_NATIVE, sum);
}

GROUP(plain_messages, CASE(plain_calls_end_behind_a_pending_receive_of_a_queue),
      CASE(every_send_mode_gives_what_host_memory_does),
      CASE(probes_and_receives_give_what_host_memory_does),
      CASE(exchanges_give_what_host_memory_does), CASE(a_datatype_may_join_two_kinds_of_memory),
      CASE(partitioned_messages_give_what_host_memory_does),
      CASE(packing_gives_what_host_memory_does), CASE(a_message_in_several_parts_arrives_whole),
      CASE(a_truncated_or_cancelled_receive_writes_nothing_beyond_its_buffer),
      CASE(only_what_a_message_touches_must_lie_in_the_allocation),
      CASE(a_message_from_the_host_fills_an_irregular_type),
      CASE(a_burst_of_small_copies_reads_the_newest_values),
      CASE(a_new_allocation_is_never_served_from_a_freed_one));
