/* The state that the CUDA and HIP back ends have in common. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "backend/device.h"

/* Identifies a GPU to its vendor's calls. It stays valid after the queue is freed. */
typedef union mg_gpu_place {
    struct {
        void *context;
        unsigned long long context_id; /* changes at cudaDeviceReset */
    };
    int ordinal;
} mg_gpu_place;

/* The legacy default stream is in an implied capture while a stream that it waits for is
 * captured. */
#define MG_NO_CAPTURE UINT64_C(0)
#define MG_IMPLIED_CAPTURE UINT64_MAX

typedef struct mg_gpu mg_gpu;

/* The vendor's calls that the common code needs. */
typedef struct mg_gpu_calls {
    /* MPI_ERR_ARG unless the stream is on the device's GPU. */
    int (*check_stream)(mg_gpu *self, void *stream);
    /* Returns MG_NO_CAPTURE, MG_IMPLIED_CAPTURE, or the ID of the capture that the stream is in. */
    uint64_t (*find_capture)(mg_gpu *self, void *stream);
    int (*query_stream)(mg_gpu *self, void *stream, bool *idle);
    /* True if `stream` is the legacy default stream, and the device's stream waits for it
     * anyway. */
    bool (*waits_implicitly)(mg_gpu *self, void *stream);
    /* Creates the event first if `*event` is null. */
    int (*record)(mg_gpu *self, void *stream, void **event);
    /* Makes the device's stream wait for the event. */
    int (*await_event)(mg_gpu *self, void *event);
    int (*allocate)(mg_gpu *self, enum mg_memory memory, uint64_t bytes, mg_region *region);
    int (*pin)(mg_gpu *self, mg_region *segment);
    int (*map_peer)(mg_gpu *self, const mg_region_name *name, mg_region *region);
    int (*release_now)(mg_gpu_place place, const mg_region *region);
} mg_gpu_calls;

/* Marks the queue's latest work, while the current stream may not be ordered after it yet. */
typedef struct mg_gpu_tail {
    enum { MG_TAIL_NONE, MG_TAIL_UNRECORDED, MG_TAIL_RECORDED } state;
    void *stream, *event;
    pthread_t thread; /* the thread that recorded the event, or else made the queue */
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

/* The first member of a GPU back end's device. */
struct mg_gpu {
    mg_device device;
    const mg_gpu_calls *calls;
    mg_gpu_place place;
    void *stream;
    mg_gpu_tail outside, inside; /* outside and inside a capture */
    mg_gpu_backlog backlog;
    void *background_event; /* follows the latest launch in the background */
    /* The GPU uses the host's page tables, as on GH200 and MI300A, so all memory is within reach.
     */
    bool reaches_pageable;
    atomic_bool abandoned;
    LIST_ENTRY(mg_gpu) link;
};

static inline mg_location mg_gpu_locate_pageable(const mg_gpu *self, const void *buffer)
{
    return self->reaches_pageable ? (mg_location){MG_REACH_BOTH, .address = (char *)buffer}
                                  : (mg_location){.reach = MG_REACH_HOST};
}

/* The state of a side stream, which lacks only the stream. */
static inline mg_gpu mg_gpu_beside(const mg_gpu *parent)
{
    mg_gpu self = {parent->device, parent->calls, parent->place,
                   .reaches_pageable = parent->reaches_pageable};
    self.device.pause = NULL;
    return self;
}
