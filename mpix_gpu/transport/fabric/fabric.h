/* The state of a queue's network, which the files of this folder share. Locks are taken in this
 * order: setup, admission, feeds, issue, post. The progress thread never takes the first, so it
 * never waits for an allocation on the GPU. */
#ifndef MG_TRANSPORT_FABRIC_FABRIC_H
#define MG_TRANSPORT_FABRIC_FABRIC_H

#include "device/pool.h"
#include "transport/fabric/endpoint.h"
#include "transport/fabric/feed.h"
#include "util/pause.h"
#include "util/ranges.h"

enum {
    MG_TRAYS = 64, /* for letters, each way */
    MG_RUNS = 128,
};

enum mg_letter_kind {
    MG_LETTER_MATCH,    /* the matcher's */
    MG_LETTER_WATCH,    /* the watchdog's */
    MG_LETTER_STANDING, /* it is also the greeting, and the heartbeat */
    MG_LETTER_RUMOUR,   /* the standing of another rank */
    MG_LETTER_CHANNEL,  /* the name of the sender's side */
    MG_LETTER_FULL,     /* there can be no channel */
    MG_LETTER_STRANDED, /* and a message was waiting for it */
    MG_LETTER_NOTE,     /* of a port */
};

typedef struct mg_letter {
    int32_t from;
    uint32_t kind;
    union {
        char text[MG_LETTER_BYTES];
        struct {
            int32_t rank;
            uint32_t standing;
        } news;
        mg_far_name name;
        struct {
            uint64_t words[MG_NOTE_WORDS];
            uint32_t kind;
        } note;
    };
} mg_letter;

typedef struct mg_held_letter {
    STAILQ_ENTRY(mg_held_letter) link;
    mg_letter letter;
} mg_held_letter;

STAILQ_HEAD(mg_letters, mg_held_letter);

/* Host memory that the stream, the NIC and the threads all reach. */
typedef struct mg_board {
    uint64_t one;
    uint64_t scratch[15]; /* what a signal writes where it cannot travel alone */
    mg_letter in[MG_TRAYS], out[MG_TRAYS];
    mg_terminal terminals[MG_TERMINALS];
    mg_far_news news;
    _Alignas(MG_CACHE_LINE) mg_port ports[][2]; /* by channel: in, out */
} mg_board;

/* A far rank that this one has had to do with. */
typedef struct mg_contact {
    int rank;
    fi_addr_t address;
    struct mg_contact *next;
    _Atomic unsigned standing;
    _Atomic int number; /* among `max_peers`, or -1 */
    struct mg_far_channel *_Atomic channel;
    atomic_bool full; /* one of the two has had no room for a channel */

    struct mg_letters held; /* under the post lock */
    _Atomic int unsent;     /* those, and the ones on their way */
    /* The progress thread's. */
    int sending;
    bool reached; /* by a letter */
    mg_stopwatch refused;
    unsigned told;
    uint64_t told_at;
    LIST_HEAD(, mg_feed) riders; /* under the lock of the feeds */
    uint64_t ride_lap;           /* of the last write that could have had one */
} mg_contact;

typedef struct mg_fabric mg_fabric;

/* Something that the progress thread has asked of libfabric. */
typedef struct mg_operation {
    struct fi_context2 context;
    void (*finish)(mg_fabric *fabric, struct mg_operation *operation, bool succeeded);
    mg_contact *contact;
    /* For its owner. */
    enum { MG_UNUSED, MG_POSTED, MG_DONE } stage;
    mg_feed *feed, *rider;
    mg_entry entry;
    STAILQ_ENTRY(mg_operation) link;
} mg_operation;

STAILQ_HEAD(mg_operations, mg_operation);

/* The entries that wait for slots, in the stream's order. Its size is a power of two. */
typedef struct mg_backlog {
    struct mg_demand *demands;
    size_t first, count, size;
} mg_backlog;

struct mg_fabric {
    mg_net net;
    mg_device *device;
    const mg_terms *terms;
    mg_net_home home;
    mg_endpoint endpoint;
    int max_peers;
    bool defers;                          /* the path is dwq */
    bool hmem;                            /* the data lies in device memory */
    char staging_cause[MG_MESSAGE_BYTES]; /* why not */
    char *addresses;                      /* by rank */
    size_t address_bytes;
    mg_region board_region;
    mg_board *board;
    mg_registration *board_registration;

    pthread_mutex_t setup_lock;
    mg_pool pool;
    mg_piece anchor; /* keeps the first slab, and so its registration */
    mg_ranges terminals;
    struct mg_far_channel **channels;
    _Atomic uint32_t channels_made;
    bool expects_strangers; /* a wildcard receive has been enqueued */

    pthread_mutex_t admission_lock;
    _Atomic int admitted;
    uint32_t channels_given;

    char apart_from_setup[MG_CACHE_LINE];
    pthread_mutex_t feeds_lock;
    LIST_HEAD(, mg_feed) feeds;
    mg_feed *next_feed; /* for the progress thread; null is the first */

    char apart_from_feeds[MG_CACHE_LINE];
    pthread_mutex_t issue_lock;
    mg_backlog backlog;
    uint64_t slots_held;
    struct mg_queued *spare;
    _Atomic uint64_t entries_queued;
    struct fi_deferred_work *unmended; /* a signal whose write is at the NIC, while it is not */

    char apart_from_issue[MG_CACHE_LINE];
    atomic_bool hungry; /* for slots, or for libfabric to take an entry */

    pthread_mutex_t post_lock;
    mg_contact *_Atomic *contacts; /* by rank */
    mg_contact *_Atomic first_contact;
    struct mg_letters inboxes[MG_LINES];
    _Atomic int letters_unsent;

    _Atomic unsigned standing, rumour; /* the latter is all that has been heard of any rank */
    _Atomic int rumoured_rank;         /* the first, or -1 */
    _Atomic uint32_t news, news_told;  /* count what the contacts may have to hear of */
    /* Each text is constant once the word before it is set. */
    _Atomic int failure_class;
    char failure[MG_MESSAGE_BYTES];
    atomic_bool hindered;
    char hindrance[MG_MESSAGE_BYTES];
    _Atomic uint64_t entries_run;

    /* The progress thread's. */
    pthread_t thread;
    bool running;
    atomic_bool stopping;
    _Atomic uint32_t asleep;
    struct {
        mg_operation in[MG_TRAYS], out[MG_TRAYS], runs[MG_RUNS];
    } operations;
    struct mg_operations idle_runs, due_runs;
    uint32_t next_read, next_posted; /* of the trays for letters that come in */
    unsigned rumour_told;
    uint64_t told_at, refilled_at;
    uint64_t laps; /* through all feeds */
};

/* Any thread. The queue must fail, with this thread's message as the cause. */
void mg_fabric_fail(mg_fabric *fabric, int error_class);
/* The same for an error that libfabric has reported, unless the peer has gone in good order. The
 * contact may be null. */
void mg_fabric_lose(mg_fabric *fabric, const mg_contact *contact, const char *cause);
/* Some feed needs a thread though the path is dwq, with this thread's message as the cause. */
void mg_fabric_hinder(mg_fabric *fabric);

static inline const void *mg_fabric_address(const mg_fabric *fabric, int rank)
{
    return fabric->addresses + (size_t)rank * fabric->address_bytes;
}

/* The stream's address of something on the board. */
static inline void *mg_board_address(const mg_fabric *fabric, const void *host)
{
    return fabric->board_region.address + ((const char *)host - (const char *)fabric->board);
}

#endif
