/* Direct calls: which receive gets which message. */
#include <stdlib.h>

#include "support.h"

enum { UNEXPECTED = 256 };

TEST(unexpected_small_messages_are_taken_in_any_order)
{
    char *data = buffer(16 * KIB);
    for (int i = 0; rank == 0 && i <= UNEXPECTED; i++) {
        harness_fill(stream, data, 16 * KIB, (uint64_t)i);
        OK(MPIX_GpuSend(data, 16 * KIB, MPI_BYTE, 1, i, QUEUE));
    }
    for (int i = UNEXPECTED; rank == 1 && i >= 0; i--) {
        OK(MPIX_GpuRecv(data, 16 * KIB, MPI_BYTE, 0, i, QUEUE, MPI_STATUS_IGNORE));
        harness_check(stream, data, 16 * KIB, (uint64_t)i, 0);
    }
}

TEST(unexpected_messages_of_all_sizes_are_taken_in_any_order)
{
    static const size_t sizes[] = {8, 300, 16 * KIB, 20 * KIB, 8, 1000, 8, 40 * KIB};
    const size_t slot = 40 * KIB;
    char *out = buffer(UNEXPECTED * slot), *in = buffer(UNEXPECTED * slot);
    MPIX_GpuRequest requests[2 * UNEXPECTED];
    for (int i = 0; i < UNEXPECTED; i++) {
        harness_fill(stream, out + i * slot, sizes[i % 8], (uint64_t)i);
        OK(MPIX_GpuIsend(out + i * slot, (MPI_Count)sizes[i % 8], MPI_BYTE, next, i, QUEUE,
                         &requests[i]));
    }
    /* When this message has arrived, all the others are in the unexpected queue. */
    OK(MPIX_GpuSendrecv(NULL, 0, MPI_BYTE, next, 999, NULL, 0, MPI_BYTE, previous, 999, QUEUE,
                        MPI_STATUS_IGNORE));
    for (int i = 0; i < UNEXPECTED; i++) {
        const int tag = i * 77 % UNEXPECTED;
        OK(MPIX_GpuIrecv(in + tag * slot, (MPI_Count)slot, MPI_BYTE, previous, tag, QUEUE,
                         &requests[UNEXPECTED + i]));
    }
    OK(MPIX_GpuWaitall(2 * UNEXPECTED, requests, MPI_STATUSES_IGNORE));
    for (int i = 0; i < UNEXPECTED; i++)
        harness_check(stream, in + i * slot, sizes[i % 8], (uint64_t)i, 0);
}

TEST(a_full_unexpected_queue_holds_messages_back_and_loses_none)
{
    enum { MESSAGES = 400 }; /* more than the unexpected queue holds, fewer than the FIFO */
    char *data = buffer(KIB);
    for (int i = 0; rank == 0 && i < MESSAGES; i++) {
        harness_fill(stream, data, KIB, (uint64_t)i);
        OK(MPIX_GpuSend(data, KIB, MPI_BYTE, 1, 0, QUEUE));
    }
    OK(MPIX_GpuQueue_wait(QUEUE));
    barrier();
    /* Each of these waits moves one message to the unexpected queue, for as long as that has
     * room. */
    for (int i = 0; rank == 1 && i < MESSAGES; i++)
        OK(MPIX_GpuSendrecv(NULL, 0, MPI_BYTE, 1, 2, NULL, 0, MPI_BYTE, 1, 2, QUEUE,
                            MPI_STATUS_IGNORE));
    for (int i = 0; rank == 1 && i < MESSAGES; i++) {
        OK(MPIX_GpuRecv(data, KIB, MPI_BYTE, 0, 0, QUEUE, MPI_STATUS_IGNORE));
        harness_check(stream, data, KIB, (uint64_t)i, 0);
    }
}

TEST(a_small_message_does_not_overtake_a_large_one)
{
    static const size_t sizes[] = {MIB, 8, 200 * KIB, 0, 20 * KIB, 16};
    char *out = buffer(MIB), *in = buffer(MIB);
    MPIX_GpuRequest sends[COUNT_OF(sizes)];
    MPI_Status statuses[COUNT_OF(sizes)];
    for (int i = 0; i < COUNT_OF(sizes); i++)
        OK(MPIX_GpuIsend(out, (MPI_Count)sizes[i], MPI_BYTE, next, i % 2, QUEUE, &sends[i]));
    for (int i = 0; i < COUNT_OF(sizes); i++)
        OK(MPIX_GpuRecv(in, MIB, MPI_BYTE, previous, MPI_ANY_TAG, QUEUE, &statuses[i]));
    OK(MPIX_GpuWaitall(COUNT_OF(sizes), sends, MPI_STATUSES_IGNORE));
    OK(MPIX_GpuQueue_wait(QUEUE));
    for (int i = 0; i < COUNT_OF(sizes); i++)
        EXPECT_STATUS(&statuses[i], previous, i % 2, sizes[i]);
}

TEST(any_source_takes_each_message_once_and_in_its_senders_order)
{
    enum { EACH = 6 };
    const size_t room = 100 * KIB;
    char *data = buffer(room * EACH * (size_t)size);
    MPI_Status *statuses = calloc((size_t)size * EACH, sizeof *statuses);
    int *seen = calloc((size_t)size, sizeof *seen);
    for (int i = 0; rank != 0 && i < EACH; i++) {
        harness_fill(stream, data, room, (uint64_t)rank * EACH + i);
        OK(MPIX_GpuSend(data, (MPI_Count)(i % 2 ? room : 100), MPI_BYTE, 0, i, QUEUE));
    }
    const int messages = rank == 0 ? (size - 1) * EACH : 0;
    for (int i = 0; i < messages; i++)
        OK(MPIX_GpuRecv(data + i * room, (MPI_Count)room, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG,
                        QUEUE, &statuses[i]));
    OK(MPIX_GpuQueue_wait(QUEUE));
    for (int i = 0; i < messages; i++) {
        const int source = statuses[i].MPI_SOURCE;
        assert_in_range(source, 1, size - 1);
        const int tag = seen[source]++;
        EXPECT_STATUS(&statuses[i], source, tag, tag % 2 ? room : 100);
        harness_check(stream, data + i * room, tag % 2 ? room : 100, (uint64_t)source * EACH + tag,
                      0);
    }
    free(seen);
    free(statuses);
}

TEST(a_message_goes_to_the_oldest_receive_that_fits)
{
    static const int wanted[] = {5, MPI_ANY_TAG, 6, MPI_ANY_TAG}, sent[] = {6, 6, 7, 5};
    static const int message_of[] = {3, 0, 1, 2};
    char *data = buffer(64);
    MPIX_GpuRequest receives[4];
    MPI_Status statuses[4];
    for (int i = 0; i < 4; i++)
        OK(MPIX_GpuIrecv(data + 8 * (size_t)i, 8, MPI_BYTE, i % 2 ? MPI_ANY_SOURCE : previous,
                         wanted[i], QUEUE, &receives[i]));
    for (int i = 0; i < 4; i++)
        OK(MPIX_GpuSend(data + 32, i + 1, MPI_BYTE, next, sent[i], QUEUE));
    OK(MPIX_GpuWaitall(4, receives, statuses));
    OK(MPIX_GpuQueue_wait(QUEUE));
    for (int i = 0; i < 4; i++)
        EXPECT_STATUS(&statuses[i], previous, sent[message_of[i]], (size_t)message_of[i] + 1);
}

enum { TRIO = 3, SYNC_TAG = 9, SLOT_BYTES = 700 << 10 };

typedef struct trio {
    int tags[TRIO], wanted[TRIO], message_of[TRIO];
    size_t bytes[TRIO];
} trio;

/* By MPI's rule, a receive gets the first message that fits and that no earlier one has. */
static trio draw_trio(uint64_t *seed)
{
    trio self;
    bool claimed[TRIO] = {false};
    for (int i = 0; i < TRIO; i++) {
        self.tags[i] = (int)draw(seed, 2);
        self.bytes[i] = draw(seed, 4) ? 40 * KIB + draw(seed, SLOT_BYTES - 40 * KIB) : 100;
    }
    for (int i = 0; i < TRIO;) {
        const int wanted = draw(seed, 4) ? (int)draw(seed, 2) : MPI_ANY_TAG;
        int found = 0;
        while (found < TRIO &&
               (claimed[found] || (wanted != MPI_ANY_TAG && wanted != self.tags[found])))
            found++;
        if (found == TRIO)
            continue;
        claimed[found] = true;
        self.wanted[i] = wanted;
        self.message_of[i++] = found;
    }
    return self;
}

/* Rank `to` processes all that the other rank has sent so far, its control messages included. */
static void sync_with(int to)
{
    if (rank == to)
        OK(MPIX_GpuRecv(NULL, 0, MPI_BYTE, 1 - to, SYNC_TAG, QUEUE, MPI_STATUS_IGNORE));
    else
        OK(MPIX_GpuSend(NULL, 0, MPI_BYTE, to, SYNC_TAG, QUEUE));
}

/* Through the network, a receive that waits sends an early CTS. That must not change which message
 * it gets. */
TEST(large_messages_find_their_receives_whoever_comes_first)
{
    char *data = buffer((size_t)TRIO * SLOT_BYTES);
    uint64_t seed = setting("TEST_SEED", 1);
    for (int round = 0; rank < 2 && round < 20 + rounds(150); round++) {
        const trio self = draw_trio(&seed);
        MPIX_GpuRequest requests[TRIO];
        for (int sent = 0, posted = 0; sent + posted < 2 * TRIO;) {
            const bool sends = posted == TRIO || (sent < TRIO && draw(&seed, 2));
            const int i = sends ? sent++ : posted++;
            const size_t bytes = self.bytes[sends ? i : self.message_of[i]];
            const int source = draw(&seed, 4) ? 0 : MPI_ANY_SOURCE;
            char *slot = data + (size_t)i * SLOT_BYTES;
            if (sends && rank == 0) {
                harness_fill(stream, slot, bytes, (uint64_t)round * TRIO + i);
                OK(MPIX_GpuIsend(slot, (MPI_Count)bytes, MPI_BYTE, 1, self.tags[i], QUEUE,
                                 &requests[i]));
            } else if (!sends && rank == 1) {
                OK(MPIX_GpuIrecv(slot, (MPI_Count)(bytes < KIB ? 50 * KIB : bytes), MPI_BYTE,
                                 source, self.wanted[i], QUEUE, &requests[i]));
            }
            if (!sends)
                sync_with(0);
            else if (posted == 0 /* or a wildcard could take it */ && draw(&seed, 2))
                sync_with(1);
        }
        OK(MPIX_GpuWaitall(TRIO, requests, MPI_STATUSES_IGNORE));
        for (int i = 0; rank == 1 && i < TRIO; i++)
            harness_check(stream, data + (size_t)i * SLOT_BYTES, self.bytes[self.message_of[i]],
                          (uint64_t)round * TRIO + self.message_of[i], 0);
        sync_with(0);
    }
}

TEST(the_largest_tag_works)
{
    int *limit, found;
    MPI_Status status;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &limit, &found);
    OK(MPIX_GpuSendrecv(NULL, 0, MPI_BYTE, next, *limit, NULL, 0, MPI_BYTE, previous, *limit, QUEUE,
                        &status));
    OK(MPIX_GpuQueue_wait(QUEUE));
    EXPECT_STATUS(&status, previous, *limit, 0);
}

GROUP(matching, CASE(unexpected_small_messages_are_taken_in_any_order),
      CASE(unexpected_messages_of_all_sizes_are_taken_in_any_order),
      CASE(a_full_unexpected_queue_holds_messages_back_and_loses_none),
      CASE(a_small_message_does_not_overtake_a_large_one),
      CASE(any_source_takes_each_message_once_and_in_its_senders_order),
      CASE(a_message_goes_to_the_oldest_receive_that_fits),
      CASE(large_messages_find_their_receives_whoever_comes_first), CASE(the_largest_tag_works));
