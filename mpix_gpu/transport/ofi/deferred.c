#include "transport/ofi/deferred.h"

#include <stdlib.h>

enum { FIRST_DEMANDS = 256 };

/* Tickets that the stream will release together. */
typedef struct mg_demand {
    mg_send_queue *sq; /* null if it has ended */
    uint64_t first, end;
} mg_demand;

static mg_demand *demand_at(const mg_backlog *backlog, size_t index)
{
    return &backlog->demands[(backlog->first + index) & (backlog->size - 1)];
}

static bool make_room(mg_backlog *backlog)
{
    if (backlog->count < backlog->size)
        return true;
    const size_t size = mg_max(FIRST_DEMANDS, 2 * backlog->size);
    mg_demand *grown = malloc(size * sizeof *grown);
    if (!grown)
        return false;
    for (size_t i = 0; i < backlog->count; i++)
        grown[i] = *demand_at(backlog, i);
    free(backlog->demands);
    *backlog = (mg_backlog){grown, 0, backlog->count, size};
    return true;
}

/* A ring's entry must not begin in an earlier message, which would then wait for this one. */
static bool team_barrier(mg_ofi *ofi, const mg_demand *demand)
{
    mg_send_queue *sq = demand->sq;
    while (sq && sq->issued < demand->end)
        if ((sq->kind == MG_SEND_QUEUE_FIFO && sq->issued < demand->first) ||
            !mg_chain_extend(ofi, sq, demand->end, false))
            return false;
    return true;
}

static void work_off(mg_ofi *ofi)
{
    mg_backlog *backlog = &ofi->backlog;
    for (; backlog->count && team_barrier(ofi, demand_at(backlog, 0)); backlog->count--)
        backlog->first++;
}

/* Returns whether it has queued an entry. */
static bool guess_once(mg_ofi *ofi, mg_send_queue *sq)
{
    return !ofi->backlog.count && sq->issued < sq->guess_limit &&
           sq->issued < mg_send_queue_reached(sq) + sq->guess_ahead &&
           mg_chain_extend(ofi, sq, sq->guess_limit, true);
}

void mg_deferred_expect(mg_ofi *ofi, mg_send_queue *sq, uint64_t seqs)
{
    if (!sq->chain)
        return;
    mg_backlog *backlog = &ofi->backlog;
    pthread_mutex_lock(&ofi->issue_lock);
    /* A graph's replays release tickets that nobody has expected. */
    const uint64_t first =
        sq->guess_limit ? mg_max(sq->expected, mg_send_queue_reached(sq)) : sq->expected;
    sq->expected = first + seqs;
    /* Without memory for the demand, the thread runs its entries. */
    if (make_room(backlog))
        *demand_at(backlog, backlog->count++) = (mg_demand){sq, first, sq->expected};
    work_off(ofi);
    if ((backlog->count || ofi->unqueued_signal) && !ofi->needs_refill)
        ofi->needs_refill = true;
    pthread_mutex_unlock(&ofi->issue_lock);
}

void mg_deferred_guess(mg_ofi *ofi, mg_send_queue *sq, uint64_t limit, uint64_t ahead)
{
    if (!sq->chain || limit <= sq->guess_limit)
        return;
    pthread_mutex_lock(&ofi->issue_lock);
    sq->guess_limit = limit;
    sq->guess_ahead = ahead;
    /* A graph's feeds take turns at the slots, which is the thread's work. */
    while (limit != UINT64_MAX && guess_once(ofi, sq))
        continue;
    ofi->needs_refill = true;
    pthread_mutex_unlock(&ofi->issue_lock);
}

void mg_deferred_refill(mg_ofi *ofi)
{
    pthread_mutex_lock(&ofi->issue_lock);
    mg_chains_retry_signal(ofi);
    work_off(ofi);
    bool guesses = false;
    for (bool more = true; more;) {
        mg_send_queue *sq;
        more = guesses = false;
        LIST_FOREACH (sq, &ofi->send_queues, link) {
            more |= guess_once(ofi, sq);
            guesses |= sq->issued < sq->guess_limit;
        }
    }
    ofi->needs_refill = guesses || ofi->backlog.count || ofi->unqueued_signal;
    pthread_mutex_unlock(&ofi->issue_lock);
}

void mg_deferred_forget(mg_ofi *ofi, const mg_send_queue *sq)
{
    pthread_mutex_lock(&ofi->issue_lock);
    for (size_t i = 0; i < ofi->backlog.count; i++)
        if (demand_at(&ofi->backlog, i)->sq == sq)
            demand_at(&ofi->backlog, i)->sq = NULL;
    pthread_mutex_unlock(&ofi->issue_lock);
}
