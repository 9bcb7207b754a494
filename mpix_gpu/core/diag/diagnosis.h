/* From both sides of a long wait to its likely cause. docs/troubleshooting.md lists the causes. */
#pragma once

#include "core/diag/driver_call.h"
#include "core/diag/wait_record.h"

/* What a rank that has waited long tells its peer. It is sent as plain bytes. */
typedef struct mg_stall_question {
    mg_wait_record wait;
    uint64_t pair; /* the partner's id, for a persistent request */
    /* Its direct calls of the wait's kind that may have matched one of the peer's, on its other
     * queues. */
    uint64_t calls_elsewhere;
} mg_stall_question;

/* A rank's state, as far as it bears on a peer's wait. It is sent as plain bytes. */
typedef struct mg_stall_reply {
    /* The other side of that wait: the direct calls of the opposite kind that name the peer or any
     * rank, or the partner's starts. */
    uint64_t enqueued;
    int32_t last_tag; /* of those direct calls */
    bool counted;     /* the partner was found */

    /* Its persistent requests of the opposite kind that have no partner yet. */
    bool has_fitting, fitting_is_idle; /* idle is without a match call */
    bool has_other_tag;
    int32_t unexpected_tag;

    char wrong_queue[48]; /* the name of another queue that has that other side, or empty */

    bool stream_waits;
    mg_wait_record stream;
    uint32_t other_queue; /* the number of one of its process's that waits, or 0 */
    bool host_waits, host_matches, leaving, failed;
    uint64_t host_idle_ns;    /* since it last enqueued anything */
    mg_driver_call host_call; /* looked for only while one of its streams waits */

    int32_t kind; /* MPIX_GPU_STREAM_* */
    bool loads_lazily;
    int32_t hardware_queues;
} mg_stall_reply;

typedef struct mg_sentence {
    char text[640];
} mg_sentence;

/* `rank` is the waiting one's. `theirs` is null if the peer has not been asked, or has not
 * answered.
 */
mg_sentence mg_diagnose_cause(const mg_wait_record *wait, int rank, const mg_stall_reply *theirs);
/* How far this side has got, and the peer. */
mg_sentence mg_diagnose_own_side(const mg_wait_record *wait);
mg_sentence mg_diagnose_peer(const mg_wait_record *wait, const mg_stall_reply *theirs);
