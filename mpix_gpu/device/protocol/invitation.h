/* Through the network, a large message's header and its grant are two slow trips. So a receiver
 * that has to wait says ahead what it will grant: the message at this place of the ring, if it has
 * this tag, up to this capacity. The sender then writes that grant for itself. The real one still
 * comes and says the same, so an invitation may be late, lost or in vain. One thread of the leader
 * runs this. */
#ifndef MG_PROTOCOL_INVITATION_H
#define MG_PROTOCOL_INVITATION_H

#include "device/protocol/pipe.h"

/* Whether a short search shows that nothing in the roll is, or may be, from that channel. */
MG_FN bool mg_roll_lacks(const mg_engine *engine, enum mg_roll roll, int32_t channel)
{
    uint32_t index = engine->head.rolls[roll].head;
    for (uint32_t passed = 0; index && passed < MG_SHORT_SEARCH; passed++) {
        if (mg_fits(engine->transfers[index].channel, channel))
            return false;
        index = engine->transfers[index].next;
    }
    return !index;
}

/* For a receive that is about to join the posted ones. Nothing else may be able to take the
 * channel's next message, or the pipe before that comes. */
MG_FN void mg_invite(mg_engine *engine, mg_channel *channel, const mg_step *step)
{
    if (channel->receiving.transfer || channel->arriving ||
        !mg_roll_lacks(engine, MG_POSTED_RECEIVES, step->channel) ||
        !mg_roll_lacks(engine, MG_UNMATCHED_MESSAGES, step->channel))
        return;
    mg_port *port = channel->port_out;
    const uint64_t number = ++channel->invited;
    mg_note_put(mg_window_flat(port->notes[MG_INVITATION], (uint32_t)number), channel->taken,
                step->bytes, (uint32_t)step->tag);
    mg_publish(&port->noted[MG_INVITATION], number);
}

/* For a large send whose header goes to that place of the ring. */
MG_FN void mg_grant_await(mg_channel *channel, uint32_t transfer, uint64_t position)
{
    channel->ungranted++;
    if (channel->hopeful)
        return;
    channel->hopeful = transfer;
    channel->hopeful_at = position;
}

/* Passes the next grant on to the lanes, so that they need not poll host memory. An invitation has
 * no number, so a channel's first job takes none. */
MG_FN void mg_grant_fetch(mg_engine *engine, mg_channel *channel)
{
    const mg_port *port = channel->port_in;
    const mg_transfer *send = &engine->transfers[channel->hopeful];
    mg_note own, grant, invitation;
    uint32_t own_flag, flag, unused;
    const bool invited =
        mg_note_read(mg_window_flat(port->notes[MG_INVITATION], 0), &invitation, &unused);
    const bool granted = mg_note_read(mg_window_flat(port->notes[MG_GRANT], 0), &grant, &flag);
    mg_note_read(mg_window_flat(channel->grant_out, 0), &own, &own_flag);
    const uint64_t last = mg_grant_number(&own, own_flag);
    if (granted && mg_grant_number(&grant, flag) > last)
        mg_grant_put(channel->grant_out, mg_grant_number(&grant, flag), grant.word[0],
                     grant.word[1], (uint32_t)grant.word[2]);
    else if (invited && last && channel->hopeful && invitation.word[0] == channel->hopeful_at &&
             mg_fits((int32_t)(uint32_t)invitation.word[2], send->tag))
        mg_grant_put(channel->grant_out, last + 1,
                     mg_pipe_name(engine, channel->hopeful, mg_transfer_view(send)),
                     mg_min(send->capacity, invitation.word[1]), channel->hopeful);
    else
        return;
    channel->ungranted--;
    channel->hopeful = 0;
}

#endif
