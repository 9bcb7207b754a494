/* A queue's state, in the memory of the device that runs its stream. */
#pragma once

#include "kernel/abi/channel.h"
#include "kernel/abi/report.h"

enum {
    /* The ranges of mg_device_state.transfers. */
    MG_BLOCKING_SEND = 1,
    MG_BLOCKING_RECV,
    MG_FIRST_REQUEST,
    MG_FIRST_CAPTURED = MG_FIRST_REQUEST + MG_MAX_REQUESTS,
    MG_FIRST_UNEXPECTED = MG_FIRST_CAPTURED + MG_MAX_CAPTURED_REQUESTS,
    MG_TRANSFERS = MG_FIRST_UNEXPECTED + MG_MAX_UNEXPECTED,

    MG_SHORT_SEARCH = 16, /* a match queue gets a hash index once a search is longer */
    MG_BUCKET_BITS = 13,
    MG_DISMISSED = 1 << 16,
};

/* A posted send, a posted receive, or an unexpected message. */
typedef struct mg_transfer {
    char *buffer;
    uint64_t capacity;
    uint64_t length;        /* of the message */
    uint64_t origin_buffer; /* from an RTS: the sender's buffer, and its transfer */
    uint32_t origin;
    int32_t channel, tag;
    uint32_t next;
    uint32_t pending;
    const struct mg_layout *layout;
} mg_transfer;

enum mg_match_queue { MG_POSTED_RECEIVES, MG_UNEXPECTED_MESSAGES, MG_MATCH_QUEUES };

/* A transfer's entry in the hash index of its match queue. */
typedef struct mg_hash_node {
    uint32_t before; /* in the match queue */
    uint32_t next;   /* in the bucket */
    uint64_t age;    /* the lower is the older */
} mg_hash_node;

/* Hands out the numbers 1 to n, and first those that were given back. */
typedef struct mg_free_list {
    uint32_t returned, issued;
} mg_free_list;

/* How the blocks of the running launch stand. */
typedef struct mg_grid_state {
    uint64_t has_leader;
    uint64_t left_blocks[MG_MAX_BLOCKS / 64]; /* those that have left their work to the leader */
    uint32_t gone; /* blocks that have ended; MG_DISMISSED shares the word, and so needs no fence */
    uint32_t padding[25];
} mg_grid_state;

typedef struct mg_device_state_head {
    uint64_t failed;
    /* Constant. */
    mg_report *report;
    const mg_net_status *net; /* null if the queue is on one node */
    uint64_t timeout_ns;
    uint64_t wildcard_traffic; /* an index into `traffic` */
    uint32_t local_channels;   /* they come before the inter-node ones */
    uint32_t rndv_slices;      /* the most of any channel */
    /* Only the leader writes these. */
    uint64_t net_channels;
    mg_list match_queues[MG_MATCH_QUEUES];
    mg_free_list entries, cells;
    uint32_t last_indexed[MG_MATCH_QUEUES]; /* 0 if the match queue has no index */
    uint64_t next_age;
    /* Constant, and null without MPIX_GPU_STATS. The second is a copy in host memory. */
    mg_traffic *traffic, *shown_traffic;
    uint64_t padding;
} mg_device_state_head;

/* The channels follow it in memory. */
typedef struct mg_device_state {
    mg_device_state_head head;
    mg_grid_state grid;
    mg_transfer transfers[MG_TRANSFERS + MG_TRANSFERS % 2];
    uint64_t rndv_layouts[MG_TRANSFERS + MG_TRANSFERS % 2]; /* by transfer, for the other blocks */
    /* The store of unexpected messages. */
    uint32_t next_entry[MG_MAX_UNEXPECTED], next_cell[MG_MAX_UNEXPECTED_CELLS];
    char inline_data[MG_MAX_UNEXPECTED][MG_INLINE_BYTES];
    char cell_data[MG_MAX_UNEXPECTED_CELLS][MG_EAGER_BYTES];

    mg_hash_node hash_nodes[(MG_TRANSFERS + 7) / 8 * 8];
    mg_list buckets[MG_MATCH_QUEUES][1 << MG_BUCKET_BITS];
} mg_device_state;
