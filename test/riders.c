/* When a credit waits for a write to ride on, by a clock of the test's own. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "transport/ofi/piggyback.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

enum { NOW = 1000, IDLE_LAPS = 5 };

static mg_ofi fabric;
static mg_ofi_peer peer, stranger;
static mg_send_queue credits[2];
static char data[MG_MAX_CARRIER_BYTES + 1];

static mg_send_queue writer(mg_ofi_peer *contact, uint64_t bytes)
{
    return (mg_send_queue){
        .kind = MG_SEND_QUEUE_ROUNDS, .from = data, .bytes = bytes, .parts = 1, .peer = contact};
}

/* Returns the rider. */
static mg_send_queue *write_to(mg_ofi_peer *contact, uint64_t bytes)
{
    const mg_send_queue feed = writer(contact, bytes);
    const mg_work_request entry = mg_send_queue_next(&feed, 1);
    mg_send_queue *rider = mg_piggyback_for(&feed, &entry);
    mg_piggyback_note_entry(&fabric, &feed, &entry, rider);
    return rider;
}

static bool waits_later(mg_send_queue *feed)
{
    fabric.laps += IDLE_LAPS;
    return mg_piggyback_waits(&fabric, feed, NOW);
}

static int begin(void **state __attribute__((unused)))
{
    peer = stranger = (mg_ofi_peer){0};
    credits[0] = credits[1] = (mg_send_queue){.kind = MG_SEND_QUEUE_CREDITS, .peer = &peer};
    fabric.laps = IDLE_LAPS;
    write_to(&peer, 8);
    return 0;
}

TEST(each_write_to_its_peer_takes_one_credit)
{
    for (uint64_t round = 1; round <= 3; round++) {
        assert_true(waits_later(&credits[0]) && waits_later(&credits[1]));
        assert_null(write_to(&stranger, 8));
        assert_non_null(write_to(&peer, 8));
        assert_non_null(write_to(&peer, MG_MAX_CARRIER_BYTES));
        assert_null(write_to(&peer, 8));
        assert_int_equal(credits[0].issued, round);
        assert_int_equal(credits[1].issued, round);
    }
}

TEST(a_credit_waits_once_in_vain_and_then_not_until_data_has_gone_back)
{
    assert_true(waits_later(credits));
    assert_true(mg_piggyback_waits(&fabric, credits, NOW + MG_PIGGYBACK_WAIT_NS - 1));
    assert_false(mg_piggyback_waits(&fabric, credits, NOW + MG_PIGGYBACK_WAIT_NS));
    assert_false(waits_later(credits));
    assert_null(write_to(&peer, 8));
    assert_true(waits_later(credits));
    assert_int_equal(credits->issued, 0);
}

TEST(a_credit_does_not_wait_for_an_answer_that_may_have_left)
{
    assert_false(mg_piggyback_waits(&fabric, &credits[0], NOW));
    fabric.laps++;
    assert_false(mg_piggyback_waits(&fabric, &credits[1], NOW));
}

TEST(credits_go_ahead_of_a_long_write_and_expect_no_ride_of_it)
{
    const mg_send_queue brief = writer(&peer, MG_MAX_CARRIER_BYTES),
                        lengthy = writer(&peer, sizeof data);
    assert_true(waits_later(&credits[0]) && waits_later(&credits[1]));
    assert_null(mg_piggyback_going_ahead(&brief, 1));
    assert_null(write_to(&peer, sizeof data));
    assert_ptr_equal(mg_piggyback_going_ahead(&lengthy, 1), &credits[1]);
    assert_ptr_equal(mg_piggyback_going_ahead(&lengthy, 1), &credits[0]);
    assert_null(mg_piggyback_going_ahead(&lengthy, 1));
    assert_false(waits_later(credits));
}

TEST(a_feed_that_ends_or_closes_waits_no_more)
{
    assert_true(waits_later(&credits[0]) && waits_later(&credits[1]));
    credits[0].ending = true;
    assert_false(waits_later(&credits[0]));
    mg_piggyback_release(&credits[1]);
    assert_null(write_to(&peer, 8));
}

int main(void)
{
    const struct CMUnitTest cases[] = {
        cmocka_unit_test_setup(each_write_to_its_peer_takes_one_credit, begin),
        cmocka_unit_test_setup(a_credit_waits_once_in_vain_and_then_not_until_data_has_gone_back,
                               begin),
        cmocka_unit_test_setup(a_credit_does_not_wait_for_an_answer_that_may_have_left, begin),
        cmocka_unit_test_setup(credits_go_ahead_of_a_long_write_and_expect_no_ride_of_it, begin),
        cmocka_unit_test_setup(a_feed_that_ends_or_closes_waits_no_more, begin)};
    cmocka_set_message_output(CM_OUTPUT_TAP);
    return cmocka_run_group_tests(cases, NULL, NULL);
}
