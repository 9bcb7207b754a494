#include "selftest-links.h"

#include <stdio.h>
#include <stdlib.h>

static const struct load {
    const char *text;
    int smaller, larger;
    enum style style;
} loads[] = {
    {"8-byte words cross a link whole", 24, 32 << 10, PERSISTENT},
    {"data crosses a link before its signal", 100001, LARGEST, PERSISTENT},
    {"of two GPUs that start at once, only one copies", 100000, 1 << 20, START_THEN_WAIT},
    {"a GPU gets what an earlier kernel of another has written", 70001, LARGEST, DIRECT},
    {"collectives cross the links", 4 << 10, LARGEST, BROADCAST},
};

/* The ranks of this node. */
typedef struct node {
    int *ranks, count, own;
    int most; /* that any node has */
} node;

static node find_node(const trial *self)
{
    int size;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    node found = {.ranks = harness_calloc((size_t)size, sizeof(int))};
    for (int rank = 0; rank < size; rank++) {
        found.own = rank == self->rank ? found.count : found.own;
        if (!info_is_inter_node(self->stream.queue, rank))
            found.ranks[found.count++] = rank;
    }
    found.most = found.count;
    harness_allreduce(&found.most, 1, MPI_INT, MPI_MAX);
    return found;
}

static finding map_gpus(const trial *self, const node *local)
{
    MPIX_GpuQueue queue = self->stream.queue;
    finding found = trial_say(UNUSED, "no node has ranks on two GPUs with IPC");
    for (const int *peer = local->ranks; peer < local->ranks + local->count; peer++) {
        if (info_is(queue, *peer, "link", "none"))
            continue;
        if (info_is(queue, *peer, "transport", "ipc")) {
            found = trial_say(HOLDS, info_get(queue, *peer, "link").text);
            continue;
        }
        found.result = SLOWS;
        snprintf(found.detail, sizeof found.detail,
                 "messages to rank %d go through host memory; the warning above has the cause",
                 *peer);
        break;
    }
    return found;
}

/* In turn, each rank sends to every other of its node. All turns take half the usual time. */
static finding load_all_links(trial *self, const node *local, const struct load *load)
{
    const trial before = *self;
    finding found = trial_say(HOLDS, "");
    self->seconds /= 2 * (local->most - 1);
    for (int turn = 1; turn < local->most && trial_all_say(found.result == HOLDS); turn++) {
        const int distance = turn % local->count;
        self->to = local->ranks[(local->own + distance) % local->count];
        self->from = local->ranks[(local->own + local->count - distance) % local->count];
        found = trial_run_under_load(self, load->smaller, load->larger, load->style);
    }
    self->to = before.to;
    self->from = before.from;
    self->seconds = before.seconds;
    return found;
}

enum result selftest_links(trial *self)
{
    const node local = find_node(self);
    enum result worst =
        trial_report(self->rank, "each GPU maps the others of its node, and its writes arrive",
                     map_gpus(self, &local));
    for (size_t i = 0; i < sizeof loads / sizeof *loads && worst != UNUSED && worst != FAILS; i++) {
        const enum result result =
            trial_report(self->rank, loads[i].text, load_all_links(self, &local, &loads[i]));
        worst = result > worst ? result : worst;
    }
    free(local.ranks);
    return worst;
}
