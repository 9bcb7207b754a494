/* TEST_MESSAGES direct messages in all, of random sizes and tags, round the ring of ranks. */
#include <stdlib.h>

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

/* Tag by tag, so in another order than they were sent in. */
static void receive_all(const message batch[], char *in, MPIX_GpuRequest requests[])
{
    for (int tag = 0; tag < TAGS; tag++)
        for (int i = 0; i < BATCH; i++)
            if (batch[i].tag % TAGS == tag)
                OK(MPIX_GpuIrecv(in + batch[i].at, (MPI_Count)batch[i].bytes, MPI_BYTE,
                                 i % 5 ? previous : MPI_ANY_SOURCE, batch[i].tag, QUEUE,
                                 &requests[i]));
}

static void run_batch(uint64_t number, char *out, char *in)
{
    message batch[BATCH];
    MPIX_GpuRequest requests[2 * BATCH];
    MPI_Status statuses[2 * BATCH];
    uint64_t seed = number;
    const size_t bytes = draw_batch(&seed, batch);
    rig_fill(stream, out, bytes, number * size + rank);
    if (number % 2)
        receive_all(batch, in, requests);
    send_all(batch, out, requests + BATCH);
    if (number % 2 == 0)
        receive_all(batch, in, requests);
    OK(MPIX_GpuWaitall(2 * BATCH, requests, statuses));
    rig_check(stream, in, bytes, number * size + previous, 0);
    EXPECT_DATA();
    for (int i = 0; i < BATCH; i++)
        EXPECT_STATUS(&statuses[i], previous, batch[i].tag, batch[i].bytes);
}

TEST(random_messages_arrive_exact_in_flat_memory)
{
    const char *wanted = getenv("TEST_MESSAGES");
    const uint64_t messages = wanted ? strtoull(wanted, NULL, 10) : (uint64_t)rounds(20000);
    char *out = buffer(AREA), *in = buffer(AREA);
    uint64_t number = 0;
    while (number < WARM_BATCHES)
        run_batch(number++, out, in);
    const footprint before = measure_footprint();
    while ((number - WARM_BATCHES) * BATCH * size < messages)
        run_batch(number++, out, in);
    expect_footprint(before);
}

GROUP(soak, CASE(random_messages_arrive_exact_in_flat_memory));
