/* When a credit waits for a write to ride on, by a clock of the test's own. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "transport/fabric/rider.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

enum { NOW = 1000, IDLE_LAPS = 5 };

static mg_fabric fabric;
static mg_contact peer, stranger;
static mg_feed credits[2];
static char data[MG_RIDE_BYTES + 1];

static mg_feed writer(mg_contact *contact, uint64_t bytes)
{
    return (mg_feed){
        .kind = MG_FEED_ROUNDS, .from = data, .bytes = bytes, .parts = 1, .contact = contact};
}

/* Returns the rider. */
static mg_feed *write_to(mg_contact *contact, uint64_t bytes)
{
    const mg_feed feed = writer(contact, bytes);
    const mg_entry entry = mg_feed_next(&feed, 1);
    mg_feed *rider = mg_rider_for(&feed, &entry);
    mg_rider_note_entry(&fabric, &feed, &entry, rider);
    return rider;
}

static bool waits_later(mg_feed *feed)
{
    fabric.laps += IDLE_LAPS;
    return mg_rider_waits(&fabric, feed, NOW);
}

static int begin(void **state __attribute__((unused)))
{
    peer = stranger = (mg_contact){0};
    credits[0] = credits[1] = (mg_feed){.kind = MG_FEED_CREDITS, .contact = &peer};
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
        assert_non_null(write_to(&peer, MG_RIDE_BYTES));
        assert_null(write_to(&peer, 8));
        assert_int_equal(credits[0].issued, round);
        assert_int_equal(credits[1].issued, round);
    }
}

TEST(a_credit_waits_once_in_vain_and_then_not_until_data_has_gone_back)
{
    assert_true(waits_later(credits));
    assert_true(mg_rider_waits(&fabric, credits, NOW + MG_RIDER_WAIT_NS - 1));
    assert_false(mg_rider_waits(&fabric, credits, NOW + MG_RIDER_WAIT_NS));
    assert_false(waits_later(credits));
    assert_null(write_to(&peer, 8));
    assert_true(waits_later(credits));
    assert_int_equal(credits->issued, 0);
}

TEST(a_credit_does_not_wait_for_an_answer_that_may_have_left)
{
    assert_false(mg_rider_waits(&fabric, &credits[0], NOW));
    fabric.laps++;
    assert_false(mg_rider_waits(&fabric, &credits[1], NOW));
}

TEST(credits_go_ahead_of_a_long_write_and_expect_no_ride_of_it)
{
    const mg_feed brief = writer(&peer, MG_RIDE_BYTES), lengthy = writer(&peer, sizeof data);
    assert_true(waits_later(&credits[0]) && waits_later(&credits[1]));
    assert_null(mg_rider_going_ahead(&brief, 1));
    assert_null(write_to(&peer, sizeof data));
    assert_ptr_equal(mg_rider_going_ahead(&lengthy, 1), &credits[1]);
    assert_ptr_equal(mg_rider_going_ahead(&lengthy, 1), &credits[0]);
    assert_null(mg_rider_going_ahead(&lengthy, 1));
    assert_false(waits_later(credits));
}

TEST(a_feed_that_ends_or_closes_waits_no_more)
{
    assert_true(waits_later(&credits[0]) && waits_later(&credits[1]));
    credits[0].ending = true;
    assert_false(waits_later(&credits[0]));
    mg_rider_release(&credits[1]);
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
