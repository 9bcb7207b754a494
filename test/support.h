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

#include "facts.h"
#include "rig/rig.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

extern int kind, rank, size, next, previous;
extern rig *const stream;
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
/* For a call behind one that fails the queue, which may have happened by now. */
void expect_enqueued_at(int status, const char *file, int line);
#define OK_UNLESS_FAILED(call) expect_enqueued_at(call, __FILE__, __LINE__)
#define FAILS(call, wanted, words) expect_at(call, wanted, words, __FILE__, __LINE__)

void expect_status_at(const MPI_Status *status, int source, int tag, size_t bytes, const char *file,
                      int line);
#define EXPECT_STATUS(status, source, tag, bytes)                                                  \
    expect_status_at(status, source, tag, bytes, __FILE__, __LINE__)

/* Waits for the queue, and asserts that no check since the last one found a wrong byte. */
#define EXPECT_DATA() assert_int_equal(rig_mismatches(stream), 0)

/* Replaces the queue by one with these info keys, each followed by its value. */
void reopen_with_all(const char *const words[]);
#define reopen_with(...) reopen_with_all((const char *const[]){__VA_ARGS__, NULL})
/* Freed when the case ends. */
char *buffer_of(enum rig_memory memory, size_t bytes);
static inline char *buffer(size_t bytes)
{
    return buffer_of(RIG_NATIVE, bytes);
}

/* Zeros; the caller frees them. */
void *host_memory(size_t bytes);
/* Between any two kinds of memory. Both wait for the queue, before and after. */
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
/* The last of those that differ on this back end. */
enum rig_memory last_memory(void);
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
/* Whether the network leads to that rank. */
bool is_far(int peer);
/* Or to any; it is the same on all ranks. */
bool has_network(void);
/* A number from the environment, or else the usual one. */
uint64_t setting(const char *name, uint64_t usual);
/* Fewer where every hop costs a time slice. */
int rounds(int wanted);
/* The same numbers on every rank. */
uint64_t draw(uint64_t *seed, uint64_t below);

/* A receive buffer with guard bytes on both sides, at an odd place if `skew` says so. */
typedef struct guarded {
    char *whole, *data;
    size_t bytes, skew;
} guarded;

guarded guarded_create(enum rig_memory memory, size_t bytes, size_t skew);
void guarded_spoil(const guarded *target);
/* Checks that it starts with `bytes` of the pattern, and that all else is as spoilt. */
void guarded_check(const guarded *target, size_t bytes, uint64_t seed);

/* A matched receive from the previous rank and send to the next, in that order. */
typedef struct ring {
    char *out;
    guarded in;
    MPIX_GpuRequest requests[2];
} ring;

ring ring_create(enum rig_memory out, enum rig_memory in, size_t bytes, size_t skew);
/* Around one round's transfer. */
void ring_fill(const ring *self, int round);
void ring_check(const ring *self, int round);

/* A halo of one int in which each rank's cell 0 goes to the next rank's cell 1. */
MPIX_GpuHalo ring_halo_create(void);

#endif
