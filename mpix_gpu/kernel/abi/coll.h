/* The argument of a node collective. */
#pragma once

#include "kernel/abi/limits.h"
#include "kernel/abi/reduce.h"

enum {
    MG_ONESHOT_BYTES = 8 << 10, /* the largest chunk of a one-shot collective */
    MG_INBOX_BYTES = 2 * MG_ONESHOT_BYTES + 128,
    MG_FIRST_ONESHOT_SLICE = MG_MAX_BLOCKS, /* it follows the slices of bulk collectives */
    MG_TINY_UNITS = MG_MAX_THREADS, /* the most 16-byte units of a tiny one, over all members */
    MG_MAX_DIRECT_READERS = 16,
    MG_SIGNATURE_BITS = 24,
};

/* One member's part in a collective of the ranks on a node. A member's number is its channel. */
typedef struct mg_team {
    char *in, *out;
    const struct mg_layout *in_layout, *out_layout; /* a reduction has none */
    uint64_t in_offset;
    uint64_t piece;           /* the bytes that one member has for another */
    uint64_t total;           /* the same, or those of the vector that is cut into the pieces */
    int32_t sender, receiver; /* the only one, or MG_ANY */
    bool spreads;             /* `in` has a piece for each member, and not one for all */
    bool gathers;             /* `out` has a piece from each member */
    bool keeps_own;           /* a member's piece for itself is in its place already */
    bool reduces;
    bool regathers; /* a reduce-scatter is followed by a gather of the results */
    bool by_units;  /* all is contiguous and aligned, with a thread for each 16 bytes of a chunk */
    mg_arithmetic how;
    uint64_t ordinal; /* among the host's launches for the team; only for reports */
    uint32_t signature;
    uint32_t chunk;
    uint32_t unit_shift; /* a tiny collective has 1 << this threads for each member */

    /* These are the same in all of a queue's calls. Each member has an area, which all have mapped.
     * It starts with the member's slices. */
    uint32_t size, rank;
    uint32_t oneshot_slices; /* the most */
    uint32_t flags_at, inboxes_at, outboxes_at, outbox_bytes;
    char *own_area;
    char *const *areas;

    /* For a direct read: where each member has this one's first piece mapped, or all null. A member
     * that sends nothing may give any other value. */
    const char *lent[MG_MAX_DIRECT_READERS];
} mg_team;
