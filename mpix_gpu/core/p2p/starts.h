/* The starts of Isend and Irecv are deferred, so that a run of them shares one launch with its
 * wait. MPI lets nothing touch their buffers until then.
 *
 * Outside a capture a start gets a serial, and a marker in the stream. The queue's next call
 * launches it. If that comes late, or its launch is stuck behind the program's own work, the
 * service thread posts the start in the background once the stream has passed the marker. The
 * serial lets only one of the two post it. The queue remembers where that happened, and launches
 * there by itself from then on.
 *
 * The service thread cannot launch while cudaFree waits for another queue's stream, and that may be
 * waiting for the answer to a send. So a process that uses several queues launches small sends at
 * once.
 *
 * In a capture every start is launched at once. But while nothing has been captured behind that
 * launch, later starts join it, and a wait takes its steps over. No background kernel is captured:
 * the driver may run the branches of a graph in turn, and that kernel would then hold up the
 * others. */
#pragma once

#include "core/p2p/start_log.h"
#include "core/plan/plan.h"

enum { MG_RUN_ALLOCATIONS = 4 };

typedef struct mg_starts {
    mg_context *context;
    mg_side_streams *side_streams;
    /* The run that the next launch takes. */
    mg_step run[MG_MAX_STEPS];
    uint32_t count;
    mg_capture_point node;                         /* its launch, if it is captured */
    mg_allocation allocations[MG_RUN_ALLOCATIONS]; /* the first that hold its buffers */
    uint32_t allocation_count;

    mg_start_log log;
    uint32_t position; /* among the starts since the queue's last other call */
    uint32_t runs;
    /* What those starts send from mapped buffers, and may get, that no side stream has taken on. */
    uint64_t send_bytes, get_bytes;

    /* A graph with direct calls could overtake a deferred start, so none is deferred while one
     * exists. Watching a graph's end slows each fence in it, so graphs without a led launch are
     * not counted. Those yield to the service thread (mg_lock_yield). */
    uint32_t graphs;
    uint64_t capture; /* of the last of them */
} mg_starts;

void mg_starts_init(mg_starts *starts, mg_context *context, mg_side_streams *side_streams);

/* Returns the allocation of a deferred start's buffer, if it holds this span too. The program
 * cannot have freed that, since the start is not even posted. */
const mg_allocation *mg_starts_find_allocation(const mg_starts *starts, const mg_span *span);
/* `allocation` is that of its buffer, and may be all zero. */
int mg_starts_add(mg_starts *starts, const mg_step *step, const mg_allocation *allocation,
                  bool captured);
/* Comes ahead of any other work of the queue. */
int mg_starts_launch(mg_starts *starts);
/* Runs a plan of direct calls, for MG_WAIT or for both actions, with the deferred starts ahead of
 * it. */
int mg_starts_run_with(mg_starts *starts, mg_plan *plan, unsigned actions);
