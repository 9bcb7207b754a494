/* The state of a queue's network, which the files of this folder share. Locks are taken in this
 * order: setup, admission, feeds, issue, post. The progress thread never takes the first, so it
 * never waits for an allocation on the GPU. */
#ifndef MG_TRANSPORT_OFI_OFI_H
#define MG_TRANSPORT_OFI_OFI_H

#include "backend/pool.h"
#include "transport/ofi/nic/endpoint.h"
#include "transport/ofi/work_request.h"
#include "util/pause.h"
#include "util/ranges.h"

enum {
    MG_CTRL_BUFFERS = 64, /* for letters, each way */
    MG_RUNS = 128,
};

enum mg_ctrl_kind {
    MG_CTRL_MATCH,     /* the matcher's */
    MG_CTRL_WATCH,     /* the watchdog's */
    MG_CTRL_STATE,     /* it is also the greeting, and the heartbeat */
    MG_CTRL_BROADCAST, /* the standing of another rank */
    MG_CTRL_CHANNEL,   /* the name of the sender's side */
    MG_CTRL_FULL,      /* there can be no channel */
    MG_CTRL_STRANDED,  /* and a message was waiting for it */
    MG_CTRL_CTS,       /* of a port */
};

typedef struct mg_ctrl_msg {
    int32_t from;
    uint32_t kind;
    union {
        char text[MG_CTRL_MSG_BYTES];
        struct {
            int32_t rank;
            uint32_t state;
        } news;
        mg_net_address name;
        struct {
            uint64_t words[MG_LL_MSG_WORDS];
            uint32_t kind;
        } cts;
    };
} mg_ctrl_msg;

typedef struct mg_queued_ctrl_msg {
    STAILQ_ENTRY(mg_queued_ctrl_msg) link;
    mg_ctrl_msg msg;
} mg_queued_ctrl_msg;

STAILQ_HEAD(mg_ctrl_list, mg_queued_ctrl_msg);

/* Host memory that the stream, the NIC and the threads all reach. */
typedef struct mg_signal_page {
    uint64_t one;
    uint64_t scratch[15]; /* what a signal writes where it cannot travel alone */
    mg_ctrl_msg in[MG_CTRL_BUFFERS], out[MG_CTRL_BUFFERS];
    mg_pair_signals pair_signals[MG_MAX_NET_PAIRS];
    mg_net_status news;
    _Alignas(MG_CACHE_LINE) mg_channel_signals channel_signals[][2]; /* by channel: in, out */
} mg_signal_page;

/* A far rank that this one has had to do with. */
typedef struct mg_ofi_peer {
    int rank;
    fi_addr_t address;
    struct mg_ofi_peer *next;
    _Atomic unsigned state;
    _Atomic int number; /* among `max_peers`, or -1 */
    struct mg_net_channel *_Atomic channel;
    atomic_bool full; /* one of the two has had no room for a channel */

    struct mg_ctrl_list held; /* under the post lock */
    _Atomic int unsent;       /* those, and the ones on their way */
    /* The progress thread's. */
    int sending;
    bool reached; /* by a letter */
    mg_stopwatch refused;
    unsigned told;
    uint64_t told_at;
    LIST_HEAD(, mg_send_queue) piggybacks; /* under the lock of the feeds */
    uint64_t carrier_lap;                  /* of the last write that could have had one */
} mg_ofi_peer;

typedef struct mg_ofi mg_ofi;

/* Something that the progress thread has asked of libfabric. */
typedef struct mg_operation {
    struct fi_context2 context;
    void (*finish)(mg_ofi *ofi, struct mg_operation *operation, bool succeeded);
    mg_ofi_peer *peer;
    /* For its owner. */
    enum { MG_UNUSED, MG_POSTED, MG_DONE } stage;
    mg_send_queue *sq, *piggyback;
    mg_work_request wr;
    STAILQ_ENTRY(mg_operation) link;
} mg_operation;

STAILQ_HEAD(mg_operations, mg_operation);

/* The entries that wait for slots, in the stream's order. Its size is a power of two. */
typedef struct mg_backlog {
    struct mg_demand *demands;
    size_t first, count, size;
} mg_backlog;

struct mg_ofi {
    mg_net net;
    mg_device *device;
    const mg_config *config;
    mg_net_owner owner;
    mg_endpoint endpoint;
    int max_peers;
    bool defers;                          /* the path is dwq */
    bool hmem;                            /* the data lies in device memory */
    char staging_cause[MG_MESSAGE_BYTES]; /* why not */
    char *addresses;                      /* by rank */
    size_t address_bytes;
    mg_region page_region;
    mg_signal_page *page;
    mg_registration *page_registration;

    pthread_mutex_t setup_lock;
    mg_pool pool;
    mg_piece anchor; /* keeps the first slab, and so its registration */
    mg_ranges pair_signals;
    struct mg_net_channel **channels;
    _Atomic uint32_t channels_made;
    bool has_wildcard; /* a wildcard receive has been enqueued */

    pthread_mutex_t admission_lock;
    _Atomic int admitted;
    uint32_t channels_given;

    char apart_from_setup[MG_CACHE_LINE];
    pthread_mutex_t send_queues_lock;
    LIST_HEAD(, mg_send_queue) send_queues;
    mg_send_queue *next_send_queue; /* for the progress thread; null is the first */

    char apart_from_send_queues[MG_CACHE_LINE];
    pthread_mutex_t issue_lock;
    mg_backlog backlog;
    uint64_t slots_held;
    struct mg_queued *spare;
    _Atomic uint64_t entries_queued;
    struct fi_deferred_work
        *unqueued_signal; /* a signal whose write is at the NIC, while it is not */

    char apart_from_issue[MG_CACHE_LINE];
    atomic_bool needs_refill; /* for slots, or for libfabric to take an entry */

    pthread_mutex_t ctrl_lock;
    mg_ofi_peer *_Atomic *peers; /* by rank */
    mg_ofi_peer *_Atomic first_peer;
    struct mg_ctrl_list inboxes[MG_LINES];
    _Atomic int msgs_unsent;

    _Atomic unsigned state, broadcast_state; /* the latter is all that has been heard of any rank */
    _Atomic int broadcast_rank;              /* the first, or -1 */
    _Atomic uint32_t news, news_told;        /* count what the contacts may have to hear of */
    /* Each text is constant once the word before it is set. */
    _Atomic int failure_class;
    char failure[MG_MESSAGE_BYTES];
    atomic_bool needs_proxy;
    char proxy_cause[MG_MESSAGE_BYTES];
    _Atomic uint64_t entries_run;

    /* The progress thread's. */
    pthread_t thread;
    bool running;
    atomic_bool stopping;
    _Atomic uint32_t asleep;
    struct {
        mg_operation in[MG_CTRL_BUFFERS], out[MG_CTRL_BUFFERS], runs[MG_RUNS];
    } operations;
    struct mg_operations idle_runs, due_runs;
    uint32_t next_read, next_posted; /* of the trays for letters that come in */
    unsigned broadcast_sent;
    uint64_t told_at, refilled_at;
    uint64_t laps; /* through all feeds */
};

/* Any thread. The queue must fail, with this thread's message as the cause. */
void mg_ofi_fail(mg_ofi *ofi, int error_class);
/* The same for an error that libfabric has reported, unless the peer has gone in good order. The
 * contact may be null. */
void mg_ofi_network_error(mg_ofi *ofi, const mg_ofi_peer *peer, const char *cause);
/* Some feed needs a thread though the path is dwq, with this thread's message as the cause. */
void mg_ofi_need_proxy(mg_ofi *ofi);

static inline const void *mg_ofi_address(const mg_ofi *ofi, int rank)
{
    return ofi->addresses + (size_t)rank * ofi->address_bytes;
}

/* The stream's address of something on the board. */
static inline void *mg_page_address(const mg_ofi *ofi, const void *host)
{
    return ofi->page_region.address + ((const char *)host - (const char *)ofi->page);
}

#endif
