/* A channel: the state of the direct calls between this rank and one peer. */
#pragma once

#include "kernel/abi/limits.h"

/* A list of transfers, by index. Index 0 ends it. */
typedef struct mg_list {
    uint32_t head, tail;
} mg_list;

enum mg_cts_kind { MG_CTS, MG_EARLY_CTS, MG_CTS_KINDS };

/* The words of a channel that the peer writes. On a node, the peer has them mapped. Between nodes
 * it writes a copy of its own in host memory, and the network carries the changes over. */
typedef struct mg_channel_signals {
    uint64_t credit; /* FIFO words that the peer has taken, shifted by the channel's credit_shift */
    uint64_t credit_padding[15];
    uint64_t cts[MG_CTS_KINDS][8]; /* LL messages */
    /* Rendezvous chunks that the peer has put or taken, by slice. The network may reorder chunks,
     * so between nodes `filled` has a word for each of a slice's two buffers. */
    uint64_t filled[MG_MAX_BLOCKS];
    uint64_t drained[MG_MAX_BLOCKS];

    /* Only between nodes. */
    uint64_t lines;                      /* that the peer has put into the FIFO */
    uint64_t cts_numbers[MG_CTS_KINDS];  /* of the last ones */
    uint64_t rank, number;               /* the peer's rank, and its index in mg_net_status */
    uint64_t lengths[2 * MG_NET_SLICES]; /* of the chunks */
    /* The stream gives the buffer of a zero-copy receive, and the number of the last zero-copy job
     * that it has released as the sender. It gets those of the last ones received and sent. */
    uint64_t zero_copy_buffer, zero_copy_released, zero_copy_done[2];
    uint64_t net_padding[15];
} mg_channel_signals;

typedef struct mg_rndv_slice {
    uint64_t job, offset, chunks, padding;
} mg_rndv_slice;

/* One end of a rendezvous pipeline. A job is one message. */
typedef struct mg_rndv {
    uint64_t finished; /* slices that have finished a job, over all jobs */
    uint64_t finished_padding[15];
    mg_rndv_slice slices[MG_MAX_BLOCKS];
} mg_rndv;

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
    uint64_t *failure_out;    /* this rank's word in the peer's mg_launch_head.failures */
    uint64_t *fins_out;       /* the peer's mg_device_state_head.fins */
    uint64_t *wait_flags_out; /* the peer's, or null; word MG_WAIT_FLAGS counts those in use */
    uint64_t *fifo_doorbell, *credit_doorbell; /* the NIC's; may be null */
    uint32_t chunk_bytes;                      /* a slice has staging for two chunks */
    uint32_t eager_bytes; /* at most: above MG_SMALL_BYTES it depends on the FIFO's room too */
    int32_t rank;         /* of a peer on this node */
    uint8_t rndv_shift;   /* a pipeline has 1 << this slices */
    uint8_t credit_shift;
    bool internode;
    /* The network may deliver a word in pieces, so the FIFO holds plain data, and the receiver
     * reads it only up to the count in signals_in->lines. */
    bool counted;

    /* Only the leader uses these. */
    uint64_t sent, credit, taken; /* positions in the FIFOs, in words */
    mg_list outbox;               /* sends that found the FIFO full */
    mg_list matched;              /* rendezvous receives that wait for the pipeline */
    uint32_t arriving; /* the receive that the FIFO's first, incomplete message has matched */
    uint32_t large;    /* rendezvous transfers under way, in both directions */
    mg_rndv_job sending, receiving;

    /* LL messages from the leader to the other blocks. */
    __attribute__((aligned(16))) uint64_t cts_in[MG_LL_MSG_WORDS]; /* the job of rndv_in */
    uint64_t cts_out[MG_LL_MSG_WORDS]; /* the job of rndv_out, if the channel is inter-node */

    /* Only the leader uses these. */
    uint64_t cts_sent, early_cts_sent;
    uint32_t awaiting_cts;       /* inter-node sends whose RTS has gone */
    uint32_t early_cts_send;     /* the one of them that looks for an early CTS, or 0 */
    uint64_t early_cts_position; /* of its RTS in the FIFO */
    uint64_t padding[14];

    mg_rndv rndv_out, rndv_in;
} mg_channel;
