/* The statuses that the program has asked for since it last waited. A status that is named again
 * takes no more room, so a loop may run ahead for ever.
 *
 * A status is written long after its call, when its variable may be gone: MPI programs often pass a
 * local array that they never read. So the call fills it with a pattern, and it is written only if
 * all of that is still there. */
#pragma once

#include "backend/device.h"
#include "util/map.h"

typedef struct mg_envelope {
    int source, tag;
    uint64_t bytes;
} mg_envelope;

#define MG_EMPTY_ENVELOPE ((mg_envelope){MPI_ANY_SOURCE, MPI_ANY_TAG, 0})

typedef struct mg_statuses {
    mg_device *device;
    mg_map index; /* from a status's address to its entry */
    struct mg_status_entry *entries;
    size_t count, size;
    mg_region *pages; /* of records, which the stream writes: one for each entry */
    size_t page_count;
    uint32_t seqs;
} mg_statuses;

void mg_statuses_init(mg_statuses *statuses, mg_device *device, uint32_t last_seq);
void mg_statuses_destroy(mg_statuses *statuses);

/* The host already knows the outcome. */
int mg_statuses_promise(mg_statuses *statuses, MPI_Status *status, mg_envelope envelope);
/* The stream will write it, where `posting` then says. */
int mg_statuses_expect(mg_statuses *statuses, MPI_Status *status, mg_posting *posting);
/* Writes them all. The stream must have passed their calls. */
void mg_statuses_deliver(mg_statuses *statuses, bool failed);
/* Has a host function write these, which the queue's last call has named. */
int mg_statuses_deliver_in_stream(mg_statuses *statuses, int count, MPI_Status wanted[]);

void mg_status_write(MPI_Status *status, mg_envelope envelope, int error);
