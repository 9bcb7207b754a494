/* What the CUDA and HIP back ends have in common. */
#ifndef MG_BACKEND_GPU_GPU_H
#define MG_BACKEND_GPU_GPU_H

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "backend/device.h"

/* Which GPU, as its vendor's calls name it. It outlives the queue. */
typedef union mg_gpu_place {
    struct {
        void *context;
        unsigned long long context_id; /* another after cudaDeviceReset */
    };
    int ordinal;
} mg_gpu_place;

/* The legacy default stream is as good as captured while a stream that it waits for is. */
#define MG_NO_CAPTURE UINT64_C(0)
#define MG_IMPLIED_CAPTURE UINT64_MAX

typedef struct mg_gpu mg_gpu;

/* The vendor's calls that the common code needs. */
typedef struct mg_gpu_calls {
    /* MPI_ERR_ARG unless the stream is on the device's GPU. */
    int (*check_stream)(mg_gpu *self, void *stream);
    /* One of those two values, or else a number for the capture that the stream is in. */
    uint64_t (*find_capture)(mg_gpu *self, void *stream);
    int (*query_stream)(mg_gpu *self, void *stream, bool *idle);
    /* Whether that is the legacy default stream, and the device's stream waits for it anyway. */
    bool (*follows_by_itself)(mg_gpu *self, void *stream);
    /* It creates the event if that is null. */
    int (*record)(mg_gpu *self, void *stream, void **event);
    /* The device's stream waits. */
    int (*await_event)(mg_gpu *self, void *event);
    int (*release_now)(mg_gpu_place place, const mg_region *region);
} mg_gpu_calls;

/* Where the queue's latest work lies, if the current stream may not be behind it yet. */
typedef struct mg_gpu_tail {
    enum { MG_TAIL_NONE, MG_TAIL_UNRECORDED, MG_TAIL_RECORDED } state;
    void *stream, *event;
    pthread_t thread; /* that has recorded it, or else made the queue */
    uint64_t capture;
} mg_gpu_tail;

enum { MG_BACKLOG_BATCHES = 4 };

/* The work that the stream has yet to pass, in batches that each end with an event. */
typedef struct mg_gpu_backlog {
    void *events[MG_BACKLOG_BATCHES];
    uint64_t batches;
    uint32_t calls, entries; /* in the open batch */
    uint64_t last_call;
} mg_gpu_backlog;

/* The start of a GPU back end's device. */
struct mg_gpu {
    mg_device device;
    const mg_gpu_calls *calls;
    mg_gpu_place place;
    void *stream;
    mg_gpu_tail outside, inside; /* of a capture */
    mg_gpu_backlog backlog;
    atomic_bool abandoned;
    LIST_ENTRY(mg_gpu) link;
};

#endif
