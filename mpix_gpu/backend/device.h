/* A back end: a stream that runs operations in order, and the memory that it can reach. */
#ifndef MG_BACKEND_DEVICE_H
#define MG_BACKEND_DEVICE_H

#include "backend/region.h"
#include "kernel/abi/geometry.h"
#include "util/settings.h"

/* What the ranks of a node tell each other about their devices. Plain bytes. */
typedef struct mg_identity {
    char uuid[16];
    char name[64];
    char pci[16]; /* such as 0000:c1:00.0; empty for the host */
    int32_t kind; /* MPIX_GPU_STREAM_* */
    int32_t ordinal;
    int32_t processors;  /* that run blocks side by side */
    int32_t takes_turns; /* other processes' kernels on this device do not run beside ours */
} mg_identity;

enum mg_reach {
    MG_REACH_HOST,   /* the stream cannot touch the buffer */
    MG_REACH_BOTH,   /* it can, and so can the host */
    MG_REACH_STREAM, /* it can */
    MG_REACH_PEERS,  /* and export_buffer may be able to name it */
};

/* A point in the stream. */
typedef union mg_marker {
    void *event;
    uint64_t position;
} mg_marker;

/* Imported regions whose release has been put off. */
typedef struct mg_deferred_releases {
    uint64_t regions, bytes;
} mg_deferred_releases;

typedef struct mg_device mg_device;

/* The first group belongs to the thread that uses the queue. The others are also for its service
 * thread, and never wait for the stream. */
typedef struct mg_device_ops {
    int (*launch)(mg_device *device, const mg_launch *launch);
    /* The stream waits until each word is MG_WAIT_FLAG_SET. */
    int (*await_wait_flags)(mg_device *device, uint32_t count, uint64_t *const wait_flags[]);
    int (*call)(mg_device *device, void (*function)(void *), void *argument);
    /* In stream order, by a copy engine if the driver will. */
    int (*copy)(mg_device *device, void *to, const void *from, uint64_t bytes);
    /* Another stream of the same device, for launches of one block. Not where peers map no buffer.
     */
    int (*open_beside)(mg_device *device, mg_device **beside);
    /* The stream waits for what such another has been given so far. */
    int (*follow)(mg_device *device, mg_device *other);
    /* Later work goes to that stream of the program, behind all that was enqueued before. */
    int (*set_stream)(mg_device *device, void *stream);
    /* Later work waits for what that stream of the program has been given so far. */
    int (*await_stream)(mg_device *device, void *stream);
    /* Fails if no work can be put behind the earlier work now. Null where it always can. */
    int (*check_order)(mg_device *device);
    int (*mark)(mg_device *device, mg_marker *marker);
    int (*is_idle)(mg_device *device, bool *idle);
    bool (*is_capturing)(mg_device *device);
    /* Has `ended` called, on any thread, when the graph that is being captured is gone. Returns
     * false if it never will be. */
    bool (*watch_graph)(mg_device *device, void (*ended)(void *), void *argument);
    /* Completes the releases that had to be put off, if that cannot block now. */
    void (*collect)(mg_device *device);
    /* For a stream whose waits have been aborted, and which the program may have destroyed. Returns
     * whether it is known to be idle. If not, the device must not be used again, nor closed. */
    bool (*abandon)(mg_device *device);
    /* The stream must be idle. */
    void (*close)(mg_device *device);

    int (*has_passed)(mg_device *device, mg_marker marker, bool *passed);
    void (*unmark)(mg_device *device, mg_marker marker);
    /* The address is null if the stream cannot touch even the first byte. */
    int (*locate)(mg_device *device, const void *buffer, uint64_t bytes, enum mg_reach *reach,
                  char **address);
    /* A number for the allocation that holds a byte, or 0 if there is none. Where the back end can
     * tell, a later one at that address has another. */
    uint64_t (*identify)(mg_device *device, const void *buffer);
    int (*export_buffer)(mg_device *device, const char *address, uint64_t bytes, mg_remote *remote);
    /* Once for each such name that is by descriptor. The peers' mappings stay. */
    void (*unexport)(mg_device *device, const mg_region_name *name);
    /* New regions hold zeros. */
    int (*create)(mg_device *device, enum mg_memory memory, uint64_t bytes, mg_region *region);
    int (*import)(mg_device *device, const mg_region_name *name, mg_region *region);
    /* Does nothing to an all-zero region, and leaves one. */
    void (*release)(mg_device *device, mg_region *region);
    /* Of the whole process. */
    mg_deferred_releases (*count_deferred_releases)(mg_device *device);
    /* Runs a function with the device current, for libraries that call its driver. */
    int (*within)(mg_device *device, int (*function)(void *), void *argument);
    /* Lets the stream store to a NIC's register, for as long as the process lives. */
    int (*map_doorbell)(mg_device *device, void *doorbell, uint64_t **address);
    /* These two write whole 8-byte words beside the stream. They have taken effect once `settle`
     * says so. */
    int (*write)(mg_device *device, void *address, const void *data, uint64_t bytes);
    int (*clear)(mg_device *device, void *address, uint64_t bytes);
    int (*settle)(mg_device *device, bool wait, bool *settled);
} mg_device_ops;

struct mg_device {
    const mg_device_ops *ops;
    mg_identity identity;
    uint32_t threads;     /* most in a block */
    uint32_t warp;        /* a block's threads are a multiple of this */
    uint32_t copy_blocks; /* most in a launch that copies; 0 leaves it to the transport */
    uint32_t max_blocks;  /* most in any launch */

    /* What is in force in the GPU's runtime, for stall reports. */
    bool loads_lazily;
    int32_t hardware_queues;

    /* Set by the queue. A call that must wait for room in the stream pauses with `pause`. */
    uint64_t calls; /* of the program, so far */
    void (*pause)(void *context, uint32_t polls);
    void *pause_context;
};

/* For the thread that uses the queue. */
void mg_device_pause(const mg_device *device, uint32_t polls);

/* A write that has taken effect when it returns. */
int mg_device_write(mg_device *device, void *address, const void *data, uint64_t bytes);

int mg_device_open(int kind, void *stream, const mg_settings *settings, mg_device **device);
int mg_host_open(void *stream, const mg_settings *settings, mg_device **device);
int mg_cuda_open(void *stream, const mg_settings *settings, mg_device **device);
int mg_hip_open(void *stream, const mg_settings *settings, mg_device **device);
/* For both of those. */
void mg_gpu_set_limits(mg_device *device, uint32_t warp, const mg_settings *settings);

#endif
