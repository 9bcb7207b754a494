/* The zero-copy route of an inter-node pair, which has one slice. Both sides' starts release the
 * NIC's write from one user's buffer to the other, so the kernels move no data.
 *
 * A NIC may write the flag word even after a write that has failed, and a user's buffer has no room
 * for a stamp. So the flag word repeats the last four bytes of the data, which the receiver has
 * overwritten at its start. */
#pragma once

#include "kernel/persistent/slice.h"

MG_FN char *mg_zero_copy_tail(const mg_step *step)
{
    return step->buffer + step->bytes - sizeof(uint32_t);
}

MG_FN bool mg_zero_copy_has_arrived(const mg_step *step, uint64_t round)
{
    const uint64_t flag = mg_load_relaxed(mg_net_flag_word(step, round));
    return flag >> 32 == (uint32_t)round &&
           (uint32_t)flag == mg_load_acquire32((const uint32_t *)mg_zero_copy_tail(step));
}

/* The queue may fail while a send starts. Then either the failure clears the flag, or this does. */
MG_FN void mg_zero_copy_start(const mg_launch *launch, const mg_slice_pass *pass)
{
    const mg_step *step = pass->step;
    const uint64_t round = pass->round;
    const mg_conn conn = {mg_cursor_flat(NULL, 0), false, NULL, &step->pair.net_signals->released,
                          step->pair.doorbell};
    uint64_t *flag_word = &step->pair.net_signals->zero_copy_flags[round % 2];
    const uint64_t flag = mg_join(mg_load_user32(mg_zero_copy_tail(step)), (uint32_t)round);
    if (pass->sends)
        mg_store_relaxed(flag_word, flag);
    else
        mg_store_user32(mg_zero_copy_tail(step), (uint32_t)round * 0x9e3779b1U ^ 0xfff4a5c3U);
    mg_conn_signal(conn, round - 1, round, true);
    if (!pass->sends)
        return;
    mg_store_seq_cst(flag_word, flag);
    if (mg_load_seq_cst(&launch->head.dev->head.failed))
        mg_store_seq_cst(flag_word, 0);
}

/* One thread takes a slice that is not idle as far as it goes without waiting. */
MG_FN unsigned mg_zero_copy_advance(const mg_launch *launch, mg_slice_pass *pass)
{
    const mg_step *step = pass->step;
    const mg_pair_signals *signals = step->pair.net_signals;
    const uint64_t round = pass->round;
    if (pass->stage == MG_STAGE_BEGUN)
        mg_zero_copy_start(launch, pass);
    pass->stage = MG_STAGE_OPEN;
    if (!pass->waits)
        return 0;
    if (pass->sends
            ? mg_load_relaxed(&signals->signals[1]) + mg_load_relaxed(&signals->delivered) < round
            : !mg_zero_copy_has_arrived(step, round))
        return MG_PENDING;
    pass->stage = MG_STAGE_IDLE;
    return 0;
}
