/* The objects of the libfabric provider `cxlpool`.
 * A domain's lock guards all its objects. Functions return 0 or a negative libfabric error. */
#ifndef MG_CXL_PROVIDER_OBJECTS_H
#define MG_CXL_PROVIDER_OBJECTS_H

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <sys/queue.h>

#include "cxl/launch.h"
#include "cxl/ring.h"
#include "util/map.h"

enum { MG_INJECT_BYTES = 224 };

typedef struct mg_pool_address {
    uint64_t pool;     /* the header's `identity` */
    uint64_t endpoint; /* the id of an empty object that lasts as long as the endpoint */
} mg_pool_address;

typedef struct mg_pool_region {
    struct fid_mr fid;
    struct mg_pool_domain *domain;
    char *start;
    uint64_t bytes, access;
} mg_pool_region;

typedef struct mg_pool_domain {
    struct fid_domain fid;
    pthread_mutex_t lock;
    mg_arena *arena;
    uint64_t ring_bytes;
    mg_map regions; /* by their key + 1 */
    LIST_HEAD(, mg_pool_endpoint) endpoints;
    unsigned children;
} mg_pool_domain;

/* The common part of an address vector, queue or counter. It cannot be closed while it is bound. */
typedef struct mg_pool_part {
    mg_pool_domain *domain;
    unsigned users;
} mg_pool_part;

typedef struct mg_pool_table {
    struct fid_av fid;
    mg_pool_part part;
    uint64_t *endpoints; /* 0 where one was removed */
    size_t count, room;
} mg_pool_table;

typedef struct mg_pool_queue {
    struct fid_cq fid;
    mg_pool_part part;
    struct fi_cq_err_entry *entries; /* a circular buffer */
    size_t first, count, room, entry_bytes;
    bool overrun;
} mg_pool_queue;

typedef struct mg_pool_counter {
    struct fid_cntr fid;
    mg_pool_part part;
    uint64_t value, errors;
} mg_pool_counter;

/* A message that fits in one frame is eager. A longer one is a rendezvous: OFFER is its RTS, and
 * CLEAR its CTS. The comments list each kind's `words`. */
enum mg_frame_kind {
    MG_FRAME_NONE,
    MG_FRAME_SHORT,   /* tag, data, and the bytes themselves */
    MG_FRAME_EAGER,   /* tag, data */
    MG_FRAME_OFFER,   /* tag, data, length, own token */
    MG_FRAME_CLEAR,   /* their token, length, own token */
    MG_FRAME_DATA,    /* their token */
    MG_FRAME_WRITE,   /* key, offset, length, own token, data, bytes before this frame */
    MG_FRAME_READ,    /* key, offset, length, own token */
    MG_FRAME_RECEIPT, /* their token, error */
};

/* The other bits of a frame's `kind`. */
enum {
    MG_FRAME_KINDS = 0xff,
    MG_FRAME_TAGGED = 0x100,
    MG_FRAME_HAS_DATA = 0x200,
    MG_FRAME_SHORT_SHIFT = 16, /* the length of a short message */
    MG_FRAME_SHORT_BYTES = 32,
};

/* An operation of the program, or a reply to a peer's operation. */
typedef struct mg_transfer {
    TAILQ_ENTRY(mg_transfer) link; /* in the posted queue, or in its peer's send queue */
    struct mg_pool_peer *peer;     /* null in a receive from any source */
    enum mg_frame_kind sends, awaits;
    uint64_t flags; /* FI_SEND and so on, and the operation's flags; 0 in a reply */
    void *context;
    char *buffer;
    uint64_t bytes, done, excess;
    uint64_t tag, ignore, data, key, offset;
    uint64_t token, their_token;
    bool reads_region;         /* this is the reply to an RMA read of region `key` */
    int error;                 /* the error that a receipt carries */
    struct mg_transfer *whole; /* the FI_MULTI_RECV buffer that this is a part of */
    unsigned parts;            /* in such a buffer: the parts that are still arriving */
    bool is_retired;           /* such a buffer accepts no more messages */
} mg_transfer;

TAILQ_HEAD(mg_transfers, mg_transfer);

/* An unexpected message. */
typedef struct mg_unexpected_message {
    TAILQ_ENTRY(mg_unexpected_message) link;
    struct mg_pool_peer *peer;
    uint64_t flags, tag, data, bytes;
    uint64_t token; /* non-zero for an RTS, which has no payload */
    void *claimant;
    char payload[];
} mg_unexpected_message;

TAILQ_HEAD(mg_unexpected_queue, mg_unexpected_message);

typedef struct mg_pool_peer {
    uint64_t id;
    mg_ring out, in; /* each has no object until its first use */
    struct mg_transfers send_queue;
    int lost; /* once the peer is lost, the error that its operations get */
    LIST_ENTRY(mg_pool_peer) sender_link, backlog_link;
} mg_pool_peer;

typedef struct mg_pool_side {
    mg_pool_queue *queue;
    uint64_t flags; /* the flags of calls that take none */
    bool is_selective;
} mg_pool_side;

enum { MG_COUNTED_KINDS = 4 };

typedef struct mg_pool_endpoint {
    struct fid_ep fid;
    mg_pool_domain *domain;
    LIST_ENTRY(mg_pool_endpoint) link;
    mg_pool_table *table;
    mg_pool_side tx, rx;
    mg_pool_counter *counters[MG_COUNTED_KINDS]; /* in the order of mg_counted_kinds */
    bool is_enabled, is_directed, serves_mpi;
    size_t least_room; /* FI_OPT_MIN_MULTI_RECV */
    mg_object name;
    int failure; /* a permanent error, or 0 */

    mg_map peers;                         /* by id */
    LIST_HEAD(, mg_pool_peer) senders;    /* the peers that have a ring to this endpoint */
    LIST_HEAD(, mg_pool_peer) backlogged; /* the peers whose send queue is not empty */
    uint64_t seen[MG_POOL_MOST_HOSTS];
    uint64_t idle_polls, searched_at, checked_at, yielded_at;
    unsigned eager_yields;
    size_t next_checked;

    mg_map awaiting; /* transfers, by token */
    uint64_t last_token;
    struct mg_transfers posted[2]; /* without and with tags */
    struct mg_unexpected_queue unexpected[2], claimed;
} mg_pool_endpoint;

static const uint64_t mg_counted_kinds[MG_COUNTED_KINDS] = {FI_SEND, FI_RECV, FI_READ, FI_WRITE};

/* Prints the thread's message, and turns an MPI error class into a libfabric error. */
int mg_provider_error(int status);
/* Makes each missing call in a table of operations return -FI_ENOSYS. The table begins with its
 * size. */
void mg_ops_complete(void *table);

#define MG_COMPLETE_OPS(...)                                                                       \
    __attribute__((constructor)) static void complete_ops(void)                                    \
    {                                                                                              \
        void *const tables[] = {__VA_ARGS__};                                                      \
        for (size_t i = 0; i < sizeof tables / sizeof *tables; i++)                                \
            mg_ops_complete(tables[i]);                                                            \
    }

/* Takes the domain's lock, and counts the part as a child of the domain. */
void mg_part_init(mg_pool_part *part, mg_pool_domain *domain);
/* Returns -FI_EBUSY while an endpoint is bound to the part. */
int mg_part_end(mg_pool_part *part);

static inline uint64_t mg_lesser(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

#endif
