#include "transport/fabric/deferred.h"

#include <stdlib.h>

enum { FIRST_DEMANDS = 256 };

/* Tickets that the stream will release together. */
typedef struct mg_demand {
    mg_feed *feed; /* null if it has ended */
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
static bool meet(mg_fabric *fabric, const mg_demand *demand)
{
    mg_feed *feed = demand->feed;
    while (feed && feed->issued < demand->end)
        if ((feed->kind == MG_FEED_RING && feed->issued < demand->first) ||
            !mg_chain_extend(fabric, feed, demand->end, false))
            return false;
    return true;
}

static void work_off(mg_fabric *fabric)
{
    mg_backlog *backlog = &fabric->backlog;
    for (; backlog->count && meet(fabric, demand_at(backlog, 0)); backlog->count--)
        backlog->first++;
}

/* Returns whether it has queued an entry. */
static bool guess_once(mg_fabric *fabric, mg_feed *feed)
{
    return !fabric->backlog.count && feed->issued < feed->guess_limit &&
           feed->issued < mg_feed_reached(feed) + feed->guess_ahead &&
           mg_chain_extend(fabric, feed, feed->guess_limit, true);
}

void mg_deferred_expect(mg_fabric *fabric, mg_feed *feed, uint64_t tickets)
{
    if (!feed->chain)
        return;
    mg_backlog *backlog = &fabric->backlog;
    pthread_mutex_lock(&fabric->issue_lock);
    /* A graph's replays release tickets that nobody has expected. */
    const uint64_t first =
        feed->guess_limit ? mg_max(feed->expected, mg_feed_reached(feed)) : feed->expected;
    feed->expected = first + tickets;
    /* Without memory for the demand, the thread runs its entries. */
    if (make_room(backlog))
        *demand_at(backlog, backlog->count++) = (mg_demand){feed, first, feed->expected};
    work_off(fabric);
    if ((backlog->count || fabric->unmended) && !fabric->hungry)
        fabric->hungry = true;
    pthread_mutex_unlock(&fabric->issue_lock);
}

void mg_deferred_guess(mg_fabric *fabric, mg_feed *feed, uint64_t limit, uint64_t ahead)
{
    if (!feed->chain || limit <= feed->guess_limit)
        return;
    pthread_mutex_lock(&fabric->issue_lock);
    feed->guess_limit = limit;
    feed->guess_ahead = ahead;
    /* A graph's feeds take turns at the slots, which is the thread's work. */
    while (limit != UINT64_MAX && guess_once(fabric, feed))
        continue;
    fabric->hungry = true;
    pthread_mutex_unlock(&fabric->issue_lock);
}

void mg_deferred_refill(mg_fabric *fabric)
{
    pthread_mutex_lock(&fabric->issue_lock);
    mg_chains_mend(fabric);
    work_off(fabric);
    bool guesses = false;
    for (bool more = true; more;) {
        mg_feed *feed;
        more = guesses = false;
        LIST_FOREACH (feed, &fabric->feeds, link) {
            more |= guess_once(fabric, feed);
            guesses |= feed->issued < feed->guess_limit;
        }
    }
    fabric->hungry = guesses || fabric->backlog.count || fabric->unmended;
    pthread_mutex_unlock(&fabric->issue_lock);
}

void mg_deferred_forget(mg_fabric *fabric, const mg_feed *feed)
{
    pthread_mutex_lock(&fabric->issue_lock);
    for (size_t i = 0; i < fabric->backlog.count; i++)
        if (demand_at(&fabric->backlog, i)->feed == feed)
            demand_at(&fabric->backlog, i)->feed = NULL;
    pthread_mutex_unlock(&fabric->issue_lock);
}
