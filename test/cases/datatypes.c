/* Derived datatypes, against MPI_Pack and MPI_Unpack. */
#include <stdlib.h>
#include <string.h>

#include "harness/pattern.h"
#include "stop.h"
#include "types.h"

enum way { SENDRECV, POSTED, UNEXPECTED, EXCHANGE, START_AND_WAIT, WAYS };
enum { STALE = 99 };

/* A message to the next rank and one from the previous, each with a type of its own. */
typedef struct relay {
    typed sent, received;
    char *out, *in;
    enum harness_memory memory[2];
    MPIX_GpuRequest requests[2];
    MPI_Status statuses[2];
} relay;

static relay relay_create(typed sent, typed received, enum harness_memory out,
                          enum harness_memory in)
{
    return (relay){
        sent, received, alloc_memory(out, sent.room), alloc_memory(in, received.room), {out, in},
        {0},  {{0}}};
}

static void relay_fill(const relay *self, int round)
{
    harness_fill(stream, self->out, self->sent.room, (uint64_t)round * size + rank);
    harness_fill(stream, self->in, self->received.room, STALE);
}

static void relay_match(relay *self)
{
    const typed *sent = &self->sent, *received = &self->received;
    OK(MPIX_GpuRecv_init(self->in + received->base, received->count, received->type, previous, 0,
                         QUEUE, &self->requests[0]));
    OK(MPIX_GpuSend_init(self->out + sent->base, sent->count, sent->type, next, 0, QUEUE,
                         &self->requests[1]));
    OK(MPIX_GpuMatchall(2, self->requests));
}

static void relay_direct(relay *self, enum way way)
{
    const typed *sent = &self->sent, *received = &self->received;
    char *out = self->out + sent->base, *in = self->in + received->base;
    if (way == SENDRECV) {
        OK(MPIX_GpuSendrecv(out, sent->count, sent->type, next, 0, in, received->count,
                            received->type, previous, 0, QUEUE, self->statuses));
        return;
    }
    MPIX_GpuRequest request;
    if (way == POSTED) {
        OK(MPIX_GpuIrecv(in, received->count, received->type, previous, 0, QUEUE, &request));
        OK(MPIX_GpuSend(out, sent->count, sent->type, next, 0, QUEUE));
        OK(MPIX_GpuWait(&request, self->statuses));
        return;
    }
    OK(MPIX_GpuIsend(out, sent->count, sent->type, next, 0, QUEUE, &request));
    OK(MPIX_GpuSendrecv(NULL, 0, MPI_BYTE, next, 1, NULL, 0, MPI_BYTE, previous, 1, QUEUE,
                        MPI_STATUS_IGNORE));
    OK(MPIX_GpuRecv(in, received->count, received->type, MPI_ANY_SOURCE, 0, QUEUE, self->statuses));
    OK(MPIX_GpuWait(&request, MPI_STATUS_IGNORE));
}

static void relay_enqueue(relay *self, enum way way)
{
    if (way == EXCHANGE) {
        OK(MPIX_GpuExchange(2, self->requests, self->statuses));
    } else if (way == START_AND_WAIT) {
        OK(MPIX_GpuStartall(2, self->requests));
        OK(MPIX_GpuWaitall(2, self->requests, self->statuses));
    } else {
        relay_direct(self, way);
    }
}

static char *patterned(size_t bytes, uint64_t seed)
{
    char *room = host_memory(bytes);
    for (size_t i = 0; i < bytes; i++)
        room[i] = (char)harness_pattern(seed, i);
    return room;
}

/* This compares the whole buffer: the bytes that the message did not reach must be unchanged. */
static void relay_check(const relay *self, int round)
{
    const typed *sent = &self->sent, *received = &self->received;
    char *theirs = patterned(sent->room, (uint64_t)round * size + previous);
    char *wanted = patterned(received->room, STALE);
    char *packed = host_memory(sent->bytes + received->bytes);
    typed_pack(received, wanted, packed);
    typed_pack(sent, theirs, packed);
    typed_unpack(received, packed, wanted);
    EXPECT_BYTES(self->in, wanted, received->room);
    free(theirs);
    free(wanted);
    free(packed);
}

static void relay_destroy(relay *self)
{
    for (int i = 0; i < 2 && self->requests[i]; i++)
        OK(MPIX_GpuRequest_free(&self->requests[i]));
    EXPECT_DATA();
    free_memory(self->memory[0], self->out);
    free_memory(self->memory[1], self->in);
}

static void relay_once(relay self, enum way way)
{
    if (way >= EXCHANGE)
        relay_match(&self);
    relay_fill(&self, 0);
    relay_enqueue(&self, way);
    EXPECT_DATA();
    EXPECT_STATUS(self.statuses, previous, 0, self.sent.bytes);
    relay_check(&self, 0);
    relay_destroy(&self);
}

static void relay_every_way(typed sent, typed received)
{
    for (enum way way = 0; way < WAYS; way++)
        relay_once(relay_create(sent, received, HARNESS_NATIVE, HARNESS_NATIVE), way);
}

/* Takes enough elements to hold the bytes, in a buffer of a few MiB at most. */
static typed random_elements(uint64_t *seed, size_t bytes, bool receives)
{
    for (;;) {
        MPI_Datatype type = random_type(seed);
        const size_t each = typed_of(type, 1, 0).bytes, skew = draw(seed, 3) ? 0 : draw(seed, 16);
        const typed data = typed_of(type, (int)((bytes + each - 1) / each), skew);
        if (data.room <= 2 * MIB + 4 * bytes && !(receives && typed_overlaps(&data)))
            return data;
        MPI_Type_free(&type);
    }
}

TEST(random_types_arrive_as_mpi_packs_them)
{
    const size_t sizes[] = {1, 1, 200, 3 * KIB, 14 * KIB, 30 * KIB, 60 * KIB, 200 * KIB};
    uint64_t seed = (uint64_t)size;
    for (int round = 0; round < (int)setting("TEST_PROGRAMS", (uint64_t)rounds(300)); round++) {
        typed sent = random_elements(&seed, sizes[draw(&seed, COUNT_OF(sizes))], false);
        typed received = random_elements(&seed, sent.bytes, true);
        const typed plain = typed_of(MPI_BYTE, (int)sent.bytes, 0);
        const uint64_t sides = draw(&seed, 5);
        enum harness_memory memory[2];
        for (int i = 0; i < 2; i++)
            memory[i] = draw(&seed, 2) ? HARNESS_NATIVE
                                       : (enum harness_memory)draw(&seed, HARNESS_POOL + 1);
        relay_once(relay_create(sides == 0 ? plain : sent, sides == 1 ? plain : received, memory[0],
                                memory[1]),
                   (enum way)draw(&seed, WAYS));
        MPI_Type_free(&sent.type);
        MPI_Type_free(&received.type);
    }
}

static MPI_Datatype committed(MPI_Datatype type)
{
    MPI_Type_commit(&type);
    return type;
}

static MPI_Datatype strided(int count, int length, int stride, MPI_Datatype old)
{
    MPI_Datatype type;
    MPI_Type_vector(count, length, stride, old, &type);
    return committed(type);
}

TEST(a_matrix_is_transposed_on_the_way)
{
    enum { SIDE = 300 };
    MPI_Datatype column = strided(SIDE, 1, SIDE, MPI_FLOAT), narrow;
    MPI_Type_create_resized(column, 0, sizeof(float), &narrow);
    narrow = committed(narrow);
    relay_every_way(typed_of(MPI_FLOAT, SIDE * SIDE, 0), typed_of(narrow, SIDE, 0));
    MPI_Type_free(&column);
    MPI_Type_free(&narrow);
}

TEST(a_message_of_many_chunks_keeps_its_place)
{
    MPI_Datatype rows = strided(3000, 250, 253, MPI_DOUBLE),
                 bits = strided(2000, 3001, 3002, MPI_CHAR);
    relay_every_way(typed_of(rows, 1, 0), typed_of(bits, 1, 0));
    MPI_Type_free(&rows);
    MPI_Type_free(&bits);
}

/* Each round sends more than the 1 MiB that the FIFO holds, so it wraps within a message. */
TEST(a_message_that_wraps_round_the_fifo_keeps_its_place)
{
    enum { BLOCKS = 3203, BLOCK = 5, MESSAGES = 70 };
    MPI_Datatype runs = strided(BLOCKS, BLOCK, BLOCK + 2, MPI_BYTE);
    const typed sides[] = {typed_of(runs, 1, 0), typed_of(MPI_BYTE, BLOCKS * BLOCK, 3)};
    for (int round = 0; round < 2; round++) {
        relay self = relay_create(sides[round], sides[!round], HARNESS_NATIVE, HARNESS_NATIVE);
        for (int i = 0; i < MESSAGES; i++) {
            relay_fill(&self, i);
            relay_enqueue(&self, SENDRECV);
            EXPECT_DATA();
            relay_check(&self, i);
        }
        relay_destroy(&self);
    }
    MPI_Type_free(&runs);
}

TEST(pairs_with_padding_need_no_derived_type)
{
    relay_every_way(typed_of(MPI_DOUBLE_INT, 5, 0), typed_of(MPI_SHORT_INT, 10, 0));
}

TEST(a_cyclic_array_gives_the_places_worked_out_by_hand)
{
    int array[CYCLIC_ARRAY], wanted[CYCLIC_PLACES], got[CYCLIC_PLACES];
    MPI_Datatype type = cyclic_sample(wanted);
    for (int i = 0; i < CYCLIC_ARRAY; i++)
        array[i] = i;
    OK(MPIX_GpuSendrecv(array, 1, type, next, 0, got, CYCLIC_PLACES, MPI_INT, previous, 0, QUEUE,
                        MPI_STATUS_IGNORE));
    EXPECT_DATA();
    assert_memory_equal(got, wanted, sizeof wanted);
    MPI_Type_free(&type);
}

TEST(the_large_count_constructors_work_too)
{
#if MPI_VERSION >= 4
    const MPI_Count sizes[] = {7, 9}, parts[] = {3, 2}, starts[] = {1, 4}, places[] = {900, 0};
    const bool cyclic = mpi_packs_cyclic_arrays();
    const int ways[] = {cyclic ? MPI_DISTRIBUTE_CYCLIC : MPI_DISTRIBUTE_BLOCK,
                        MPI_DISTRIBUTE_BLOCK};
    const int processes[] = {2, 2};
    const int lengths[] = {cyclic ? 2 : 4, MPI_DISTRIBUTE_DFLT_DARG};
    MPI_Datatype arrays[2], both, many;
    MPI_Type_create_subarray_c(2, sizes, parts, starts, MPI_ORDER_FORTRAN, MPI_INT, &arrays[0]);
    MPI_Type_create_darray_c(4, 2, 2, sizes, ways, lengths, processes, MPI_ORDER_C, MPI_INT,
                             &arrays[1]);
    MPI_Type_create_struct_c(2, parts, places, arrays, &both);
    MPI_Type_vector_c(3, 2, 4, both, &many);
    many = committed(many);
    const typed data = typed_of(many, 2, 0);
    relay_every_way(data, typed_of(MPI_BYTE, (int)data.bytes, 0));
    for (MPI_Datatype *each = (MPI_Datatype[]){arrays[0], arrays[1], both, many}, *end = each + 4;
         each < end; each++)
        MPI_Type_free(each);
#else
    skip();
#endif
}

TEST(a_truncated_message_fills_only_the_types_places)
{
    for (int count = 10; count < 100000; count *= 90) {
        MPI_Datatype type = strided(count, 3, 5, MPI_SHORT);
        relay self = relay_create(typed_of(type, 2, 0), typed_of(type, 1, 0), HARNESS_NATIVE,
                                  HARNESS_NATIVE);
        relay_fill(&self, 0);
        relay_enqueue(&self, SENDRECV);
        FAILS(MPIX_GpuQueue_wait(QUEUE), MPI_ERR_TRUNCATE, "truncated");
        relay_check(&self, 0);
        relay_destroy(&self);
        MPI_Type_free(&type);
    }
}

static MPI_Datatype at_addresses(char *first, char *second, int bytes)
{
    MPI_Aint addresses[2];
    MPI_Datatype type;
    MPI_Get_address(first, &addresses[0]);
    MPI_Get_address(second, &addresses[1]);
    MPI_Type_create_hindexed(2, (int[]){bytes, bytes / 2}, addresses, MPI_BYTE, &type);
    return committed(type);
}

TEST(one_type_joins_two_allocations)
{
    enum { BYTES = 4 << 20 };
    char *first = buffer(BYTES), *second = buffer_of(HARNESS_PINNED, BYTES),
         *in = buffer(2 * (size_t)BYTES);
    MPI_Datatype both = at_addresses(first, second, BYTES);
    harness_fill(stream, first, BYTES, 1);
    harness_fill(stream, second, BYTES, 2);
    OK(MPIX_GpuSendrecv(MPI_BOTTOM, 1, both, next, 0, in, 2 * (MPI_Count)BYTES, MPI_BYTE, previous,
                        0, QUEUE, MPI_STATUS_IGNORE));
    harness_check(stream, in, BYTES, 1, 0);
    harness_check(stream, in + BYTES, BYTES / 2, 2, 0);
    MPI_Type_free(&both);

    both = at_addresses(first, buffer_of(HARNESS_PAGEABLE, BYTES), BYTES);
    MPI_Datatype too_long = strided(64, 1, BYTES, MPI_BYTE);
    if (on_gpu()) {
        FAILS(MPIX_GpuSend(MPI_BOTTOM, 1, both, next, 0, QUEUE), MPI_ERR_BUFFER, "pageable");
        FAILS(MPIX_GpuSend(first, 1000, too_long, next, 0, QUEUE), MPI_ERR_BUFFER, "GPU");
    }
    MPI_Type_free(&both);
    MPI_Type_free(&too_long);
}

/* There are so many types that their tables in device memory are freed and used again, far ahead of
 * the stream. The table of a request must stay. */
TEST(a_type_may_be_freed_as_soon_as_the_call_returns)
{
    enum { BLOCKS = 2000, SLOTS = 16 };
    MPI_Datatype kept = strided(50, 1, 3, MPI_INT), same = strided(50, 1, 3, MPI_INT);
    relay lasting =
        relay_create(typed_of(kept, 1, 0), typed_of(kept, 1, 0), HARNESS_NATIVE, HARNESS_PAGEABLE);
    relay_match(&lasting);
    MPI_Type_free(&kept);
    lasting.sent.type = lasting.received.type = same;

    char *out = buffer((size_t)BLOCKS * SLOTS), *in = buffer(BLOCKS);
    uint64_t seed = 1;
    harness_fill(stream, out, (size_t)BLOCKS * SLOTS, 5);
    harness_delay(stream, 20000);
    for (int round = 0; round < 120; round++) {
        int places[BLOCKS];
        MPI_Datatype type;
        for (int i = 0; i < BLOCKS; i++)
            places[i] = i * SLOTS + (int)draw(&seed, SLOTS);
        MPI_Type_create_indexed_block(BLOCKS, 1, places, MPI_BYTE, &type);
        type = committed(type);
        OK(MPIX_GpuSendrecv(out, 1, type, rank, 0, in, BLOCKS, MPI_BYTE, rank, 0, QUEUE,
                            MPI_STATUS_IGNORE));
        MPI_Type_free(&type);
        for (int i = round; i < BLOCKS; i += BLOCKS / 4)
            harness_check(stream, in + i, 1, 5, (size_t)places[i]);
    }
    relay_fill(&lasting, 0);
    relay_enqueue(&lasting, EXCHANGE);
    relay_check(&lasting, 0);
    relay_destroy(&lasting);
    MPI_Type_free(&same);
}

TEST(a_type_that_nests_too_deep_is_refused)
{
    MPI_Datatype type = strided(2, 1, 2, MPI_INT);
    for (int depth = 1; depth <= 256; depth++) {
        MPI_Datatype outer;
        if (depth == 256)
            relay_every_way(typed_of(type, 1, 0), typed_of(MPI_INT, 2, 0));
        MPI_Type_dup(type, &outer);
        MPI_Type_free(&type);
        type = outer;
    }
    FAILS(MPIX_GpuSend(buffer(64), 1, type, next, 0, QUEUE), MPI_ERR_TYPE, "256");
    MPI_Type_free(&type);
}

/* The type's first use is in the capture. */
TEST(typed_messages_replay)
{
    NEED_GPU();
    for (int i = 0; i < 4 * WAYS; i++) {
        const enum way way = (enum way)(i % WAYS);
        const enum harness_memory memory = i / WAYS % 2 ? HARNESS_PAGEABLE : HARNESS_NATIVE;
        MPI_Datatype type = strided(i < 2 * WAYS ? 100 : 20000, 1, 2, MPI_DOUBLE);
        relay self = relay_create(typed_of(type, 1, 0), typed_of(type, 1, 0), memory, memory);
        if (way >= EXCHANGE)
            relay_match(&self);
        harness_capture(stream);
        relay_enqueue(&self, way);
        void *graph = harness_capture_end(stream);
        for (int round = 0; round < 3; round++) {
            relay_fill(&self, round);
            harness_replay(stream, graph);
            relay_check(&self, round);
        }
        harness_graph_free(stream, graph);
        relay_destroy(&self);
        MPI_Type_free(&type);
    }
}

static void relay_all_ways(void *context)
{
    for (enum way way = 0; way < WAYS; way++) {
        relay_fill(context, (int)way);
        relay_enqueue(context, way);
    }
}

TEST(typed_messages_need_no_cpu)
{
    NEED_CPU_FREE();
    for (int count = 100; count <= 100000; count *= 1000) {
        MPI_Datatype type = strided(count, 1, 2, MPI_DOUBLE);
        relay self = relay_create(typed_of(type, 1, 0), typed_of(type, 1, 0), HARNESS_NATIVE,
                                  HARNESS_NATIVE);
        relay_match(&self);
        run_while_stopped(relay_all_ways, &self);
        relay_check(&self, WAYS - 1);
        relay_destroy(&self);
        MPI_Type_free(&type);
    }
}

TEST(a_face_of_a_256_cube_arrives)
{
    enum { SIDE = 256, FACE = SIDE * SIDE };
    MPI_Datatype face;
    char *cube = buffer((size_t)FACE * SIDE), *in = buffer(FACE), *wanted = host_memory(FACE);
    MPI_Type_create_subarray(3, (int[]){SIDE, SIDE, SIDE}, (int[]){SIDE, SIDE, 1}, (int[]){0, 0, 5},
                             MPI_ORDER_C, MPI_BYTE, &face);
    MPI_Type_commit(&face);
    harness_fill(stream, cube, (size_t)FACE * SIDE, (uint64_t)rank);
    OK(MPIX_GpuSendrecv(cube, 1, face, next, 0, in, FACE, MPI_BYTE, previous, 0, QUEUE,
                        MPI_STATUS_IGNORE));
    MPI_Type_free(&face);
    for (size_t i = 0; i < FACE; i++)
        wanted[i] = (char)harness_pattern((uint64_t)previous, i * SIDE + 5);
    EXPECT_BYTES(in, wanted, FACE);
    free(wanted);
}

GROUP(datatypes, CASE(random_types_arrive_as_mpi_packs_them),
      CASE(a_matrix_is_transposed_on_the_way), CASE(a_message_of_many_chunks_keeps_its_place),
      CASE(a_message_that_wraps_round_the_fifo_keeps_its_place),
      CASE(pairs_with_padding_need_no_derived_type),
      CASE(a_cyclic_array_gives_the_places_worked_out_by_hand),
      CASE(the_large_count_constructors_work_too),
      CASE(a_truncated_message_fills_only_the_types_places), CASE(one_type_joins_two_allocations),
      CASE(a_type_may_be_freed_as_soon_as_the_call_returns),
      CASE(a_type_that_nests_too_deep_is_refused), CASE(typed_messages_replay),
      CASE(typed_messages_need_no_cpu), CASE(a_face_of_a_256_cube_arrives));
