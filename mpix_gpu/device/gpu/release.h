/* Freeing, unmapping and unpinning all wait until the process's kernels have ended, and block its
 * other launches meanwhile. Behind a kernel that waits for a peer, that can be for ever. So they
 * are put off until the streams of all the process's queues are idle. */
#ifndef MG_DEVICE_GPU_RELEASE_H
#define MG_DEVICE_GPU_RELEASE_H

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "device/device.h"

/* Which GPU, as its vendor's calls name it. It outlives the queue. */
typedef union mg_gpu_place {
    void *context;
    int ordinal;
} mg_gpu_place;

/* The start of a GPU back end's device. */
typedef struct mg_gpu {
    mg_device device;
    mg_gpu_place place;
    int (*release_now)(mg_gpu_place place, const mg_region *region);
    bool per_thread; /* its stream is another one in each thread */
    atomic_bool forsaken;
    pthread_t creator;
    LIST_ENTRY(mg_gpu) link;
} mg_gpu;

/* For the table of operations. */
void mg_gpu_release(mg_device *device, mg_region *region);
uint64_t mg_gpu_count_put_off(mg_device *device);
void mg_gpu_collect(mg_device *device);
bool mg_gpu_forsake(mg_device *device);

void mg_gpu_enrol(mg_gpu *self);
/* It collects too. */
void mg_gpu_withdraw(mg_gpu *self);
/* Around whatever enqueues a wait: it keeps a collection from starting in between. */
void mg_gpu_enqueue_begin(void);
void mg_gpu_enqueue_end(void);

#endif
