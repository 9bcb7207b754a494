/* libfabric's data transfer calls.
 * Each describes its transfer and passes it to `make`. No memory needs a descriptor. */
#include "cxl/provider/endpoint.h"
#include "cxl/provider/matching.h"
#include "cxl/provider/peers.h"
#include "cxl/provider/sending.h"
#include "cxl/provider/table.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

#define SEND (FI_MSG | FI_SEND)
#define RECEIVE (FI_MSG | FI_RECV)
#define TAGGED_SEND (FI_TAGGED | FI_SEND)
#define TAGGED_RECEIVE (FI_TAGGED | FI_RECV)
#define WRITE (FI_RMA | FI_WRITE)
#define READ (FI_RMA | FI_READ)

/* Where a call's flags come from: the endpoint's defaults, its argument, or fi_inject. */
enum flag_source { DEFAULT_FLAGS, GIVEN_FLAGS, INJECTED };

typedef struct call {
    uint64_t kind;
    const struct iovec *pieces;
    size_t count;
    fi_addr_t peer;
    void *context;
    enum flag_source flag_source;
    uint64_t flags, tag, ignore, data, key, offset;
} call;

#define ONE(buffer, bytes) &(struct iovec){(void *)(buffer), bytes}, 1

static uint64_t choose_flags(const mg_pool_endpoint *self, const call *given)
{
    const mg_pool_side *side = given->kind & FI_RECV ? &self->rx : &self->tx;
    const uint64_t known = given->kind == RECEIVE          ? FI_MULTI_RECV
                           : given->kind == TAGGED_RECEIVE ? FI_PEEK | FI_CLAIM | FI_DISCARD
                           : given->kind == READ           ? 0
                                                           : FI_INJECT | FI_REMOTE_CQ_DATA;
    if (given->flag_source == INJECTED)
        return given->kind | given->flags | FI_INJECT;
    const uint64_t flags = given->flags | (given->flag_source == DEFAULT_FLAGS ? side->flags : 0) |
                           (side->is_selective ? 0 : FI_COMPLETION);
    return given->kind | (flags & (known | FI_COMPLETION));
}

static int begin(mg_pool_endpoint *self, mg_transfer *wanted, fi_addr_t peer)
{
    const bool receives = wanted->flags & FI_RECV;
    const bool claims = (wanted->flags & (FI_PEEK | FI_CLAIM)) == FI_CLAIM;
    if (!self->is_enabled)
        return -FI_EOPBADSTATE;
    if (!receives || (self->is_directed && peer != FI_ADDR_UNSPEC && !claims)) {
        const uint64_t id = mg_pool_table_find(self->table, peer);
        if (!id || !(wanted->peer = mg_peer_find(self, id)))
            return id ? -FI_ENOMEM : -FI_EINVAL;
    }
    return receives ? mg_matching_post(self, wanted) : mg_sending_begin(self, wanted);
}

static ssize_t make(struct fid_ep *fid, const call *given)
{
    mg_pool_endpoint *self = (mg_pool_endpoint *)fid;
    mg_transfer wanted = {.flags = choose_flags(self, given),
                          .context = given->context,
                          .tag = given->tag,
                          .ignore = given->ignore,
                          .data = given->data,
                          .key = given->key,
                          .offset = given->offset};
    if (given->count > 1)
        return -FI_EINVAL;
    if (given->count && !(wanted.flags & (FI_PEEK | FI_DISCARD))) {
        wanted.buffer = given->pieces->iov_base;
        wanted.bytes = given->pieces->iov_len;
    }
    if (wanted.flags & FI_INJECT && wanted.bytes > MG_INJECT_BYTES)
        return -FI_EMSGSIZE;
    pthread_mutex_lock(&self->domain->lock);
    const int result = begin(self, &wanted, given->peer);
    pthread_mutex_unlock(&self->domain->lock);
    return result;
}

#define MAKE(...) make(fid, &(call){__VA_ARGS__})

static ssize_t access_by(struct fid_ep *fid, uint64_t kind, const struct fi_msg_rma *message,
                         uint64_t flags)
{
    if (message->rma_iov_count != 1 ||
        (message->iov_count && message->msg_iov->iov_len > message->rma_iov->len))
        return -FI_EINVAL;
    return MAKE(kind, message->msg_iov, message->iov_count, message->addr, message->context,
                GIVEN_FLAGS, flags, .data = message->data, .key = message->rma_iov->key,
                .offset = message->rma_iov->addr);
}

static ssize_t receive(struct fid_ep *fid, void *buffer, size_t bytes, void *descriptor,
                       fi_addr_t peer, void *context)
{
    return MAKE(RECEIVE, ONE(buffer, bytes), peer, .context = context);
}

static ssize_t receive_vector(struct fid_ep *fid, const struct iovec *pieces, void **descriptors,
                              size_t count, fi_addr_t peer, void *context)
{
    return MAKE(RECEIVE, pieces, count, peer, .context = context);
}

static ssize_t receive_described(struct fid_ep *fid, const struct fi_msg *message, uint64_t flags)
{
    return MAKE(RECEIVE, message->msg_iov, message->iov_count, message->addr, message->context,
                GIVEN_FLAGS, flags, .data = message->data);
}

static ssize_t send_plain(struct fid_ep *fid, const void *buffer, size_t bytes, void *descriptor,
                          fi_addr_t peer, void *context)
{
    return MAKE(SEND, ONE(buffer, bytes), peer, .context = context);
}

static ssize_t send_plain_vector(struct fid_ep *fid, const struct iovec *pieces, void **descriptors,
                                 size_t count, fi_addr_t peer, void *context)
{
    return MAKE(SEND, pieces, count, peer, .context = context);
}

static ssize_t send_plain_described(struct fid_ep *fid, const struct fi_msg *message,
                                    uint64_t flags)
{
    return MAKE(SEND, message->msg_iov, message->iov_count, message->addr, message->context,
                GIVEN_FLAGS, flags, .data = message->data);
}

static ssize_t send_plain_at_once(struct fid_ep *fid, const void *buffer, size_t bytes,
                                  fi_addr_t peer)
{
    return MAKE(SEND, ONE(buffer, bytes), peer, .flag_source = INJECTED);
}

static ssize_t send_plain_with_data(struct fid_ep *fid, const void *buffer, size_t bytes,
                                    void *descriptor, uint64_t data, fi_addr_t peer, void *context)
{
    return MAKE(SEND, ONE(buffer, bytes), peer, context, DEFAULT_FLAGS, FI_REMOTE_CQ_DATA,
                .data = data);
}

static ssize_t send_plain_at_once_with_data(struct fid_ep *fid, const void *buffer, size_t bytes,
                                            uint64_t data, fi_addr_t peer)
{
    return MAKE(SEND, ONE(buffer, bytes), peer, NULL, INJECTED, FI_REMOTE_CQ_DATA, .data = data);
}

struct fi_ops_msg mg_pool_message_ops = {sizeof(struct fi_ops_msg),
                                         receive,
                                         receive_vector,
                                         receive_described,
                                         send_plain,
                                         send_plain_vector,
                                         send_plain_described,
                                         send_plain_at_once,
                                         send_plain_with_data,
                                         send_plain_at_once_with_data};

static ssize_t receive_tagged(struct fid_ep *fid, void *buffer, size_t bytes, void *descriptor,
                              fi_addr_t peer, uint64_t tag, uint64_t ignore, void *context)
{
    return MAKE(TAGGED_RECEIVE, ONE(buffer, bytes), peer, .context = context, .tag = tag,
                .ignore = ignore);
}

static ssize_t receive_tagged_vector(struct fid_ep *fid, const struct iovec *pieces,
                                     void **descriptors, size_t count, fi_addr_t peer, uint64_t tag,
                                     uint64_t ignore, void *context)
{
    return MAKE(TAGGED_RECEIVE, pieces, count, peer, .context = context, .tag = tag,
                .ignore = ignore);
}

static ssize_t receive_tagged_described(struct fid_ep *fid, const struct fi_msg_tagged *message,
                                        uint64_t flags)
{
    return MAKE(TAGGED_RECEIVE, message->msg_iov, message->iov_count, message->addr,
                message->context, GIVEN_FLAGS, flags, .data = message->data, .tag = message->tag,
                .ignore = message->ignore);
}

static ssize_t send_tagged(struct fid_ep *fid, const void *buffer, size_t bytes, void *descriptor,
                           fi_addr_t peer, uint64_t tag, void *context)
{
    return MAKE(TAGGED_SEND, ONE(buffer, bytes), peer, .context = context, .tag = tag);
}

static ssize_t send_tagged_vector(struct fid_ep *fid, const struct iovec *pieces,
                                  void **descriptors, size_t count, fi_addr_t peer, uint64_t tag,
                                  void *context)
{
    return MAKE(TAGGED_SEND, pieces, count, peer, .context = context, .tag = tag);
}

static ssize_t send_tagged_described(struct fid_ep *fid, const struct fi_msg_tagged *message,
                                     uint64_t flags)
{
    return MAKE(TAGGED_SEND, message->msg_iov, message->iov_count, message->addr, message->context,
                GIVEN_FLAGS, flags, .data = message->data, .tag = message->tag,
                .ignore = message->ignore);
}

static ssize_t send_tagged_at_once(struct fid_ep *fid, const void *buffer, size_t bytes,
                                   fi_addr_t peer, uint64_t tag)
{
    return MAKE(TAGGED_SEND, ONE(buffer, bytes), peer, .flag_source = INJECTED, .tag = tag);
}

static ssize_t send_tagged_with_data(struct fid_ep *fid, const void *buffer, size_t bytes,
                                     void *descriptor, uint64_t data, fi_addr_t peer, uint64_t tag,
                                     void *context)
{
    return MAKE(TAGGED_SEND, ONE(buffer, bytes), peer, context, DEFAULT_FLAGS, FI_REMOTE_CQ_DATA,
                .data = data, .tag = tag);
}

static ssize_t send_tagged_at_once_with_data(struct fid_ep *fid, const void *buffer, size_t bytes,
                                             uint64_t data, fi_addr_t peer, uint64_t tag)
{
    return MAKE(TAGGED_SEND, ONE(buffer, bytes), peer, NULL, INJECTED, FI_REMOTE_CQ_DATA,
                .data = data, .tag = tag);
}

struct fi_ops_tagged mg_pool_tagged_ops = {
    sizeof(struct fi_ops_tagged), receive_tagged,      receive_tagged_vector,
    receive_tagged_described,     send_tagged,         send_tagged_vector,
    send_tagged_described,        send_tagged_at_once, send_tagged_with_data,
    send_tagged_at_once_with_data};

static ssize_t get(struct fid_ep *fid, void *buffer, size_t bytes, void *descriptor, fi_addr_t peer,
                   uint64_t offset, uint64_t key, void *context)
{
    return MAKE(READ, ONE(buffer, bytes), peer, .context = context, .key = key, .offset = offset);
}

static ssize_t get_vector(struct fid_ep *fid, const struct iovec *pieces, void **descriptors,
                          size_t count, fi_addr_t peer, uint64_t offset, uint64_t key,
                          void *context)
{
    return MAKE(READ, pieces, count, peer, .context = context, .key = key, .offset = offset);
}

static ssize_t get_described(struct fid_ep *fid, const struct fi_msg_rma *message, uint64_t flags)
{
    return access_by(fid, READ, message, flags);
}

static ssize_t put(struct fid_ep *fid, const void *buffer, size_t bytes, void *descriptor,
                   fi_addr_t peer, uint64_t offset, uint64_t key, void *context)
{
    return MAKE(WRITE, ONE(buffer, bytes), peer, .context = context, .key = key, .offset = offset);
}

static ssize_t put_vector(struct fid_ep *fid, const struct iovec *pieces, void **descriptors,
                          size_t count, fi_addr_t peer, uint64_t offset, uint64_t key,
                          void *context)
{
    return MAKE(WRITE, pieces, count, peer, .context = context, .key = key, .offset = offset);
}

static ssize_t put_described(struct fid_ep *fid, const struct fi_msg_rma *message, uint64_t flags)
{
    return access_by(fid, WRITE, message, flags);
}

static ssize_t put_at_once(struct fid_ep *fid, const void *buffer, size_t bytes, fi_addr_t peer,
                           uint64_t offset, uint64_t key)
{
    return MAKE(WRITE, ONE(buffer, bytes), peer, .flag_source = INJECTED, .key = key,
                .offset = offset);
}

static ssize_t put_with_data(struct fid_ep *fid, const void *buffer, size_t bytes, void *descriptor,
                             uint64_t data, fi_addr_t peer, uint64_t offset, uint64_t key,
                             void *context)
{
    return MAKE(WRITE, ONE(buffer, bytes), peer, context, DEFAULT_FLAGS, FI_REMOTE_CQ_DATA,
                .data = data, .key = key, .offset = offset);
}

static ssize_t put_at_once_with_data(struct fid_ep *fid, const void *buffer, size_t bytes,
                                     uint64_t data, fi_addr_t peer, uint64_t offset, uint64_t key)
{
    return MAKE(WRITE, ONE(buffer, bytes), peer, NULL, INJECTED, FI_REMOTE_CQ_DATA, .data = data,
                .key = key, .offset = offset);
}

struct fi_ops_rma mg_pool_rma_ops = {sizeof(struct fi_ops_rma),
                                     get,
                                     get_vector,
                                     get_described,
                                     put,
                                     put_vector,
                                     put_described,
                                     put_at_once,
                                     put_with_data,
                                     put_at_once_with_data};

/* NOLINTEND(misc-unused-parameters) */
