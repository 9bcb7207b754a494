/* Holds credits back so that writes can carry them. */
#include "transport/ofi/piggyback.h"

static bool can_carry(const mg_work_request *wr)
{
    return wr->bytes && wr->bytes <= MG_PIGGYBACK_MAX_BYTES;
}

/* A write is expected if one followed the previous credit. But a very recent one may already have
 * been the reply to this credit, because a scan can come to the reply first. */
static bool expects_write(const mg_send_queue *credits, uint64_t scan)
{
    const uint64_t last = credits->peer->write_scan;
    return last >= credits->credit_scan && last + 1 < scan;
}

bool mg_piggyback_waits(mg_send_queue *credits, uint64_t scan, uint64_t now)
{
    if (!credits->waits_until) {
        const bool waits = expects_write(credits, scan);
        credits->credit_scan = scan;
        if (!waits)
            return false;
        credits->waits_until = now + MG_PIGGYBACK_WAIT_NS;
        LIST_INSERT_HEAD(&credits->peer->waiting_credits, credits, piggyback_link);
    }
    if (now >= credits->waits_until || credits->closing)
        mg_piggyback_cancel(credits);
    return credits->waits_until;
}

mg_send_queue *mg_piggyback_flush_one(const mg_send_queue *sq, uint64_t reached)
{
    mg_send_queue *credits = LIST_FIRST(&sq->peer->waiting_credits);
    if (!credits || mg_send_queue_next(sq, reached).bytes <= MG_PIGGYBACK_MAX_BYTES)
        return NULL;
    mg_piggyback_cancel(credits);
    return credits;
}

mg_send_queue *mg_piggyback_for(const mg_send_queue *sq, const mg_work_request *wr)
{
    return can_carry(wr) ? LIST_FIRST(&sq->peer->waiting_credits) : NULL;
}

void mg_piggyback_posted(const mg_send_queue *sq, const mg_work_request *wr, mg_send_queue *credits,
                         uint64_t scan)
{
    if (can_carry(wr))
        sq->peer->write_scan = scan;
    if (!credits)
        return;
    credits->issued++;
    mg_piggyback_cancel(credits);
}

void mg_piggyback_cancel(mg_send_queue *credits)
{
    if (credits->waits_until)
        LIST_REMOVE(credits, piggyback_link);
    credits->waits_until = 0;
}
