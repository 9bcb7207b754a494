#include "transport/ofi/piggyback.h"

static bool can_carry(const mg_work_request *wr)
{
    return wr->bytes && wr->bytes <= MG_MAX_CARRIER_BYTES;
}

/* There was a ride after the feed's last credit. And none is so recent that it may have been this
 * credit's: a lap can come to the answer first. */
static bool expects_carrier(const mg_ofi *ofi, const mg_send_queue *sq)
{
    const uint64_t last = sq->peer->carrier_lap;
    return last >= sq->credit_lap && last + 1 < ofi->laps;
}

bool mg_piggyback_waits(const mg_ofi *ofi, mg_send_queue *sq, uint64_t now)
{
    if (!sq->waits_until) {
        const bool waits = expects_carrier(ofi, sq);
        sq->credit_lap = ofi->laps;
        if (!waits)
            return false;
        sq->waits_until = now + MG_PIGGYBACK_WAIT_NS;
        LIST_INSERT_HEAD(&sq->peer->piggybacks, sq, piggyback_link);
    }
    if (now >= sq->waits_until || sq->ending)
        mg_piggyback_release(sq);
    return sq->waits_until;
}

mg_send_queue *mg_piggyback_going_ahead(const mg_send_queue *sq, uint64_t reached)
{
    mg_send_queue *piggyback = LIST_FIRST(&sq->peer->piggybacks);
    if (!piggyback || mg_send_queue_next(sq, reached).bytes <= MG_MAX_CARRIER_BYTES)
        return NULL;
    mg_piggyback_release(piggyback);
    return piggyback;
}

mg_send_queue *mg_piggyback_for(const mg_send_queue *sq, const mg_work_request *wr)
{
    return can_carry(wr) ? LIST_FIRST(&sq->peer->piggybacks) : NULL;
}

void mg_piggyback_note_entry(const mg_ofi *ofi, const mg_send_queue *sq, const mg_work_request *wr,
                             mg_send_queue *piggyback)
{
    if (can_carry(wr))
        sq->peer->carrier_lap = ofi->laps;
    if (!piggyback)
        return;
    piggyback->issued++;
    mg_piggyback_release(piggyback);
}

void mg_piggyback_release(mg_send_queue *sq)
{
    if (sq->waits_until)
        LIST_REMOVE(sq, piggyback_link);
    sq->waits_until = 0;
}
