/* The sizes that the host and the kernels must agree on. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    MG_MAX_BLOCKS = 128, /* of one launch, and so the most slices of one message */
    MG_MAX_THREADS = 512,
    MG_MAX_STEPS = 64,  /* of one launch */
    MG_SOME_STEPS = 44, /* the most where a kernel's argument is limited to 4 KiB */
    MG_FEW_STEPS = 4,   /* a kernel with at most this many has a short argument and starts sooner */
    MG_PLAIN_STEPS = 2, /* a blocking send and receive, whose kernels have the shortest argument */
    MG_MAX_FIELDS = 256,
    MG_WAIT_FLAGS = 16384,

    MG_LL_MSG_WORDS = 6,
    MG_FIFO_SHIFT = 17,
    MG_FIFO_WORDS = 1 << MG_FIFO_SHIFT,
    MG_SMALL_BYTES = 16 << 10, /* a direct message up to this size is always eager */
    MG_SMALL_MESSAGES = 16,    /* a FIFO keeps room for this many small messages */
    MG_EAGER_BYTES = 32 << 10, /* a message up to this size is eager if it leaves that room */

    MG_UNIT_BYTES = 16, /* what a thread loads or stores at once, at a multiple of it */
    MG_LL_SLICE_BYTES = 4 << 10,
    MG_LL_SLICES = 16,
    MG_SLICE_BYTES = 16 << 10,     /* a copy takes one more slice for each of these */
    MG_GET_SLICE_BYTES = 32 << 10, /* the same, for a receive of a batch */
    MG_SLICE_ALIGN = 512,
    MG_STRIPE_BYTES = 256 << 10, /* longer slices of a mapped pair interleave in such stripes */

    /* For peers on other nodes. */
    MG_MOST_NET_PEERS = 32768,
    MG_NET_LL_BYTES = 96 << 10, /* the most of a pair, or of a whole halo, that goes as LL */
    MG_NET_SLICES = 4,          /* of a rendezvous pipeline */
    MG_NET_SLICE_BYTES = 128 << 10,
    MG_NET_CHUNK_BYTES = 256 << 10,
    MG_CREDIT_SHIFT = 13,     /* a FIFO's credit is returned in units of 1 << this words */
    MG_PART_BYTES = 64 << 20, /* the most that one RDMA write carries */
    MG_STAMP_BYTES = 256,

    MG_MAX_REQUESTS = 16384,         /* Isend and Irecv requests not yet waited for */
    MG_MAX_CAPTURED_REQUESTS = 4096, /* the same, inside a capture */
    /* The store takes so many unexpected messages and bytes in any case. It takes more only to get
     * at a message that a receive may be waiting for. */
    MG_USUAL_UNEXPECTED = 4096,
    MG_USUAL_STORE_BYTES = 10 << 20,
    MG_MAX_UNEXPECTED = 65536,
};
