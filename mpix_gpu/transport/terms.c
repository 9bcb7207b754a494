#include "transport/terms.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "mpix_gpu.h"
#include "util/map.h"

enum {
    FEWEST_SHARED_BLOCKS = 16,
    STAGING_BYTES = 16 << 20, /* for all of a rank's pipes */
    SMALLEST_CHUNK = 4 << 10,
    LARGEST_CHUNK = 128 << 10,
};

/* Ranks are near if they run under one kernel, and see the same processes and the same network. */
typedef struct place {
    uint64_t machine, processes, network;
} place;

typedef struct card {
    place place;
    char uuid[16];
    int32_t kind, transport, wait, ipc, check, wrap, max_peers, copy_engine;
} card;

static uint64_t find_namespace(const char *path)
{
    struct stat space;
    return stat(path, &space) ? 0 : space.st_ino;
}

static place find_place(void)
{
    char boot[64] = "";
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    if (!file || !fgets(boot, sizeof boot, file))
        gethostname(boot, sizeof boot - 1);
    if (file)
        fclose(file);
    return (place){mg_hash_text(boot), find_namespace("/proc/self/ns/pid"),
                   find_namespace("/proc/self/ns/net")};
}

/* Half of the processors saturate the memory, and leave the rest to the program and to the peer. */
static uint32_t choose_blocks(const mg_device *device, uint32_t sharers)
{
    if (device->blocks)
        return device->blocks;
    const uint64_t fair = (uint64_t)device->identity.processors / mg_max(2, sharers);
    uint32_t blocks = MG_MAX_SEATS;
    while (blocks > fair && blocks > FEWEST_SHARED_BLOCKS)
        blocks /= 2;
    return blocks;
}

static int check_transport(const card *cards, int size)
{
    for (int rank = 1; rank < size; rank++)
        if (cards[rank].transport != cards->transport)
            return MG_FAIL(MPI_ERR_ARG,
                           "ranks 0 and %d have different values of MPIX_GPU_TRANSPORT", rank);
    return MPI_SUCCESS;
}

/* Returns how many ranks have this one's device. */
static uint32_t find_neighbours(const card *cards, mg_terms *terms)
{
    const card *mine = &cards[terms->rank];
    const bool forced = mine->transport != MG_TRANSPORT_AUTO;
    uint32_t sharers = 0;
    terms->machine = mine->place.machine;
    terms->loopback = true;
    for (const card *each = cards; each < cards + terms->size; each++) {
        const bool beside = each->place.machine == mine->place.machine;
        terms->loopback &= beside && each->place.network == mine->place.network;
        terms->machine_index += beside && each < mine;
        terms->machine_size += beside;
        sharers += beside && !memcmp(each->uuid, mine->uuid, sizeof mine->uuid);
        if (forced ? each == mine : !memcmp(&each->place, &mine->place, sizeof(place)))
            terms->near[terms->near_count++] = (int)(each - cards);
    }
    terms->has_network = forced || terms->near_count < terms->size;
    int *fitted = realloc(terms->near, mg_max(1, (uint64_t)terms->near_count) * sizeof *fitted);
    terms->near = fitted ? fitted : terms->near;
    return sharers;
}

static void settle(const card *cards, mg_terms *terms)
{
    bool spin = false, stream = false;
    terms->memory = MG_MEMORY_DEVICE;
    terms->engine_bytes = UINT64_MAX;
    terms->max_peers = MG_MOST_FAR_CHANNELS;
    for (const card *each = cards; each < cards + terms->size; each++) {
        if (each->kind == MPIX_GPU_STREAM_HOST || each->kind != cards->kind || !each->ipc)
            terms->memory = MG_MEMORY_SHARED;
        terms->has_host |= each->kind == MPIX_GPU_STREAM_HOST;
        terms->has_gpu |= each->kind != MPIX_GPU_STREAM_HOST;
        terms->max_peers = each->max_peers < terms->max_peers ? each->max_peers : terms->max_peers;
        if (each->copy_engine)
            terms->engine_bytes = mg_min(terms->engine_bytes, (uint64_t)each->copy_engine);
        terms->checks |= each->check;
        terms->wraps |= each->wrap;
        spin |= each->wait == MG_WAIT_SPIN;
        stream |= each->wait == MG_WAIT_STREAM;
    }
    /* Far peers cannot ring a bell. */
    terms->bells = !terms->has_network && (stream || (terms->takes_turns && !spin));
    /* A check fails the queue when it finds a freed buffer, and an engine would still write that.
     */
    if (terms->checks)
        terms->engine_bytes = UINT64_MAX;
    terms->has_bells = terms->bells || terms->engine_bytes != UINT64_MAX;
    terms->pipe_lanes = 1U << (31 - __builtin_clz(terms->lanes));
    terms->chunk_bytes = LARGEST_CHUNK;
    while (terms->chunk_bytes > SMALLEST_CHUNK &&
           2 * terms->chunk_bytes * terms->pipe_lanes * (uint64_t)terms->near_count > STAGING_BYTES)
        terms->chunk_bytes /= 2;
}

static int negotiate(mg_company *company, const mg_device *device, const card *mine, card *cards,
                     mg_terms *terms)
{
    MG_TRY(mg_together_gather(company, mine, sizeof *mine, cards));
    MG_TRY(check_transport(cards, terms->size));
    const uint32_t sharers = find_neighbours(cards, terms);
    int lanes = (int)choose_blocks(device, sharers);
    int side_by_side = sharers == 1 || !device->identity.takes_turns;
    MG_TRY(mg_together_least(company, &lanes));
    MG_TRY(mg_together_least(company, &side_by_side));
    terms->lanes = (uint32_t)lanes;
    terms->takes_turns = !side_by_side;
    settle(cards, terms);
    terms->tiers = mg_tiers_flat(terms->size);
    return mg_together_agree(company,
                             mine->transport != MG_TRANSPORT_AUTO
                                 ? MPI_SUCCESS
                                 : mg_tiers_create(&cards->place, sizeof(place), sizeof *cards,
                                                   terms->size, &terms->tiers));
}

int mg_terms_agree(mg_company *company, const mg_device *device, const mg_settings *settings,
                   mg_terms *terms)
{
    MPI_Comm_rank(company->comm, &terms->rank);
    MPI_Comm_size(company->comm, &terms->size);
    card mine = {find_place(),          "",
                 device->identity.kind, settings->transport,
                 settings->wait,        settings->ipc,
                 settings->check,       settings->wrap,
                 settings->max_peers,   settings->copy_engine};
    memcpy(mine.uuid, device->identity.uuid, sizeof mine.uuid);

    card *cards = calloc((size_t)terms->size, sizeof *cards);
    terms->near = calloc((size_t)terms->size, sizeof *terms->near);
    int status = mg_together_agree(company, cards && terms->near ? MPI_SUCCESS : MG_NO_MEMORY());
    if (status == MPI_SUCCESS)
        status = negotiate(company, device, &mine, cards, terms);
    free(cards);
    return status;
}

void mg_terms_destroy(mg_terms *terms)
{
    free(terms->near);
    mg_tiers_destroy(&terms->tiers);
    *terms = (mg_terms){0};
}

static int compare_ranks(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

int mg_terms_find_near(const mg_terms *terms, int rank)
{
    if (!terms->has_network)
        return rank;
    const int *found =
        bsearch(&rank, terms->near, (size_t)terms->near_count, sizeof rank, compare_ranks);
    return found ? (int)(found - terms->near) : -1;
}
