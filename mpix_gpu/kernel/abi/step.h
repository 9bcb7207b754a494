/* A step: what one launch does for one request. */
#pragma once

#include "kernel/abi/limits.h"

enum {
    MG_ANY = -1,               /* a wildcard source or tag */
    MG_HALO_TAG = -2,          /* halos use the tags from here down to the next */
    MG_INIT_TAG = -512,        /* the same for the own pairs of persistent collectives */
    MG_COLLECTIVE_TAG = -1024, /* collectives use the tags from here down */
    MG_WAIT_FLAG_SET = 1,      /* a wait flag that is not set is even */
};

enum mg_role { MG_RECV, MG_SEND, MG_READY_SEND };
enum mg_action { MG_START = 1, MG_WAIT = 2 };

enum mg_route {
    MG_ROUTE_DIRECT,    /* not persistent: the kernel matches the message */
    MG_ROUTE_LL,        /* persistent, through two bounce buffers with the flag in the data */
    MG_ROUTE_STAGED,    /* persistent, through two bounce buffers with a signal after the data */
    MG_ROUTE_MAPPED,    /* persistent, from one user's buffer straight to the other */
    MG_ROUTE_ZERO_COPY, /* the same between nodes, by the NIC */
};

/* The state of a slice is a round and one of these stages. The mapped route sends the state as its
 * signal. The buffered routes signal the last round that was filled, or emptied. */
enum mg_stage {
    MG_STAGE_IDLE,     /* the round has been waited for */
    MG_STAGE_BEGUN,    /* the round has started, and the peer has not been told */
    MG_STAGE_OPEN,     /* the peer may copy from or to this side's buffer */
    MG_STAGE_CLAIMING, /* this side copies, unless the peer has claimed the copy too */
    MG_STAGE_YIELDED,  /* both sides have claimed it, and the receiver copies */
    MG_STAGE_MOVED,
    MG_STAGE_BITS = 3,
};

/* One side's state of one slice of a persistent pair or a node collective. Each slice runs the
 * protocol by itself, so the blocks that move a message never wait for each other. */
typedef struct mg_slice {
    /* The peer writes this cache line. */
    uint64_t signal;
    uint64_t reached; /* the last round that the peer has started, if the pair has wait flags */
    uint64_t checked; /* the same for a ready send's receive, under MPIX_GPU_CHECK */
    uint64_t peer_padding[5];

    uint64_t state;
    /* For inter-node pairs. */
    uint64_t stripe;   /* the next to move */
    uint64_t arrivals; /* slice n counts the slices that have moved stripe n, over all rounds */
    uint64_t polling;  /* slice 0's is a lock: its holder polls host memory for all slices */
    /* For node collectives. */
    uint64_t rounds; /* that this call has signalled */
    uint64_t phase;  /* an mg_direct_read_phase */
    uint64_t own_padding[2];
} mg_slice;

/* The counts through which an inter-node pair and the network talk. They lie in host memory. */
typedef struct mg_pair_signals {
    /* Stripes that a sender has filled, or rounds that a receiver has emptied. With zero copy, the
     * rounds that either has started. */
    uint64_t released;
    /* A sender's, for each of its two buffers. */
    uint64_t flags[2];           /* what the network writes to the receiver's flag word */
    uint64_t zero_copy_flags[2]; /* the same, but a failure clears them */
    uint64_t lengths[2];         /* of staged data, which may be less than the buffer holds */
    uint64_t
        delivered; /* zero-copy rounds that the proxy has run; a NIC's atomics are not the CPU's */
    /* A receiver finds here the parts that have arrived in each bounce buffer. A sender finds its
     * credits in the first and, with zero copy, the rounds that the NIC has delivered in the
     * second. */
    uint64_t signals[2];
    uint64_t network_padding[6];
} mg_pair_signals;

typedef struct mg_pairing {
    mg_slice *mine;
    union {
        mg_slice *theirs;
        mg_pair_signals *net_signals; /* if the step is inter-node */
    };
    /* The receiver's bounce buffers, or the peer's user buffer. An inter-node sender has copies of
     * the bounce buffers. */
    char *remote;
    uint64_t slice_bytes;
    uint64_t *my_wait_flag; /* null if kernels do all the waiting */
    union {
        uint64_t *their_wait_flag;
        uint64_t *doorbell; /* if the step is inter-node; null if a proxy thread sends */
    };
} mg_pairing;

typedef struct mg_posting {
    union {
        uint64_t
            *record;  /* takes a receive's status, as an LL message with flag `seq`; may be null */
        char *mapped; /* a send's buffer as its receiver has it mapped, or null */
    };
    uint64_t *delivered; /* takes the number of bytes received; may be null */
    uint32_t seq;
    uint32_t transfer; /* an index into mg_device_state.transfers */
    uint64_t *fifo;    /* the channel's, repeated here to save the fast kernels a load */
    uint64_t ordinal;  /* among the host's sends to the peer, or its receives; only for reports */
    /* A deferred start's serial is the launch's, plus 1, minus this. It is 0 for any other step. */
    uint8_t behind;
    bool
        may_get : 1; /* it is a large receive, and its peer has buffers that this rank has mapped */
    bool registered : 1; /* the NIC can reach its buffer */
    /* In a batch, these describe the steps that have the same channel and direction. */
    uint8_t siblings; /* how many there are */
    uint8_t earlier;  /* the sends before this one, or the receives before it with the same tag */
    uint32_t offset;  /* the FIFO words that those sends take */
} mg_posting;

/* A step holds no round and no position in a FIFO, so a graph can replay it. */
typedef struct mg_step {
    char *buffer; /* with a layout, its base; null then stands for the launch's fields */
    const struct mg_layout *layout;
    uint64_t bytes;
    int32_t peer, tag;
    uint8_t actions, role, route;
    uint8_t slices;
    uint8_t first_block; /* slice n belongs to block (first_block + n) % blocks */
    uint8_t internode : 1;
    uint8_t flagged : 1; /* an inter-node pair's signal is a flag word that follows the data */
    uint8_t mutual : 1;  /* it needs no credits, since each round has a pair the other way too */
    uint8_t stripes : 5; /* an inter-node message travels in this many, each cut into the slices */
    uint16_t channel;    /* an inter-node pair has none, and gives its index in mg_net_status */
    union {
        mg_pairing pair;
        mg_posting post; /* if the route is direct */
    };
} mg_step;
