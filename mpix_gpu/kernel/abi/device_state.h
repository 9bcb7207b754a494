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
    MG_GETS = 16, /* that are under way at once */
    MG_SMALLEST_CELL = 64,
    MG_CELL_SIZES = 10, /* powers of two, up to MG_EAGER_BYTES */
};

/* The bits of mg_device_state_head.lock. Above them is the serial of the last deferred start that
 * has been posted. */
enum mg_lock_bit {
    MG_LOCK_STREAM = 1,     /* a kernel of the queue's stream holds it, or waits for it */
    MG_LOCK_BACKGROUND = 2, /* a background kernel holds it */
    MG_LOCK_OPEN = 4,       /* some direct call needs more work of this rank */
    MG_LOCK_BITS = 3,
};

/* A posted send, a posted receive, or an unexpected message. */
typedef struct mg_transfer {
    char *buffer;
    uint64_t capacity;
    uint64_t length;        /* of the message */
    uint64_t origin_buffer; /* from an RTS: the sender's buffer, and its transfer. A send has its
                               mg_posting.mapped here. */
    uint32_t origin;
    int32_t channel, tag;
    uint32_t next;
    uint32_t pending;    /* 0 if it is complete; may be MG_HAS_DATA */
    uint32_t registered; /* as in mg_posting */
    const struct mg_layout *layout;
} mg_transfer;

/* A receive that has got its data, and released its sender, before it was matched. */
enum { MG_HAS_DATA = 2 };

/* A get that is under way. Any block may claim its slices, one at a time. */
typedef struct mg_get {
    uint64_t unclaimed; /* counts down, and past 0 */
    uint64_t finished;
    uint64_t transfer; /* 0 if there is no get */
    uint64_t padding;
} mg_get;

enum mg_match_queue { MG_POSTED_RECEIVES, MG_UNEXPECTED_MESSAGES, MG_MATCH_QUEUES };

/* A transfer's entry in the hash index of its match queue. */
typedef struct mg_hash_node {
    uint32_t before; /* in the match queue */
    uint32_t next;   /* in the bucket */
    uint64_t age;    /* the lower is the older */
} mg_hash_node;

/* The store of unexpected messages: their transfers, and cells for their data. */
typedef struct mg_store {
    uint64_t bytes; /* of the cells in use */
    uint32_t count;
    uint32_t issued,
        returned;     /* transfers: how many have ever been used, and a list of free ones */
    bool is_at_limit; /* it has turned a message down that it should have taken */
    char *free_cells[MG_CELL_SIZES]; /* each holds the address of the next */
    char *slab, *slab_end;           /* what is left for new cells */
    uint64_t slabs;
} mg_store;

/* How the blocks of the running launch stand. */
typedef struct mg_grid_state {
    uint64_t has_leader;
    uint64_t left_blocks[MG_MAX_BLOCKS / 64]; /* those that have left their work to the leader */
    uint32_t gone; /* blocks that have ended; MG_DISMISSED shares the word, and so needs no fence */
    uint32_t votes; /* in a batch: 1 for each helper that is done, and MG_DISMISSED if it gave up */
    uint32_t suspended; /* the launch has left the rest of its wait to the next */
    uint32_t padding[23];
} mg_grid_state;

typedef struct mg_device_state_head {
    /* The eager kernels load these two together. */
    uint64_t failed;
    uint64_t lock; /* guards the state of direct calls (p2p/lock.h) */
    /* Constant. */
    uint64_t *fins; /* by transfer: a receiver sets the word when it has got that send's data */
    mg_report *report;
    mg_net_status *net; /* null if the queue is on one node */
    uint64_t timeout_ns;
    uint64_t wildcard_traffic; /* an index into `traffic` */
    uint32_t local_channels;   /* they come before the inter-node ones */
    uint32_t rndv_slices;      /* the most of any channel */
    /* Only the leader writes these. */
    uint64_t net_channels;
    mg_list match_queues[MG_MATCH_QUEUES];
    uint64_t has_gets;                      /* under way or waiting */
    uint32_t last_indexed[MG_MATCH_QUEUES]; /* 0 if the match queue has no index */
    uint64_t next_age;
    /* Constant, and null without MPIX_GPU_STATS. The second is a copy in host memory. */
    mg_traffic *traffic, *shown_traffic;

    /* Constant. A side queue has no inter-node channels, and its truncations go to its main queue.
     */
    uint64_t has_net_channels;
    mg_report *main_report;
    uint64_t zero; /* for copies */
    /* The host sets it once. A queue and its side queue fail together. */
    struct mg_device_state *twin;
    uint64_t padding[12];
} mg_device_state_head;

/* The channels follow it in memory. */
typedef struct mg_device_state {
    mg_device_state_head head;
    mg_grid_state grid;
    mg_get gets[MG_GETS];
    uint32_t
        batch_slices[MG_MAX_STEPS]; /* by step of a batch: those of its get that are finished */
    char first_slab[MG_USUAL_STORE_BYTES];
    mg_store store;
    mg_list waiting_gets;
    uint64_t refused_serial; /* of a due start whose background kernel has found the lock taken */
    uint64_t padding[14];
    mg_transfer transfers[MG_TRANSFERS + MG_TRANSFERS % 2];
    uint64_t
        rndv_layouts[(MG_FIRST_UNEXPECTED + 15) / 16 * 16]; /* by transfer, for the other blocks */
    mg_hash_node hash_nodes[(MG_TRANSFERS + 7) / 8 * 8];
    mg_list buckets[MG_MATCH_QUEUES][1 << MG_BUCKET_BITS];
} mg_device_state;
