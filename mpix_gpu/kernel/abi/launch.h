/* A launch: the one argument of every kernel. */
#pragma once

#include <assert.h>

#include "kernel/abi/coll.h"
#include "kernel/abi/step.h"

enum mg_launch_flag {
    MG_LAUNCH_WAITS = 1,
    MG_LAUNCH_PAIRS = 2,      /* some steps are persistent */
    MG_LAUNCH_WAIT_FLAGS = 4, /* it starts pairs that have wait flags */
    MG_LAUNCH_LED = 8,        /* block 0 is the leader from the start */
    MG_LAUNCH_OPENS = 16,     /* it starts a direct call that it does not wait for */
    MG_LAUNCH_BESIDE = 32,    /* it runs in a side stream */
    /* The first and the second launch of a large wait (kernel/grid.h). */
    MG_LAUNCH_SUSPENDS = 64,
    MG_LAUNCH_RESUMES = 128,
};

typedef struct mg_launch_head {
    struct mg_device_state *dev;
    /* By local channel; a peer sets its word to 1 when its queue fails. For a peer that cannot map
     * this memory, the word holds the address of one that it can set. That peer has no mapped pair
     * with this rank, so only the other routes need mg_is_failure. */
    const uint64_t *failures;
    union {
        const mg_step *plan; /* steps stored in device memory; null if the launch carries them */
        const struct mg_merge *merges; /* for MG_KERNEL_HALO_MERGE */
    };
    union {
        /* With a block for each slice, this has a bit for the first block of each step. */
        uint64_t first_blocks[MG_MAX_BLOCKS / 64];
        struct {
            uint8_t sends, receives; /* the sends that it starts are followed by all receives */
            uint8_t receive_actions; /* what it does for each of those */
        } batch;
    };
    uint64_t serial;    /* of the last deferred start, for the steps that are such */
    uint32_t linger_us; /* how long an idle block stays before it leaves its work to the leader */
    uint16_t blocks, threads;
    uint16_t count;  /* of steps, or of merges */
    uint8_t carried; /* the size of what follows the head, in steps */
    uint8_t kernel, flags;
    uint8_t reduction;
    uint8_t posts; /* the first this many steps start direct calls */
} mg_launch_head;
static_assert(sizeof(mg_launch_head) == 64, "the driver copies it, so more slows every launch");

/* Moves a range of a buffer to contiguous memory, or from there. */
typedef struct mg_pack_job {
    char *base;
    const struct mg_layout *layout;
    uint64_t offset, bytes;
    char *packed;
    bool unpacks;
} mg_pack_job;

enum { MG_PACK_JOB_LINES = 6 };

/* It lies in host memory. */
typedef struct mg_pack_mailbox {
    uint64_t job[2 * MG_PACK_JOB_LINES];
    uint64_t host_polls, host_padding[3];
    /* The serials of the last job that the kernel has done, and of the one that it has ended
     * before. */
    uint64_t done, refused;
} mg_pack_mailbox;

typedef struct mg_packing {
    mg_pack_job job;
    uint64_t block_bytes;     /* with several blocks, a multiple of 8 */
    mg_pack_mailbox *mailbox; /* null unless the kernel lingers */
    uint64_t serial;          /* of this job */
} mg_packing;

/* It follows the steps of a counted exchange, in the place of one more. Each step has its buffer's
 * start, and the index of its count as `seq`. The arrays are by direction, with receives second. */
typedef struct mg_counted {
    const int64_t *counts[2];
    uint64_t capacities[2]; /* in elements */
    int64_t extents[2];
    uint64_t element_bytes;
    uint32_t outdegree;
    uint8_t kernel; /* that would run such steps, were they small */
} mg_counted;

typedef struct mg_launch {
    mg_launch_head head;
    union {
        mg_step steps[MG_MAX_STEPS];
        char *fields[MG_MAX_FIELDS + 1]; /* a halo's arrays */
        mg_team team;
        mg_combination combination;
        mg_packing packing;
    };
} mg_launch;
