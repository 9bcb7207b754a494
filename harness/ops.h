/* The operations that a GPU back end gives the harness. Host queues need none of them. */
#ifndef HARNESS_OPS_H
#define HARNESS_OPS_H

#include "harness.h"

struct harness_ops {
    void (*open)(harness *self, int local_rank);
    void (*close)(harness *self);
    char *(*alloc)(harness *self, enum harness_memory memory, size_t bytes);
    void (*free)(harness *self, enum harness_memory memory, char *buffer);
    size_t (*used_bytes)(void);
    bool (*reaches)(const char *buffer);
    void (*fill)(harness *self, char *buffer, size_t bytes, uint64_t seed);
    void (*check)(harness *self, const char *buffer, size_t bytes, uint64_t seed, size_t skip);
    void (*step)(harness *self, char *out, const char *in);
    void (*copy)(harness *self, char *to, const char *from, size_t bytes);
    void (*delay)(harness *self, unsigned microseconds);
    void (*sync)(harness *self);
    void (*capture)(harness *self);
    void *(*capture_end)(harness *self);
    void (*replay)(harness *self, void *graph);
    void (*graph_free)(void *graph);
};

/* Null if there is no GPU. */
const struct harness_ops *harness_gpu_ops(void);

#endif
