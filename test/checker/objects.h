/* Declares the checker's state for each libfabric object. The checker replaces an object's tables
 * of operations with its own, and finds its state through them. One lock guards all of it. */
#ifndef CHECKER_OBJECTS_H
#define CHECKER_OBJECTS_H

#include <rdma/fi_atomic.h>
#include <rdma/fi_trigger.h>
#include <sys/queue.h>

#include "checker.h"
#include "transport/ofi/nic/cxi.h"

enum { TX_SIZE = 1024, ADDRESS_BYTES = 128, MOST_PEERS = 1024, PINNED_POOLS = 2 };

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
    uint64_t sweep, value;   /* as that sweep has read it */
    uint64_t last_threshold, errors, waiting;
    uint64_t rung, written_back;
    LIST_ENTRY(counter) link;
} counter;

typedef struct queue {
    wrapper wrapper;
    struct fi_ops_cq own;
    const struct fi_ops_cq *real;
    struct fid_cq *fid;
    uint64_t requests;       /* a deferred operation holds one until its completion has been read */
    bool busy, is_abandoned; /* by its endpoint */
    STAILQ_HEAD(, completion) kept;
    LIST_ENTRY(queue) link;
} queue;

typedef struct endpoint {
    wrapper wrapper;
    struct fid_ep *fid;
    struct fi_ops_msg own_msg;
    struct fi_ops_rma own_rma;
    struct fi_ops_atomic own_atomic;
    const struct fi_ops_msg *msg;
    const struct fi_ops_rma *rma;
    const struct fi_ops_atomic *atomic;
    queue *completions;
    struct fid_av *addresses;
    bool enabled, counts_writes, counts_regions, ordered, hmem, pins;
    void *pinned[PINNED_POOLS];
    int registrations;
    bool enlarged[MOST_PEERS];
} endpoint;

/* A write, a read or an atomic sum, from when it leaves. */
typedef struct transfer {
    endpoint *endpoint;
    enum fi_op_type kind;
    fi_addr_t peer;
    struct iovec local;
    struct fi_rma_iov to;
    uint64_t operand, data, flags;
    void *context;
    counter *counter; /* counts its completion; may be null */
    bool is_deferred;
    /* wire.c's */
    char *copy;
    int packets, error;
    bool reported;
} transfer;

/* checker.c */
void enter(void);
int leave(int result);
int refuse(int error, const char *rule);
bool has_fault(const char *name);
bool is_verbs(void);
void *allocate(size_t bytes);
long setting(const char *name, long fallback);
void *wrap_object(struct fid *object, size_t bytes);
int close_object(struct fid *object);

/* counters.c */
int open_counter(int result, struct fid_cntr *fid);
void poll_doorbells(void);

/* endpoints.c */
int open_queue(int result, struct fid_cq *fid);
void keep_completion(queue *self, struct fi_cq_err_entry entry, bool holds_request);
int open_endpoint(int result, struct fid_ep *fid, const struct fi_info *info);
int open_registration(int result, struct fid_mr *fid, bounce_buffer *bounce, uint64_t flags);
void progress_queues(void);

/* gpu.c. The second replaces GPU memory with its host bounce buffer. */
bool uses_cuda(void);
bounce_buffer *bounce_create(struct iovec *memory);
void bounce_destroy(bounce_buffer *self);
bool is_gpu_memory(const struct iovec *from);
void need_context_for(const struct iovec *from);
void read_memory(char *to, struct iovec from);
void bounce_write(const char *arrived, size_t bytes);
void *pin_pool(void);
void unpin_pool(void *pool);

/* wire.c. wire_complete returns false for a completion that is the caller's. */
void describe_rma(transfer *it, const struct fi_msg_rma *message);
void describe_atomic(transfer *it, const struct fi_msg_atomic *message);
void wire_send(transfer given, bool is_lost);
void wire_advance(void);
bool wire_complete(struct fi_cq_err_entry *entry);
void wire_enlarge(const void *address);
void wire_forget(const endpoint *closed);

/* work.c */
size_t count_slots(void);
int queue_work(struct fi_deferred_work *work);
void sweep_work(void);
void forget_work(const endpoint *closing);

#endif
