/* Pairs persistent requests, by control messages between service threads. The receiver decides, as
 * it must for wildcards:
 *
 *   sender --OFFER--> receiver --ACCEPT--> sender --CONFIRM, STAGE or REFUSE--> receiver
 *
 * A receiver that cannot take the offer says so in its ACCEPT. It fails only at the REFUSE, since
 * the offer may have been withdrawn meanwhile. STAGE asks again without mapped buffers. When a
 * side's request is freed and its uses are complete it sends RELEASE, and a pair's memory is given
 * back once both sides have. */
#pragma once

#include "core/persistent/ipc_cache.h"

TAILQ_HEAD(mg_pairs, mg_pair);

typedef struct mg_matcher {
    mg_context *context;
    mg_peers *peers;
    pthread_mutex_t lock;
    mg_map by_id; /* all pairs */
    uint64_t last_id;
    _Atomic uint64_t pairs, freed_pairs;
    uint64_t stuck_pairs;          /* the freed ones that were last waited for in vain */
    struct mg_pairs queued;        /* in the order of the match calls */
    mg_tag_table posted;           /* receives that await an offer */
    struct mg_pairs accepted;      /* and those that await its confirmation */
    struct mg_pairs retiring;      /* freed, in the order of their last uses */
    TAILQ_HEAD(, mg_offer) offers; /* that have found no receive yet */
    mg_tag_table offers_by_tag;
    uint64_t last_age;
    mg_ipc_cache cache;
} mg_matcher;

void mg_matcher_init(mg_matcher *matcher, mg_context *context);
/* The service thread must have stopped, and the stream be idle. */
void mg_matcher_destroy(mg_matcher *matcher);

/* For the thread that uses the queue. `step` has the buffer, size, role, peer and tag. `buffer` is
 * null if peers cannot map it. `slice_bytes` and `usage` are as in mg_side. */
int mg_matcher_create_pair(mg_matcher *matcher, const mg_step *step, const mg_remote *buffer,
                           uint64_t slice_bytes, mg_pair_usage usage, mg_pair **pair);
/* For a collective's inter-node pair, whose two sides are known to fit. It begins the match, and
 * gives a step that the stream can use at once. After an error the queue must fail. */
int mg_matcher_open_early(mg_matcher *matcher, mg_pair *pair, mg_step *step);
/* Begins the matches that have not begun yet. Entries may be null. */
void mg_matcher_begin(mg_matcher *matcher, size_t count, mg_pair *const pairs[]);
/* The matcher takes the pair over. Not during a capture. */
int mg_matcher_retire(mg_matcher *matcher, mg_pair *pair);

/* Does the service thread's work, on any thread. Returns whether some is left that no control
 * message will wake it for. An error fails the queue. */
bool mg_matcher_advance(mg_matcher *matcher);
/* The same for one turn of the service thread, which has other queues too. */
bool mg_matcher_serve(mg_matcher *matcher);

/* Under the lock. Start `cursor` at 0; null is the end. */
mg_pair *mg_matcher_next_pair(const mg_matcher *matcher, size_t *cursor);
