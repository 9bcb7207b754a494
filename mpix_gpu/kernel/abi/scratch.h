/* What the threads of one block share. A device request has room for it too. */
#pragma once

#include "kernel/abi/coll.h"
#include "kernel/abi/layout.h"

enum { MG_MAX_TASKS = 64, MG_POLL_BATCH = 32 };

/* A position in a buffer of words, which may be circular. The flag is that of LL lines, and goes up
 * by one where the buffer wraps. */
typedef struct mg_cursor {
    uint64_t *words;
    uint32_t first, mask, flag;
} mg_cursor;

/* One side of a connection to a peer, for one piece of data. prims/conn.h has its operations. */
typedef struct mg_conn {
    mg_cursor buffer; /* where the sender puts the data and the receiver gets it */
    bool ll;          /* the flag is in the data */
    const uint64_t *signal_in;
    uint64_t *signal_out; /* null if the peer needs no signal */
    uint64_t *doorbell;   /* the NIC's, or null */
} mg_conn;

/* A put or a get that one thread has decided on and the whole block carries out. */
typedef struct mg_task {
    mg_conn conn;
    mg_view_range user;
    uint64_t stripe, stride; /* a plain copy takes `stripe` bytes of every `stride` */
    uint64_t count;          /* to signal afterwards */
    /* These may be null. */
    uint64_t *state;         /* of a slice, which is begun again if LL lines were missing */
    uint64_t *finished;      /* a counter to increment afterwards */
    const mg_step *net_step; /* an inter-node pair, of which only the last slice signals */
    uint8_t net_stripe;
    bool sends;
} mg_task;

/* Three words that travel as LL lines, and so need no fence. */
typedef struct mg_ll_msg {
    uint64_t word[3];
} mg_ll_msg;

enum mg_search_stage { MG_SEARCHING, MG_FOUND, MG_TAKEN, MG_NOT_FOUND };

/* How a receive of a batch stands in its FIFO. */
typedef struct mg_search {
    mg_ll_msg header;
    uint32_t offset; /* in words, from the FIFO's first message */
    uint8_t passed, passed_with_tag;
    uint8_t stage;
} mg_search;

typedef struct mg_scratch {
    union {
        struct {
            mg_launch launch;
            mg_search searches[MG_MAX_STEPS];
            uint8_t ready[MG_MAX_STEPS]; /* the steps whose data the block moves next */
        } batch;
        mg_task tasks[MG_MAX_TASKS];
        uint64_t units[MG_TINY_UNITS][2];
    };
    mg_ll_msg headers[MG_POLL_BATCH];
    uint8_t news[MG_POLL_BATCH];
    uint64_t broadcast;
    /* For the leader: the blocks that have left their slices to it, and those with its own. */
    uint64_t left_blocks[MG_MAX_BLOCKS / 64], own_blocks[MG_MAX_BLOCKS / 64];
    uint32_t task_count;
} mg_scratch;
