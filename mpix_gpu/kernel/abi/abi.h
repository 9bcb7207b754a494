/* The data that the protocol works on. The host builds it; the code beside this file runs it, on a
 * host thread or in a kernel. All-zero memory is the valid starting state of every structure here,
 * apart from the fields marked constant. docs/design.md describes the protocol as a whole. */
#ifndef MG_KERNEL_ABI_ABI_H
#define MG_KERNEL_ABI_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kernel/abi/coll.h"

enum {
    MG_MAX_BLOCKS = 128, /* blocks of one operation, and so lanes of one message */
    MG_MAX_THREADS = 512,
    MG_MAX_STEPS = 44, /* requests of one launch: kernel arguments are limited to 4 KiB */
    MG_FEW_STEPS = 4,  /* up to here the arguments are short, which launches faster */

    MG_MAX_FIELDS = 256,
    MG_MAX_TASKS = 64, /* of one block at a time */

    MG_LL_MSG_WORDS = 6,
    MG_FIFO_SHIFT = 17,
    MG_FIFO_WORDS = 1 << MG_FIFO_SHIFT,
    MG_SMALL_BYTES = 16 << 10, /* always travels in the ring */
    MG_SMALL_MESSAGES = 16,    /* the ring keeps room for this many of those */
    MG_EAGER_BYTES = 32 << 10, /* travels in the ring if that leaves the room above */

    MG_LL_SLICE_BYTES = 4 << 10,
    MG_LL_SLICES = 16,
    MG_SLICE_BYTES = 16 << 10, /* a copy takes another lane for each of these */
    MG_SLICE_ALIGN = 512,
    MG_STRIPE_BYTES = 256 << 10, /* longer mapped lanes take turns in stripes of this */

    /* For far peers: those that the network reaches. */
    MG_MOST_NET_PEERS = 32768,
    MG_NET_SLICES = 4, /* of a pipe */
    MG_NET_SLICE_BYTES = 128 << 10,
    MG_NET_CHUNK_BYTES = 256 << 10,
    MG_CREDIT_SHIFT = 13,     /* a ring's credit comes in units of so many words */
    MG_PART_BYTES = 64 << 20, /* most of one write */
    MG_STAMP_BYTES = 256,

    MG_MAX_REQUESTS = 16384,         /* Isend and Irecv requests not yet waited for */
    MG_MAX_CAPTURED_REQUESTS = 4096, /* the same, inside a capture */
    MG_MAX_UNEXPECTED = 4096,
    MG_MAX_UNEXPECTED_CELLS = 288, /* of them, eager ones above MG_INLINE_BYTES */
    MG_INLINE_BYTES = 256,
    MG_SHORT_SEARCH = 16, /* a longer one for a match makes an index */
    MG_BUCKET_BITS = 13,

    /* How mg_device_state.transfers is divided. Index 0 ends a list. */
    MG_BLOCKING_SEND = 1,
    MG_BLOCKING_RECV,
    MG_FIRST_REQUEST,
    MG_FIRST_CAPTURED = MG_FIRST_REQUEST + MG_MAX_REQUESTS,
    MG_FIRST_UNEXPECTED = MG_FIRST_CAPTURED + MG_MAX_CAPTURED_REQUESTS,
    MG_TRANSFERS = MG_FIRST_UNEXPECTED + MG_MAX_UNEXPECTED,

    MG_ANY = -1,               /* a wildcard source or tag */
    MG_HALO_TAG = -2,          /* and below: the pairs of halos */
    MG_COLLECTIVE_TAG = -1024, /* and below, in turn: collectives */
    MG_WAIT_FLAGS = 16384,
    MG_WAIT_FLAG_SET = 1, /* a silent bell is even */
};

/* ---- What one launch does ---- */

enum mg_role { MG_RECV, MG_SEND, MG_READY_SEND };
enum mg_action { MG_START = 1, MG_WAIT = 2 };

enum mg_route {
    MG_ROUTE_DIRECT, /* a direct call: matched where the stream runs */
    MG_ROUTE_LL,     /* persistent, through two bounce buffers with the flag in the data */
    MG_ROUTE_STAGED, /* persistent, through two bounce buffers with a flag behind the data */
    MG_ROUTE_MAPPED, /* persistent, from buffer to buffer */
};

/* A lane's state is a round and one of these. The mapped route also sends it as its signal; on the
 * buffered routes the signal is the last round that was filled, or emptied. */
enum mg_stage {
    MG_STAGE_IDLE,     /* the round has been waited for */
    MG_STAGE_BEGUN,    /* started, and the peer has not been told */
    MG_STAGE_OPEN,     /* the peer may copy from or to my buffer */
    MG_STAGE_CLAIMING, /* I copy, unless the peer has said the same */
    MG_STAGE_YIELDED,  /* both did, and the receiver copies */
    MG_STAGE_MOVED,
    MG_STAGE_BITS = 3,
};

/* One side of one lane of a persistent pair. A lane is a slice of the message with a protocol of
 * its own, so the blocks that move a message never wait for each other. */
typedef struct mg_slice {
    uint64_t signal;  /* written by the peer */
    uint64_t reached; /* written by the peer where streams wait on bells: its last started round */
    uint64_t checked; /* the same, of a ready send's receive under MPIX_GPU_CHECK */
    uint64_t peer_line[5];
    uint64_t state; /* written by this side */
    /* For far pairs. */
    uint64_t stripe;   /* the next to move */
    uint64_t arrivals; /* lane n counts the lanes that have moved stripe n, over all rounds */
    /* Lane 0: some lane is looking at the terminal, and puts its news in `signal`. */
    uint64_t looking;
    uint64_t own_line[4];
} mg_slice;

/* Where a far pair meets the network, in host memory. */
typedef struct mg_pair_signals {
    /* The stripes that a sender has filled, or the rounds that a receiver has emptied. */
    uint64_t released;
    uint64_t own_line[7];
    uint64_t signals[2]; /* a receiver's: parts that are in, by buffer; a sender's first: credits */
    uint64_t network_line[6];
} mg_pair_signals;

typedef struct mg_pairing {
    mg_slice *mine;
    union {
        mg_slice *theirs;
        mg_pair_signals *net_signals; /* of a far pair */
    };
    char *remote; /* the bounce buffers, or the peer's buffer; a far sender has copies of the former
                   */
    uint64_t slice_bytes;
    uint64_t *my_wait_flag; /* null where kernels do the waiting */
    union {
        uint64_t *their_wait_flag;
        uint64_t *doorbell; /* of a far pair: the NIC's, or null */
    };
} mg_pairing;

typedef struct mg_posting {
    uint64_t *record;    /* takes the status as a note flagged with the ticket; may be null */
    uint64_t *delivered; /* takes the number of bytes received; may be null */
    uint32_t seq;
    uint32_t transfer;
    uint64_t *fifo;   /* to or from the peer, as in its channel; it saves the short way a load */
    uint64_t ordinal; /* among the host's sends to the peer, or its receives; only for reports */
} mg_posting;

/* The plan of one request. It holds no sequence number, so it can be replayed. */
typedef struct mg_step {
    char *buffer; /* with a shape, its base; null stands for the operation's fields */
    const struct mg_layout *layout;
    uint64_t bytes;
    int32_t peer, tag;
    uint8_t actions, role, route;
    uint8_t slices;
    uint8_t first_block; /* lane n belongs to block (first_seat + n) % blocks */
    uint8_t internode : 1;
    uint8_t stamped : 1; /* a far receive must see its data's stamp */
    /* Of a far pair: each lane has a slice of each, and they travel one by one. */
    uint8_t stripes : 6;
    uint16_t channel; /* the peer's; for a far pair, its place among the far failures */
    union {
        mg_pairing pair;
        mg_posting post;
    };
} mg_step;

enum mg_launch_flag {
    MG_LAUNCH_WAITS = 1,
    MG_LAUNCH_PAIRS = 2,      /* some steps are persistent */
    MG_LAUNCH_WAIT_FLAGS = 4, /* it starts pairs that have bells */
    MG_LAUNCH_LED = 8,        /* block 0 leads from the start */
};

enum mg_kernel {
    MG_KERNEL_LL_PAIRS,        /* packed pairs only, and a block for each lane */
    MG_KERNEL_LL_PAIRS_LAYOUT, /* the same with shapes, or from a plan */
    MG_KERNEL_MAPPED_PAIRS,    /* the same for mapped pairs */
    MG_KERNEL_EAGER_SMALL,     /* one small send, one small blocking receive, or both; one block */
    MG_KERNEL_EAGER,           /* the same, with several packets for each thread, or shapes */
    MG_KERNEL_EAGER_COUNTED,   /* the same, with far peers whose rings are gated */
    MG_KERNEL_RNDV,          /* one large blocking send or receive without a shape; block 0 leads */
    MG_KERNEL_PAIRS,         /* any persistent pairs without shapes */
    MG_KERNEL_PAIRS_LAYOUT,  /* the same with shapes, or from a plan */
    MG_KERNEL_GENERAL,       /* anything: block 0 leads, and the others help with large messages */
    MG_KERNEL_HALO_MERGE,    /* no steps: the end of a scatter */
    MG_KERNEL_GENERAL_STATS, /* the led one, and it keeps the tallies */
    MG_KERNEL_READY_CHECK,   /* moves nothing: it comes ahead of the starts of ready pairs */
    MG_KERNEL_ONESHOT,       /* no steps: a team's small collective */
    MG_KERNEL_TINY,          /* the same, with a thread for each unit of each member */
    MG_KERNEL_BULK,          /* a large one */
    MG_KERNEL_DIRECT_READ,   /* one that may read the others' buffers */
    MG_KERNEL_REDUCE_LOCAL,  /* a combination */
    MG_KERNEL_COPY_ENGINE,   /* before and after a copy engine */
    MG_KERNELS,
};

typedef struct mg_launch_head {
    struct mg_device_state *dev;
    const uint64_t *failures; /* by channel: set by a peer whose side of the queue has failed */
    uint64_t linger_ns; /* how long an idle block stays before it leaves its work to the leader */
    union {
        const mg_step
            *plan; /* a halo's steps, in the stream's memory; null if the launch carries them */
        const struct mg_merge *merge;
    };
    uint64_t first_blocks[MG_MAX_BLOCKS / 64]; /* with a block for each lane: a bit for each step */
    uint16_t blocks, threads;
    uint16_t count;
    uint8_t carried; /* how many steps' room the launch's argument needs */
    uint8_t kernel, flags;
    uint8_t reduction;
    uint8_t posts; /* the first steps that are direct calls to be started */
} mg_launch_head;

typedef struct mg_launch {
    mg_launch_head head;
    union {
        mg_step steps[MG_MAX_STEPS];
        char *fields[MG_MAX_FIELDS];
        mg_team team;
        mg_combination combination;
    };
} mg_launch;

/* ---- The end of a scatter ---- */

typedef struct mg_divisor {
    uint64_t value, reciprocal;
} mg_divisor;

typedef struct mg_source {
    uint32_t cell;   /* in the inbox, for the first field */
    uint32_t stride; /* to the next field's */
} mg_source;

typedef struct mg_merge {
    const uint64_t *offsets; /* of the targets, in a field */
    const uint32_t *ends;    /* of each target's sources, after a first 0 */
    const mg_source *sources;
    const char *inbox;
    mg_divisor targets, numbers; /* the latter in a cell */
    uint64_t fields;
    mg_number number;
} mg_merge;

/* ---- Direct calls ---- */

typedef struct mg_list {
    uint32_t head, tail;
} mg_list;

/* A posted send, a posted receive, or a message that has no receive yet. */
typedef struct mg_transfer {
    char *buffer;
    uint64_t capacity;
    uint64_t length;        /* the message's own */
    uint64_t origin_buffer; /* a large message's address and transfer at its sender */
    uint32_t origin;
    int32_t channel, tag;
    uint32_t next;
    uint32_t pending;
    const struct mg_layout *layout;
} mg_transfer;

enum mg_match_queue { MG_POSTED_RECEIVES, MG_UNEXPECTED_MESSAGES, MG_MATCH_QUEUES };

/* A transfer's place in the index of its roll. */
typedef struct mg_hash_node {
    uint32_t before; /* in the roll */
    uint32_t next;   /* in the bucket */
    uint64_t age;    /* the lower is the older */
} mg_hash_node;

enum mg_cts_kind { MG_CTS, MG_EARLY_CTS, MG_CTS_KINDS };

/* The words of a channel that the peer writes, in memory that it has mapped. A far channel writes a
 * port of its own instead, in host memory, and the network carries the changes over. Chunks may
 * pass each other there, so they arrive in a `filled` word for each of a lane's two. */
typedef struct mg_channel_signals {
    uint64_t credit; /* ring words that the peer has taken, in the channel's units */
    uint64_t credit_line[15];
    /* Notes: the large message that the peer wants now, and the one that a far peer will want. */
    uint64_t cts[MG_CTS_KINDS][8];
    uint64_t filled[MG_MAX_BLOCKS];  /* chunks that the peer has put into my pipe, by lane */
    uint64_t drained[MG_MAX_BLOCKS]; /* chunks that the peer has taken from its pipe */
    /* Far channels only. */
    uint64_t lines;                      /* that have been put into the ring */
    uint64_t cts_numbers[MG_CTS_KINDS];  /* the last notes' numbers */
    uint64_t rank, number;               /* the peer's, and its place among the far failures */
    uint64_t lengths[2 * MG_NET_SLICES]; /* of the chunks */
    uint64_t net_line[3];
} mg_channel_signals;

typedef struct mg_rndv_slice {
    uint64_t job, offset, chunks, padding;
} mg_rndv_slice;

/* One end of the staging area through which large direct messages flow, one at a time. */
typedef struct mg_rndv {
    uint64_t finished; /* lanes that have finished a job, over all jobs */
    uint64_t finished_line[15];
    mg_rndv_slice slices[MG_MAX_BLOCKS];
} mg_rndv;

/* The leader's view of a pipe. */
typedef struct mg_rndv_job {
    uint64_t expected; /* mg_rndv.finished when this job is done */
    uint32_t transfer;
    uint32_t padding;
} mg_rndv_job;

typedef struct mg_channel {
    /* Constant. */
    uint64_t *fifo_out, *fifo_in;
    mg_channel_signals *signals_out, *signals_in;
    char *staging_out, *staging_in;
    uint64_t *failure_out; /* this rank's word among the peer's failures */
    uint64_t *
        wait_flags_out; /* null if there are none; word MG_WAIT_FLAGS counts those that were used */
    uint64_t *fifo_doorbell, *credit_doorbell; /* the NIC's; may be null */
    uint32_t chunk_bytes;                      /* a lane of a pipe holds two chunks */
    /* At most. Above MG_SMALL_BYTES, the host cannot know what a message takes. */
    uint32_t eager_bytes;
    int32_t rank;       /* of a near peer */
    uint8_t rndv_shift; /* a pipe has 1 << pipe_shift lanes */
    uint8_t credit_shift;
    bool internode;
    bool counted; /* words of the ring may arrive in pieces, so it is read only up to
                   * port_in->packets
                   */
    /* The leader's. */
    uint64_t sent, credit, taken;
    mg_list outbox;    /* sends that found the ring full */
    mg_list matched;   /* large receives that wait for the pipe */
    uint32_t arriving; /* the receive that the ring's first message has matched */
    uint32_t large;    /* large transfers under way, in both directions */
    mg_rndv_job sending, receiving;
    /* Shared with the helpers. */
    uint64_t cts_in[MG_LL_MSG_WORDS];  /* the note for the lanes of pipe_in */
    uint64_t cts_out[MG_LL_MSG_WORDS]; /* and of pipe_out, if the peer is far */
    /* The leader's again. */
    uint64_t cts_sent, early_cts_sent;
    uint32_t awaiting_cts;       /* large sends that a far peer has been told of */
    uint32_t early_cts_send;     /* the one that looks for an invitation, or 0 */
    uint64_t early_cts_position; /* its place in the ring */
    mg_rndv rndv_out, rndv_in;
} mg_channel;

/* ---- Reports to the host ---- */

enum mg_fault {
    MG_FAULT_NONE,
    MG_FAULT_TIMEOUT,
    MG_FAULT_PEER,
    MG_FAULT_EARLY_SEND,
    MG_FAULT_MISMATCH
};

/* How one step stands. */
typedef struct mg_wait_record {
    uint64_t peer, tag, role, route, length, capacity;
    uint64_t waited_ns;
    uint64_t number; /* a direct call's ordinal, or a pair's round; 0 while that is being matched */
    uint64_t slices; /* a pair's, by address */
    uint64_t unexpected,
        unexpected_tag;  /* a receive's peer's unmatched messages, and the first one's tag */
    uint64_t store_full; /* no more unmatched messages can be set aside */
} mg_wait_record;

/* Only the host knows for how long the job was suspended, while a GPU's clock ran on. So a wait
 * times out only when the host's question allows it. */
enum mg_question { MG_NO_QUESTION, MG_ASK_WAIT, MG_ASK_WAIT_OR_TIME_OUT };

/* In host memory. The stream writes each incident ahead of its word. */
typedef struct mg_report {
    uint64_t abort; /* set by the host */
    uint64_t asked; /* an mg_question of the host, which the next long wait clears */
    uint64_t
        truncations; /* cleared by the host once the stream is idle; the incident is the first */
    uint64_t fault;
    mg_wait_record waiting, truncation, failure;
} mg_report;

/* One peer's, under MPIX_GPU_STATS. The near peers' come first, then the far ones' as in the far
 * failures, and last one for the time that receives have had no source. */
typedef struct mg_traffic {
    uint64_t rank;
    uint64_t messages[2], bytes[2]; /* sent, received */
    uint64_t waited_ns;
    uint64_t timed_at;
} mg_traffic;

/* ---- A queue's state, where its stream runs ---- */

enum { MG_DISMISSED = 1 << 16 };

typedef struct mg_grid_state {
    uint64_t has_leader; /* a block has made itself the leader */
    uint64_t left_blocks[MG_MAX_BLOCKS / 64];
    uint32_t gone; /* blocks that have left; MG_DISMISSED shares the word, to need no fence */
    uint32_t line[25];
} mg_grid_state;

/* Hands out the numbers 1 to n, those given back first. */
typedef struct mg_free_list {
    uint32_t returned, issued;
} mg_free_list;

/* In host memory, since the network's thread must tell the stream these without the GPU's driver:
 * that can block for as long as the stream waits. */
typedef struct mg_net_status {
    uint64_t channels; /* that have a peer */
    uint64_t failures[MG_MOST_NET_PEERS];
} mg_net_status;

typedef struct mg_device_state_head {
    uint64_t failed;
    /* Constant. */
    mg_report *report;
    const mg_net_status *net; /* null without a network */
    uint64_t timeout_ns;
    uint64_t wildcard_traffic; /* its place */
    uint32_t local_channels;   /* which come first */
    uint32_t rndv_slices;      /* most of any channel */

    /* The leader's. */
    uint64_t net_channels;
    mg_list match_queues[MG_MATCH_QUEUES];
    mg_free_list entries, cells;
    uint32_t last_indexed[MG_MATCH_QUEUES]; /* 0 if the roll has no index */
    uint64_t hash_nodes;

    /* Constant, and null without MPIX_GPU_STATS. The second is a copy in host memory. */
    mg_traffic *traffic, *shown_traffic;
    uint64_t line;
} mg_device_state_head;

/* The channels follow it in memory. */
typedef struct mg_device_state {
    mg_device_state_head head;
    mg_grid_state grid;
    mg_transfer transfers[MG_TRANSFERS + MG_TRANSFERS % 2];
    uint64_t rndv_layouts[MG_TRANSFERS + MG_TRANSFERS % 2]; /* theirs, for the helpers */
    uint32_t next_entry[MG_MAX_UNEXPECTED], next_cell[MG_MAX_UNEXPECTED_CELLS];
    char inline_data[MG_MAX_UNEXPECTED][MG_INLINE_BYTES];
    char cell_data[MG_MAX_UNEXPECTED_CELLS][MG_EAGER_BYTES];
    mg_hash_node hash_nodes[(MG_TRANSFERS + 7) / 8 * 8];
    mg_list buckets[MG_MATCH_QUEUES][1 << MG_BUCKET_BITS];
} mg_device_state;

/* ---- What the threads of one block share ---- */

enum mg_task_kind { MG_TASK_COPY, MG_TASK_LL_WRITE, MG_TASK_LL_READ };

/* Data movement that one thread decided on and the whole block carries out. The pointers after
 * `stride` may be null, and are written when the data has moved. */
typedef struct mg_task {
    char *to;
    const char *from;
    uint64_t bytes;
    const struct mg_layout *layout; /* of the user's side, whose pointer is then its base */
    uint64_t offset;                /* within that shape */
    uint64_t stripe, stride;        /* a copy takes `stripe` bytes of every `stride` */
    uint64_t *signal, signal_value;
    uint64_t *state, state_value;
    uint64_t *tally;
    const mg_step *net_step; /* whose lane this is; the signal's value is then the round */
    uint32_t flag;           /* of packed words */
    uint8_t kind;
    uint8_t net_stripe;
    bool releases; /* the peer will read what was written */
} mg_task;

/* Three words that travel with a flag in each half, so that they need no fence. */
typedef struct mg_ll_msg {
    uint64_t word[3];
} mg_ll_msg;

enum { MG_POLL_BATCH = 32 };

typedef struct mg_scratch {
    union {
        mg_task tasks[MG_MAX_TASKS];
        uint64_t units[MG_TINY_UNITS][2];
    };
    mg_ll_msg headers[MG_POLL_BATCH];
    uint8_t news[MG_POLL_BATCH];
    uint64_t broadcast;
    uint64_t left_blocks[MG_MAX_BLOCKS / 64];
    uint32_t task_count;
} mg_scratch;

#endif
