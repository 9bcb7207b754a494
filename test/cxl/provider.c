/* The provider through libfabric, which FI_PROVIDER_PATH must lead to it: what MPICH's and our own
 * suites seldom or never ask of it. */
#include "support.h"

#include <inttypes.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <stdio.h>

#include "cxl/provider/objects.h"
#include "transport/ofi/nic/library.h"
#include "util/pause.h"

enum { LONG = 100000 };

typedef struct party {
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *table;
    struct fid_cq *queue;
    struct fid_ep *endpoint;
    mg_pool_address address;
} party;

/* Each has the address 0 for `a`, and 1 for `b`. */
static party a, b;
static char out[LONG], in[LONG];

static struct fi_info *ask(const char *name, uint64_t caps)
{
    OK(mg_libfabric_load(""));
    struct fi_info *hints = mg_libfabric.dupinfo(NULL), *info = NULL;
    hints->fabric_attr->prov_name = name ? strdup(name) : NULL;
    hints->caps = caps;
    mg_libfabric.getinfo(FI_VERSION(1, 15), NULL, NULL, 0, hints, &info);
    mg_libfabric.freeinfo(hints);
    return info;
}

static void open_party(party *self, const char *host)
{
    struct fi_info *info = ask(MG_PROVIDER_NAME, FI_MSG | FI_TAGGED | FI_RMA | FI_DIRECTED_RECV);
    size_t bytes = sizeof self->address;
    assert_non_null(info);
    setenv("MPIX_CXL_HOST", host, true);
    OK(mg_libfabric.fabric(info->fabric_attr, &self->fabric, NULL));
    OK(fi_domain(self->fabric, info, &self->domain, NULL));
    OK(fi_av_open(self->domain, &(struct fi_av_attr){0}, &self->table, NULL));
    OK(fi_cq_open(self->domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_TAGGED}, &self->queue,
                  NULL));
    OK(fi_endpoint(self->domain, info, &self->endpoint, NULL));
    OK(fi_ep_bind(self->endpoint, &self->table->fid, 0));
    OK(fi_ep_bind(self->endpoint, &self->queue->fid, FI_TRANSMIT | FI_RECV));
    OK(fi_enable(self->endpoint));
    OK(fi_getname(&self->endpoint->fid, &self->address, &bytes));
    mg_libfabric.freeinfo(info);
}

static void close_party(party *self)
{
    if (!self->endpoint)
        return;
    assert_int_equal(fi_close(&self->queue->fid), -FI_EBUSY);
    OK(fi_close(&self->endpoint->fid));
    OK(fi_close(&self->queue->fid));
    OK(fi_close(&self->table->fid));
    OK(fi_close(&self->domain->fid));
    OK(fi_close(&self->fabric->fid));
    self->endpoint = NULL;
}

static int meet(void **state)
{
    OK(make_pool(state));
    open_party(&a, "one");
    open_party(&b, "other");
    const mg_pool_address both[] = {a.address, b.address};
    assert_int_equal(fi_av_insert(a.table, both, 2, NULL, 0, NULL), 2);
    assert_int_equal(fi_av_insert(b.table, both, 2, NULL, 0, NULL), 2);
    fill(out, LONG, 1);
    memset(in, 0, LONG);
    return 0;
}

static int part(void **state)
{
    close_party(&a);
    close_party(&b);
    mg_arena *arena = open_as("one");
    assert_int_equal(count_holds(arena), 0);
    mg_arena_close(arena);
    return remove_pool(state);
}

static void nudge(const party *self)
{
    if (self->endpoint)
        fi_cq_read(self->queue, NULL, 0);
}

static struct fi_cq_err_entry next_of(const party *self, int error)
{
    struct fi_cq_err_entry entry = {0};
    ssize_t result;
    for (const uint64_t began = mg_clock_ns();
         (result = fi_cq_read(self->queue, &entry, 1)) == -FI_EAGAIN; nudge(self == &a ? &b : &a))
        assert_true(mg_clock_ns() - began < 20 * MG_NS_PER_SECOND);
    assert_int_equal(result == -FI_EAVAIL ? fi_cq_readerr(self->queue, &entry, 0) : result, 1);
    assert_int_equal(entry.err, error);
    return entry;
}

/* All that `a` has sent has then come to `b`. */
static void catch_up(void)
{
    OK(fi_trecv(b.endpoint, NULL, 0, NULL, 0, UINT64_MAX, 0, NULL));
    OK(fi_tinject(a.endpoint, NULL, 0, 1, UINT64_MAX));
    assert_true(next_of(&b, 0).tag == UINT64_MAX);
}

TEST(it_is_offered_only_by_name_and_for_what_it_can_do)
{
    struct fi_info *all = ask(NULL, FI_MSG);
    for (const struct fi_info *each = all; each; each = each->next)
        assert_string_not_equal(each->fabric_attr->prov_name, MG_PROVIDER_NAME);
    mg_libfabric.freeinfo(all);
    assert_null(ask(MG_PROVIDER_NAME, FI_ATOMIC));
    assert_int_equal(fi_stx_context(a.domain, NULL, NULL, NULL), -FI_ENOSYS);
    a.address.pool++;
    assert_int_equal(fi_av_insert(b.table, &a.address, 1, NULL, 0, NULL), -FI_EINVAL);
    assert_int_equal(fi_tinject(b.endpoint, NULL, 0, 2, 0), -FI_EINVAL);
}

static void pass(size_t bytes, size_t room, bool is_early)
{
    const size_t fitting = mg_lesser(bytes, room);
    memset(in, 0, LONG);
    OK(fi_tsenddata(a.endpoint, out, bytes, NULL, 7, 1, 0x35, out));
    if (is_early)
        catch_up();
    OK(fi_trecv(b.endpoint, in, room, NULL, 0, 0x30, 0xf, in));
    const struct fi_cq_err_entry got = next_of(&b, bytes > room ? FI_ETRUNC : 0);
    assert_true(got.op_context == in && got.len == fitting && got.olen == bytes - fitting &&
                got.tag == 0x35 && got.data == 7);
    assert_true(is_filled(in, fitting, 1) && !in[fitting]);
    assert_ptr_equal(next_of(&a, 0).op_context, out);
}

TEST(a_message_of_each_kind_arrives_or_is_cut_short)
{
    const size_t sizes[] = {0, 1, 32, 33, 64, 16384, 16385, 32768, LONG - 1};
    for (int i = 0; i < 9 * 9 * 2; i++)
        pass(sizes[i % 9], sizes[i / 9 % 9], i >= 9 * 9);
}

static void peek(uint64_t tag, uint64_t flags, void *context)
{
    OK(fi_trecvmsg(b.endpoint,
                   &(struct fi_msg_tagged){&(struct iovec){in, LONG}, NULL, 1, FI_ADDR_UNSPEC, tag,
                                           .context = context},
                   flags));
}

TEST(a_claimed_message_is_kept_from_other_receives)
{
    OK(fi_tsend(a.endpoint, out, LONG, NULL, 1, 5, NULL));
    OK(fi_tsend(a.endpoint, out, LONG, NULL, 1, 6, NULL));
    catch_up();
    peek(5, FI_PEEK | FI_CLAIM, &a);
    assert_int_equal(next_of(&b, 0).len, LONG);
    peek(6, FI_PEEK | FI_DISCARD, NULL);
    next_of(&b, 0);
    for (uint64_t tag = 5; tag <= 6; tag++) {
        peek(tag, FI_PEEK, NULL);
        next_of(&b, FI_ENOMSG);
    }
    peek(5, 0, &b);
    OK(fi_cancel(&b.endpoint->fid, &b));
    assert_ptr_equal(next_of(&b, FI_ECANCELED).op_context, &b);
    assert_int_equal(fi_cancel(&b.endpoint->fid, &b), -FI_ENOENT);
    assert_false(in[0]);
    peek(0, FI_CLAIM, &a);
    assert_true(next_of(&b, 0).op_context == &a && is_filled(in, LONG, 1));
}

/* The short message ends first, though it fills the buffer. */
TEST(a_buffer_for_many_messages_is_released_by_the_last_to_end)
{
    OK(fi_send(a.endpoint, out, LONG - 70, NULL, 1, NULL));
    OK(fi_send(a.endpoint, out, 20, NULL, 1, NULL));
    catch_up();
    OK(fi_recvmsg(b.endpoint,
                  &(struct fi_msg){&(struct iovec){in, LONG}, NULL, 1, .addr = FI_ADDR_UNSPEC},
                  FI_MULTI_RECV));
    const struct fi_cq_err_entry first = next_of(&b, 0), last = next_of(&b, 0);
    assert_true(!(first.flags & FI_MULTI_RECV) && last.flags & FI_MULTI_RECV && last.buf == in);
    assert_true(is_filled(last.buf, LONG - 70, 1) && is_filled(first.buf, 20, 1));
}

TEST(remote_access_stays_within_its_region)
{
    struct fid_mr *region, *twin;
    OK(fi_mr_reg(b.domain, in, LONG, FI_REMOTE_WRITE | FI_REMOTE_READ, 0, 0, 0, &region, NULL));
    assert_int_equal(fi_mr_reg(b.domain, in, 1, FI_REMOTE_READ, 0, 0, 0, &twin, NULL), -FI_ENOKEY);
    OK(fi_mr_reg(b.domain, in, LONG, FI_REMOTE_READ, 0, 1, 0, &twin, NULL));
    const uint64_t wrong[][3] = {{1, 0, FI_EACCES}, {UINT64_MAX, 0, FI_EACCES}, {0, 2, FI_ENOKEY}};
    for (int i = 0; i < 3; i++) {
        OK(fi_write(a.endpoint, out, LONG, NULL, 1, wrong[i][0], wrong[i][1], NULL));
        next_of(&a, (int)wrong[i][2]);
        OK(fi_read(a.endpoint, out, LONG, NULL, 1, wrong[i][0], wrong[i][1], NULL));
        next_of(&a, (int)wrong[i][2]);
    }
    OK(fi_write(a.endpoint, out, LONG, NULL, 1, 0, 1, NULL));
    next_of(&a, FI_EACCES);
    assert_true(!in[0] && !in[1] && is_filled(out, LONG, 1));
    OK(fi_writedata(a.endpoint, out, LONG - 3, NULL, 9, 1, 3, 0, NULL));
    assert_true(next_of(&b, 0).data == 9 && is_filled(in + 3, LONG - 3, 1));
    next_of(&a, 0);
    memset(out, 0, LONG);
    OK(fi_read(a.endpoint, out, LONG - 3, NULL, 1, 3, 1, NULL));
    next_of(&a, 0);
    assert_true(is_filled(out, LONG - 3, 1));
    OK(fi_close(&region->fid));
    OK(fi_close(&twin->fid));
}

TEST(a_message_outlives_its_sender_and_an_offer_fails)
{
    OK(fi_tinject(a.endpoint, out, 100, 1, 1));
    OK(fi_tsend(a.endpoint, out, LONG, NULL, 1, 2, NULL));
    close_party(&a);
    OK(fi_trecv(b.endpoint, in, LONG, NULL, 0, 1, 0, NULL));
    assert_true(next_of(&b, 0).len == 100 && is_filled(in, 100, 1));
    OK(fi_trecv(b.endpoint, in, LONG, NULL, 0, 2, 0, NULL));
    next_of(&b, FI_EHOSTUNREACH);
    assert_int_equal(fi_tinject(b.endpoint, NULL, 0, 0, 0), -FI_EHOSTUNREACH);
}

TEST(a_full_pool_fails_the_endpoint_for_good)
{
    mg_arena *arena = open_as("third");
    mg_object most = create(arena, "most", POOL_BYTES - (128 << 10));
    assert_int_equal(fi_tinject(a.endpoint, NULL, 0, 1, 0), -FI_ENOSPC);
    next_of(&a, FI_ENOSPC);
    next_of(&a, FI_ENOSPC);
    mg_arena_release(arena, &most, 0);
    mg_arena_close(arena);
}

TEST(a_full_ring_pushes_back)
{
    uint64_t sent = 0;
    while (!fi_tinject(a.endpoint, NULL, 0, 1, sent))
        sent++;
    assert_int_equal(sent, (256 << 10) / MG_CACHE_LINE - 1);
    OK(fi_tsend(a.endpoint, NULL, 0, NULL, 1, sent, NULL));
    for (uint64_t tag = 0; tag <= sent; tag++) {
        OK(fi_trecv(b.endpoint, NULL, 0, NULL, FI_ADDR_UNSPEC, 0, UINT64_MAX, NULL));
        assert_int_equal(next_of(&b, 0).tag, tag);
    }
}

/* Meanwhile a receive has the token 1, and awaits another peer's data. */
static void forge(mg_frame frame)
{
    char name[2 * MG_POOL_NAME];
    mg_ring ring;
    OK(fi_tsend(a.endpoint, out, LONG, NULL, 1, 1, NULL));
    catch_up();
    OK(fi_trecv(b.endpoint, in, LONG, NULL, 0, 1, 0, NULL));
    mg_arena *arena = open_as("third");
    mg_object sender = create(arena, "endpoint-", 0);
    snprintf(name, sizeof name, "ring-%012" PRIx64 "-%012" PRIx64, b.address.endpoint, sender.id);
    mg_object object = create(arena, name, MG_RING_LEAST_BYTES);
    mg_ring_init(&ring, arena, &object);
    assert_true(mg_ring_put(&ring, &frame, out));
    struct fi_cq_err_entry entry = {0};
    for (const uint64_t began = mg_clock_ns(); entry.err != FI_EIO; nudge(&b)) {
        assert_true(mg_clock_ns() - began < 20 * MG_NS_PER_SECOND);
        fi_cq_readerr(b.queue, &entry, 0);
    }
    assert_true(!entry.op_context && !in[0]);
    mg_arena_release(arena, &object, 0);
    mg_arena_release(arena, &sender, 0);
    mg_arena_close(arena);
}

TEST(a_frame_that_makes_no_sense_is_an_error_and_touches_nothing)
{
    static const mg_frame frames[] = {{MG_FRAME_EAGER, MG_FRAME_MOST_BYTES + 1, {0}, 0},
                                      {MG_FRAME_SHORT | 33 << MG_FRAME_SHORT_SHIFT, 0, {0}, 0},
                                      {MG_FRAME_OFFER, 0, {0, 0, UINT64_MAX}, 0},
                                      {MG_FRAME_CLEAR, 0, {1}, 0},
                                      {MG_FRAME_DATA, 8, {1}, 0},
                                      {MG_FRAME_WRITE, 8, {0, 0, 8, 1, 0, UINT64_MAX - 3}, 0},
                                      {MG_FRAME_RECEIPT, 0, {1}, 0},
                                      {99, 0, {0}, 0}};
    for (size_t i = 0; i < sizeof frames / sizeof *frames; i++) {
        meet(NULL);
        forge(frames[i]);
        part(NULL);
    }
}

#define MET(name) cmocka_unit_test_setup_teardown(name, meet, part)

int run_provider_cases(void)
{
    const struct CMUnitTest provider[] = {
        MET(it_is_offered_only_by_name_and_for_what_it_can_do),
        MET(a_message_of_each_kind_arrives_or_is_cut_short),
        MET(a_claimed_message_is_kept_from_other_receives),
        MET(a_buffer_for_many_messages_is_released_by_the_last_to_end),
        MET(remote_access_stays_within_its_region),
        MET(a_message_outlives_its_sender_and_an_offer_fails),
        MET(a_full_pool_fails_the_endpoint_for_good),
        MET(a_full_ring_pushes_back),
        cmocka_unit_test(a_frame_that_makes_no_sense_is_an_error_and_touches_nothing)};
    return cmocka_run_group_tests(provider, NULL, NULL);
}
