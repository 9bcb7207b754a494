/* What the ranks of a queue agree on before they allocate anything. */
#ifndef MG_TRANSPORT_CONFIG_H
#define MG_TRANSPORT_CONFIG_H

#include "backend/device.h"
#include "transport/node_map.h"
#include "util/bootstrap.h"

enum { MG_CTRL_MSG_BYTES = 320, MG_MOST_NET_CHANNELS = 1024 };

/* Letters go between the ranks' service threads, or between their watchdogs. */
enum mg_ctrl_line { MG_LINE_SERVICE, MG_LINE_WATCH, MG_LINES };

typedef struct mg_config {
    enum mg_memory memory; /* of the near channels: device memory if every rank may try IPC */
    uint32_t slices;       /* most of one message, and most blocks of one copy */
    uint32_t rndv_slices;  /* the same, down to a power of two */
    bool wait_flags;       /* the stream, not a kernel, waits for persistent requests */
    bool has_wait_flags;   /* for that, or for copy engines */
    uint64_t
        copy_engine_bytes;  /* from which those move a message: the least that any rank has set */
    bool takes_turns;       /* some ranks share a GPU without MPS */
    bool has_network;       /* some ranks are far from each other, or a setting says so */
    bool checks, wraps;     /* some rank has MPIX_GPU_CHECK, or MPIX_GPU_WRAP */
    bool has_gpu, has_host; /* among the streams */
    int max_peers;          /* the least of any rank, and no more than direct calls can have */
    mg_node_map node_map;
    bool loopback; /* that reaches them all */

    /* These differ from rank to rank. */
    int rank, size;
    int *local_ranks,
        local_count;      /* the ranks that share memory with this one, itself too, in order */
    uint64_t chunk_bytes; /* of their pipes */
    uint64_t machine;     /* the same number for the ranks under one kernel */
    int machine_index, machine_size;
} mg_config;

/* Collective. All ranks succeed or all fail, and mg_config_destroy must follow either way. */
int mg_config_agree(mg_bootstrap *bootstrap, const mg_device *device, const mg_settings *settings,
                    mg_config *config);
void mg_config_destroy(mg_config *config);

/* A rank's place in `near`, or -1 if it is far. */
int mg_config_find_local(const mg_config *config, int rank);

#endif
