/* Whether a queue has failed, and why. Any thread; none of this calls the GPU's driver. */
#ifndef MG_CORE_DIAG_HEALTH_H
#define MG_CORE_DIAG_HEALTH_H

#include <stdatomic.h>
#include <stdint.h>

#include "util/error.h"

struct mg_queue;

typedef struct mg_health {
    atomic_int state;
    int failure_class;
    char failure[MG_MESSAGE_BYTES];
} mg_health;

/* Fails the queue for good and releases its stream. The first cause is kept. */
void mg_health_fail(struct mg_queue *queue, const char *cause);
void mg_health_fail_as(struct mg_queue *queue, int error_class, const char *cause);
/* The same at the program's word. A host queue also begins no more operations. */
void mg_health_abandon(struct mg_queue *queue, const char *cause);
/* The same without telling the peers, who may still be taking this rank's last messages. */
void mg_health_abort(struct mg_queue *queue);
/* The cause, or null while the queue is well. */
const char *mg_health_failure(struct mg_queue *queue);
/* Returns MPI_ERR_TRUNCATE, with a message about `count` truncations, of which the first `known`
 * have been told of. The stream describes only the first since the host's last wait. */
int mg_health_truncation(const struct mg_queue *queue, uint64_t known, uint64_t count);

#endif
