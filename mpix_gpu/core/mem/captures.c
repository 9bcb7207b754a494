/* The driver tells of a graph's end on a thread of its own, and a later sweep releases what it
 * held. */
#include "core/mem/captures.h"

#include <stdatomic.h>
#include <stdlib.h>

typedef struct mg_hold {
    LIST_ENTRY(mg_hold) link;
    void (*release)(void *);
    void *held;
    /* The queue and the graph each have one, since either may end first. */
    atomic_int references;
    bool is_watched; /* the driver will tell of the graph's end */
} mg_hold;

static _Atomic uint64_t ends;

static void drop(mg_hold *hold)
{
    if (--hold->references == 0)
        free(hold);
}

/* On a thread of the driver. */
static void on_graph_end(void *hold)
{
    drop(hold);
    ends++;
}

int mg_captures_hold(mg_captures *captures, void (*release)(void *), void *held)
{
    mg_hold *hold = malloc(sizeof *hold);
    if (!hold)
        return MG_NO_MEMORY();
    *hold = (mg_hold){.release = release, .held = held, .references = 2};
    hold->is_watched = captures->device->ops->watch_graph(captures->device, on_graph_end, hold);
    if (!hold->is_watched)
        hold->references = 1;
    LIST_INSERT_HEAD(&captures->holds, hold, link);
    return MPI_SUCCESS;
}

static bool release_holds(mg_captures *captures, bool all)
{
    bool any = false;
    for (mg_hold *each = LIST_FIRST(&captures->holds), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        if (!all && !(each->is_watched && each->references == 1))
            continue;
        any = true;
        LIST_REMOVE(each, link);
        each->release(each->held);
        drop(each);
    }
    return any;
}

bool mg_captures_sweep(mg_captures *captures)
{
    const uint64_t now = ends;
    if (now == captures->ends_seen)
        return false;
    captures->ends_seen = now;
    return release_holds(captures, false);
}

void mg_captures_destroy(mg_captures *captures)
{
    release_holds(captures, true);
}
