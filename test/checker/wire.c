/* Hands writes, reads and atomics to the sockets provider, and lets their data land late. */
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>

#include "objects.h"
#include "transport/ofi/nic/sockets.h"
#include "util/pause.h"

/* A late write's last word lands at once, and the rest after one of these. */
#define LATE_NS UINT64_C(500000)
#define UNFLUSHED_NS UINT64_C(200000000)

/* In the completion data of the checker's own writes: the target may be GPU memory, and the caller
 * has given data too. */
#define MARKED (UINT64_C(1) << 63)
#define HAS_DATA (UINT64_C(1) << 62)

/* What one call of the provider carries of a transfer. */
typedef struct packet {
    struct fi_context2 context;
    transfer *transfer;
    size_t offset, bytes;
    uint64_t due_at;
    bool posted;
    TAILQ_ENTRY(packet) link;
} packet;

static TAILQ_HEAD(, packet) packets = TAILQ_HEAD_INITIALIZER(packets);

void describe_rma(transfer *it, const struct fi_msg_rma *message)
{
    it->peer = message->addr;
    it->local = *message->msg_iov;
    it->to = *message->rma_iov;
    it->data = message->data;
    it->context = message->context;
}

void describe_atomic(transfer *it, const struct fi_msg_atomic *message)
{
    it->peer = message->addr;
    it->to = (struct fi_rma_iov){message->rma_iov->addr, sizeof(uint64_t), message->rma_iov->key};
    it->operand = *(const uint64_t *)message->msg_iov->addr;
    it->context = message->context;
}

static ssize_t post(packet *self)
{
    transfer *it = self->transfer;
    const endpoint *sender = it->endpoint;
    const uint64_t flags = FI_COMPLETION | FI_DELIVERY_COMPLETE;
    if (it->kind == FI_OP_ATOMIC) {
        const struct fi_ioc operand = {&it->operand, 1};
        const struct fi_rma_ioc sum = {it->to.addr, 1, it->to.key};
        return sender->atomic->writemsg(sender->fid,
                                        &(struct fi_msg_atomic){&operand, NULL, 1, it->peer, &sum,
                                                                1, FI_UINT64, FI_SUM, self, 0},
                                        flags);
    }
    const struct iovec local = {(char *)it->local.iov_base + self->offset, self->bytes};
    checker.written_bytes += self->bytes;
    const struct fi_rma_iov remote = {it->to.addr + self->offset, self->bytes, it->to.key};
    const uint64_t data = (uses_cuda() ? MARKED : 0) |
                          (it->flags & FI_REMOTE_CQ_DATA ? HAS_DATA | (uint32_t)it->data : 0);
    const struct fi_msg_rma message = {&local, NULL, 1, it->peer, &remote, 1, self, data};
    return it->kind == FI_OP_READ ? sender->rma->readmsg(sender->fid, &message, FI_COMPLETION)
                                  : sender->rma->writemsg(sender->fid, &message,
                                                          flags | (data ? FI_REMOTE_CQ_DATA : 0));
}

static void report(transfer *it, int error)
{
    if (it->counter) {
        it->counter->errors += error != 0;
        it->counter->real->add(it->counter->fid, 1);
    }
    keep_completion(it->endpoint->completions,
                    (struct fi_cq_err_entry){it->context, FI_RMA | FI_WRITE, .err = error},
                    it->is_deferred);
    it->reported = true;
}

static void end_packet(packet *self, int error)
{
    transfer *it = self->transfer;
    TAILQ_REMOVE(&packets, self, link);
    free(self);
    it->error = it->error ? it->error : error;
    if (--it->packets)
        return;
    if (!it->reported)
        report(it, it->error);
    free(it->copy);
    free(it);
}

void wire_advance(void)
{
    const uint64_t now = mg_clock_ns();
    for (packet *each = TAILQ_FIRST(&packets), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each->posted || each->due_at > now)
            continue;
        const ssize_t result = post(each);
        if (result == -FI_EAGAIN)
            return;
        each->posted = true;
        if (result)
            end_packet(each, (int)-result);
    }
}

static void add_packet(transfer *it, size_t offset, size_t bytes, uint64_t delay_ns)
{
    packet *self = allocate(sizeof *self);
    *self = (packet){.transfer = it, offset, bytes, delay_ns ? mg_clock_ns() + delay_ns : 0};
    it->packets++;
    TAILQ_INSERT_TAIL(&packets, self, link);
}

/* verbs acknowledges a write to GPU memory that has not landed, whatever the flags ask for. */
static uint64_t choose_delay(const transfer *it)
{
    if (it->kind != FI_OP_WRITE || it->local.iov_len <= sizeof(uint64_t))
        return 0;
    if (is_verbs())
        return it->endpoint->hmem && !(it->flags & FI_REMOTE_CQ_DATA) ? UNFLUSHED_NS : 0;
    return has_fault("unordered") || (has_fault("late-data") && !it->endpoint->ordered) ? LATE_NS
                                                                                        : 0;
}

static void flush(const transfer *read)
{
    packet *each;
    TAILQ_FOREACH (each, &packets, link)
        if (each->transfer->endpoint == read->endpoint && each->transfer->peer == read->peer)
            each->due_at = 0;
}

void wire_enlarge(const void *address)
{
    static const mg_traits sockets = {.deferred_work = true};
    struct fi_info info = {.addr_format = FI_SOCKADDR_IN};
    mg_sockets_enlarge(&(mg_nic){&sockets, .info = &info}, address);
}

/* The library does this for cxi, which it takes for sockets by its addresses, but not for verbs. */
static void enlarge_once(const transfer *it)
{
    char address[ADDRESS_BYTES];
    size_t bytes = sizeof address;
    if (!is_verbs() || it->peer >= MOST_PEERS || it->endpoint->enlarged[it->peer])
        return;
    it->endpoint->enlarged[it->peer] = true;
    if (!fi_av_lookup(it->endpoint->addresses, it->peer, address, &bytes))
        wire_enlarge(address);
}

void wire_send(transfer given, bool is_lost)
{
    transfer *it = allocate(sizeof *it);
    *it = given;
    if (is_lost) {
        report(it, FI_EIO);
        free(it);
        return;
    }
    const uint64_t delay_ns = choose_delay(it);
    const size_t bytes = it->local.iov_len, head = delay_ns ? bytes - sizeof(uint64_t) : 0;
    if (it->kind == FI_OP_WRITE && (delay_ns == UNFLUSHED_NS || is_gpu_memory(&it->local))) {
        it->copy = allocate(bytes);
        read_memory(it->copy, it->local);
        it->local.iov_base = it->copy;
    }
    if (it->kind == FI_OP_READ)
        flush(it);
    enlarge_once(it);
    add_packet(it, head, bytes - head, 0);
    if (head)
        add_packet(it, 0, head, delay_ns);
    if (delay_ns == UNFLUSHED_NS)
        report(it, 0);
    wire_advance();
}

bool wire_complete(struct fi_cq_err_entry *entry)
{
    if (entry->flags & FI_REMOTE_CQ_DATA && !(entry->flags & FI_WRITE)) {
        const uint64_t data = entry->data;
        if (data & MARKED)
            bounce_write(entry->buf, entry->len);
        entry->data = (uint32_t)data;
        return !(data & HAS_DATA);
    }
    packet *each;
    TAILQ_FOREACH (each, &packets, link)
        if (each == entry->op_context)
            break;
    if (each)
        end_packet(each, entry->err);
    return each;
}

void wire_forget(const endpoint *closed)
{
    for (packet *each = TAILQ_FIRST(&packets), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each->transfer->endpoint != closed)
            continue;
        each->transfer->reported = true;
        end_packet(each, 0);
    }
}
