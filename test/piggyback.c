/* Tests when a credit waits to be piggybacked on a write. The test supplies the clock. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "transport/ofi/piggyback.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

enum { NOW = 1000, IDLE_SCANS = 5 };

static uint64_t scan;
static mg_ofi_peer peer, other_peer;
static mg_send_queue credits[2];
static char data[MG_PIGGYBACK_MAX_BYTES + 1];

static mg_send_queue writer(mg_ofi_peer *to, uint64_t bytes)
{
    return (mg_send_queue){
        .kind = MG_SEND_QUEUE_ROUNDS, .from = data, .bytes = bytes, .parts = 1, .peer = to};
}

/* Returns the send queue whose credit the write has carried, or null. */
static mg_send_queue *write_to(mg_ofi_peer *to, uint64_t bytes)
{
    const mg_send_queue sq = writer(to, bytes);
    const mg_work_request wr = mg_send_queue_next(&sq, 1);
    mg_send_queue *carried = mg_piggyback_for(&sq, &wr);
    mg_piggyback_posted(&sq, &wr, carried, scan);
    return carried;
}

static bool waits_later(mg_send_queue *sq)
{
    scan += IDLE_SCANS;
    return mg_piggyback_waits(sq, scan, NOW);
}

static int begin(void **state __attribute__((unused)))
{
    peer = other_peer = (mg_ofi_peer){0};
    credits[0] = credits[1] = (mg_send_queue){.kind = MG_SEND_QUEUE_CREDITS, .peer = &peer};
    scan = IDLE_SCANS;
    write_to(&peer, 8);
    return 0;
}

TEST(each_write_to_its_peer_takes_one_credit)
{
    for (uint64_t round = 1; round <= 3; round++) {
        assert_true(waits_later(&credits[0]) && waits_later(&credits[1]));
        assert_null(write_to(&other_peer, 8));
        assert_non_null(write_to(&peer, 8));
        assert_non_null(write_to(&peer, MG_PIGGYBACK_MAX_BYTES));
        assert_null(write_to(&peer, 8));
        assert_int_equal(credits[0].issued, round);
        assert_int_equal(credits[1].issued, round);
    }
}

TEST(a_credit_waits_once_in_vain_and_then_not_until_data_has_gone_back)
{
    assert_true(waits_later(credits));
    assert_true(mg_piggyback_waits(credits, scan, NOW + MG_PIGGYBACK_WAIT_NS - 1));
    assert_false(mg_piggyback_waits(credits, scan, NOW + MG_PIGGYBACK_WAIT_NS));
    assert_false(waits_later(credits));
    assert_null(write_to(&peer, 8));
    assert_true(waits_later(credits));
    assert_int_equal(credits->issued, 0);
}

TEST(a_credit_does_not_wait_for_a_reply_that_may_have_left)
{
    assert_false(mg_piggyback_waits(&credits[0], scan, NOW));
    scan++;
    assert_false(mg_piggyback_waits(&credits[1], scan, NOW));
}

TEST(credits_go_ahead_of_a_long_write_and_do_not_wait_for_another)
{
    const mg_send_queue short_write = writer(&peer, MG_PIGGYBACK_MAX_BYTES),
                        long_write = writer(&peer, sizeof data);
    assert_true(waits_later(&credits[0]) && waits_later(&credits[1]));
    assert_null(mg_piggyback_flush_one(&short_write, 1));
    assert_null(write_to(&peer, sizeof data));
    assert_ptr_equal(mg_piggyback_flush_one(&long_write, 1), &credits[1]);
    assert_ptr_equal(mg_piggyback_flush_one(&long_write, 1), &credits[0]);
    assert_null(mg_piggyback_flush_one(&long_write, 1));
    assert_false(waits_later(credits));
}

TEST(a_send_queue_that_finishes_or_closes_waits_no_more)
{
    assert_true(waits_later(&credits[0]) && waits_later(&credits[1]));
    credits[0].closing = true;
    assert_false(waits_later(&credits[0]));
    mg_piggyback_cancel(&credits[1]);
    assert_null(write_to(&peer, 8));
}

int main(void)
{
    const struct CMUnitTest cases[] = {
        cmocka_unit_test_setup(each_write_to_its_peer_takes_one_credit, begin),
        cmocka_unit_test_setup(a_credit_waits_once_in_vain_and_then_not_until_data_has_gone_back,
                               begin),
        cmocka_unit_test_setup(a_credit_does_not_wait_for_a_reply_that_may_have_left, begin),
        cmocka_unit_test_setup(credits_go_ahead_of_a_long_write_and_do_not_wait_for_another, begin),
        cmocka_unit_test_setup(a_send_queue_that_finishes_or_closes_waits_no_more, begin)};
    cmocka_set_message_output(CM_OUTPUT_TAP);
    return cmocka_run_group_tests(cases, NULL, NULL);
}
