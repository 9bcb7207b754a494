#include "device/wrap.h"

#include <stdlib.h>
#include <string.h>

/* The first note then straddles the ring's end. */
enum { WORDS_LEFT = 4 };

int mg_wrap_channel(mg_device *device, mg_channel *channel)
{
    const uint64_t position = ((uint64_t)UINT32_MAX << MG_RING_SHIFT) - WORDS_LEFT;
    channel->sent = channel->credit = channel->taken = position;
    channel->granted = UINT32_MAX - 1;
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

int mg_wrap_lanes(mg_device *device, mg_lane *lanes, uint32_t count)
{
    mg_lane all[MG_MAX_SEATS];
    for (uint32_t i = 0; i < count; i++)
        all[i] =
            (mg_lane){.signal = MG_WRAP_ROUND, .state = mg_state(MG_WRAP_ROUND, MG_STAGE_IDLE)};
    return mg_device_write(device, lanes, all, count * sizeof *all);
}
