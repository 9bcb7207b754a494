/* Declares the checker's state for each libfabric object. The checker replaces an object's tables
 * of operations with its own, and finds its state through them. One lock guards all of it. */
#ifndef CHECKER_OBJECTS_H
#define CHECKER_OBJECTS_H

#include <rdma/fi_atomic.h>
#include <rdma/fi_trigger.h>
#include <sys/queue.h>

#include "checker.h"
#include "transport/ofi/nic/cxi.h"

enum { TX_SIZE = 1024, KEPT_COMPLETIONS = 512 };

typedef struct bounce_buffer bounce_buffer;

/* The state of every object starts with this, so the object's `ops` points to the state. */
typedef struct wrapper {
    struct fi_ops own;
    const struct fi_ops *real;
} wrapper;

#define STATE_OF(type, object) ((type *)((const struct fid *)(object))->ops)

typedef struct counter {
    wrapper wrapper;
    struct fi_ops_cntr own;
    const struct fi_ops_cntr *real;
    struct fid_cntr *fid;
    uint64_t *doorbell;
    bool has_seen_store;
    bool counts_undelivered; /* a write that does not ask for delivery completes on it */
    uint64_t last_threshold, errors, waiting;
    LIST_ENTRY(counter) link;
} counter;

typedef struct queue {
    wrapper wrapper;
    struct fi_ops_cq own;
    const struct fi_ops_cq *real;
    struct fid_cq *fid;
    uint64_t requests, fired; /* an operation holds a request until a read after it fires */
    uint64_t errors;
    bool busy;
    struct fi_cq_data_entry kept[KEPT_COMPLETIONS]; /* read from the provider, in order */
    size_t kept_count;
    LIST_ENTRY(queue) link;
} queue;

typedef struct endpoint {
    wrapper wrapper;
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
long setting(const char *name, long fallback);
void *wrap_object(struct fid *object, size_t bytes);
int close_object(struct fid *object);

/* counters.c */
int open_counter(int result, struct fid_cntr *fid);
void poll_doorbells(void);

/* endpoints.c */
int open_queue(int result, struct fid_cq *fid);
int open_endpoint(int result, struct fid_ep *fid);
int open_registration(int result, struct fid_mr *fid, bounce_buffer *bounce);
void progress_queues(void);

/* gpu.c. The first and the fourth replace GPU memory with its host bounce buffer. */
bounce_buffer *bounce_create(struct iovec *memory);
void bounce_destroy(bounce_buffer *self);
bool is_gpu_memory(const struct iovec *from);
struct iovec bounce_read(struct iovec from);
void bounce_write(const char *arrived, size_t bytes);

/* work.c */
size_t count_slots(void);
int queue_work(struct fid *domain, struct fi_deferred_work *work);
void sweep_work(void);
void forget_work(const endpoint *closing);

#endif
