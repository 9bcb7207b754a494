/* What kernels and the host tell each other through host memory. */
#pragma once

#include "kernel/abi/limits.h"

enum mg_fault {
    MG_FAULT_NONE,
    MG_FAULT_TIMEOUT,
    MG_FAULT_PEER,
    MG_FAULT_EARLY_SEND,
    MG_FAULT_MISMATCH,
    MG_FAULT_STORE_FULL,
    MG_FAULT_COUNT, /* the record has the count or their sum as its length */
};

/* What a kernel is waiting for. */
typedef struct mg_wait_record {
    uint64_t peer, tag, role, route;
    uint64_t length, capacity; /* of the message, and of the buffer */
    uint64_t waited_ns;
    /* A direct call's ordinal, or a slice's round. It is 0 while a pair is being matched. */
    uint64_t number;
    uint64_t slices;         /* their address, which identifies a pair */
    uint64_t team_call;      /* a node collective's ordinal */
    uint64_t unexpected;     /* messages from a receive's source */
    uint64_t unexpected_tag; /* of the first of them */
} mg_wait_record;

/* A GPU's clock runs on while the job is suspended, and only the host knows for how long that was.
 * So a wait times out only when the host's question allows it. */
enum mg_question { MG_NO_QUESTION, MG_ASK_WAIT, MG_ASK_WAIT_OR_TIME_OUT };

/* A kernel writes a record first, and then the word that announces it. */
typedef struct mg_report {
    uint64_t abort;       /* the host sets it */
    uint64_t asked;       /* the host's mg_question; a long wait answers and clears it */
    uint64_t truncations; /* the host clears it when the stream is idle */
    uint64_t fault;
    mg_wait_record waiting, truncation /* the first */, failure;

    uint64_t posted; /* the serial of the last deferred start that a kernel has taken on */
    uint64_t open;   /* 0, or while direct calls are open a time at which they were new or moved */
    /* The store of unexpected messages asks for its n-th slab. The host gives it, or 0 bytes. */
    uint64_t slabs_asked, slabs_given;
    uint64_t slab, slab_bytes;
} mg_report;

/* One peer's figures under MPIX_GPU_STATS. Local peers come first, then the others in the order of
 * mg_net_status, and last an entry for the time that receives have had no source. */
typedef struct mg_traffic {
    uint64_t rank;
    uint64_t messages[2], bytes[2]; /* sent, received */
    uint64_t waited_ns;
    uint64_t timed_at;
} mg_traffic;

/* The network's state for the stream. It lies in host memory because a write to device memory needs
 * the GPU's driver, which can block for as long as the stream waits. */
typedef struct mg_net_status {
    uint64_t channels; /* that are connected */
    struct mg_pair_signals *pairs;
    uint64_t zero_copy_pairs; /* no zero-copy send comes after so many of those */
    uint64_t stream_failed;   /* only this word is the stream's to write */
    uint64_t failures[MG_MOST_NET_PEERS];
} mg_net_status;
