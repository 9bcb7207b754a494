/* Works out the configuration from what each rank tells the others about its place and its
 * settings. */
#include "transport/config.h"

#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "mpix_gpu.h"
#include "util/map.h"

/* With MPIX_GPU_WRAP the first two rounds fill both bounce buffers, and then 32-bit flags wrap. */
#define ROUND_BEFORE_WRAP (UINT32_MAX - UINT64_C(2))

enum {
    STAGING_BYTES = 16 << 20, /* for all of a rank's rendezvous pipelines */
    SMALLEST_CHUNK = 4 << 10,
    LARGEST_CHUNK = 128 << 10,
};

/* Ranks share a node if they run under one Linux kernel, and see the same processes and network. */
typedef struct place {
    uint64_t machine, processes, network;
} place;

typedef struct rank_info {
    place place;
    char uuid[16];
    int32_t kind, transport, wait, check, wrap, max_peers, copy_engine;
    uint64_t cores; /* a hash of its affinity mask */
} rank_info;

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

static uint64_t hash_cores(int *count)
{
    cpu_set_t cores;
    uint64_t hash = 0;
    *count = (int)sysconf(_SC_NPROCESSORS_ONLN);
    if (sched_getaffinity(0, sizeof cores, &cores))
        return hash;
    *count = CPU_COUNT(&cores);
    for (int core = 0; core < CPU_SETSIZE; core++)
        hash = (hash + (CPU_ISSET(core, &cores) != 0)) * UINT64_C(0x9e3779b97f4a7c15);
    return hash;
}

/* Half of the processors saturate the memory, and leave the rest to the program and to the peer. */
static uint32_t choose_blocks(const mg_device *device, uint32_t sharers)
{
    if (device->copy_blocks)
        return device->copy_blocks;
    const uint64_t fair = (uint64_t)device->identity.processors / mg_max(2, sharers);
    uint32_t blocks = MG_MAX_BLOCKS;
    while (blocks > fair && blocks > MG_FEWEST_SHARED_BLOCKS)
        blocks /= 2;
    return blocks;
}

static int check_transport(const rank_info *infos, int size)
{
    for (int rank = 1; rank < size; rank++)
        if (infos[rank].transport != infos->transport)
            return MG_FAIL(MPI_ERR_ARG,
                           "ranks 0 and %d have different values of MPIX_GPU_TRANSPORT", rank);
    return MPI_SUCCESS;
}

/* Returns how many ranks have this one's device. */
static uint32_t find_local_ranks(const rank_info *infos, mg_config *config)
{
    const rank_info *mine = &infos[config->rank];
    config->local_index = config->local_ranks + config->size;
    const bool forced = mine->transport != MG_TRANSPORT_AUTO;
    uint32_t sharers = 0;
    config->machine = mine->place.machine;
    config->loopback = true;
    for (const rank_info *each = infos; each < infos + config->size; each++) {
        const bool same_machine = each->place.machine == mine->place.machine;
        config->loopback &= same_machine && each->place.network == mine->place.network;
        config->machine_index += same_machine && each < mine;
        config->machine_size += same_machine;
        config->core_sharers += same_machine && each->cores == mine->cores;
        sharers += same_machine && !memcmp(each->uuid, mine->uuid, sizeof mine->uuid);
        const bool local =
            forced ? each == mine : !memcmp(&each->place, &mine->place, sizeof(place));
        config->local_index[each - infos] = local ? config->local_count : -1;
        if (local)
            config->local_ranks[config->local_count++] = (int)(each - infos);
    }
    config->has_network = forced || config->local_count < config->size;
    return sharers;
}

static void combine_settings(const rank_info *infos, mg_config *config)
{
    bool spin = false, stream = false;
    config->copy_engine_bytes = UINT64_MAX;
    config->max_peers = MG_MOST_NET_CHANNELS;
    for (const rank_info *each = infos; each < infos + config->size; each++) {
        config->has_host |= each->kind == MPIX_GPU_STREAM_HOST;
        config->has_gpu |= each->kind != MPIX_GPU_STREAM_HOST;
        config->max_peers =
            each->max_peers < config->max_peers ? each->max_peers : config->max_peers;
        if (each->copy_engine)
            config->copy_engine_bytes =
                mg_min(config->copy_engine_bytes, (uint64_t)each->copy_engine);
        config->checks |= each->check;
        config->first_round |= each->wrap ? ROUND_BEFORE_WRAP : 0;
        spin |= each->wait == MG_WAIT_SPIN;
        stream |= each->wait == MG_WAIT_STREAM;
    }
    /* A peer on another node cannot set a wait flag. */
    config->wait_flags = !config->has_network && (stream || (config->takes_turns && !spin));
    /* A check fails the queue when it finds a freed buffer, but a copy engine would still write it.
     */
    if (config->checks)
        config->copy_engine_bytes = UINT64_MAX;
    config->has_wait_flags = config->wait_flags || config->copy_engine_bytes != UINT64_MAX;
}

static void choose_slices(bool on_gpu, int fewest, int of_gpus, mg_config *config)
{
    config->fewest_slices = (uint32_t)fewest;
    config->slices = (uint32_t)(on_gpu ? of_gpus : fewest);
    config->rndv_slices = mg_rndv_slices_within(config->slices);
    config->staging_slices =
        mg_rndv_slices_within((uint32_t)(of_gpus < INT_MAX ? of_gpus : fewest));
    config->chunk_bytes = LARGEST_CHUNK;
    while (config->chunk_bytes > SMALLEST_CHUNK &&
           2 * config->chunk_bytes * config->staging_slices * (uint64_t)config->local_count >
               STAGING_BYTES)
        config->chunk_bytes /= 2;
}

/* A host queue has few blocks, which must not limit what GPUs send to each other. */
static int agree_on_sharing(mg_bootstrap *bootstrap, const mg_device *device, uint32_t sharers,
                            mg_config *config)
{
    enum { BLOCKS, BLOCKS_OF_GPUS, SIDE_BY_SIDE, VALUES };
    const bool on_gpu = device->identity.kind != MPIX_GPU_STREAM_HOST;
    const int blocks = (int)choose_blocks(device, sharers);
    int least[VALUES] = {blocks, on_gpu ? blocks : INT_MAX,
                         sharers == 1 || !device->identity.takes_turns};
    MG_TRY(mg_bootstrap_min_each(bootstrap, VALUES, least));
    choose_slices(on_gpu, least[BLOCKS], least[BLOCKS_OF_GPUS], config);
    config->takes_turns = !least[SIDE_BY_SIDE];
    return MPI_SUCCESS;
}

static int negotiate(mg_bootstrap *bootstrap, const mg_device *device, const rank_info *mine,
                     rank_info *infos, mg_config *config)
{
    MG_TRY(mg_bootstrap_allgather(bootstrap, mine, sizeof *mine, infos));
    MG_TRY(check_transport(infos, config->size));
    MG_TRY(agree_on_sharing(bootstrap, device, find_local_ranks(infos, config), config));
    combine_settings(infos, config);
    config->node_map = mg_node_map_flat(config->size);
    return mg_bootstrap_agree(bootstrap,
                              mine->transport != MG_TRANSPORT_AUTO
                                  ? MPI_SUCCESS
                                  : mg_node_map_create(&infos->place, sizeof(place), sizeof *infos,
                                                       config->size, &config->node_map));
}

int mg_config_agree(mg_bootstrap *bootstrap, const mg_device *device, const mg_settings *settings,
                    mg_config *config)
{
    MPI_Comm_rank(bootstrap->comm, &config->rank);
    MPI_Comm_size(bootstrap->comm, &config->size);
    rank_info mine = {find_place(),          "",
                      device->identity.kind, settings->transport,
                      settings->wait,        settings->check,
                      settings->wrap,        settings->max_peers,
                      settings->copy_engine, hash_cores(&config->cores)};
    memcpy(mine.uuid, device->identity.uuid, sizeof mine.uuid);

    rank_info *infos = calloc((size_t)config->size, sizeof *infos);
    config->local_ranks = calloc(2 * (size_t)config->size, sizeof *config->local_ranks);
    int status =
        mg_bootstrap_agree(bootstrap, infos && config->local_ranks ? MPI_SUCCESS : MG_NO_MEMORY());
    MG_THEN(status, negotiate(bootstrap, device, &mine, infos, config));
    free(infos);
    return status;
}

/* It has no pairs of its own, and so no wait flags. */
mg_config mg_config_for_side(const mg_config *config)
{
    mg_config side = *config;
    side.is_side = side.is_lazy = true;
    side.wait_flags = side.has_wait_flags = side.checks = false;
    side.copy_engine_bytes = UINT64_MAX;
    return side;
}

void mg_config_destroy(mg_config *config)
{
    if (!config->is_side) {
        free(config->local_ranks);
        mg_node_map_destroy(&config->node_map);
    }
    *config = (mg_config){0};
}
