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

/* One thread takes a slice that is not idle as far as it goes without waiting. */
MG_FN unsigned mg_zero_copy_advance(mg_slice_pass *pass)
{
    const mg_step *step = pass->step;
    mg_pair_signals *signals = step->pair.net_signals;
    const uint64_t round = pass->round;
    if (pass->stage == MG_STAGE_BEGUN) {
        const mg_conn conn = {mg_cursor_flat(NULL, 0), false, NULL, &signals->released,
                              step->pair.doorbell};
        if (pass->sends)
            mg_store_relaxed(&signals->zero_copy_flags[round % 2],
                             mg_join(mg_load_user32(mg_zero_copy_tail(step)), (uint32_t)round));
        else
            mg_store_user32(mg_zero_copy_tail(step), (uint32_t)round * 0x9e3779b1U ^ 0xfff4a5c3U);
        mg_conn_signal(conn, round - 1, round, true);
        pass->stage = MG_STAGE_OPEN;
    }
    if (!pass->waits)
        return 0;
    if (pass->sends ? mg_load_relaxed(&signals->signals[1]) < round
                    : !mg_zero_copy_has_arrived(step, round))
        return MG_PENDING;
    pass->stage = MG_STAGE_IDLE;
    return 0;
}
