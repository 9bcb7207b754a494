/* What a GPU back end gives the rig. The host needs none of it. */
#ifndef RIG_OPS_H
#define RIG_OPS_H

#include "rig.h"

struct rig_ops {
    void (*open)(rig *self, int local_rank);
    void (*close)(rig *self);
    char *(*alloc)(rig *self, enum rig_memory memory, size_t bytes);
    void (*free)(rig *self, enum rig_memory memory, char *buffer);
    size_t (*used_bytes)(void);
    bool (*reaches)(const char *buffer);
    void (*fill)(rig *self, char *buffer, size_t bytes, uint64_t seed);
    void (*check)(rig *self, const char *buffer, size_t bytes, uint64_t seed, size_t skip);
    void (*step)(rig *self, char *out, const char *in);
    void (*copy)(rig *self, char *to, const char *from, size_t bytes);
    void (*delay)(rig *self, unsigned microseconds);
    void (*sync)(rig *self);
    void (*capture)(rig *self);
    void *(*capture_end)(rig *self);
    void (*replay)(rig *self, void *graph);
    void (*graph_free)(void *graph);
};

/* Null if there is no GPU. */
const struct rig_ops *rig_gpu_ops(void);

#endif
