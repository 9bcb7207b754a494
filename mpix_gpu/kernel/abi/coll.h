/* What the launches of collectives carry: the part of abi.h that is about them. */
#ifndef MG_KERNEL_ABI_COLL_H
#define MG_KERNEL_ABI_COLL_H

#include <stdbool.h>
#include <stdint.h>

enum {
    MG_ONESHOT_BYTES = 8 << 10, /* most that one member has for another */
    MG_INBOX_BYTES = 2 * MG_ONESHOT_BYTES + 128,
    MG_ONESHOT_SLICE = 128, /* it follows those of large collectives */
    MG_TINY_UNITS = 256,    /* of all members */
    MG_MAX_DIRECT_READERS = 16,
    MG_SIGNATURE_BITS = 24,
};

enum mg_reduction {
    MG_SUM,
    MG_MIN,
    MG_MAX,
    MG_REPLACE, /* a halo has only these */
    MG_PROD,
    MG_LAND,
    MG_LOR,
    MG_LXOR,
    MG_BAND,
    MG_BOR,
    MG_BXOR,
    MG_MINLOC,
    MG_MAXLOC,
};

enum mg_number_kind { MG_OPAQUE, MG_SIGNED, MG_UNSIGNED, MG_REAL, MG_COMPLEX };

/* What a datatype is made of. A complex number counts as two of half its size. */
typedef struct mg_number {
    uint32_t kind, bytes;
} mg_number;

typedef struct mg_arithmetic {
    uint32_t reduction;
    mg_number number;
    mg_number index; /* in the second half of an element, for MG_MINLOC and MG_MAXLOC */
} mg_arithmetic;

typedef struct mg_combination {
    char *out;
    const char *one, *other;
    uint64_t bytes;
    mg_arithmetic how;
} mg_combination;

/* One member's part in a collective of a node. Members are known by their channels. */
typedef struct mg_team {
    char *in, *out;
    const struct mg_layout *in_layout, *out_layout; /* never in a reduction */
    uint64_t in_offset;
    uint64_t piece;           /* the bytes that one member has for another */
    uint64_t total;           /* the same, or those of a vector that is cut into the pieces */
    int32_t sender, receiver; /* the only one, or MG_ANY */
    bool spreads;             /* `in` has a piece for each member, and not one for all */
    bool gathers;             /* `out` has a piece from each */
    bool keeps_own;           /* a member's piece for itself is in its place */
    bool reduces;
    bool regathers; /* its reduced pieces */
    bool by_units;  /* all is plain and aligned to 16 bytes, with a thread for each 16 of a chunk */
    mg_arithmetic how;
    uint64_t ordinal; /* among the host's launches for the team; only for reports */
    uint32_t signature;
    uint32_t chunk;
    uint32_t unit_shift; /* a tiny one has 1 << this threads for each member */

    /* The same in all of a queue's calls. An area starts with its member's lanes. */
    uint32_t size, rank;
    uint32_t flags_at, inboxes_at, outboxes_at, outbox_bytes;
    char *own_area;
    char *const *areas;

    /* For direct_read.h: this member's first piece as each sees it, or all null. Any other value
     * will do for a member that sends nothing. */
    const char *lent[MG_MAX_DIRECT_READERS];
} mg_team;

#endif
