/* Direct calls over one channel, after kernel/p2p/fifo.h, rndv.h, early_cts.h, get.h and store.h:
 * credits, the outbox of sends that wait for room, the posted queue, the store of unexpected messages
 * and its growth, the CTS and the early CTS. With MAPPED, the receiver gets large messages from the
 * sender's buffer instead, perhaps in a batch, and sends a FIN. Tags, sizes, wildcards and which calls
 * block are chosen freely. With ABORT, either queue is aborted at any moment.
 *
 * Each receive must get the message that MPI's order gives it, whole, and a side that cannot end is
 * a deadlock. Each BUG_* plants a fault that must be found. */

#define MESSAGES 3
#define WORDS 3 /* of the FIFO */
#define USUAL_UNEXPECTED 1
#define SEND 0
#define RECV 1
#define ANY 2
#define NONE 9

/* A small message is a header and a word of data. A large one is only a header, its RTS, and its data
 * goes through the rendezvous pipeline or a get. */
bit tag[MESSAGES], large[MESSAGES];
#define LENGTH(message) (2 - large[message])

/* Each word's flag counts the times that the FIFO has wrapped. The words may arrive in any order. */
byte word[WORDS], flag[WORDS], credit;
#define PUT(at, value) word[(at) % WORDS] = value; flag[(at) % WORDS] = (at) / WORDS + 1
#define HAS(at) (flag[(at) % WORDS] == (at) / WORDS + 1)
#define AT(at) word[(at) % WORDS]

byte cts = NONE, staging = NONE;
byte early_cts = NONE; /* the receive's number, which stands for its tag and its capacity */
byte early_cts_at;
byte wanted[MESSAGES], due[MESSAGES];
#define MATCHES(receive, message) (wanted[receive] == ANY || wanted[receive] == tag[message])
bool aborted[2], failed[2], chosen;

/* The sender's program may write a buffer as soon as it has a FIN or its queue has failed. */
bool fin[MESSAGES];
byte untaken_fins;
#define MAY_BE_REUSED(message) (fin[message] || failed[SEND])

#ifdef BUG_FAILURE_NOT_TOLD
#define GIVES_UP(me) aborted[me]
#else
#define GIVES_UP(me) (aborted[me] || failed[1 - me])
#endif

/* ---- The sender ---- */

chan outbox = [MESSAGES] of { byte };
byte sent, known_credit, sending, first_rts = NONE, first_rts_at;
bool staged[MESSAGES];
#define FITS(message, given) (WORDS - (sent - given) >= LENGTH(message))

inline push(message) {
    if
    :: atomic {
        large[message] -> PUT(sent, message);
#ifndef MAPPED
        first_rts_at = (first_rts == NONE -> sent : first_rts_at);
        first_rts = (first_rts == NONE -> message : first_rts);
#endif
        sent++
    }
    :: atomic { !large[message] -> PUT(sent + 1, message) };
        atomic { PUT(sent, message); sent = sent + 2; sending-- }
    :: atomic { !large[message] -> PUT(sent, message) };
        atomic { PUT(sent + 1, message); sent = sent + 2; sending-- }
    fi
}

inline fill(message) {
    assert(staging == NONE);
    staging = message;
    staged[message] = true;
    first_rts = NONE;
    first_rts_at = 0;
    sending--
}

#ifdef BUG_CREDIT_NOT_REFRESHED
#define FRESH_CREDIT known_credit
#else
#define FRESH_CREDIT credit
#endif
#ifdef BUG_OUTBOX_PASSED
#define MAY_PUSH true
#else
#define MAY_PUSH (len(outbox) == 0)
#endif

active proctype sender() {
    byte message, first = NONE;
    chosen;
    for (message : 0 .. MESSAGES - 1) {
        atomic {
            sending++;
            known_credit = (FITS(message, known_credit) -> known_credit : credit)
        };
        if
        :: MAY_PUSH && FITS(message, known_credit) -> push(message)
        :: else -> outbox ! message
        fi
    };
    do
    :: sending == 0 -> break
    :: atomic { sending && GIVES_UP(SEND) -> failed[SEND] = true; break }
    :: atomic { first == NONE && len(outbox) -> outbox ? first }
    :: atomic { first != NONE && FITS(first, FRESH_CREDIT) -> known_credit = FRESH_CREDIT };
        push(first);
        first = NONE
    :: atomic { untaken_fins -> untaken_fins--; sending-- }
    :: atomic { cts != NONE && !staged[cts] -> fill(cts); cts = NONE }
    :: atomic {
        first_rts != NONE && early_cts != NONE && early_cts_at == first_rts_at &&
        MATCHES(early_cts, first_rts) ->
        assert(due[early_cts] == first_rts);
        fill(first_rts)
    }
    od
}

/* ---- The receiver ---- */

byte got[MESSAGES] = NONE;
bool posted[MESSAGES], claimed[MESSAGES];
byte unexpected[MESSAGES] = NONE, stored, store_room = USUAL_UNEXPECTED;
bool slab_asked;
chan matched = [MESSAGES] of { byte, byte };
byte taken, arriving = NONE, in_pipeline = NONE, receiving;

byte has_data = NONE; /* the receive for which a batch has done the get */
#ifdef BUG_GET_REPEATED_AFTER_FIN
#define NEEDS_DATA(receive, message) large[message]
#else
#define NEEDS_DATA(receive, message) (large[message] && has_data != receive)
#endif

inline match(receive, message) {
    if
    :: NEEDS_DATA(receive, message) -> matched ! receive, message
    :: else -> got[receive] = message; receiving--; has_data = (has_data == receive -> NONE : has_data)
    fi
}

inline send_fin(message) {
    fin[message] = true;
    untaken_fins++
}

/* The copy, and then the test of the sender's failure word. */
inline get(message) {
#ifdef BUG_FIN_BEFORE_COPY
    send_fin(message);
#endif
#ifdef BUG_SENDER_TESTED_BEFORE_COPY
    failed[RECV] = failed[SEND];
#endif
    torn = MAY_BE_REUSED(message);
    atomic {
#ifndef BUG_SENDER_TESTED_BEFORE_COPY
        failed[RECV] = failed[SEND];
#endif
        if
        :: failed[RECV]
        :: else -> assert(!torn); send_fin(message)
        fi;
        torn = false
    }
}

#ifdef BUG_EARLY_CTS_BEHIND_A_RECEIVE
#define IS_FIRST (arriving == NONE)
#else
#define IS_FIRST (arriving == NONE && !posted[0] && !posted[1])
#endif
#ifdef BUG_EARLY_CTS_PAST_AN_UNEXPECTED
#define PIPELINE_STAYS_FREE (in_pipeline == NONE && len(matched) == 0)
#else
#define PIPELINE_STAYS_FREE (in_pipeline == NONE && len(matched) == 0 && stored == 0)
#endif

inline post(receive) {
    receiving++;
    i = 0;
    do
    :: i < stored && !MATCHES(receive, unexpected[i]) -> i++
    :: else -> break
    od;
    if
    :: i == stored ->
#ifndef MAPPED
        if
        :: IS_FIRST && PIPELINE_STAYS_FREE && !HAS(taken) -> early_cts = receive; early_cts_at = taken
        :: else
        fi;
#endif
        posted[receive] = true
    :: else ->
        match(receive, unexpected[i]);
        for (i : i .. stored - 1) { unexpected[i] = unexpected[i + 1] };
        stored--
    fi;
    i = 0
}

#define HEADER AT(taken)
#define WHOLE (large[HEADER] || HAS(taken + 1))

/* Beyond its usual size, the store only takes a message that is in the way of a posted receive. */
#ifdef BUG_STORE_NEVER_GROWS
#define IS_IN_THE_WAY false
#else
#define IS_IN_THE_WAY (posted[0] || posted[1] || posted[2])
#endif
#define STORE_HAS_ROOM (stored < USUAL_UNEXPECTED || (IS_IN_THE_WAY && stored < store_room))

/* Takes the FIFO's first message into the oldest receive that fits, or else into the store. `blocked`
 * says why not to try again: its data has yet to come, or there is no room. */
#define FOR_DATA 1
#define FOR_ROOM 2
inline take() {
    found = arriving;
    for (i : 0 .. MESSAGES - 1) {
        found = (found == NONE && posted[i] && MATCHES(i, HEADER) -> i : found)
    };
    if
    :: found != NONE -> posted[found] = false
    :: else
    fi;
    blocked = (found == NONE && !STORE_HAS_ROOM -> FOR_ROOM : (WHOLE -> 0 : FOR_DATA));
    slab_asked = slab_asked || (blocked == FOR_ROOM && IS_IN_THE_WAY);
#ifndef BUG_PART_FORGOTTEN
    arriving = (blocked -> found : NONE);
#endif
    if
    :: blocked
    :: else ->
        header = HEADER;
#ifdef BUG_CREDIT_BEFORE_COPY
        credit = taken + LENGTH(header);
        timeout; /* the sender goes as far as it can */
#endif
        assert(large[header] || AT(taken + 1) == header);
        if
        :: found != NONE -> match(found, header)
        :: else -> unexpected[stored] = header; stored++
        fi;
        taken = taken + LENGTH(header);
        credit = taken
    fi;
    i = 0;
    found = 0;
    header = 0
}

inline wait_until(done) {
    do
    :: atomic { (done) || failed[RECV] -> blocked = 0; break }
    :: atomic { !(done) && !failed[RECV] && GIVES_UP(RECV) -> failed[RECV] = true }
    :: atomic { HAS(taken) && (!blocked || (blocked == FOR_DATA -> WHOLE : STORE_HAS_ROOM)) -> take() }
    :: atomic { slab_asked -> slab_asked = false; store_room++ } /* by the service thread */
#ifdef MAPPED
    :: atomic { !failed[RECV] && len(matched) -> matched ? in_pipeline, header };
        get(header);
        atomic {
            got[in_pipeline] = (failed[RECV] -> NONE : header);
            in_pipeline = NONE;
            header = 0;
            receiving--
        }
#else
    :: atomic { in_pipeline == NONE && len(matched) -> matched ? in_pipeline, cts }
    :: atomic {
        staging != NONE && in_pipeline != NONE -> got[in_pipeline] = staging;
        staging = NONE;
        in_pipeline = NONE;
        receiving--
    }
#endif
    od
}

/* A batch gets a message and sends its FIN while the RTS is still in the FIFO. If it then falls back,
 * the general path must find the same match, and leave the buffer alone. Its commit has that effect too. */
inline try_batch(receive) {
    if
    :: !failed[RECV] && posted[receive] && receiving == 1 && stored == 0 && HAS(taken) &&
       large[HEADER] && MATCHES(receive, HEADER) ->
        get(HEADER);
        has_data = (failed[RECV] -> NONE : receive)
    :: skip
    fi
}

/* By MPI's rule, a receive gets the first message that fits and that no earlier receive has. */
inline choose(receive) {
    if
    :: wanted[receive] = 0
    :: wanted[receive] = 1
    :: wanted[receive] = ANY
    fi;
    i = 0;
    do
    :: i < MESSAGES && (claimed[i] || !MATCHES(receive, i)) -> i++
    :: i < MESSAGES && !claimed[i] && MATCHES(receive, i) -> break
    :: i == MESSAGES -> wanted[receive] = ANY; i = 0
    od;
    due[receive] = i;
    claimed[i] = true;
    i = 0
}

active proctype receiver() {
    byte receive, i, found, header, blocked;
    bool torn;
    atomic {
        for (i : 0 .. MESSAGES - 1) {
            select (header : 0 .. 3);
            tag[i] = i && header / 2;
            large[i] = header % 2
        };
        header = 0;
        chosen = true
    };
    for (receive : 0 .. MESSAGES - 1) {
        atomic { choose(receive); post(receive) };
        if
        :: skip;
#ifdef MAPPED
            try_batch(receive);
#endif
            wait_until(got[receive] != NONE)
        :: skip
        fi
    };
    wait_until(receiving == 0);
    atomic {
        for (i : 0 .. MESSAGES - 1) { assert(got[i] == due[i] || (failed[RECV] && got[i] == NONE)) }
    }
}

/* An abort that is still to come would hide a deadlock, so there is a search without it too. */
#ifdef ABORT
active proctype watchdog() {
    if
    :: aborted[SEND] = true
    :: aborted[RECV] = true
    fi
}
#endif
