/* The starts of Isend and Irecv are deferred, so that a run of them shares one launch with its
 * wait. MPI lets nothing touch their buffers until then.
 *
 * Outside a capture a start gets a serial, and a marker in the stream. The queue's next call
 * launches it. If that comes late, or its launch is stuck behind the program's own work, the
 * service thread posts the start in the background once the stream has passed the marker. The
 * serial lets only one of the two post it. The queue remembers where that happened, and launches
 * there by itself from then on.
 *
 * In a capture every start is launched at once. But while nothing has been captured behind that
 * launch, later starts join it, and a wait takes its steps over. */
#pragma once

#include "core/plan/plan.h"

enum { MG_START_LOG = 1024 };

typedef struct mg_deferred_start {
    mg_step step;
    mg_marker marker;
    bool is_marked, begins_run;
    uint8_t position; /* among the starts since the queue's last other call */
} mg_deferred_start;

typedef struct mg_starts {
    mg_context *context;
    mg_side_streams *side_streams;
    /* The run that the next launch takes. */
    mg_step run[MG_MAX_STEPS];
    uint32_t count;
    uint64_t large_bytes;  /* that it sends from mapped buffers, or may get */
    mg_capture_point node; /* its launch, if it is captured */

    pthread_mutex_t lock;   /* guards the log */
    mg_deferred_start *log; /* by serial, until the start has been posted */
    _Atomic uint64_t serial;
    atomic_bool is_watched;        /* the service thread is looking at short intervals */
    _Atomic uint64_t launch_after; /* a bit for each position */
    uint32_t position, runs;

    /* A graph with calls of the queue could overtake a deferred start, so none is deferred while
     * one exists. */
    uint32_t graphs;
    uint64_t capture; /* of the last of them */
} mg_starts;

void mg_starts_init(mg_starts *starts, mg_context *context, mg_side_streams *side_streams);
/* The service thread must have stopped. */
void mg_starts_destroy(mg_starts *starts);

int mg_starts_add(mg_starts *starts, const mg_step *step, bool captured);
/* Comes ahead of any other work of the queue. */
int mg_starts_launch(mg_starts *starts);
/* Runs a plan of direct calls, for MG_WAIT or for both actions, with the deferred starts ahead of
 * it. */
int mg_starts_run_with(mg_starts *starts, mg_plan *plan, unsigned actions);

/* For the service thread. Gives a launch the starts that the stream has passed and that are not
 * posted, and the serial of their run. It leaves the launch alone if there is no such run. */
int mg_starts_find_due(mg_starts *starts, mg_launch *launch);
