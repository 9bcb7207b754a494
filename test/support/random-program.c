/* Generates a random legal program of messages. */
#include "random-program.h"

#include "support.h"

enum { MOST_MESSAGES = 14, PHASES = 3, TAGS = 3 };

typedef struct message {
    int from, to, tag;
    size_t bytes;
    bool persistent, taken;
} message;

typedef struct generator {
    uint64_t seed; /* the same on every rank */
    uint64_t own;  /* for choices that concern this rank alone */
    program *self;
} generator;

static size_t draw_size(uint64_t *seed)
{
    static const size_t edges[] = {0, 256, 4 * KIB, 16 * KIB, 32 * KIB, 64 * KIB};
    const uint64_t style = draw(seed, 8);
    if (style < 3)
        return edges[draw(seed, COUNT_OF(edges))] + draw(seed, 2);
    return draw(seed, style < 6 ? 2000 : style < 7 ? 70 * KIB : 600 * KIB);
}

/* A tag is used by one sender only, so that MPI_ANY_SOURCE has one possible outcome. */
static message draw_message(generator *state, bool persistent)
{
    message drawn = {.persistent = persistent};
    drawn.from = (int)draw(&state->seed, (uint64_t)size);
    drawn.to = (int)draw(&state->seed, (uint64_t)size);
    drawn.tag = (int)draw(&state->seed, TAGS) * size + drawn.from;
    drawn.bytes = draw_size(&state->seed);
    return drawn;
}

static int add_transfer(generator *state, transfer drawn)
{
    program *self = state->self;
    drawn.offset = self->bytes + draw(&state->own, 2) * draw(&state->own, 16);
    self->bytes = (drawn.offset + drawn.bytes + 31) / 16 * 16;
    self->transfers[self->transfer_count] = drawn;
    return self->transfer_count++;
}

static int add_send(generator *state, const message *sent)
{
    return add_transfer(state,
                        (transfer){true, sent->persistent, sent->to, sent->tag, 0, sent->bytes});
}

/* Adds a receive that matches `aim`, with room for the message that it will get: the oldest that
 * matches. */
static int add_receive(generator *state, message *messages, const message *aim)
{
    const uint64_t style = draw(&state->own, 4);
    message *got = messages;
    while (got->taken || got->to != rank || got->from != aim->from ||
           got->persistent != aim->persistent || (style != 0 && got->tag != aim->tag))
        got++;
    got->taken = true;
    return add_transfer(state,
                        (transfer){false, aim->persistent, style == 1 ? MPI_ANY_SOURCE : aim->from,
                                   style == 0 ? MPI_ANY_TAG : aim->tag, 0,
                                   got->bytes + draw(&state->own, 2) * draw(&state->own, 50000)});
}

static void add_step(generator *state, enum action action, const int *transfers, int count)
{
    program *self = state->self;
    if (draw(&state->own, 8) == 0)
        self->steps[self->step_count++] = (program_step){DELAY, 0, (int)draw(&state->own, 1500)};
    self->steps[self->step_count++] = (program_step){action, self->order_count, count};
    for (int i = 0; i < count; i++)
        self->order[self->order_count++] = transfers[i];
}

/* All ranks make the blocking calls in one order, so none can wait for another in a cycle. */
static void draw_blocking_phase(generator *state, int count)
{
    for (int i = 0; i < count; i++) {
        message sent = draw_message(state, false);
        int mine[2], own = 0;
        if (sent.from == rank)
            mine[own++] = add_send(state, &sent);
        if (sent.to == rank)
            mine[own++] = add_receive(state, &sent, &sent);
        if (own)
            add_step(state, BLOCK, mine, own);
    }
}

static void shuffle(generator *state, int *items, int count)
{
    for (int i = count - 1; i > 0; i--) {
        const int j = (int)draw(&state->own, (uint64_t)i + 1), kept = items[i];
        items[i] = items[j];
        items[j] = kept;
    }
}

/* Sends keep their order, and receives come in between, for any message that is left. */
static int draw_transfers(generator *state, message *messages, int count, int *mine)
{
    int own = 0;
    for (int sent = 0;;) {
        int open[MOST_MESSAGES], opens = 0;
        for (int i = 0; i < count; i++)
            if (messages[i].to == rank && !messages[i].taken)
                open[opens++] = i;
        while (sent < count && messages[sent].from != rank)
            sent++;
        if (opens && (sent == count || draw(&state->own, 2)))
            mine[own++] =
                add_receive(state, messages, &messages[open[draw(&state->own, (uint64_t)opens)]]);
        else if (sent < count)
            mine[own++] = add_send(state, &messages[sent++]);
        else
            return own;
    }
}

/* Everything is begun before anything is waited for. */
static void draw_open_phase(generator *state, int count, int persistent_in_two)
{
    message messages[MOST_MESSAGES];
    int mine[2 * MOST_MESSAGES] = {0};
    for (int i = 0; i < count; i++)
        messages[i] = draw_message(state, (int)draw(&state->seed, 2) < persistent_in_two);
    const int own = draw_transfers(state, messages, count, mine);
    if (persistent_in_two == 2) {
        shuffle(state, mine, own);
        if (draw(&state->own, 2)) {
            add_step(state, EXCHANGE, mine, own);
            return;
        }
    }
    for (int at = 0, run; at < own; at += run) {
        run = persistent_in_two == 2 ? 1 + (int)draw(&state->own, (uint64_t)(own - at)) : 1;
        add_step(state, BEGIN, mine + at, run);
    }
    shuffle(state, mine, own);
    for (int at = 0, run; at < own; at += run) {
        run = 1 + (int)draw(&state->own, (uint64_t)(own - at));
        add_step(state, WAIT, mine + at, run);
    }
}

void program_draw(uint64_t seed, program *self)
{
    _Static_assert(2 * MOST_MESSAGES * PHASES <= MOST_TRANSFERS, "the transfers fit");
    *self = (program){.bytes = 16};
    generator state = {seed * 1000003, seed * 7919 + (uint64_t)rank * 104729 + 1, self};
    for (int phase = 0; phase < PHASES; phase++) {
        const int style = (int)draw(&state.seed, 4);
        const int count = 1 + (int)draw(&state.seed, MOST_MESSAGES);
        if (style == 3)
            draw_blocking_phase(&state, count);
        else
            draw_open_phase(&state, count, style);
    }
}
