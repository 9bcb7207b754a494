/* TEST_MESSAGES direct messages in all, of random sizes and tags, round the ring of ranks. */
#include "footprint.h"
#include "support.h"

enum { BATCH = 250, TAGS = 8, WARM_BATCHES = 4, AREA = 16 << 20 };

typedef struct message {
    size_t at, bytes;
    int tag;
} message;

/* Every power of two is as likely, up to 64 KiB. One in 256 is larger. Returns all their bytes. */
static size_t draw_batch(uint64_t *seed, message batch[])
{
    const int first_tag = (int)draw(seed, 32768 - TAGS);
    size_t at = 0;
    for (int i = 0; i < BATCH; at += batch[i++].bytes) {
        const size_t most = draw(seed, 256) || at > AREA / 4 ? (size_t)1 << draw(seed, 16) : MIB;
        batch[i] = (message){at, draw(seed, 2 * most), first_tag + (int)draw(seed, TAGS)};
        batch[i].bytes = at + batch[i].bytes > AREA ? 0 : batch[i].bytes;
    }
    return at;
}

static void send_all(const message batch[], const char *out, MPIX_GpuRequest requests[])
{
    for (int i = 0; i < BATCH; i++)
        OK(MPIX_GpuIsend(out + batch[i].at, (MPI_Count)batch[i].bytes, MPI_BYTE, next, batch[i].tag,
                         QUEUE, &requests[i]));
}

/* Receives tag by tag, which is another order than that of the sends. */
static void receive_all(const message batch[], char *in, MPIX_GpuRequest requests[])
{
    for (int tag = 0; tag < TAGS; tag++)
        for (int i = 0; i < BATCH; i++)
            if (batch[i].tag % TAGS == tag)
                OK(MPIX_GpuIrecv(in + batch[i].at, (MPI_Count)batch[i].bytes, MPI_BYTE,
                                 i % 5 ? previous : MPI_ANY_SOURCE, batch[i].tag, QUEUE,
                                 &requests[i]));
}

static void run_batch(int step, void *areas)
{
    char *out = ((char **)areas)[0], *in = ((char **)areas)[1];
    const uint64_t number = (uint64_t)step;
    message batch[BATCH];
    MPIX_GpuRequest requests[2 * BATCH];
    MPI_Status statuses[2 * BATCH];
    uint64_t seed = number;
    const size_t bytes = draw_batch(&seed, batch);
    harness_fill(stream, out, bytes, number * size + rank);
    if (number % 2)
        receive_all(batch, in, requests);
    send_all(batch, out, requests + BATCH);
    if (number % 2 == 0)
        receive_all(batch, in, requests);
    OK(MPIX_GpuWaitall(2 * BATCH, requests, statuses));
    harness_check(stream, in, bytes, number * size + previous, 0);
    EXPECT_DATA();
    for (int i = 0; i < BATCH; i++)
        EXPECT_STATUS(&statuses[i], previous, batch[i].tag, batch[i].bytes);
}

TEST(random_messages_arrive_exact_in_flat_memory)
{
    const uint64_t messages = setting("TEST_MESSAGES", (uint64_t)rounds(20000));
    const uint64_t each = (uint64_t)BATCH * size;
    char *areas[] = {buffer(AREA), buffer(AREA)};
    EXPECT_FLAT(run_batch, areas, WARM_BATCHES, (int)((messages + each - 1) / each));
}

GROUP(soak, CASE(random_messages_arrive_exact_in_flat_memory));
