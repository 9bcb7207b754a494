/* Objects, seats and their records: also when another host steps in at any moment, when a process
 * dies, and when the pool holds nonsense. */
#include "support.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cxl/format.h"

static bool overlap(mg_object a, mg_object b)
{
    return a.at < b.at + b.bytes && b.at < a.at + a.bytes;
}

TEST(an_object_lasts_until_its_last_hold_is_gone)
{
    mg_arena *one = open_as("one"), *other = open_as("other");
    mg_object made = create(one, "thing", 5000), found = attach(other, "thing"), again;
    assert_true(found.id == made.id && found.at == made.at && found.bytes == 8192);
    assert_int_equal(mg_arena_create(other, "thing", 1, &again), MPI_ERR_NAME);
    assert_false(mg_arena_is_gone(other, found.id));
    mg_arena_release(one, &made, 0);
    assert_true(mg_arena_is_gone(other, found.id));
    again = create(one, "next", 1);
    assert_false(overlap(again, found));
    mg_arena_release(other, &found, 0);
    assert_int_equal(mg_arena_attach(one, "thing", &made), MPI_ERR_NAME);
    assert_int_equal(mg_arena_create(one, "a name that has too many bytes in it", 1, &made),
                     MPI_ERR_ARG);
    mg_arena_release(one, &again, 0);
    assert_int_equal(count_holds(other), 0);
    mg_arena_close(one);
    mg_arena_close(other);
}

TEST(a_full_pool_refuses_and_then_gives_all_again)
{
    mg_arena *arena = open_as("one");
    const uint64_t all = POOL_BYTES - mg_first_page(&arena->medium.header) * MG_POOL_PAGE;
    mg_object objects[128], more;
    assert_int_equal(mg_arena_create(arena, "huge", UINT64_MAX, &more), MPI_ERR_NO_MEM);
    objects[0] = create(arena, "all", all);
    assert_int_equal(mg_arena_create(arena, "more", 1, &more), MPI_ERR_NO_MEM);
    assert_non_null(strstr(mg_message(), "is full"));
    for (int i = 1; i < 128; i++)
        objects[i] = create(arena, "empty-", 0);
    assert_int_equal(mg_arena_create(arena, "empty-", 0, &more), MPI_ERR_NO_MEM);
    for (int i = 0; i < 128; i++)
        mg_arena_release(arena, &objects[i], 0);
    more = create(arena, "all", all);
    mg_arena_release(arena, &more, 0);
    mg_arena_close(arena);
}

typedef struct intruder {
    int steps_left;
    mg_arena *arena;
    mg_object old, made;
    mg_medium medium;
    mg_host host;
    int status;
} intruder;

static void replace_object(void *context)
{
    intruder *self = context;
    if (self->steps_left--)
        return;
    mg_arena_release(self->arena, &self->old, 0);
    self->made = create(self->arena, "theirs", 1);
}

/* Returns whether the other host got its turn. */
static bool contend(mg_arena *one, mg_arena *other, bool attaches, int steps)
{
    intruder them = {steps, other, .old = attaches ? create(other, "old", 1) : (mg_object){0}};
    mg_object mine = {0};
    mg_simulation_observe(one->medium.lines.simulation, replace_object, &them);
    const int status =
        attaches ? mg_arena_attach(one, "old", &mine) : mg_arena_create(one, "mine", 1, &mine);
    mg_simulation_observe(one->medium.lines.simulation, NULL, NULL);
    assert_true(status == MPI_SUCCESS || (attaches && status == MPI_ERR_NAME));
    assert_false(overlap(mine, them.made));
    mg_arena_release(one, &mine, 0);
    mg_arena_release(other, &them.old, 0);
    mg_arena_release(other, &them.made, 0);
    assert_int_equal(count_holds(one), 0);
    return them.steps_left < 0;
}

TEST(two_hosts_never_get_the_same_page)
{
    mg_arena *one = open_as("one"), *other = open_as("other");
    for (int attaches = 0; attaches < 2; attaches++) {
        int steps = 0;
        while (contend(one, other, attaches, steps))
            steps++;
        assert_true(steps > 10);
    }
    mg_arena_close(one);
    mg_arena_close(other);
}

static void sit_down(void *context)
{
    intruder *self = context;
    if (!self->steps_left--)
        self->status = mg_host_sit(&self->medium, &self->host);
}

static void arrive(intruder *self, const char *name)
{
    setenv("MPIX_CXL_HOST", name, true);
    OK(mg_medium_open(&self->medium, pool_path, O_RDWR));
    mg_host_identify(&self->medium, &self->host);
}

TEST(two_hosts_never_get_the_same_seat)
{
    for (int steps = 0, more = true; more; steps++) {
        intruder us = {0}, them = {.steps_left = steps, .status = -1};
        OK(mg_pool_format(pool_path, POOL_BYTES, 1, true));
        arrive(&us, "one");
        arrive(&them, "other");
        mg_simulation_observe(us.medium.lines.simulation, sit_down, &them);
        us.status = mg_host_sit(&us.medium, &us.host);
        assert_int_equal((us.status == MPI_SUCCESS) + (them.status == MPI_SUCCESS), 1);
        more = them.steps_left < 0;
        mg_medium_close(&us.medium);
        mg_medium_close(&them.medium);
    }
}

static void die_in_time(void *steps_left)
{
    if (!(*(int *)steps_left)--)
        raise(SIGKILL);
}

TEST(a_death_at_any_moment_leaves_nothing_to_the_next_job)
{
    mg_arena *other = open_as("other");
    mg_object kept = create(other, "kept", 1);
    for (int steps = 0, ended = 1; ended; steps++) {
        const pid_t child = fork();
        if (!child) {
            mg_arena *doomed = open_as("one");
            mg_simulation_observe(doomed->medium.lines.simulation, die_in_time, &steps);
            mg_object made = create(doomed, "made", 1);
            attach(doomed, "kept");
            mg_arena_release(doomed, &made, 0);
            _exit(0);
        }
        assert_int_equal(waitpid(child, &ended, 0), child);
        assert_true(!ended || (WIFSIGNALED(ended) && WTERMSIG(ended) == SIGKILL));
        mg_arena_close(open_as("one"));
        assert_int_equal(count_holds(other), 1);
    }
    mg_arena_release(other, &kept, 0);
    mg_arena_close(other);
}

/* Its checks are right, so only its numbers can give it away. */
TEST(a_hold_that_reaches_outside_the_pool_does_not_count)
{
    const uint32_t spans[][2] = {{0, 1}, {1023, 2}, {UINT32_MAX, 2}, {100, UINT32_MAX}};
    mg_arena *one = open_as("one"), *other = open_as("other");
    mg_object made = create(one, "thing", 1), found;
    const uint64_t at = mg_hold_at(&one->medium.header, one->host.seat, made.index);
    for (size_t i = 0; i < sizeof spans / sizeof *spans; i++) {
        mg_hold hold;
        mg_medium_read(&one->medium, at, &hold, sizeof hold);
        hold.page = spans[i][0];
        hold.pages = spans[i][1];
        hold.check = mg_pool_check(one->medium.header.identity, &hold, 6);
        mg_medium_write(&one->medium, at, &hold, sizeof hold);
        assert_int_equal(mg_arena_attach(other, "thing", &found), MPI_ERR_NAME);
    }
    mg_arena_close(one);
    mg_arena_close(other);
}

TEST(random_damage_gives_an_error_or_a_sound_object)
{
    unsigned seed = 1;
    for (int round = 0; round < 300; round++) {
        OK(mg_pool_format(pool_path, POOL_BYTES, 2, true));
        mg_arena *one = open_as("one"), *other;
        mg_object object = create(one, "thing", 9000);
        const uint64_t near[] = {0, mg_seat_at(one->host.seat), mg_seat_at(!one->host.seat),
                                 mg_hold_at(&one->medium.header, one->host.seat, 0)};
        for (int i = 0; i < 3; i++) {
            const uint64_t word = rand_r(&seed) % 2 ? UINT64_MAX : (uint64_t)rand_r(&seed);
            mg_medium_write(&one->medium,
                            near[rand_r(&seed) % 4] + (uint64_t)rand_r(&seed) % 32 * 8, &word,
                            sizeof word);
        }
        setenv("MPIX_CXL_HOST", "other", true);
        if (mg_arena_open(NULL, &other) == MPI_SUCCESS) {
            if (mg_arena_attach(other, "thing", &object) == MPI_SUCCESS ||
                mg_arena_create(other, "new", 9000, &object) == MPI_SUCCESS)
                assert_true(object.at > MG_POOL_PAGE && object.at + object.bytes <= POOL_BYTES);
            mg_arena_close(other);
        }
        mg_arena_close(one);
    }
}

/* The words of a pool of format version 1, in which the host `old` holds the object `kept`. */
TEST(a_pool_of_version_1_opens)
{
    static const struct {
        off_t at;
        uint64_t words[8];
    } lines[] = {
        {0, {0x6c78632d7869706d, 0x6c6f6f702d, 1, 0x200000, 77, 2, 128, 0x2e9d25b2327df5c4}},
        {4160, {1}},
        {4224, {0x646c6f, 0, 0, 0, 1, 2, 0, 0x1e77a5ce790dd3ba}},
        {4288, {2, 1, 1}},
        {4608,
         {0x7470656b, 0, 0, 0, 0x10000000002, 0x200000006, 0x2b09a0ab05ed40db, 0x200010000000001}}};
    const int file = open(pool_path, O_RDWR | O_TRUNC);
    OK(ftruncate(file, 2 << 20));
    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++)
        assert_int_equal(pwrite(file, lines[i].words, 64, lines[i].at), 64);
    close(file);
    mg_arena *arena = open_as("new");
    mg_object kept = attach(arena, "kept");
    mg_card card;
    assert_true(kept.at == 24576 && kept.bytes == 8192);
    assert_true(mg_seat_card(&arena->medium, 0, &card));
    assert_string_equal(card.name, "old");
    mg_arena_release(arena, &kept, 0);
    mg_arena_close(arena);
}

int run_arena_cases(void)
{
    const struct CMUnitTest arena[] = {CASE(an_object_lasts_until_its_last_hold_is_gone),
                                       CASE(a_full_pool_refuses_and_then_gives_all_again),
                                       CASE(two_hosts_never_get_the_same_page),
                                       CASE(two_hosts_never_get_the_same_seat),
                                       CASE(a_death_at_any_moment_leaves_nothing_to_the_next_job),
                                       CASE(a_hold_that_reaches_outside_the_pool_does_not_count),
                                       CASE(random_damage_gives_an_error_or_a_sound_object),
                                       CASE(a_pool_of_version_1_opens)};
    return cmocka_run_group_tests(arena, NULL, NULL);
}
