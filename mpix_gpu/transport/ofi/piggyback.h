/* A credit is released just ahead of the stream's answer, and as an entry of its own it holds that
 * answer up, over tcp by several microseconds. So where data flows both ways it waits a little, to
 * ride in the signal of the next write to its peer. All of this is under the lock of the feeds. */
#ifndef MG_TRANSPORT_OFI_PIGGYBACK_H
#define MG_TRANSPORT_OFI_PIGGYBACK_H

#include "transport/ofi/ofi.h"

/* Enough for a GPU to end one kernel, run a small one, and send from a third. */
#define MG_PIGGYBACK_WAIT_NS UINT64_C(16000)

/* A longer write would hold the credit up. */
enum { MG_MAX_CARRIER_BYTES = 128 << 10 };

/* For a feed that has a credit to send. If it does not wait, it must be run. */
bool mg_piggyback_waits(const mg_ofi *ofi, mg_send_queue *sq, uint64_t now);
/* One that must be run ahead of the feed's next entry, and no longer waits; or null. */
mg_send_queue *mg_piggyback_going_ahead(const mg_send_queue *sq, uint64_t reached);
/* The one that would ride on this entry of the feed, or null. */
mg_send_queue *mg_piggyback_for(const mg_send_queue *sq, const mg_work_request *wr);
/* The entry has been posted, with one credit of its rider, if it has one. */
void mg_piggyback_note_entry(const mg_ofi *ofi, const mg_send_queue *sq, const mg_work_request *wr,
                             mg_send_queue *piggyback);
/* If the feed waits, it no longer does. */
void mg_piggyback_release(mg_send_queue *sq);

#endif
