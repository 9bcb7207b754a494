#include "device/wrap.h"

#include <stdlib.h>
#include <string.h>

/* The first note then straddles the ring's end. */
enum { WORDS_LEFT = 4 };

int mg_wrap_channel(mg_device *device, mg_channel *channel)
{
    const uint64_t position = ((uint64_t)UINT32_MAX << MG_RING_SHIFT) - WORDS_LEFT;
    channel->sent = channel->taken = position;
    channel->credit = position >> channel->credit_shift << channel->credit_shift;
    channel->granted = channel->invited = UINT32_MAX - 1;
    if (!channel->far)
        MG_TRY(mg_device_write(device, &channel->port_in->credit, &position, sizeof position));

    /* The lap so far, whose flag is all ones. */
    const size_t bytes = (MG_RING_WORDS - WORDS_LEFT) * sizeof(uint64_t);
    char *lap = malloc(bytes);
    if (!lap)
        return MG_NO_MEMORY();
    memset(lap, UINT8_MAX, bytes);
    const int status = mg_device_write(device, channel->ring_in, lap, bytes);
    free(lap);
    return status;
}

void mg_wrap_far_ports(const mg_channel *channel, mg_port *in, mg_port *out)
{
    in->credit = out->credit = channel->taken >> MG_CREDIT_SHIFT;
    in->packets = out->packets = channel->sent / 2;
    out->noted[MG_GRANT] = channel->granted;
    out->noted[MG_INVITATION] = channel->invited;
}

mg_terminal mg_wrap_terminal(const mg_step *step)
{
    if (step->role != MG_RECV)
        return (mg_terminal){.rung = MG_WRAP_ROUND * step->stripes, .signals = {MG_WRAP_ROUND}};
    const uint64_t parts = mg_far_parts(step);
    return (mg_terminal){.rung = MG_WRAP_ROUND,
                         .signals = {MG_WRAP_ROUND / 2 * parts, (MG_WRAP_ROUND + 1) / 2 * parts}};
}

int mg_wrap_lanes(mg_device *device, mg_lane *lanes, uint32_t count)
{
    mg_lane all[MG_MAX_SEATS];
    for (uint32_t i = 0; i < count; i++)
        all[i] = (mg_lane){.signal = MG_WRAP_ROUND,
                           .state = mg_state(MG_WRAP_ROUND, MG_STAGE_IDLE),
                           .arrivals = MG_WRAP_ROUND * count};
    return mg_device_write(device, lanes, all, count * sizeof *all);
}
