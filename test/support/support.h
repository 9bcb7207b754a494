/* What the suite's cases share. Every rank runs every case, on a fresh queue over MPI_COMM_WORLD
 * whose errors are returned. A failed assertion ends the job, since the other ranks would hang. */
#ifndef TEST_SUPPORT_H
#define TEST_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "harness/harness.h"
#include "harness/queue-info.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

extern int kind, rank, size, next, previous;
extern harness *const stream;
#define QUEUE (stream->queue)

typedef struct group {
    const char *name;
    const struct CMUnitTest *cases;
    int count;
} group;

int open_stream(void **state);
int close_stream(void **state);
#define CASE(function) cmocka_unit_test_setup_teardown(function, open_stream, close_stream)
#define GROUP(name, ...)                                                                           \
    static const struct CMUnitTest name##_cases[] = {__VA_ARGS__};                                 \
    const group name##_group = {#name, name##_cases, COUNT_OF(name##_cases)}
#define TEST(name) static void name(void **state __attribute__((unused)))

/* Asserts a call's error class, and that the message has the words, unless they are null. */
void expect_at(int status, int wanted, const char *words, const char *file, int line);
#define OK(call) expect_at(call, MPI_SUCCESS, NULL, __FILE__, __LINE__)
/* Asserts success, or that an earlier call has failed the queue by now. */
void expect_enqueued_at(int status, const char *file, int line);
#define OK_UNLESS_FAILED(call) expect_enqueued_at(call, __FILE__, __LINE__)
#define FAILS(call, wanted, words) expect_at(call, wanted, words, __FILE__, __LINE__)

void expect_status_at(const MPI_Status *status, int source, int tag, size_t bytes, const char *file,
                      int line);
#define EXPECT_STATUS(status, source, tag, bytes)                                                  \
    expect_status_at(status, source, tag, bytes, __FILE__, __LINE__)

/* Waits for the queue, and asserts that no check since the last one found a wrong byte. */
#define EXPECT_DATA() assert_int_equal(harness_mismatches(stream), 0)

/* Replaces the queue by one on the communicator, and frees that. */
void reopen_on(MPI_Comm comm, MPI_Info info);
void reopen_with_odd_ranks_on_hosts(void);
/* Replaces the queue by one with these info keys, each followed by its value. */
void reopen_with_all(const char *const words[]);
#define reopen_with(...) reopen_with_all((const char *const[]){__VA_ARGS__, NULL})

/* With CUDA the tests have two more kinds of memory, which come from cuMemCreate. Only the second
 * can be exported to another process. */
#define MEMORY_VMM ((enum harness_memory)(HARNESS_POOL + 1))
#define MEMORY_SHAREABLE ((enum harness_memory)(HARNESS_POOL + 2))
/* These are harness_alloc and harness_free for every kind, those two included. */
char *alloc_memory(enum harness_memory memory, size_t bytes);
void free_memory(enum harness_memory memory, char *address);
/* The buffer is freed when the case ends. */
char *buffer_of(enum harness_memory memory, size_t bytes);
static inline char *buffer(size_t bytes)
{
    return buffer_of(HARNESS_NATIVE, bytes);
}

/* Returns zeroed memory, which the caller frees. */
void *host_memory(size_t bytes);
/* These take any kind of memory. Both wait for the queue, before and after. */
void copy_now(void *to, const void *from, size_t bytes);
void expect_bytes_at(const void *data, const void *wanted, size_t bytes, const char *file,
                     int line);
#define EXPECT_BYTES(data, wanted, bytes) expect_bytes_at(data, wanted, bytes, __FILE__, __LINE__)

/* The stream runs nothing more until it is released. */
void hold_stream(void);
void release_stream(void);

/* Waits as a program does that has only the GPU's own calls. On a host queue it is a call too, and
 * returns that one's error. */
int sync_stream(void);

void barrier(void);
bool on_gpu(void);
/* Returns the last kind of memory that this back end tells apart from the others. */
enum harness_memory last_memory(void);
#define NEED(condition)                                                                            \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            skip();                                                                                \
            return;                                                                                \
        }                                                                                          \
    } while (0)
#define NEED_GPU() NEED(on_gpu())
/* The network has no NIC here that goes on when the process is stopped. */
#define NEED_CPU_FREE()                                                                            \
    NEED(on_gpu() && !has_network() && !getenv("MPIX_GPU_CHECK") && !getenv("CUDA_LAUNCH_BLOCKING"))
/* Whether peers on the node map buffers of HARNESS_NATIVE memory. */
bool maps_buffers(void);
/* Whether the network leads to that rank. */
bool is_inter_node(int peer);
/* Whether the network leads to any rank. The answer is the same on all ranks. */
bool has_network(void);
/* Whether a run of starts shares a launch with its wait. */
bool has_batches(void);
/* TEST_FURTHER_QUEUE=1 keeps an idle queue open, so that the cases' are set up at their first use.
 */
bool has_first_queue(void);
/* A number from the environment, or else the usual one. */
uint64_t setting(const char *name, uint64_t usual);
/* Returns fewer rounds than wanted where every hop costs a time slice. */
int rounds(int wanted);
/* Returns a random number. One seed gives the same numbers on every rank. */
uint64_t draw(uint64_t *seed, uint64_t below);

/* A receive buffer with guard bytes on both sides, at an odd place if `skew` says so. */
typedef struct guarded {
    char *whole, *data;
    size_t bytes, skew;
} guarded;

guarded guarded_create(enum harness_memory memory, size_t bytes, size_t skew);
void guarded_poison(const guarded *target);
/* Checks that the buffer starts with `bytes` of the pattern, and that all else is still
 * poisoned. */
void guarded_check(const guarded *target, size_t bytes, uint64_t seed);

/* A matched receive from the previous rank and send to the next, in that order. */
typedef struct ring {
    char *out;
    guarded in;
    MPIX_GpuRequest requests[2];
} ring;

ring ring_create(enum harness_memory out, enum harness_memory in, size_t bytes, size_t skew);
/* One is called before a round's transfer, and the other after it. */
void ring_fill(const ring *self, int round);
void ring_check(const ring *self, int round);

/* A halo of one int in which each rank's cell 0 goes to the next rank's cell 1. */
MPIX_GpuHalo ring_halo_create(void);

#endif
