#include "backend/wrap.h"

#include <stdlib.h>
#include <string.h>

/* The first note then straddles the ring's end. */
enum { WORDS_LEFT = 4 };

int mg_wrap_channel(mg_device *device, mg_channel *channel)
{
    const uint64_t position = ((uint64_t)UINT32_MAX << MG_FIFO_SHIFT) - WORDS_LEFT;
    channel->sent = channel->taken = position;
    channel->credit = position >> channel->credit_shift << channel->credit_shift;
    channel->cts_sent = channel->early_cts_sent = UINT32_MAX - 1;
    if (!channel->internode)
        MG_TRY(mg_device_write(device, &channel->signals_in->credit, &position, sizeof position));

    /* The lap so far, whose flag is all ones. */
    const size_t bytes = (MG_FIFO_WORDS - WORDS_LEFT) * sizeof(uint64_t);
    char *lap = malloc(bytes);
    if (!lap)
        return MG_NO_MEMORY();
    memset(lap, UINT8_MAX, bytes);
    const int status = mg_device_write(device, channel->fifo_in, lap, bytes);
    free(lap);
    return status;
}

void mg_wrap_channel_signals(const mg_channel *channel, mg_channel_signals *in,
                             mg_channel_signals *out)
{
    in->credit = out->credit = channel->taken >> MG_CREDIT_SHIFT;
    in->lines = out->lines = channel->sent / 2;
    out->cts_numbers[MG_CTS] = channel->cts_sent;
    out->cts_numbers[MG_EARLY_CTS] = channel->early_cts_sent;
}

mg_pair_signals mg_wrap_pair_signals(const mg_step *step)
{
    if (step->role != MG_RECV)
        return (mg_pair_signals){.released = MG_WRAP_ROUND * step->stripes,
                                 .signals = {MG_WRAP_ROUND}};
    const uint64_t parts = mg_net_parts(step);
    return (mg_pair_signals){
        .released = MG_WRAP_ROUND,
        .signals = {MG_WRAP_ROUND / 2 * parts, (MG_WRAP_ROUND + 1) / 2 * parts}};
}

int mg_wrap_slices(mg_device *device, mg_slice *slices, uint32_t count)
{
    mg_slice all[MG_MAX_BLOCKS];
    for (uint32_t i = 0; i < count; i++)
        all[i] = (mg_slice){.signal = MG_WRAP_ROUND,
                            .state = mg_state(MG_WRAP_ROUND, MG_STAGE_IDLE),
                            .arrivals = MG_WRAP_ROUND * count};
    return mg_device_write(device, slices, all, count * sizeof *all);
}
