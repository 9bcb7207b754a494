/* The one slow wait loop. A fast path polls MG_QUICK_POLLS times by itself. Every wait that lasts
 * longer comes here, where it backs off, answers the host, and can time out or be aborted. */
#pragma once

#include "kernel/prims/report.h"

/* From here on a wait is long, and worth a read of host memory. */
#define MG_LONG_WAIT_NS 500000U

/* What a pass has found. MG_BUSY is for work that moved but is not what the kernel waits for. */
enum mg_found { MG_PENDING = 1, MG_MOVED = 2, MG_BUSY = 4 };

enum mg_wait_result { MG_WAIT_CONTINUE, MG_WAIT_DONE, MG_WAIT_FAIL, MG_WAIT_LEAD, MG_WAIT_LEAVE };

/* A wait with more state has this as its first member. */
typedef struct mg_waiter {
    const mg_launch *launch;
    uint64_t since; /* when it last moved, by thread 0's clock; 0 until the clock is first read */
} mg_waiter;

/* The group advances its work once without waiting, and all its threads return the same mg_found.
 */
typedef unsigned mg_wait_pass(mg_thread_group group, mg_waiter *waiter);
/* Thread 0 decides, now and then, how a long wait goes on. */
typedef enum mg_wait_result mg_wait_check(mg_thread_group group, const mg_waiter *waiter,
                                          uint64_t waited_ns);

MG_FN enum mg_wait_result mg_wait_review(mg_thread_group group, mg_waiter *waiter,
                                         mg_wait_check *check)
{
    const uint64_t now = mg_now();
    if (!waiter->since || now < waiter->since)
        waiter->since = now;
    if (mg_has_failed(waiter->launch))
        return MG_WAIT_FAIL;
    return now - waiter->since < MG_LONG_WAIT_NS ? MG_WAIT_CONTINUE
                                                 : check(group, waiter, now - waiter->since);
}

/* Makes passes until none is pending or the check ends the wait. The two functions are constants,
 * so the compiler inlines them. */
MG_FN enum mg_wait_result mg_wait(mg_thread_group group, mg_waiter *waiter, mg_wait_pass *pass,
                                  mg_wait_check *check)
{
    for (uint32_t polls = 0;;) {
        const unsigned found = pass(group, waiter);
        if (!(found & MG_PENDING))
            return MG_WAIT_DONE;
        if (found & MG_MOVED)
            waiter->since = 0;
        if (found & (MG_MOVED | MG_BUSY))
            polls %= MG_POLLS_PER_CLOCK_READ;
        mg_relax(polls++);
        if (polls % MG_POLLS_PER_CLOCK_READ)
            continue;
        const uint64_t result = mg_broadcast(
            group, mg_thread(group) ? MG_WAIT_CONTINUE : mg_wait_review(group, waiter, check));
        if (result != MG_WAIT_CONTINUE)
            return (enum mg_wait_result)result;
    }
}

/* What a long wait is held up by: a step of the launch, or a member of its team. */
typedef struct mg_awaited {
    uint32_t index, slice;
    bool found, peer_failed;
} mg_awaited;

/* Keeps the first that is pending, unless the peer of a later one has failed. */
MG_FN void mg_awaited_note(mg_awaited *awaited, uint32_t index, bool peer_failed)
{
    if (!awaited->found || peer_failed)
        awaited->index = index;
    awaited->found = true;
    awaited->peer_failed |= peer_failed;
}

typedef mg_wait_record mg_wait_describe(const mg_launch *launch, mg_awaited awaited);

/* The end of every check. It obeys an abort, fails the queue if the peer has failed or the time is
 * up, and answers the host's question. */
MG_FN enum mg_wait_result mg_wait_report(const mg_launch *launch, mg_awaited awaited,
                                         mg_wait_describe *describe, uint64_t waited_ns)
{
    const mg_device_state_head *head = &launch->head.dev->head;
    const uint64_t aborts = mg_load_relaxed(&head->report->abort);
    const uint64_t asked = mg_load_relaxed(&head->report->asked);
    if (aborts) {
        mg_fail(launch, NULL, MG_FAULT_NONE);
    } else if (awaited.peer_failed || asked) {
        mg_wait_record record = describe(launch, awaited);
        if (awaited.peer_failed ||
            (asked == MG_ASK_WAIT_OR_TIME_OUT && waited_ns > head->timeout_ns)) {
            mg_fail(launch, &record, awaited.peer_failed ? MG_FAULT_PEER : MG_FAULT_TIMEOUT);
        } else {
            record.waited_ns = waited_ns;
            mg_wait_record_store(&head->report->waiting, &record);
            mg_store_release(&head->report->asked, 0);
        }
    }
    return mg_has_failed(launch) ? MG_WAIT_FAIL : MG_WAIT_CONTINUE;
}
