/* Computes a send queue's work requests, and libfabric's arguments for them. */
#include "transport/ofi/work_request.h"

enum { LINE_BYTES = 2 * sizeof(uint64_t), FIFO_LINES = MG_FIFO_WORDS / 2 };

static uint32_t buffer_of(const mg_send_queue *sq)
{
    return (uint32_t)((sq->issued / sq->parts + sq->first_buffer) % 2);
}

mg_work_request mg_send_queue_at(const mg_send_queue *sq, uint64_t limit, uint64_t bytes)
{
    const uint64_t seq = sq->issued;
    uint64_t offset = 0;
    mg_work_request wr = {.signal = sq->target.signal,
                          .amount = mg_min(limit - seq, sq->max_amount)};
    if (sq->kind == MG_SEND_QUEUE_FIFO) {
        wr.amount = mg_min(wr.amount, FIFO_LINES - seq % FIFO_LINES);
        wr.bytes = wr.amount * LINE_BYTES;
        offset = seq % FIFO_LINES * LINE_BYTES;
    }
    wr.threshold = wr.end = seq + wr.amount;
    if (sq->kind == MG_SEND_QUEUE_ROUNDS) {
        const uint64_t parts = sq->parts, before = seq % parts * sq->part_bytes;
        wr.buffer = buffer_of(sq);
        wr.ends_round = (seq + 1) % parts == 0;
        /* A short message still has all its parts, and some NICs cannot write 0 bytes. */
        wr.bytes = mg_max(1, mg_bytes_from(bytes, before, wr.ends_round ? bytes : sq->part_bytes));
        offset = wr.buffer * sq->stride + before;
        wr.signal += wr.buffer;
        wr.amount = 1;
        wr.threshold = seq / mg_send_queue_seq(sq, 1) + 1;
        wr.end = seq + 1;
    }
    if (wr.bytes) {
        wr.from = sq->from + offset;
        wr.descriptor = sq->descriptor;
        wr.to = sq->target.data + offset;
        wr.key = sq->target.data_key;
        wr.amount = sq->signals ? wr.amount : 0;
    }
    return wr;
}

mg_work_request mg_send_queue_next(const mg_send_queue *sq, uint64_t limit)
{
    return mg_send_queue_at(
        sq, limit,
        sq->lengths ? __atomic_load_n(&sq->lengths[buffer_of(sq)], __ATOMIC_RELAXED) : sq->bytes);
}

mg_work_request mg_send_queue_flag(const mg_send_queue *sq, uint32_t buffer, void *descriptor)
{
    return (mg_work_request){(char *)&sq->flags[buffer], descriptor,
                             sq->target.word + buffer * sq->flag_stride, sq->target.word_key,
                             .bytes = sizeof(uint64_t)};
}

void mg_wr_args_init(mg_wr_args *self, const mg_send_queue *sq, const mg_work_request *wr,
                     void *context)
{
    *self = (mg_wr_args){
        .write.msg = {&self->write_from, &self->descriptor, .iov_count = 1,
                      .addr = sq->peer->address, .rma_iov = &self->write_to, .rma_iov_count = 1,
                      .context = context},
        .write_from = {wr->from, wr->bytes},
        .descriptor = wr->descriptor,
        .write_to = {wr->to, wr->bytes, wr->key},
        .signal.msg = {&self->signal_from, .iov_count = 1, .addr = sq->peer->address,
                       .rma_iov = &self->signal_to, .rma_iov_count = 1, .datatype = FI_UINT64,
                       .op = FI_SUM, .context = context},
        .signal_from = {&self->amount, 1},
        .signal_to = {sq->target.page + wr->signal * sizeof(uint64_t), 1, sq->target.page_key},
        .amount = wr->amount};
}
