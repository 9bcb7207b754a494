#include "transport/fabric/rider.h"

static bool gives_a_ride(const mg_entry *entry)
{
    return entry->bytes && entry->bytes <= MG_RIDE_BYTES;
}

/* There was a ride after the feed's last credit. And none is so recent that it may have been this
 * credit's: a lap can come to the answer first. */
static bool expects_a_ride(const mg_fabric *fabric, const mg_feed *feed)
{
    const uint64_t last = feed->contact->ride_lap;
    return last >= feed->credit_lap && last + 1 < fabric->laps;
}

bool mg_rider_waits(const mg_fabric *fabric, mg_feed *feed, uint64_t now)
{
    if (!feed->waits_until) {
        const bool waits = expects_a_ride(fabric, feed);
        feed->credit_lap = fabric->laps;
        if (!waits)
            return false;
        feed->waits_until = now + MG_RIDER_WAIT_NS;
        LIST_INSERT_HEAD(&feed->contact->riders, feed, among_riders);
    }
    if (now >= feed->waits_until || feed->ending)
        mg_rider_release(feed);
    return feed->waits_until;
}

mg_feed *mg_rider_going_ahead(const mg_feed *feed, uint64_t reached)
{
    mg_feed *rider = LIST_FIRST(&feed->contact->riders);
    if (!rider || mg_feed_next(feed, reached).bytes <= MG_RIDE_BYTES)
        return NULL;
    mg_rider_release(rider);
    return rider;
}

mg_feed *mg_rider_for(const mg_feed *feed, const mg_entry *entry)
{
    return gives_a_ride(entry) ? LIST_FIRST(&feed->contact->riders) : NULL;
}

void mg_rider_note_entry(const mg_fabric *fabric, const mg_feed *feed, const mg_entry *entry,
                         mg_feed *rider)
{
    if (gives_a_ride(entry))
        feed->contact->ride_lap = fabric->laps;
    if (!rider)
        return;
    rider->issued++;
    mg_rider_release(rider);
}

void mg_rider_release(mg_feed *feed)
{
    if (feed->waits_until)
        LIST_REMOVE(feed, among_riders);
    feed->waits_until = 0;
}
