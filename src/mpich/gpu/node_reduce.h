/* A large plain reduction among the ranks of one node, whose vectors all lie in device memory.
 *
 * The ranks lend each other their vectors, or copies in their staging buffers. Each then reduces
 * one slice of all inputs into all outputs, with one kernel. They meet on the host before and
 * after, so the kernel waits for nothing. */
#pragma once

#include "mpich/gpu/lending.h"

typedef struct mg_node_reduction {
    const char *in;
    char *out; /* null on a rank that gets no result; it may be `in` */
    uint64_t bytes;
    mg_arithmetic how;
    int rank, size; /* at most MG_MAX_VECTORS */
    int process;    /* this process's number on the node */
    /* An allgather of host memory, which returns an MPI error code. */
    int (*gather)(void *context, const void *own, void *all, size_t bytes);
    void *context;
} mg_node_reduction;

/* Collective, also for a rank whose vectors are in host memory. `*done` is the same on all ranks:
 * the bytes from the start that have been reduced. The caller reduces the rest in another way. */
int mg_node_reduce(const mg_node_reduction *reduction, uint64_t *done);
