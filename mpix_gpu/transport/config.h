/* The configuration that the ranks of a queue agree on before they allocate anything. */
#pragma once

#include "backend/device.h"
#include "transport/node_map.h"
#include "util/bootstrap.h"

enum { MG_CTRL_MSG_BYTES = 320, MG_MOST_NET_CHANNELS = 1024 };

/* Control messages go between the ranks' service threads, or between their watchdogs. */
enum mg_ctrl_line { MG_LINE_SERVICE, MG_LINE_WATCH, MG_LINES };

enum { MG_FEWEST_SHARED_BLOCKS = 16 }; /* that a rank gets, however many share its GPU */

typedef struct mg_config {
    uint32_t fewest_slices;     /* of any rank: for collectives, the network, and host queues */
    uint32_t staging_slices;    /* that an arena has room for in each rendezvous pipeline */
    bool wait_flags;            /* the stream, and not a kernel, waits for persistent requests */
    bool has_wait_flags;        /* for that, or for copy engines */
    uint64_t copy_engine_bytes; /* a copy engine moves messages of this size or more */
    bool takes_turns;           /* some ranks share a GPU without MPS */
    bool has_network;           /* the queue spans nodes, or a setting asks for the network */
    bool is_lazy;               /* it takes its device memory at its first use (ipc/setup.h) */
    bool is_side; /* it runs another queue's nonblocking collectives, and borrows its arrays */
    bool checks;  /* some rank has MPIX_GPU_CHECK */
    uint64_t first_round;   /* where all counters start: 0, unless a rank has MPIX_GPU_WRAP */
    bool pushes_only;       /* some pair of ranks on some node never reads each other's memory */
    bool has_gpu, has_host; /* among the ranks' streams */
    int max_peers;          /* the least of any rank, and no more than direct calls can have */
    mg_node_map node_map;
    bool loopback; /* the loopback interface reaches all ranks */

    /* These differ from rank to rank. The local ranks share memory with this one, and include it.
     */
    int rank, size;
    uint32_t slices;               /* the most of one message, and the most blocks of one copy */
    uint32_t rndv_slices;          /* the same, for a rendezvous pipeline */
    int *local_ranks, local_count; /* in order */
    int *local_index;              /* by rank: its index among those, which is its channel, or -1 */
    uint64_t chunk_bytes;          /* of their rendezvous pipelines */
    uint64_t machine;              /* the same number for the ranks under one Linux kernel */
    int machine_index, machine_size;
    enum mg_memory team_memory; /* of the node's collectives: the device's if all pairs have IPC */
    int cores, core_sharers; /* that this rank may run on, and the ranks that have the same ones */
} mg_config;

/* A rendezvous pipeline's slices are a power of two. */
static inline uint32_t mg_rndv_slices_within(uint32_t slices)
{
    return 1U << (31 - __builtin_clz(slices));
}

/* Collective. All ranks succeed or all fail, and mg_config_destroy must follow either way. */
int mg_config_agree(mg_bootstrap *bootstrap, const mg_device *device, const mg_settings *settings,
                    mg_config *config);
mg_config mg_config_for_side(const mg_config *config);
void mg_config_destroy(mg_config *config);
