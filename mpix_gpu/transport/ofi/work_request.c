#include "transport/ofi/work_request.h"

enum { LINE_BYTES = 2 * sizeof(uint64_t), FIFO_LINES = MG_FIFO_WORDS / 2 };

static void aim(mg_work_request *wr, const mg_send_queue *sq, uint64_t offset, uint64_t bytes)
{
    wr->from = sq->from + offset;
    wr->to = sq->target.data + offset;
    wr->bytes = bytes;
}

mg_work_request mg_send_queue_next(const mg_send_queue *sq, uint64_t limit)
{
    const uint64_t seq = sq->issued;
    mg_work_request wr = {.signal = sq->target.signal,
                          .amount = mg_min(limit - seq, sq->most_amount)};
    if (sq->kind == MG_SEND_QUEUE_FIFO) {
        wr.amount = mg_min(wr.amount, FIFO_LINES - seq % FIFO_LINES);
        aim(&wr, sq, seq % FIFO_LINES * LINE_BYTES, wr.amount * LINE_BYTES);
    }
    wr.threshold = wr.end = seq + wr.amount;
    if (sq->kind == MG_SEND_QUEUE_ROUNDS) {
        const uint64_t parts = sq->parts, offset = seq % parts * sq->part_bytes;
        wr.buffer = (uint32_t)((seq / parts + sq->first_buffer) % 2);
        /* Not every NIC can write nothing. */
        const uint64_t bytes =
            sq->lengths ? mg_max(1, __atomic_load_n(&sq->lengths[wr.buffer], __ATOMIC_RELAXED))
                        : sq->bytes;
        aim(&wr, sq, wr.buffer * sq->stride + offset,
            (seq + 1) % parts ? sq->part_bytes : bytes - offset);
        wr.signal += wr.buffer;
        wr.amount = 1;
        wr.threshold = seq / mg_send_queue_seqs(sq, 1) + 1;
        wr.end = seq + 1;
    }
    if (wr.bytes && !sq->signals)
        wr.amount = 0;
    return wr;
}

void mg_send_queue_join(mg_send_queue *sq, struct mg_ofi_peer *peer, mg_net_address target,
                        uint64_t data_offset, uint64_t signal_offset)
{
    sq->peer = peer;
    sq->target = target;
    sq->target.data += data_offset;
    sq->target.signal += signal_offset / sizeof(uint64_t);
    sq->joined = true;
}
