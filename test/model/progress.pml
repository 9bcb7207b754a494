/* MPI's progress rule for one rank's direct calls, after core/p2p/starts.c and background.c, and
 * kernel/background.h, progress.h, p2p/lock.h and get.h.
 *
 * The rank receives from a source and sends to a destination, which are always in their waits. The
 * kind of each start, and where runs are launched or waited for, are chosen freely. After one start
 * the rank's host or its stream is away until the peers' waits for the starts so far have ended.
 * With ABORT, the rank or the source fails at any moment. With LONG_RUN, two small receives come
 * first, of which the second has no marker if they share a run.
 *
 * Each start must be posted once, in order, and behind the stream's earlier work. One kernel at a
 * time may use the state of direct calls, and no buffer may be used once the program has it back. A
 * rank that cannot end is a deadlock. Each BUG_* plants a fault that must be found. */

#ifdef LONG_RUN
#define STARTS 3
#define FIRST_CHOSEN 3
#else
#define STARTS 2
#define FIRST_CHOSEN 1
#endif
#define NONE 9

bit sends[4], large[4]; /* by serial, which counts from 1; a large message is mapped */
byte away_after;
bool chosen;

/* Any step that could give a background kernel work sets this. Without one, another launch would do
 * as the last did, so the service thread rests and the search can see a deadlock. */
bool changed;

/* ---- The host's memory ---- */

byte serial, reported_posted;
bool begins_run[STARTS + 1], reported_open, aborted;
#ifdef BUG_LARGE_RECEIVE_NOT_MARKED
#define IS_MARKED(start) (begins_run[start] || sends[start])
#else
#define IS_MARKED(start) (begins_run[start] || sends[start] || large[start])
#endif

mtype = { MARKER, WORK, LAUNCH, WAIT };
chan stream = [2 * STARTS + 2] of { mtype, byte, byte }; /* with a run's first and last serial */
byte passed;   /* the last start that the stream has reached */
byte returned; /* the program has the buffers up to this start's back, and may write them */

/* ---- The device's memory ---- */

bool lock_stream, lock_background, lock_open;
byte lock_posted;
bool failed, told; /* `told` is this rank's failure word at its peers */
bool background_runs;
#define HOST_KNOWS_FAILURE (aborted || told)

byte holders, last_posted; /* only for the assertions */
#define ENTER holders++; assert(holders == 1)
#define LEAVE holders--

/* A FIFO holds one message, which is named by its start. The source first sends message 0, which
 * nobody receives. The store is full from the beginning, so it takes a message only if it may grow. */
byte fifo_in = NONE, fifo_out = NONE;
byte pending, posted, stored, outbox, waiting_gets, fins_in, fins_out; /* sets of starts */
#define BIT(start) (1 << (start))
#define HAS(set, start) ((set) >> (start) & 1)
#define ADD(set, start) set = set | BIT(start)
#define REMOVE(set, start) set = set & ~BIT(start)
#define FIRST(set) (HAS(set, 1) -> 1 : (HAS(set, 2) -> 2 : 3))

/* The one get, of one slice. */
byte get, finished;
bool unclaimed;

/* ---- The peers' state ---- */

bool source_failed;
byte next;     /* the source's next message */
byte received; /* the set that the destination has */

#define IS_OVER(start) (start > away_after || (sends[start] -> HAS(received, start) : \
    source_failed || (next > start && (!large[start] || HAS(fins_out, start)))))
#define PEERS_ARE_DONE (HOST_KNOWS_FAILURE || (IS_OVER(1) && IS_OVER(2) && IS_OVER(3)))

/* ---- What the holder of the lock does ---- */

inline flush_outbox() {
    if
    :: outbox && fifo_out == NONE ->
        fifo_out = FIRST(outbox);
        REMOVE(outbox, fifo_out);
        pending = (large[fifo_out] -> pending : pending & ~BIT(fifo_out));
        changed = true
    :: else
    fi
}

inline match(start) {
    if
    :: large[start] -> ADD(waiting_gets, start)
    :: else -> REMOVE(pending, start)
    fi
}

#ifdef BUG_POSTED_NOT_COUNTED
#define IS_POSTED(start) false
#else
#define IS_POSTED(start) (start <= lock_posted)
#endif

inline post_steps(from, to) {
    for (i : from .. to) {
        if
        :: IS_POSTED(i)
        :: else ->
            assert(i <= passed);
            assert(i == last_posted + 1);
            last_posted = i;
            changed = true;
            ADD(pending, i);
            if
            :: sends[i] -> ADD(outbox, i); flush_outbox()
            :: !sends[i] && HAS(stored, i) -> REMOVE(stored, i); match(i)
            :: else -> ADD(posted, i)
            fi
        fi
    };
    i = 0
}

/* A message that matches nothing is in the way of any posted receive. */
#define CAN_TAKE(grows) (fifo_in != NONE && (posted || (grows)))
#define CAN_SCHEDULE ((get && finished == 2) || (!get && waiting_gets))
#define CAN_ADVANCE(grows) (CAN_TAKE(grows) || (outbox && fifo_out == NONE) || CAN_SCHEDULE)

inline advance(grows) {
    changed = changed || CAN_ADVANCE(grows);
    if
    :: CAN_TAKE(grows) ->
        if
        :: HAS(posted, fifo_in) -> REMOVE(posted, fifo_in); match(fifo_in)
        :: else -> ADD(stored, fifo_in)
        fi;
        fifo_in = NONE
    :: else
    fi;
    flush_outbox();
    if
    :: get && finished == 2 -> REMOVE(pending, get); get = 0; finished = 0
    :: else
    fi;
    if
    :: !get && waiting_gets -> get = FIRST(waiting_gets); REMOVE(waiting_gets, get); unclaimed = true
    :: else
    fi
}

#ifdef BUG_OUTBOX_NOT_OPEN
#define CALLS_ARE_OPEN (posted || get || waiting_gets)
#else
#define CALLS_ARE_OPEN (posted || get || waiting_gets || outbox)
#endif

inline update_lock(count, open) {
    changed = changed || count > lock_posted || lock_open != (open);
    lock_posted = (count > lock_posted -> count : lock_posted);
    lock_open = (open);
    reported_open = lock_open
}

/* ---- What a kernel does without the lock ---- */

/* mg_fail. Only the first caller tells the peers, and others can see the failure before it has. */
inline fail() {
    if
    :: atomic { !failed -> failed = true }; told = true
    :: failed
    fi
}

/* The slice has been claimed. */
inline move_slice() {
    atomic { assert(get > returned); i = get; finished = 1 };
    if
    :: source_failed -> fail()
    :: atomic { !source_failed -> ADD(fins_out, i) }
    fi;
    atomic { finished = 2; i = 0; changed = true }
}

/* ---- The stream ---- */

/* mg_gets_cancel waits for a slice that has been claimed. */
#ifdef BUG_GET_NOT_AWAITED
#define GET_CAN_END true
#else
#define GET_CAN_END (!get || unclaimed || finished)
#endif
/* It also tells the peers, which a background kernel that has failed may not have done yet. */
#ifdef BUG_PEERS_TOLD_LATE
#define TELL_PEERS skip
#else
#define TELL_PEERS told = true
#endif
#ifdef BUG_STREAM_PASSES_LOCK
#define BACKGROUND_HAS_LEFT true
#else
#define BACKGROUND_HAS_LEFT (!lock_background)
#endif
#define AWAITED (pending & ~fins_in)
#define AWAITS_SOURCE (posted || get || waiting_gets)

/* The general kernel, or a batch, which has the same effect. A kernel that stops for a failure keeps
 * the lock. */
inline run_kernel(waits) {
    atomic {
        BACKGROUND_HAS_LEFT ->
        ENTER;
        reported_posted = (last > lock_posted -> last : reported_posted);
        if
        :: !stops -> post_steps(first, last)
        :: else
        fi
    };
    do
    :: atomic { stops && GET_CAN_END -> TELL_PEERS; unclaimed = false; get = 0; LEAVE; stops = false; break }
    :: atomic {
        !stops && (!waits || !AWAITED) ->
        update_lock(last, ((lock_open || !waits) && CALLS_ARE_OPEN));
        LEAVE;
        lock_stream = false;
        changed = true;
        break
    }
    :: atomic { !stops && waits && AWAITED && CAN_ADVANCE(false) -> advance(false) }
    :: atomic { !stops && waits && AWAITED && unclaimed -> unclaimed = false }; move_slice()
    :: !stops && waits && AWAITED && (failed || aborted || (source_failed && AWAITS_SOURCE)) ->
        fail();
        stops = true
    od
}

#define LOCK_IS_CLEAR (!lock_stream && !lock_background && !lock_open)

/* After a wait there may be a blocking call to some other rank, whose eager kernel takes no lock. A
 * kernel stays in `stream` until it has ended. */
active proctype queue_stream() {
    mtype what;
    byte first, last, i;
    bool stops;
end:
    do
    :: atomic { stream ? [MARKER, _, _] -> stream ? _, _, passed; changed = true }
    :: atomic { stream ? [WORK, _, _] && PEERS_ARE_DONE -> stream ? _, _, _ }
    :: atomic {
        stream ? [LAUNCH, _, _] || stream ? [WAIT, _, _] ->
        stream ? <what, first, last>;
        stops = failed;
        lock_stream = true
    };
        run_kernel((what == WAIT));
        atomic {
            returned = (what == WAIT -> last : returned);
            first = 0;
            last = 0;
            if
            :: what == WAIT && LOCK_IS_CLEAR -> what = 0; ENTER
            :: else -> what = 0; stream ? _, _, _; goto end
            fi
        };
        atomic { LEAVE; stream ? _, _, _ }
    od
}

/* ---- The service thread and its background kernel, of which one runs at a time ---- */

#ifdef BUG_MARKER_NOT_TESTED
#define HAS_PASSED(start) true
#else
#define HAS_PASSED(start) (start <= passed)
#endif

/* mg_start_log_find_due. The launch has the starts after `seen` up to `due`, of a run that ends at
 * `last`. That is 0 if there is no such run. */
inline find_due() {
    last = seen;
    due = seen;
    do
    :: last < serial && (last == seen || !begins_run[last + 1]) ->
        last++;
        due = (IS_MARKED(last) && HAS_PASSED(last) -> last : due)
    :: else -> break
    od;
#ifdef BUG_REST_OF_RUN_FORGOTTEN
    last = (due > seen -> last : 0)
#else
    last = (due > seen || (seen < serial && !begins_run[seen + 1]) -> last : 0)
#endif
}

#ifdef BUG_BACKGROUND_ENTERS_UNASKED
#define MAY_ENTER (!lock_stream)
#else
#define MAY_ENTER (!lock_stream && (lock_open || lock_posted < last))
#endif
#ifdef BUG_DEFERRED_RECEIVES_GET_NO_ROOM
#define RECEIVES_ARE_DEFERRED false
#else
#define RECEIVES_ARE_DEFERRED (i < last)
#endif
#define POSTED_BY_NOW (due > seen && due > lock_posted -> due : lock_posted)

inline end_background() {
    background_runs = false;
    seen = 0;
    due = 0;
    last = 0
}

/* The intervals are left out: it may look at any moment, and the kernel may end after any pass. An
 * attempt at the lock that fails only delays the stream, so it is no step here. */
active proctype service_thread() {
    byte seen, due, last, i;
    bool open;
end:
    do
    :: atomic {
        changed && (reported_open || reported_posted < serial) && !HOST_KNOWS_FAILURE ->
        changed = false;
        seen = reported_posted;
        open = reported_open
    };
        atomic {
            find_due();
            background_runs = !HOST_KNOWS_FAILURE && (open || last);
            open = false;
            if
            :: background_runs
            :: else -> end_background(); goto end
            fi
        };
pass:
        if
        :: atomic { MAY_ENTER -> lock_background = true; ENTER; post_steps(seen + 1, due) };
            atomic {
                i = POSTED_BY_NOW;
                advance(RECEIVES_ARE_DEFERRED);
                reported_posted = (i != lock_posted -> i : reported_posted);
                update_lock(i, CALLS_ARE_OPEN);
                i = 0;
                LEAVE;
                lock_background = false
            }
        :: atomic { !MAY_ENTER -> goto slice }
        fi;
slice:
        atomic {
            if
            :: unclaimed -> unclaimed = false
            :: !unclaimed && !failed -> goto pass
            :: !unclaimed -> end_background(); goto end
            fi
        };
        move_slice();
        goto slice
    od
}

/* ---- The program's thread ---- */

/* The host could be further ahead, but nothing acts on a run while an earlier one has yet to end. */
#define HAS_KERNEL (stream ?? [LAUNCH, _, _] || stream ?? [WAIT, _, _])

inline end_run(what) {
    stream ! what, first, serial;
    first = serial + 1
}

active proctype host() {
    byte first = 1, i;
    atomic {
        for (i : FIRST_CHOSEN .. STARTS) {
            if
            :: sends[i] = 0
            :: sends[i] = 1
            fi;
            if
            :: large[i] = 1
            :: large[i] = 0
            fi
        };
        i = 0;
        select (away_after : 1 .. STARTS);
        chosen = true
    };
    do
    :: serial == STARTS || HOST_KNOWS_FAILURE -> break
    :: atomic {
        serial < STARTS && !HOST_KNOWS_FAILURE && !HAS_KERNEL ->
        serial++;
        begins_run[serial] = first == serial;
        stream ! MARKER, 0, serial;
        changed = true;
        if
        :: end_run(LAUNCH)
        :: skip
        fi;
        if
        :: serial == away_after -> stream ! WORK, 0, 0
        :: serial == away_after -> PEERS_ARE_DONE /* the host is in MPI */
        :: else
        fi;
        if
        :: !HOST_KNOWS_FAILURE -> end_run(WAIT)
        :: serial < STARTS && first <= serial -> end_run(LAUNCH)
        :: serial < STARTS || HOST_KNOWS_FAILURE
        fi
    }
    od;
    /* MPIX_GpuQueue_wait */
    atomic {
        if
        :: first <= serial -> end_run(LAUNCH)
        :: else
        fi
    };
    len(stream) == 0;
    if
    :: atomic { HOST_KNOWS_FAILURE -> told = true };
#ifndef BUG_BACKGROUND_NOT_DRAINED
        !background_runs;
#endif
        returned = STARTS
    :: else -> assert(last_posted == STARTS || failed)
    fi
}

/* ---- The peers ---- */

active proctype source() {
    chosen;
end:
    do
    :: atomic {
        next <= STARTS && fifo_in == NONE && !source_failed ->
        fifo_in = next;
        changed = true;
        next++;
        do
        :: next <= STARTS && sends[next] -> next++
        :: else -> break
        od
    }
    od
}

/* Its get is one step here, and two in direct.pml. */
active proctype destination() {
    byte message;
end:
    do
    :: atomic {
        fifo_out != NONE && !message ->
        if
        :: large[fifo_out] -> message = fifo_out
        :: else -> ADD(received, fifo_out)
        fi;
        fifo_out = NONE;
        changed = true
    }
    :: atomic {
        message && !told ->
        assert(message > returned);
        ADD(fins_in, message);
        ADD(received, message);
        message = 0
    }
    od
}

/* An abort that is still to come would hide a deadlock, so there is a search without it too. */
#ifdef ABORT
active proctype watchdog() {
    if
    :: atomic { chosen -> source_failed = true }
    :: atomic { chosen -> aborted = true }
    fi
}
#endif
