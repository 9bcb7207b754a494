/* Writes the starting values of counters. Memory is zeroed already, so that is rarely needed. */
#include "transport/counters.h"

#include <stdlib.h>
#include <string.h>

/* The first header then straddles the end of the FIFO. */
enum { WORDS_LEFT = 4 };

int mg_channel_start(const mg_config *config, mg_device *device, mg_channel *channel)
{
    if (!config->first_round)
        return MPI_SUCCESS;
    const uint64_t position = ((config->first_round + 2) << MG_FIFO_SHIFT) - WORDS_LEFT;
    channel->sent = channel->taken = position;
    channel->credit = position >> channel->credit_shift << channel->credit_shift;
    channel->cts_sent = channel->early_cts_sent = config->first_round + 1;
    if (!channel->internode)
        MG_TRY(mg_device_write(device, &channel->signals_in->credit, &position, sizeof position));

    /* The words before that position have a flag of all ones. */
    const size_t bytes = (MG_FIFO_WORDS - WORDS_LEFT) * sizeof(uint64_t);
    char *words = malloc(bytes);
    if (!words)
        return MG_NO_MEMORY();
    memset(words, UINT8_MAX, bytes);
    const int status = mg_device_write(device, channel->fifo_in, words, bytes);
    free(words);
    return status;
}

int mg_slices_start(const mg_config *config, mg_device *device, mg_slice *slices, uint32_t count)
{
    const uint64_t round = config->first_round;
    mg_slice all[MG_MAX_BLOCKS];
    for (uint32_t i = 0; round && i < count; i++)
        all[i] = (mg_slice){
            .signal = round, .state = mg_state(round, MG_STAGE_IDLE), .arrivals = round * count};
    return round ? mg_device_write(device, slices, all, count * sizeof *all) : MPI_SUCCESS;
}

uint64_t mg_slices_bytes(const mg_step *step)
{
    return mg_round_up(step->slices * sizeof(mg_slice), MG_PIECE_ALIGN);
}

int mg_slices_take(const mg_config *config, mg_pool *pool, mg_step *step, uint64_t more_bytes,
                   mg_piece *piece)
{
    MG_TRY(mg_pool_take(pool, mg_slices_bytes(step) + more_bytes, piece));
    step->pair.mine = (mg_slice *)piece->address;
    return mg_slices_start(config, pool->device, step->pair.mine, step->slices);
}
