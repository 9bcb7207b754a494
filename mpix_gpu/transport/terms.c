#include "transport/terms.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "mpix_gpu.h"

enum {
    FEWEST_SHARED_BLOCKS = 16,
    STAGING_BYTES = 16 << 20, /* for all of a rank's pipes */
    SMALLEST_CHUNK = 4 << 10,
    LARGEST_CHUNK = 128 << 10,
};

/* Ranks can share memory if they run under one kernel and see the same process numbers. */
typedef struct place {
    char boot[40];
    uint64_t processes;
} place;

typedef struct card {
    place place;
    mg_identity identity;
    int32_t transport, wait, ipc, blocks;
} card;

static void find_place(place *here)
{
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    if (!file || !fgets(here->boot, sizeof here->boot, file))
        gethostname(here->boot, sizeof here->boot - 1);
    if (file)
        fclose(file);
    struct stat space;
    here->processes = stat("/proc/self/ns/pid", &space) ? 0 : space.st_ino;
}

static int check_reach(const card *cards, int size)
{
    for (int rank = 0; rank < size; rank++) {
        if (cards[rank].transport != MG_TRANSPORT_AUTO)
            return MG_FAIL(MPI_ERR_UNSUPPORTED_OPERATION,
                           "MPIX_GPU_TRANSPORT is %s on rank %d, but this build has no network "
                           "transport; use auto",
                           cards[rank].transport == MG_TRANSPORT_DWQ ? "dwq" : "proxy", rank);
        if (memcmp(&cards[rank].place, &cards[0].place, sizeof(place)) != 0)
            return MG_FAIL(MPI_ERR_UNSUPPORTED_OPERATION,
                           "ranks 0 and %d are on different nodes or in different containers, but "
                           "this build has no network transport",
                           rank);
    }
    return MPI_SUCCESS;
}

static uint32_t count_sharers(const card *cards, int size, const mg_identity *identity)
{
    uint32_t sharers = 0;
    for (int rank = 0; rank < size; rank++)
        sharers += !memcmp(cards[rank].identity.uuid, identity->uuid, sizeof identity->uuid);
    return sharers;
}

/* Half of the processors saturate the memory, and leave the rest to the program and to the peer. */
static uint32_t choose_blocks(const card *owner, uint32_t sharers)
{
    if (owner->blocks)
        return (uint32_t)owner->blocks;
    const uint64_t fair = (uint64_t)owner->identity.processors / mg_max(2, sharers);
    uint32_t blocks = MG_MAX_SEATS;
    while (blocks > fair && blocks > FEWEST_SHARED_BLOCKS)
        blocks /= 2;
    return blocks;
}

static mg_terms settle(const card *cards, int size)
{
    mg_terms terms = {.memory = MG_MEMORY_DEVICE, .lanes = MG_MAX_SEATS};
    bool spin = false, stream = false;
    for (const card *each = cards; each < cards + size; each++) {
        const uint32_t sharers = count_sharers(cards, size, &each->identity);
        terms.lanes = (uint32_t)mg_min(terms.lanes, choose_blocks(each, sharers));
        terms.takes_turns |= sharers > 1 && each->identity.takes_turns;
        if (each->identity.kind == MPIX_GPU_STREAM_HOST ||
            each->identity.kind != cards->identity.kind || !each->ipc)
            terms.memory = MG_MEMORY_SHARED;
        spin |= each->wait == MG_WAIT_SPIN;
        stream |= each->wait == MG_WAIT_STREAM;
    }
    terms.bells = stream || (terms.takes_turns && !spin);
    terms.pipe_lanes = 1U << (31 - __builtin_clz(terms.lanes));
    terms.chunk_bytes = LARGEST_CHUNK;
    while (terms.chunk_bytes > SMALLEST_CHUNK &&
           2 * terms.chunk_bytes * terms.pipe_lanes * (uint64_t)size > STAGING_BYTES)
        terms.chunk_bytes /= 2;
    return terms;
}

int mg_terms_agree(mg_company *company, const mg_device *device, const mg_settings *settings,
                   mg_terms *terms)
{
    int size;
    MPI_Comm_size(company->comm, &size);
    card mine;
    memset(&mine, 0, sizeof mine);
    find_place(&mine.place);
    mine.identity = device->identity;
    mine.transport = settings->transport;
    mine.wait = settings->wait;
    mine.ipc = settings->ipc;
    mine.blocks = (int32_t)device->blocks;

    card *cards = calloc((size_t)size, sizeof *cards);
    int status = mg_together_agree(company, cards ? MPI_SUCCESS : MG_NO_MEMORY());
    if (status == MPI_SUCCESS)
        status = mg_together_gather(company, &mine, sizeof mine, cards);
    if (status == MPI_SUCCESS)
        status = check_reach(cards, size);
    if (status == MPI_SUCCESS)
        *terms = settle(cards, size);
    free(cards);
    return status;
}
