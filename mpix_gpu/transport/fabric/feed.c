#include "transport/fabric/feed.h"

enum { PACKET_BYTES = 2 * sizeof(uint64_t), RING_PACKETS = MG_RING_WORDS / 2 };

static void aim(mg_entry *entry, const mg_feed *feed, uint64_t offset, uint64_t bytes)
{
    entry->from = feed->from + offset;
    entry->to = feed->target.data + offset;
    entry->bytes = bytes;
}

mg_entry mg_feed_next(const mg_feed *feed, uint64_t limit)
{
    const uint64_t ticket = feed->issued;
    mg_entry entry = {.signal = feed->target.signal,
                      .amount = mg_min(limit - ticket, feed->most_amount)};
    if (feed->kind == MG_FEED_RING) {
        entry.amount = mg_min(entry.amount, RING_PACKETS - ticket % RING_PACKETS);
        aim(&entry, feed, ticket % RING_PACKETS * PACKET_BYTES, entry.amount * PACKET_BYTES);
    }
    entry.threshold = entry.end = ticket + entry.amount;
    if (feed->kind == MG_FEED_ROUNDS) {
        const uint64_t parts = feed->parts, offset = ticket % parts * feed->part_bytes;
        entry.buffer = (uint32_t)((ticket / parts + feed->first_buffer) % 2);
        /* Not every NIC can write nothing. */
        const uint64_t bytes =
            feed->lengths
                ? mg_max(1, __atomic_load_n(&feed->lengths[entry.buffer], __ATOMIC_RELAXED))
                : feed->bytes;
        aim(&entry, feed, entry.buffer * feed->stride + offset,
            (ticket + 1) % parts ? feed->part_bytes : bytes - offset);
        entry.signal += entry.buffer;
        entry.amount = 1;
        entry.threshold = ticket / mg_feed_tickets(feed, 1) + 1;
        entry.end = ticket + 1;
    }
    if (entry.bytes && !feed->signals)
        entry.amount = 0;
    return entry;
}

void mg_feed_join(mg_feed *feed, struct mg_contact *contact, mg_far_name target,
                  uint64_t data_offset, uint64_t signal_offset)
{
    feed->contact = contact;
    feed->target = target;
    feed->target.data += data_offset;
    feed->target.signal += signal_offset / sizeof(uint64_t);
    feed->joined = true;
}
