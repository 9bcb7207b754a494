/* Direct calls over one channel, after kernel/p2p/fifo.h, rndv.h and early_cts.h: credits, the
 * outbox, posted receives, the store of unmatched messages, grants and invitations. Tags, sizes,
 * wildcards and which calls block are chosen freely. Either queue may be aborted at any moment.
 *
 * Each receive must get the message that MPI's order gives it, whole, and a side that cannot end is
 * a deadlock. Each BUG_* plants a fault that must be found. */

#define MESSAGES 3
#define WORDS 3 /* of the ring */
#define STORE 1
#define SEND 0
#define RECV 1
#define ANY 2
#define NONE 9

/* A small message is a note and a word of data. A large one is a note, and then uses the pipe. */
bit tag[MESSAGES], large[MESSAGES];
#define LENGTH(message) (2 - large[message])

/* Each word has its lap as a flag, and they may arrive in any order. */
byte word[WORDS], flag[WORDS], credit;
#define PUT(at, value) word[(at) % WORDS] = value; flag[(at) % WORDS] = (at) / WORDS + 1
#define HAS(at) (flag[(at) % WORDS] == (at) / WORDS + 1)
#define AT(at) word[(at) % WORDS]

byte grant = NONE, staging = NONE;
byte invited = NONE; /* the receive, which stands for its tag and its capacity */
byte invited_at;
byte wanted[MESSAGES], due[MESSAGES];
#define MATCHES(receive, message) (wanted[receive] == ANY || wanted[receive] == tag[message])
bool aborted[2], failed[2], chosen;

#ifdef BUG_FAILURE_NOT_TOLD
#define GIVES_UP(me) aborted[me]
#else
#define GIVES_UP(me) (aborted[me] || failed[1 - me])
#endif

/* ---- The sender ---- */

chan outbox = [MESSAGES] of { byte };
byte sent, known_credit, sending, hopeful = NONE, hopeful_at;
bool piped[MESSAGES];
#define FITS(message, given) (WORDS - (sent - given) >= LENGTH(message))

inline push(message) {
    if
    :: atomic {
        large[message] -> PUT(sent, message);
        hopeful_at = (hopeful == NONE -> sent : hopeful_at);
        hopeful = (hopeful == NONE -> message : hopeful);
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
    piped[message] = true;
    hopeful = NONE;
    hopeful_at = 0;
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
    :: atomic { grant != NONE && !piped[grant] -> fill(grant); grant = NONE }
    :: atomic {
        hopeful != NONE && invited != NONE && invited_at == hopeful_at && MATCHES(invited, hopeful) ->
        assert(due[invited] == hopeful);
        fill(hopeful)
    }
    od
}

/* ---- The receiver ---- */

byte got[MESSAGES] = NONE;
bool posted[MESSAGES], claimed[MESSAGES];
byte unmatched[STORE + 1] = NONE, stored;
chan matched = [MESSAGES] of { byte, byte };
byte taken, arriving = NONE, piping = NONE, receiving;

inline settle(receive, message) {
    if
    :: large[message] -> matched ! receive, message
    :: else -> got[receive] = message; receiving--
    fi
}

#ifdef BUG_INVITED_BEHIND_A_RECEIVE
#define IS_FIRST (arriving == NONE)
#else
#define IS_FIRST (arriving == NONE && !posted[0] && !posted[1])
#endif
#ifdef BUG_INVITED_PAST_THE_STORE
#define PIPE_STAYS_FREE (piping == NONE && len(matched) == 0)
#else
#define PIPE_STAYS_FREE (piping == NONE && len(matched) == 0 && stored == 0)
#endif

inline post(receive) {
    receiving++;
    i = 0;
    do
    :: i < stored && !MATCHES(receive, unmatched[i]) -> i++
    :: else -> break
    od;
    if
    :: i == stored ->
        if
        :: IS_FIRST && PIPE_STAYS_FREE && !HAS(taken) -> invited = receive; invited_at = taken
        :: else
        fi;
        posted[receive] = true
    :: else ->
        settle(receive, unmatched[i]);
        for (i : i .. stored - 1) { unmatched[i] = unmatched[i + 1] };
        stored--
    fi;
    i = 0
}

#define NOTE AT(taken)
#define WHOLE (large[NOTE] || HAS(taken + 1))

/* Takes the ring's first message into the oldest receive that fits, or else into the store.
 * `blocked` says that another look is in vain until more of it has come, or for this whole wait. */
#define FOR_DATA 1
#define FOR_ROOM 2
inline take() {
    found = arriving;
    for (i : 0 .. MESSAGES - 1) {
        found = (found == NONE && posted[i] && MATCHES(i, NOTE) -> i : found)
    };
    if
    :: found != NONE -> posted[found] = false
    :: else
    fi;
    blocked = (found == NONE && stored == STORE -> FOR_ROOM : (WHOLE -> 0 : FOR_DATA));
#ifndef BUG_PART_FORGOTTEN
    arriving = (blocked -> found : NONE);
#endif
    if
    :: blocked
    :: else ->
        note = NOTE;
#ifdef BUG_CREDIT_BEFORE_COPY
        credit = taken + LENGTH(note);
        timeout; /* the sender goes as far as it can */
#endif
        assert(large[note] || AT(taken + 1) == note);
        if
        :: found != NONE -> settle(found, note)
        :: else -> unmatched[stored] = note; stored++
        fi;
        taken = taken + LENGTH(note);
        credit = taken
    fi;
    i = 0;
    found = 0;
    note = 0
}

inline wait_until(done) {
    do
    :: atomic { (done) || failed[RECV] -> blocked = 0; break }
    :: atomic { !(done) && !failed[RECV] && GIVES_UP(RECV) -> failed[RECV] = true }
    :: atomic { HAS(taken) && (!blocked || (blocked == FOR_DATA && WHOLE)) -> take() }
    :: atomic { piping == NONE && len(matched) -> matched ? piping, grant }
    :: atomic {
        staging != NONE && piping != NONE -> got[piping] = staging;
        staging = NONE;
        piping = NONE;
        receiving--
    }
    od
}

/* MPI's rule: the first message that fits and that no earlier receive has. */
inline choose(receive) {
    if
    :: wanted[receive] = 0
    :: wanted[receive] = 1
    :: wanted[receive] = ANY
    fi;
    i = 0;
    passed = 0;
    do
    :: i < MESSAGES && (claimed[i] || !MATCHES(receive, i)) -> passed = passed + !claimed[i]; i++
    :: i < MESSAGES && !claimed[i] && MATCHES(receive, i) -> break
    :: i == MESSAGES -> wanted[receive] = ANY; i = 0; passed = 0
    od;
    due[receive] = i;
    claimed[i] = true;
    i = 0
}

active proctype receiver() {
    byte receive, i, found, note, passed, blocked;
    atomic {
        for (i : 0 .. MESSAGES - 1) {
            select (note : 0 .. 3);
            tag[i] = i && note / 2;
            large[i] = note % 2
        };
        note = 0;
        chosen = true
    };
    for (receive : 0 .. MESSAGES - 1) {
        atomic { choose(receive); post(receive) };
        /* To block behind more messages than the store holds is the program's own deadlock. */
        if
        :: atomic { passed <= STORE -> passed = 0 }; wait_until(got[receive] != NONE)
        :: passed = 0
        fi
    };
    wait_until(receiving == 0);
    atomic {
        for (i : 0 .. MESSAGES - 1) { assert(got[i] == due[i] || (failed[RECV] && got[i] == NONE)) }
    }
}

active proctype watchdog() {
    if
    :: aborted[SEND] = true
    :: aborted[RECV] = true
    :: skip
    fi
}
