/* From both sides of a long wait to its likely cause. docs/troubleshooting.md lists the causes. */
#ifndef MG_CORE_WATCH_DIAGNOSIS_H
#define MG_CORE_WATCH_DIAGNOSIS_H

#include "core/watch/incident.h"

/* How a rank stands towards a peer's wait. Plain bytes. */
typedef struct mg_testimony {
    /* The other side of that wait: the direct calls of the opposite kind that name the peer or any
     * rank, or the partner's starts. */
    uint64_t enqueued;
    int32_t last_tag; /* of those direct calls */
    bool counted;     /* the partner was found */

    /* Its persistent requests of the opposite kind that have no partner yet. */
    bool has_fitting, fitting_is_idle; /* idle is without a match call */
    bool has_stray;
    int32_t stray_tag;

    bool stream_waits;
    mg_incident stream;
    uint32_t other_queue; /* the number of one of its process's that waits, or 0 */
    bool host_waits, host_matches, leaving, failed;
    uint64_t host_idle_ns; /* since it last enqueued anything */

    int32_t kind; /* MPIX_GPU_STREAM_* */
    bool loads_lazily;
    int32_t hardware_queues;
} mg_testimony;

typedef struct mg_sentence {
    char text[640];
} mg_sentence;

/* `rank` is the waiting one's. `theirs` is null if the peer has not been asked, or has not
 * answered.
 */
mg_sentence mg_diagnose_cause(const mg_incident *wait, int rank, const mg_testimony *theirs);
/* How far this side has got, and the peer. */
mg_sentence mg_diagnose_own_side(const mg_incident *wait);
mg_sentence mg_diagnose_peer(const mg_incident *wait, const mg_testimony *theirs);

#endif
