/* Reads a zero-copy CTS, and cuts its job into writes. */
#include "transport/ofi/zero_copy.h"

#include "kernel/p2p/rndv.h"

void mg_zero_copy_open(mg_zero_copy *self, mg_send_queues *queues)
{
    self->sq = (mg_send_queue){.kind = MG_SEND_QUEUE_ROUNDS, .released = &self->parts, .parts = 1};
    mg_send_queue_open(queues, &self->sq, NULL, 0, NULL);
}

/* Returns the job's number, or 0 if it is not zero-copy. */
static uint64_t read_cts(const mg_ctrl_msg *msg, mg_ll_msg *cts)
{
    uint32_t flag;
    return msg->cts.kind == MG_CTS &&
                   mg_ll_msg_read(mg_cursor_flat(msg->cts.words, 0), cts, &flag) &&
                   cts->word[0] & MG_IS_REGISTERED
               ? mg_cts_number(cts, flag)
               : 0;
}

int mg_zero_copy_offer(mg_ofi_memory *memory, const mg_channel_signals *out, mg_ctrl_msg *msg)
{
    mg_ll_msg cts;
    mg_registration target;
    if (!read_cts(msg, &cts))
        return MPI_SUCCESS;
    MG_TRY(mg_ofi_memory_find_buffer(memory, mg_pointer(mg_load_relaxed(&out->zero_copy_buffer)),
                                     cts.word[1], &target));
    msg->cts.buffer = target.remote;
    msg->cts.key = target.key;
    return MPI_SUCCESS;
}

int mg_zero_copy_accept(mg_zero_copy *self, mg_ofi_memory *memory, const mg_ctrl_msg *msg)
{
    mg_ll_msg cts;
    mg_registration source;
    const uint64_t number = read_cts(msg, &cts);
    if (!number)
        return MPI_SUCCESS;
    MG_TRY(mg_ofi_memory_find_buffer(memory, mg_pointer(cts.word[0] & ~MG_IS_REGISTERED),
                                     cts.word[1], &source));
    self->number = number;
    self->left = source.bytes;
    self->sq.from = source.start;
    self->sq.descriptor = source.descriptor;
    self->sq.bytes = 0;
    self->sq.target.data = msg->cts.buffer;
    self->sq.target.data_key = msg->cts.key;
    return MPI_SUCCESS;
}

uint64_t mg_zero_copy_advance(mg_zero_copy *self, const mg_channel_signals *out)
{
    mg_send_queue *sq = &self->sq;
    const uint64_t number = self->number;
    if (!number || mg_load_acquire(&out->zero_copy_released) != number ||
        sq->issued < self->parts || sq->in_flight)
        return 0;
    if (!self->left) {
        self->number = 0;
        return number;
    }
    sq->from += sq->bytes;
    sq->target.data += sq->bytes;
    sq->bytes = mg_min(self->left, MG_PART_BYTES);
    self->left -= sq->bytes;
    mg_store_release(&self->parts, self->parts + 1);
    return 0;
}

void mg_zero_copy_cancel(mg_zero_copy *self)
{
    self->number = 0;
    self->sq.issued = self->parts;
}
