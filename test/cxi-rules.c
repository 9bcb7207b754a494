/* Tests that the checker refuses each thing that passes on sockets and fails on cxi.
 * Usage: cxi-rules CHECKER */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <dlfcn.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_trigger.h>
#include <stdlib.h>
#include <string.h>

#include "checker/checker.h"
#include "transport/ofi/nic/cxi.h"
#include "transport/ofi/nic/endpoint.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

enum { SLOTS = 1100, TX_SIZE = 1024 };

static checker_controls *controls;
static mg_nic *nic;
static mg_endpoint endpoint;
static mg_registration *memory;
static fi_addr_t self;
static uint64_t words[4];

/* A deferred write or atomic that cxi accepts. Its threshold is so high that it stays queued. */
typedef struct sample {
    struct fi_deferred_work work;
    struct fi_op_rma write;
    struct fi_op_atomic add;
    struct iovec from[2];
    struct fi_rma_iov to;
    struct fi_ioc operand;
    struct fi_rma_ioc sum;
} sample;

static sample samples[SLOTS + 1];

static struct fid_cntr *new_counter(void)
{
    mg_counter *counter;
    assert_int_equal(mg_counter_take(nic, &counter), MPI_SUCCESS);
    return counter->fid;
}

static struct fid_cntr *trigger, *done;

static sample *make(int index, enum fi_op_type type)
{
    sample *it = &samples[index];
    *it = (sample){.work = {.threshold = 1000,
                            .triggering_cntr = trigger,
                            .completion_cntr = done,
                            .op_type = type},
                   .from = {{words, 8}, {words, 8}},
                   .to = {8, 8, memory->key},
                   .operand = {words, 1},
                   .sum = {8, 1, memory->key}};
    it->write = (struct fi_op_rma){endpoint.fid,
                                   {it->from, NULL, 1, self, &it->to, 1, &it->work.context, 0},
                                   FI_DELIVERY_COMPLETE};
    it->add = (struct fi_op_atomic){
        endpoint.fid,
        {&it->operand, NULL, 1, self, &it->sum, 1, FI_UINT64, FI_SUM, &it->work.context, 0},
        0};
    if (type == FI_OP_WRITE)
        it->work.op.rma = &it->write;
    else
        it->work.op.atomic = &it->add;
    return it;
}

static int submit(sample *it)
{
    return fi_control(&nic->domain->fid, FI_QUEUE_WORK, &it->work);
}

static void expect_refusal(int result, const char *rule_text)
{
    assert_true(result < 0);
    assert_non_null(controls->violation);
    assert_non_null(strstr(controls->violation, rule_text));
    controls->violation = NULL;
}

static int insert_own_address(const mg_endpoint *into)
{
    char address[128];
    size_t bytes = sizeof address;
    return fi_getname(&endpoint.fid->fid, address, &bytes) ||
           fi_av_insert(into->av, address, 1, &self, 0, NULL) != 1;
}

static int open_endpoint(void **state)
{
    (void)state;
    const mg_region region = {.host = (char *)words, .name.bytes = sizeof words};
    trigger = new_counter();
    done = new_counter();
    return mg_endpoint_open(&endpoint, nic, false) ||
           mg_endpoint_register(&endpoint, NULL, &region, NULL, &memory) ||
           insert_own_address(&endpoint);
}

static int close_endpoint(void **state)
{
    (void)state;
    mg_endpoint_close(&endpoint);
    mg_endpoint_deregister(&endpoint, memory);
    return controls->violation != NULL;
}

TEST(flags_and_several_iovs_are_refused)
{
    static const uint64_t flags[] = {FI_FENCE, FI_INJECT_COMPLETE, FI_REMOTE_CQ_DATA, FI_INJECT};
    for (size_t i = 0; i < sizeof flags / sizeof *flags; i++) {
        make(0, FI_OP_WRITE)->write.flags |= flags[i];
        expect_refusal(submit(samples), "flag");
    }
    make(0, FI_OP_WRITE)->write.msg.iov_count = 2;
    expect_refusal(submit(samples), "one piece");
    make(0, FI_OP_WRITE)->from[0].iov_len = (size_t)1 << 32;
    expect_refusal(submit(samples), "4 GiB");
    make(0, FI_OP_ATOMIC)->operand.count = 2;
    expect_refusal(submit(samples), "one element");
    make(0, FI_OP_CNTR_ADD)->work.op.cntr = &(struct fi_op_cntr){done, 1};
    expect_refusal(submit(samples), "no completion counter");
    make(0, FI_OP_RECV)->work.op.msg = &(struct fi_op_msg){.ep = endpoint.fid};
    expect_refusal(submit(samples), "no threshold");
    expect_refusal(fi_control(&nic->domain->fid, FI_CANCEL_WORK, samples), "cancelled");
    assert_int_equal(submit(make(0, FI_OP_WRITE)), 0);
    assert_int_equal(submit(make(1, FI_OP_ATOMIC)), 0);
    expect_refusal(submit(samples), "queued again");
    make(2, FI_OP_WRITE)->work.threshold--;
    expect_refusal(submit(&samples[2]), "must not fall");
}

TEST(a_signal_may_not_follow_an_undelivered_write)
{
    make(0, FI_OP_WRITE)->write.flags = 0;
    assert_int_equal(submit(samples), 0);
    make(1, FI_OP_ATOMIC)->work.triggering_cntr = done;
    expect_refusal(submit(&samples[1]), "FI_DELIVERY_COMPLETE");
}

TEST(memory_must_be_bound_and_enabled)
{
    struct fid_mr *unbound;
    const struct iovec whole = {words, sizeof words};
    assert_int_equal(fi_mr_regattr(nic->domain,
                                   &(struct fi_mr_attr){.mr_iov = &whole,
                                                        .iov_count = 1,
                                                        .access = FI_REMOTE_WRITE,
                                                        .requested_key = 9999},
                                   0, &unbound),
                     0);
    make(0, FI_OP_WRITE)->to.key = fi_mr_key(unbound);
    expect_refusal(submit(samples), "bound and enabled");
    expect_refusal(fi_mr_enable(unbound), "before it is bound");
    expect_refusal(fi_mr_bind(unbound, &done->fid, FI_REMOTE_WRITE), "FI_RMA_EVENT");
    assert_int_equal(fi_close(&unbound->fid), 0);
    expect_refusal(fi_close(&endpoint.fid->fid), "closed before");
}

TEST(an_atomic_needs_a_write_counter_on_its_endpoint)
{
    struct fid_ep *bare;
    assert_int_equal(fi_endpoint(nic->domain, nic->info, &bare, NULL), 0);
    make(0, FI_OP_ATOMIC)->add.ep = bare;
    expect_refusal(submit(samples), "write counter");
}

TEST(requests_and_slots_run_out)
{
    for (int i = 0; i < TX_SIZE; i++)
        assert_int_equal(submit(make(i, FI_OP_WRITE)), 0);
    assert_int_equal(submit(make(TX_SIZE, FI_OP_WRITE)), -FI_EAGAIN);
    mg_endpoint second = {0};
    assert_false(mg_endpoint_open(&second, nic, false) || insert_own_address(&second));
    for (int i = TX_SIZE; i <= SLOTS; i++) {
        make(i, FI_OP_WRITE)->write.ep = second.fid;
        if (i < SLOTS)
            assert_int_equal(submit(&samples[i]), 0);
    }
    expect_refusal(submit(&samples[SLOTS]), "slots have run out");
    mg_endpoint_close(&second);
}

TEST(a_store_to_the_doorbell_triggers_an_operation)
{
    const mg_counter *counter = trigger->fid.context;
    struct fi_cq_data_entry entry;
    words[0] = 77;
    assert_int_equal(submit(make(0, FI_OP_WRITE)), 0);
    for (uint64_t sum = 500; sum <= 1000; sum += 500) {
        assert_int_equal(fi_cntr_read(done) + words[1], 0);
        __atomic_store_n((uint64_t *)counter->doorbell, 500, __ATOMIC_RELEASE);
        while (fi_cntr_read(trigger) < sum)
            fi_cq_read(endpoint.cq, &entry, 1);
    }
    while (!fi_cntr_read(done))
        fi_cq_read(endpoint.cq, &entry, 1);
    assert_int_equal(words[1], 77);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, open_endpoint, close_endpoint)

int main(int argc, char **argv)
{
    const struct CMUnitTest cases[] = {CASE(flags_and_several_iovs_are_refused),
                                       CASE(a_signal_may_not_follow_an_undelivered_write),
                                       CASE(memory_must_be_bound_and_enabled),
                                       CASE(an_atomic_needs_a_write_counter_on_its_endpoint),
                                       CASE(requests_and_slots_run_out),
                                       CASE(a_store_to_the_doorbell_triggers_an_operation)};
    mg_settings settings = {.transport = MG_TRANSPORT_DWQ};
    setenv("CHECKER_SLOTS", "1100", 1);
    snprintf(settings.libfabric, sizeof settings.libfabric, "%s", argc == 2 ? argv[1] : "?");
    if (mg_nic_open(&settings, &(mg_config){.loopback = true}, &(mg_identity){0}, &nic) !=
        MPI_SUCCESS) {
        fprintf(stderr, "cxi-rules: %s\n", mg_message());
        return 2;
    }
    controls = dlsym(dlopen(argv[1], RTLD_NOW), "checker");
    controls->lenient = true;
    cmocka_set_message_output(CM_OUTPUT_TAP);
    return cmocka_run_group_tests(cases, NULL, NULL);
}
