/* One slice of a persistent pair, after kernel/persistent/pair.h: the mapped route, or with -DBUFFERED
 * the bounce buffers. In each round a side starts and waits in one launch or in two. Between the two
 * it may do nothing until its peer's wait has ended. Either queue may be aborted at any moment.
 *
 * A signal that is not ordered takes any time to arrive. The assertions are about loss and damage,
 * and a side that cannot end is a deadlock. Each BUG_* plants a fault that must be found. */

#define ROUNDS 3
#define SEND 0
#define RECV 1
#define JUNK 99

#define IDLE 0
#define BEGUN 1
#define OPEN 2
#define CLAIMING 3
#define YIELDED 4
#define MOVED 5
#define STATE(stage) (round * 8 + (stage))

chan wire[2] = [4] of { byte }; /* signals on their way to that side */
byte signal[2];
bool aborted[2], failed[2];
byte source, target, bounce[2];

/* These serve only the assertions, and let a side stand still. */
byte started[2], waited[2];
bool lazy[ROUNDS + 1];

#define PEER (1 - me)
#define BUFFER_IS_IN_USE(side) (failed[side] || (started[side] == round && waited[side] < round))

inline fail() {
    failed[me] = true;
    if
    :: me == SEND -> source = JUNK
    :: else
    fi
}

#ifdef BUFFERED

#ifdef BUG_CREDIT_TOO_EARLY
#define HAS_CREDIT (seen + 2 >= round)
#else
#define HAS_CREDIT (seen + 1 >= round)
#endif

inline advance() {
    if
    :: me == SEND ->
        if
        :: stage == BEGUN -> bounce[round % 2] = source; wire[RECV] ! round
        :: else
        fi;
        stage = (waits && HAS_CREDIT -> IDLE : MOVED)
    :: me == RECV && waits && seen >= round ->
        target = bounce[round % 2];
        wire[SEND] ! round;
        stage = IDLE
    :: else
    fi
}

#else

inline contend() {
    if
    :: stage == BEGUN && seen == STATE(OPEN) -> wins = true
    :: stage == BEGUN && seen != STATE(OPEN) && (me == RECV || !waits) ->
        wire[PEER] ! STATE(OPEN);
        stage = OPEN
    :: stage == OPEN && seen == STATE(OPEN) ->
        wire[PEER] ! STATE(CLAIMING);
#ifndef BUG_CLAIM_NOT_ORDERED
        empty(wire[PEER]);
#endif
        seen = signal[me];
        stage = CLAIMING;
        wins = seen == STATE(OPEN) || seen == STATE(YIELDED);
#ifndef BUG_SENDER_NEVER_YIELDS
        if
        :: me == SEND && !wins -> wire[PEER] ! STATE(YIELDED); stage = YIELDED
        :: else
        fi
#endif
    :: else -> wins = stage != BEGUN && seen == STATE(YIELDED)
    fi
}

inline copy() {
    atomic { assert(BUFFER_IS_IN_USE(SEND)); value = source };
    atomic { assert(BUFFER_IS_IN_USE(RECV)); target = value; value = 0 };
    wire[PEER] ! STATE(MOVED);
#ifndef BUG_PULL_NOT_CONFIRMED
    if
    :: me == RECV && failed[PEER] -> fail()
    :: else
    fi
#endif
}

inline advance() {
    over = stage == MOVED || seen >= STATE(MOVED);
    if
    :: !over && !failed[PEER] -> contend()
    :: else
    fi;
    if
    :: wins -> copy()
    :: else
    fi;
    stage = (over || wins -> (waits -> IDLE : MOVED) : stage);
    over = false;
    wins = false
}

#endif

/* A pass that would find nothing new is not made, so a wait for ever shows as a deadlock. */
inline wait() {
    waits = true;
    do
    :: stage == IDLE || failed[me] -> break
    :: else ->
        before = stage;
        seen = signal[me];
        advance();
        if
        :: stage != before || signal[me] != seen
        :: stage == before && (aborted[me] || failed[PEER]) -> fail()
        fi
    od;
    waits = false
}

active [2] proctype side() {
    byte me = _pid, round, stage, before, seen, value;
    bool waits, wins, over;
    do
    :: round == ROUNDS || failed[me] -> break
    :: else ->
        atomic {
            round++;
            stage = BEGUN;
            started[me] = round;
            source = (me == SEND -> round : source)
        };
        if
        :: skip
        :: seen = signal[me];
            advance();
            if
            :: skip
            :: atomic { !lazy[round] -> lazy[round] = true };
                waited[PEER] >= round || failed[PEER] || failed[me]
            fi
        fi;
        wait();
        atomic {
            assert(me == SEND || failed[me] || target == round);
            waited[me] = round;
            source = (me == SEND -> JUNK : source)
        }
    od
}

active proctype link() {
end:
    do
    :: wire[SEND] ? signal[SEND]
    :: wire[RECV] ? signal[RECV]
    od
}

active proctype watchdog() {
    if
    :: aborted[SEND] = true
    :: aborted[RECV] = true
    :: skip
    fi
}
