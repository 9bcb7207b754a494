/* The library's streams beside a queue's own. One of them moves large messages while the program's
 * kernels run, another does so in captures, and copy engines have the others. */
#pragma once

#include "core/context/context.h"

enum { MG_OVERLAP_BYTES = 16 << 20 }; /* less is copied in about the time of a fork and a join */

typedef struct mg_side_stream {
    SLIST_ENTRY(mg_side_stream) link;
    mg_device *device;
    bool taken;
} mg_side_stream;

typedef struct mg_side_streams {
    mg_context *context;
    SLIST_HEAD(, mg_side_stream) all;
    mg_side_stream *overlap, *captured_overlap;
    uint64_t started_at;    /* when the last large start returned, until the next wait */
    uint32_t waits_at_once; /* not 0 if the program has lately enqueued nothing between those two */
} mg_side_streams;

/* `taken` stays null if there is none to be had without blocking. */
int mg_side_stream_take(mg_side_streams *streams, bool may_block, mg_side_stream **taken);

/* A fork and a join cost time, which is wasted if the wait follows the start at once. A program is
 * taken to do what it has done lately. The first call comes at the end of a large start, and the
 * second ahead of any wait. */
void mg_overlap_note_start(mg_side_streams *streams);
void mg_overlap_note_wait(mg_side_streams *streams);
bool mg_overlap_pays(const mg_side_streams *streams);
/* Gives a side stream whose later work follows all that is in the queue's, or null. */
int mg_overlap_fork(mg_side_streams *streams, mg_side_stream **beside);
/* The queue's stream waits for that stream. A capture that has forked must do this before it ends.
 */
int mg_overlap_join(mg_side_streams *streams, const mg_side_stream *beside);

/* Waits for the side streams. After a failure, only the watchdog can release a copy engine's. */
void mg_side_streams_drain(mg_side_streams *streams);
void mg_side_streams_destroy(mg_side_streams *streams);
