/* The containers against plain models, and other helpers that need no MPI job. */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <cmocka.h>

#include "kernel/p2p/matching.h"
#include "kernel/prims/ll.h"
#include "util/descriptor.h"
#include "util/drain.h"
#include "util/handle.h"
#include "util/map.h"
#include "util/ranges.h"
#include "util/settings.h"
#include "util/tag_table.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

TEST(a_map_agrees_with_an_array)
{
    enum { KEYS = 300 };
    uint64_t model[KEYS] = {0};
    unsigned seed = 1;
    mg_map map = {0};
    for (uint64_t step = 1; step < 100000; step++) {
        const uint64_t index = (uint64_t)rand_r(&seed) % KEYS, key = (index + 1) * 4096;
        const mg_value *found = mg_map_find(&map, key);
        assert_int_equal(found ? found->number : 0, model[index]);
        model[index] = found ? 0 : step;
        if (found)
            mg_map_remove(&map, key);
        else
            assert_int_equal(mg_map_add(&map, key, (mg_value){.number = step}), MPI_SUCCESS);
    }
    mg_map_destroy(&map);
}

TEST(ranges_never_overlap_and_grow_back_together)
{
    enum { AREA = 1000, PIECES = 40 };
    char used[AREA] = {0};
    struct mg_range pieces[PIECES] = {{0, 0}};
    unsigned seed = 2;
    mg_ranges ranges = {0};
    assert_true(mg_ranges_give(&ranges, 0, AREA));
    for (int step = 20000; step > -PIECES; step--) {
        struct mg_range *piece = &pieces[step > 0 ? rand_r(&seed) % PIECES : -step];
        const uint64_t bytes = 1 + (uint64_t)rand_r(&seed) % 60;
        if (piece->bytes) {
            assert_true(mg_ranges_give(&ranges, piece->offset, piece->bytes));
            memset(used + piece->offset, 0, piece->bytes);
            piece->bytes = 0;
        } else if (step > 0 && mg_ranges_take(&ranges, bytes, &piece->offset)) {
            assert_true(piece->offset + bytes <= AREA && !memchr(used + piece->offset, 1, bytes));
            memset(used + piece->offset, 1, piece->bytes = bytes);
        }
    }
    assert_true(ranges.count == 1 && ranges.free[0].bytes == AREA);
    mg_ranges_destroy(&ranges);
}

TEST(a_roster_gives_the_oldest_of_a_peer_and_tag_first)
{
    enum { LISTINGS = 60 };
    mg_tag_node all[LISTINGS] = {{0}};
    unsigned seed = 3;
    mg_tag_table roster = {0};
    for (uint64_t step = 1; step < 20000; step++) {
        mg_tag_node *chosen = &all[rand_r(&seed) % LISTINGS];
        const int peer = rand_r(&seed) % 3 - 1, tag = rand_r(&seed) % 4 - 2;
        mg_tag_table_remove(&roster, chosen);
        *chosen = (mg_tag_node){step % 3 ? chosen : NULL, peer, tag, step, NULL, NULL};
        if (chosen->owner)
            assert_int_equal(mg_tag_table_add(&roster, chosen), MPI_SUCCESS);
        int count = 0;
        uint64_t age = 0;
        for (int i = 0; i < LISTINGS; i++)
            count += all[i].owner && all[i].peer == peer && all[i].tag == tag;
        for (mg_tag_node *each = mg_tag_table_first(&roster, peer, tag); each;
             each = mg_tag_table_next(each), count--) {
            assert_true(each->owner && each->peer == peer && each->tag == tag && each->age > age);
            age = each->age;
        }
        assert_int_equal(count, 0);
    }
    mg_tag_table_destroy(&roster);
}

static int32_t draw_name(unsigned *seed, int names, bool may_be_wild)
{
    return may_be_wild && rand_r(seed) % 16 == 0 ? MG_ANY : rand_r(seed) % names;
}

/* The roll grows and shrinks by turns, so that its index is made and dropped. */
static void compare_roll_with_array(mg_device_state *engine, enum mg_match_queue roll)
{
    enum { ENTRIES = 200 };
    uint64_t ages[ENTRIES + 1] = {0};
    unsigned seed = 4;
    int indexed = 0, plain = 0;
    for (uint64_t step = 1; step < 60000; step++) {
        const bool adds = rand_r(&seed) % 32 < (step / 3000 % 2 ? 0 : 24);
        const bool wild = adds == (roll == MG_POSTED_RECEIVES);
        const int32_t channel = draw_name(&seed, 3, wild), tag = draw_name(&seed, 40, wild);
        const uint32_t index = 1 + (uint32_t)rand_r(&seed) % ENTRIES;
        if (adds && !ages[index]) {
            engine->transfers[index] = (mg_transfer){.channel = channel, .tag = tag};
            mg_list_append(engine, &engine->head.match_queues[roll], index);
            ages[index] = step;
        }
        if (adds)
            continue;
        uint32_t oldest = 0;
        for (uint32_t i = 1; i <= ENTRIES; i++)
            if (ages[i] && mg_transfer_matches(&engine->transfers[i], channel, tag) &&
                (!oldest || ages[i] < ages[oldest]))
                oldest = i;
        ++*(engine->head.last_indexed[roll] ? &indexed : &plain);
        assert_int_equal(mg_match_queue_take(engine, roll, channel, tag), oldest);
        ages[oldest] = 0;
    }
    assert_true(indexed > 1000 && plain > 1000);
}

TEST(the_rolls_match_as_a_plain_search_does)
{
    for (enum mg_match_queue roll = 0; roll < MG_MATCH_QUEUES; roll++) {
        mg_device_state *engine = calloc(1, sizeof *engine);
        compare_roll_with_array(engine, roll);
        free(engine);
    }
}

TEST(a_handle_is_not_revived_with_its_slot)
{
    int object;
    void *first, *second;
    assert_int_equal(mg_handle_create(MG_HANDLE_QUEUE, &object, &first), MPI_SUCCESS);
    assert_null(mg_handle_find(MG_HANDLE_REQUEST, first));
    mg_handle_destroy(first);
    assert_int_equal(mg_handle_create(MG_HANDLE_QUEUE, &object, &second), MPI_SUCCESS);
    assert_null(mg_handle_find(MG_HANDLE_QUEUE, first));
    assert_ptr_equal(mg_handle_find(MG_HANDLE_QUEUE, second), &object);
}

TEST(packets_cross_the_end_of_a_ring_and_the_wrap_of_its_flag)
{
    enum { WORDS = 16, BYTES = 37 };
    _Alignas(16) uint64_t words[WORDS];
    char out[BYTES + 1], in[BYTES + 1] = "";
    mg_block block = {.threads = 1};
    const mg_thread_group group = {&block, 0};
    for (int i = 0; i < WORDS; i++)
        words[i] = (uint64_t)(UINT32_MAX - (i >= 10)) << 32; /* what the laps before left */
    for (int i = 0; i <= BYTES; i++)
        out[i] = (char)(i + 1);
    const mg_cursor cursor = {words, 10, WORDS - 1, UINT32_MAX};
    const mg_batch first = mg_ll_prefetch(group, out, BYTES, 1);
    assert_true(mg_ll_read(group, cursor, in, BYTES, 5, MG_LL_DEPTH));
    mg_ll_write(group, cursor, out, BYTES, 4, 1, first);
    assert_true(mg_ll_read(group, cursor, in, BYTES, 5, MG_LL_DEPTH));
    mg_ll_write(group, cursor, out, BYTES, 5, 1, first);
    assert_false(mg_ll_read(group, cursor, in, BYTES, 5, MG_LL_DEPTH));
    assert_memory_equal(in, out, BYTES);
    assert_int_equal(in[BYTES], 0);
}

static int read_with(const char *name, const char *value, mg_settings *settings)
{
    setenv(name, value, 1);
    const int status = mg_settings_read(MPI_INFO_NULL, settings);
    unsetenv(name);
    return status;
}

TEST(settings_are_read_as_people_type_them)
{
    mg_settings settings;
    assert_int_equal(read_with("MPIX_GPU_TIMEOUT", " 2.5\r\n", &settings), MPI_SUCCESS);
    assert_true(settings.timeout == 2.5 && settings.stall == 60);
    assert_int_equal(read_with("MPIX_GPU_TIMEOUT", "", &settings), MPI_SUCCESS);
    assert_true(settings.timeout == 0);
    assert_int_equal(read_with("MPIX_GPU_WAIT", "Stream", &settings), MPI_SUCCESS);
    assert_int_equal(settings.wait, MG_WAIT_STREAM);
    assert_int_equal(read_with("MPIX_GPU_CHECK", "Yes", &settings), MPI_SUCCESS);
    assert_true(settings.check && !settings.stats && settings.ipc);
    assert_int_equal(read_with("MPIX_GPU_IPC", "0", &settings), MPI_SUCCESS);
    assert_true(!settings.ipc && !settings.check);

    static const char *const bad[][2] = {
        {"MPIX_GPU_TIMEOUT", "2,5"}, {"MPIX_GPU_TIMEOUT", "5s"}, {"MPIX_GPU_TIMEOUT", "nan"},
        {"MPIX_GPU_TIMEOUT", "inf"}, {"MPIX_GPU_TIMEOUT", "-1"}, {"MPIX_GPU_BLOCKS", "1.5"},
        {"MPIX_GPU_BLOCKS", "129"},  {"MPIX_GPU_WAIT", "spi"},   {"MPIX_GPU_LOG", "warn, info"},
        {"MPIX_GPU_STATS", "2"}};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        assert_int_equal(read_with(bad[i][0], bad[i][1], &settings), MPI_ERR_ARG);
        assert_true(strstr(mg_message(), bad[i][0]) && strstr(mg_message(), bad[i][1]));
    }
}

static void *read_late(void *descriptor)
{
    char text[8];
    usleep(20000);
    return read(*(int *)descriptor, text, sizeof text) > 0 ? descriptor : NULL;
}

TEST(last_words_wait_for_a_late_reader_but_not_for_ever)
{
    int ends[2];
    pthread_t reader;
    assert_int_equal(pipe(ends), 0);
    struct pollfd unread = {.fd = ends[0], .events = POLLIN};
    assert_int_equal(write(ends[1], "words", 5), 5);
    mg_drain(ends[1], 5);
    assert_int_equal(poll(&unread, 1, 0), 1);
    assert_int_equal(pthread_create(&reader, NULL, read_late, ends), 0);
    mg_drain(ends[1], 60000);
    assert_int_equal(poll(&unread, 1, 0), 0);
    assert_false(pthread_join(reader, NULL) || close(ends[0]) || close(ends[1]));
}

static void expect_refusal(const mg_descriptor *asked)
{
    assert_int_equal(mg_descriptor_fetch(asked), -1);
    assert_int_equal(errno, ESTALE);
}

TEST(only_its_key_gets_a_descriptor_and_only_from_its_owner)
{
    int ends[2];
    char byte = 0;
    mg_descriptor reading, writing;
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(mg_descriptor_offer(ends[0], &reading), MPI_SUCCESS);
    assert_int_equal(mg_descriptor_offer(ends[1], &writing), MPI_SUCCESS);
    const int copy = mg_descriptor_fetch(&writing);
    assert_true(write(copy, "x", 1) == 1 && read(ends[0], &byte, 1) == 1 && byte == 'x');
    assert_int_equal(close(copy), 0);

    expect_refusal(
        &(mg_descriptor){writing.pid, writing.fd, writing.socket, {writing.key.of_socket, {0, 0}}});
    for (int bit = 0; bit < 128; bit++) {
        mg_descriptor guess = writing;
        guess.key.own[bit / 64] ^= UINT64_C(1) << bit % 64;
        expect_refusal(&guess);
    }
    mg_descriptor of_another = writing;
    of_another.pid++;
    expect_refusal(&of_another);

    mg_descriptor_close(&writing);
    expect_refusal(&writing);
    /* No copy is left open. */
    assert_int_equal(read(ends[0], &byte, 1), 0);
    mg_descriptor_close(&reading);
    expect_refusal(&reading);
}

/* Returns 0 if many guesses have got no answer at all. The socket stays open. */
static int guess_from_outside(const mg_descriptor *offered, int connection)
{
    struct sockaddr_un owner = {.sun_family = AF_UNIX};
    const int length = snprintf(owner.sun_path + 1, sizeof owner.sun_path - 1,
                                "mpix-gpu.%016" PRIx64, offered->socket);
    if (connect(connection, (struct sockaddr *)&owner, sizeof owner.sun_family + 1 + length))
        return 1;
    for (uint64_t guess[4] = {0}; guess[0] < 3000; guess[0]++)
        if (send(connection, guess, (1 + guess[0] % 4) * sizeof *guess, 0) < 0)
            return 2;
    return poll(&(struct pollfd){connection, POLLIN, 0}, 1, 100) ? 3 : 0;
}

/* Answers that nobody reads would fill the owner's socket. */
TEST(a_process_outside_the_job_gets_nothing_and_holds_up_no_rank)
{
    mg_descriptor offered;
    int status;
    const int connection = socket(AF_UNIX, SOCK_DGRAM, 0);
    const struct sockaddr_un any_name = {.sun_family = AF_UNIX};
    assert_false(bind(connection, (const struct sockaddr *)&any_name, sizeof any_name.sun_family));
    assert_int_equal(mg_descriptor_offer(dup(STDERR_FILENO), &offered), MPI_SUCCESS);
    const pid_t outsider = fork();
    if (!outsider)
        _exit(guess_from_outside(&offered, connection));
    assert_int_equal(waitpid(outsider, &status, 0), outsider);
    assert_int_equal(close(mg_descriptor_fetch(&offered)), 0);
    assert_int_equal(status, 0);
    assert_int_equal(close(connection), 0);
    mg_descriptor_close(&offered);
}

/* It must come before any thread has started here, after which a child offers nothing. */
TEST(a_forked_child_does_not_keep_a_dead_owners_socket)
{
    int told[2], alive[2], status;
    mg_descriptor offered;
    assert_int_equal(pipe(told), 0);
    assert_int_equal(pipe(alive), 0);
    const pid_t owner = fork();
    if (!owner) {
        close(alive[1]);
        if (mg_descriptor_offer(dup(told[0]), &offered) == MPI_SUCCESS && !fork())
            _exit(write(told[1], &offered, sizeof offered) < 0 || read(alive[0], &status, 1));
        _exit(0);
    }
    close(told[1]);
    assert_int_equal(read(told[0], &offered, sizeof offered), sizeof offered);
    assert_int_equal(waitpid(owner, &status, 0), owner);
    expect_refusal(&offered);
    assert_false(close(told[0]) || close(alive[0]) || close(alive[1]));
}

int main(void)
{
    const struct CMUnitTest cases[] = {
        cmocka_unit_test(a_map_agrees_with_an_array),
        cmocka_unit_test(ranges_never_overlap_and_grow_back_together),
        cmocka_unit_test(a_roster_gives_the_oldest_of_a_peer_and_tag_first),
        cmocka_unit_test(the_rolls_match_as_a_plain_search_does),
        cmocka_unit_test(a_handle_is_not_revived_with_its_slot),
        cmocka_unit_test(packets_cross_the_end_of_a_ring_and_the_wrap_of_its_flag),
        cmocka_unit_test(a_forked_child_does_not_keep_a_dead_owners_socket),
        cmocka_unit_test(only_its_key_gets_a_descriptor_and_only_from_its_owner),
        cmocka_unit_test(a_process_outside_the_job_gets_nothing_and_holds_up_no_rank),
        cmocka_unit_test(settings_are_read_as_people_type_them),
        cmocka_unit_test(last_words_wait_for_a_late_reader_but_not_for_ever)};
    cmocka_set_message_output(CM_OUTPUT_TAP);
    return cmocka_run_group_tests(cases, NULL, NULL);
}
