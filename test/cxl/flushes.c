/* Rings and windows between hosts whose caches do them no favour. For each flush in src/cxl/ there
 * is a case here that fails without it: test/pool.sh tries them all. */
#include "support.h"

#include "cxl/ring.h"
#include "cxl/window.h"

static int count_name(void *count, const char *name)
{
    assert_string_equal(name, "ring");
    ++*(int *)count;
    return MPI_SUCCESS;
}

TEST(a_new_object_is_heard_of_once)
{
    mg_arena *one = open_as("one"), *other = open_as("other");
    uint64_t news[POOL_HOSTS] = {0};
    int count = 0;
    create(one, "ring", 1);
    create(one, "window", 1);
    for (int i = 0; i < 2; i++) {
        OK(mg_arena_collect(other, "ri", news, count_name, &count));
        assert_int_equal(count, 1);
    }
    mg_arena_close(one);
    mg_arena_close(other);
}

TEST(an_old_users_dirty_line_does_not_reach_the_next)
{
    mg_arena *one = open_as("one"), *other = open_as("other");
    char line[MG_CACHE_LINE];
    mg_window old;
    OK(mg_window_open(&old, one, 0, 1, (uint64_t[]){sizeof line}, 0));
    const uint64_t at = old.object.at + MG_POOL_PAGE;
    fill(mg_window_base(&old), sizeof line, 1);
    mg_window_close(&old);
    assert_int_equal(create(other, "new", MG_POOL_PAGE + 1).at + MG_POOL_PAGE, at);
    fill(line, sizeof line, 2);
    mg_medium_write(&other->medium, at, line, sizeof line);
    if (one->medium.lines.simulation)
        mg_simulation_evict(one->medium.lines.simulation, at, sizeof line);
    mg_medium_read(&other->medium, at, line, sizeof line);
    assert_true(is_filled(line, sizeof line, 2));
    mg_arena_close(one);
    mg_arena_close(other);
}

typedef struct consumer {
    mg_ring ring;
    unsigned taken;
} consumer;

static void consume(void *context)
{
    consumer *self = context;
    char payload[MG_FRAME_MOST_BYTES];
    mg_frame frame;
    mg_ring_watch(&self->ring);
    mg_rings_poll(self->ring.lines);
    if (!mg_ring_look(&self->ring, &frame))
        return;
    assert_int_equal(frame.words[5], self->taken);
    mg_ring_take(&self->ring, &frame, payload, frame.bytes);
    assert_true(is_filled(payload, frame.bytes, self->taken++));
}

/* At first the consumer looks whenever a line has moved, and then only when the ring is full. */
TEST(frames_arrive_whole_and_in_order_lap_after_lap)
{
    mg_arena *one = open_as("one"), *other = open_as("other");
    const mg_object made = create(one, "ring", MG_RING_LEAST_BYTES), found = attach(other, "ring");
    char payload[MG_FRAME_MOST_BYTES];
    consumer them = {0};
    mg_ring ring;
    unsigned seed = 1, sent = 0;
    mg_ring_init(&ring, one, &made);
    assert_false(mg_ring_is_accepted(&ring));
    mg_ring_accept(&them.ring, other, &found);
    assert_true(mg_ring_is_accepted(&ring));
    for (; sent < 400; sent++) {
        const uint32_t most = rand_r(&seed) % 2 ? 100 : sizeof payload;
        mg_frame frame = {1, (uint32_t)rand_r(&seed) % (most + 1), {[5] = sent}, 0};
        if (ring.lines->simulation)
            mg_simulation_observe(ring.lines->simulation, sent < 100 ? consume : NULL, &them);
        fill(payload, frame.bytes, sent);
        for (unsigned before = them.taken; !mg_ring_put(&ring, &frame, payload); before++) {
            consume(&them);
            assert_int_equal(them.taken, before + 1);
        }
    }
    for (unsigned left = sent - them.taken; left; left--)
        consume(&them);
    assert_int_equal(them.taken, sent);
    mg_arena_close(one);
    mg_arena_close(other);
}

enum { RANKS = 3, SEGMENT = 1000 };

static void open_windows(mg_window windows[RANKS])
{
    static const char *const hosts[RANKS] = {"one", "other", "third"};
    mg_arena *arena = open_as("one");
    char litter[8 * MG_POOL_PAGE];
    mg_object before = create(arena, "before", sizeof litter);
    fill(litter, sizeof litter, 0);
    mg_medium_write(&arena->medium, before.at, litter, sizeof litter);
    mg_arena_release(arena, &before, 0);
    mg_arena_close(arena);
    for (int rank = 0; rank < RANKS; rank++)
        OK(mg_window_open(&windows[rank], open_as(hosts[rank]), rank, RANKS,
                          (uint64_t[]){SEGMENT, SEGMENT, SEGMENT}, rank ? windows->object.id : 0));
}

static void close_windows(mg_window windows[RANKS])
{
    for (int rank = 0; rank < RANKS; rank++) {
        mg_window_close(&windows[rank]);
        mg_arena_close(windows[rank].arena);
    }
}

static void write_at_random(void)
{
    mg_window windows[RANKS];
    char model[MG_POOL_PAGE] = {0}, data[MG_POOL_PAGE];
    unsigned seed = 1;
    open_windows(windows);
    for (unsigned step = 0; step < 500; step++) {
        mg_window_read(&windows[1], (mg_blocks){2, &(struct iovec){NULL, sizeof data}, 1}, data);
        assert_memory_equal(data, model, sizeof data);
        const size_t at = (size_t)rand_r(&seed) % SEGMENT,
                     bytes = (size_t)rand_r(&seed) % (SEGMENT - at) % 200;
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): an offset */
        const struct iovec block = {(void *)at, bytes};
        fill(model + at, bytes, step);
        mg_window_write(&windows[rand_r(&seed) % RANKS], (mg_blocks){2, &block, 1}, model + at,
                        false);
    }
    close_windows(windows);
}

TEST(a_window_begins_as_zeros_and_keeps_each_byte_that_is_put)
{
    write_at_random();
}

TEST(so_it_does_where_lines_are_written_whole)
{
    setenv("MPIX_CXL_EDGES", "lock", true);
    write_at_random();
    unsetenv("MPIX_CXL_EDGES");
}

static void let_go(void *holder, uint32_t polls)
{
    assert_int_equal(polls, 0);
    mg_window_unlock(holder, MG_LOCK_EPOCH, 2);
}

TEST(only_shared_locks_pass_each_other)
{
    mg_window windows[RANKS];
    open_windows(windows);
    windows[1].pause = let_go;
    windows[1].context = &windows[0];
    for (int kinds = 0; kinds < 4; kinds++) {
        mg_window_lock(&windows[0], MG_LOCK_EPOCH, 2, kinds & 1);
        mg_window_lock(&windows[1], MG_LOCK_EPOCH, 1, true);
        mg_window_unlock(&windows[1], MG_LOCK_EPOCH, 1);
        assert_true(windows[0].row[6]);
        mg_window_lock(&windows[1], MG_LOCK_EPOCH, 2, kinds & 2);
        assert_int_equal(windows[0].row[6] != 0, kinds == 0);
        mg_window_unlock(&windows[0], MG_LOCK_EPOCH, 2);
        mg_window_unlock(&windows[1], MG_LOCK_EPOCH, 2);
    }
    close_windows(windows);
}

int run_flush_cases(void)
{
    const struct CMUnitTest flushes[] = {
        CASE(a_new_object_is_heard_of_once),
        CASE(an_old_users_dirty_line_does_not_reach_the_next),
        CASE(frames_arrive_whole_and_in_order_lap_after_lap),
        CASE(a_window_begins_as_zeros_and_keeps_each_byte_that_is_put),
        CASE(so_it_does_where_lines_are_written_whole),
        CASE(only_shared_locks_pass_each_other)};
    return cmocka_run_group_tests(flushes, NULL, NULL);
}
