/* The checker's books. It puts tables of its own into the objects of the sockets provider, and
 * finds its books through those. All is under one lock. */
#ifndef CHECKER_OBJECTS_H
#define CHECKER_OBJECTS_H

#include <rdma/fi_atomic.h>
#include <rdma/fi_trigger.h>
#include <sys/queue.h>

#include "checker.h"
#include "transport/ofi/nic/cxi.h"

enum { TX_SIZE = 1024, KEPT_COMPLETIONS = 512 };

typedef struct shadow shadow;

/* The table of every object comes first in its books. */
typedef struct patch {
    struct fi_ops own;
    const struct fi_ops *real;
} patch;

#define BOOKS(type, object) ((type *)((const struct fid *)(object))->ops)

typedef struct counter {
    patch patch;
    struct fi_ops_cntr own;
    const struct fi_ops_cntr *real;
    struct fid_cntr *fid;
    uint64_t *doorbell;
    bool has_rung;
    bool counts_undelivered; /* a write that does not ask for delivery completes on it */
    uint64_t last_threshold, errors, waiting;
    LIST_ENTRY(counter) link;
} counter;

typedef struct queue {
    patch patch;
    struct fi_ops_cq own;
    const struct fi_ops_cq *real;
    struct fid_cq *fid;
    uint64_t requests, fired; /* entries hold the former until a read after they have fired */
    uint64_t errors;
    bool busy;
    struct fi_cq_data_entry kept[KEPT_COMPLETIONS]; /* taken from the provider, in order */
    size_t kept_count;
    LIST_ENTRY(queue) link;
} queue;

typedef struct endpoint {
    patch patch;
    struct fi_ops_rma own_rma;
    struct fi_ops_atomic own_atomic;
    const struct fi_ops_rma *rma;
    const struct fi_ops_atomic *atomic;
    queue *completions;
    bool enabled, counts_writes;
    int registrations;
} endpoint;

/* checker.c */
void enter(void);
int leave(int result);
int refuse(int error, const char *rule);
bool has_fault(const char *name);
long setting(const char *name, long usual);
void *books_for(struct fid *object, size_t bytes);
int close_books(struct fid *object);

/* counters.c */
int open_counter(int result, struct fid_cntr *fid);
void answer_doorbells(void);

/* endpoints.c */
int open_queue(int result, struct fid_cq *fid);
int open_endpoint(int result, struct fid_ep *fid);
int open_registration(int result, struct fid_mr *fid, shadow *stand_in);
void progress_queues(void);

/* gpu.c. A shadow takes the place of the memory that it is made for, or that is read. */
shadow *shadow_create(struct iovec *memory);
void shadow_destroy(shadow *self);
bool is_gpu_memory(const struct iovec *from);
struct iovec shadow_read(struct iovec from);
void shadow_write(const char *arrived, size_t bytes);

/* work.c */
size_t count_slots(void);
int queue_work(struct fid *domain, struct fi_deferred_work *work);
void sweep_work(void);
void forget_work(const endpoint *closing);

#endif
