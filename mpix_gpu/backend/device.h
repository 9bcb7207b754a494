/* The interface of a back end: a stream that runs work in order, and the memory it can access. */
#pragma once

#include "backend/link.h"
#include "backend/region.h"
#include "kernel/abi/geometry.h"
#include "kernel/abi/kernels.h"
#include "util/settings.h"

/* Describes a device to the other ranks of the node. It is sent as plain bytes. */
typedef struct mg_identity {
    char uuid[16];
    char name[64];
    char pci[16]; /* such as 0000:c1:00.0; empty for the host */
    int32_t kind; /* MPIX_GPU_STREAM_* */
    int32_t ordinal;
    int32_t processors;  /* SMs or compute units */
    int32_t takes_turns; /* processes are time-sliced on this device, as without MPS */
} mg_identity;

enum mg_reach {
    MG_REACH_HOST,   /* only the host can access the buffer */
    MG_REACH_BOTH,   /* the host and the stream can */
    MG_REACH_STREAM, /* the stream can, but perhaps not the host */
    MG_REACH_PEERS,  /* the stream can, and export_buffer may succeed */
};

/* One allocation of a GPU's memory that peers can map. */
typedef struct mg_allocation {
    const char *start;
    uint64_t bytes;
    uint64_t id; /* as from `identify` */
} mg_allocation;

typedef struct mg_location {
    enum mg_reach reach;
    char *address;            /* for the stream; null if that cannot access even the first byte */
    mg_allocation allocation; /* all zero unless the buffer lies in one */
    bool is_registrable;      /* it is plain memory of the GPU, which a NIC may reach */
} mg_location;

/* A point in the stream. */
typedef union mg_marker {
    void *event;
    uint64_t position;
} mg_marker;

/* Counts the imported regions whose release has been deferred. */
typedef struct mg_deferred_releases {
    uint64_t regions, bytes;
} mg_deferred_releases;

/* A point in a capture. */
typedef struct mg_capture_point {
    uint64_t capture; /* its ID, or 0 outside any */
    void *last;       /* the one operation that later work depends on; null if there is none such */
} mg_capture_point;

typedef struct mg_device mg_device;

/* Only the thread that uses the queue may call the first group. The queue's service thread may call
 * the second group too, whose calls never wait for the stream. */
typedef struct mg_device_ops {
    int (*launch)(mg_device *device, const mg_launch *launch);
    /* The stream waits until each word is MG_WAIT_FLAG_SET. */
    int (*await_wait_flags)(mg_device *device, uint32_t count, uint64_t *const wait_flags[]);
    int (*call)(mg_device *device, void (*function)(void *), void *argument);
    /* Enqueues a copy, which the driver may give to a copy engine. */
    int (*copy)(mg_device *device, void *to, const void *from, uint64_t bytes);
    /* Opens a side stream. Making a stream can wait for the whole GPU, so unless it `may_block`, it
     * gives null when it has no spare one. The service thread may call it too. */
    int (*open_beside)(mg_device *device, bool may_block, mg_device **beside);
    /* The stream waits for the work in `other` that is ahead of its marker, or else for all. */
    int (*follow)(mg_device *device, mg_device *other, const mg_marker *marker);
    /* Later work goes to this stream of the program, ordered after all earlier work. */
    int (*set_stream)(mg_device *device, void *stream);
    /* Later work waits for the work that is now in this stream of the program. */
    int (*await_stream)(mg_device *device, void *stream);
    /* Fails if new work cannot be ordered after earlier work now. It is null if it always can. */
    int (*check_order)(mg_device *device);
    /* The marker is all zero, or an earlier one that is used again. */
    int (*mark)(mg_device *device, mg_marker *marker);
    int (*is_idle)(mg_device *device, bool *idle);
    bool (*is_capturing)(mg_device *device);
    /* Only for a back end that captures. */
    mg_capture_point (*find_capture_point)(mg_device *device);
    /* Puts a launch in the place of a captured one, which was the `last` of a point. */
    int (*replace_launch)(mg_device *device, void *last, const mg_launch *launch);
    /* Has `ended` called, on any thread, when the graph that is being captured is destroyed.
     * Returns false if `ended` will never be called. */
    bool (*watch_graph)(mg_device *device, void (*ended)(void *), void *argument);
    /* Completes the deferred releases, if that cannot block now. */
    void (*collect)(mg_device *device);
    /* Gives up a stream whose waits have been aborted, and which the program may have destroyed.
     * Returns true if it is known to be idle. If not, the device must not be used or closed. */
    bool (*abandon)(mg_device *device);
    /* The stream must be idle. */
    void (*close)(mg_device *device);

    /* Runs a launch of one block outside stream order. One thread at a time may call these two. */
    int (*launch_in_background)(mg_device *device, const mg_launch *launch);
    int (*background_is_idle)(mg_device *device, bool *idle);
    int (*has_passed)(mg_device *device, mg_marker marker, bool *passed);
    void (*unmark)(mg_device *device, mg_marker marker);
    int (*locate)(mg_device *device, const void *buffer, uint64_t bytes, mg_location *location);
    /* Returns an ID for the allocation that holds this byte, or 0 if there is none. Where the back
     * end can tell, a later allocation at the same address has another ID. */
    uint64_t (*identify)(mg_device *device, const void *buffer);
    int (*export_buffer)(mg_device *device, const char *address, uint64_t bytes, mg_remote *remote);
    /* Call it once for each export with `by_descriptor`. The peers' mappings stay valid. */
    void (*unexport)(mg_device *device, const mg_region_name *name);
    /* New regions hold zeros. */
    int (*create)(mg_device *device, enum mg_memory memory, uint64_t bytes, mg_region *region);
    int (*import)(mg_device *device, const mg_region_name *name, mg_region *region);
    /* Releases the region and zeroes the struct. A zeroed region is ignored. */
    void (*release)(mg_device *device, mg_region *region);
    /* The counts are for the whole process. */
    mg_deferred_releases (*count_deferred_releases)(mg_device *device);
    /* Runs a function with the device current, for libraries that call its driver. */
    int (*within)(mg_device *device, int (*function)(void *), void *argument);
    /* The same for a function that may wait for the GPU, as a release does, and so is deferred. It
     * runs before the releases that come after it. */
    void (*defer)(mg_device *device, int (*function)(void *), void *argument);
    /* Lets the stream store to a NIC's register, for as long as the process lives. */
    int (*map_doorbell)(mg_device *device, void *doorbell, uint64_t **address);
    /* These two write whole 8-byte words, outside stream order. `settle` tests or waits for
     * them. */
    int (*write)(mg_device *device, void *address, const void *data, uint64_t bytes);
    int (*clear)(mg_device *device, void *address, uint64_t bytes);
    int (*settle)(mg_device *device, bool wait, bool *settled);
    /* Reads one word outside stream order, and waits for it. */
    int (*read)(mg_device *device, const uint64_t *address, uint64_t *word);
    /* For another GPU of the node and of the same vendor, by its PCI address. */
    enum mg_link_kind (*find_link)(mg_device *device, const char *pci);
} mg_device_ops;

struct mg_device {
    const mg_device_ops *ops;
    mg_identity identity;
    uint32_t threads; /* the most in a block */
    uint32_t width;   /* what a block can do at once: `threads`, or more where they take turns */
    uint32_t warp;    /* a block's threads are a multiple of this */
    uint32_t copy_blocks; /* the most in a launch that copies; 0 leaves it to the transport */
    uint32_t max_blocks;  /* the most in any launch */
    uint32_t max_steps;   /* the most that a launch carries */

    bool varies_by_thread; /* the stream is each calling thread's default stream */
    bool moves_beside;     /* side streams may copy messages */
    bool has_ipc;          /* peers may be able to map MG_MEMORY_DEVICE */
    const char *cpu_cause; /* why its launches need the host, or null */

    /* The GPU runtime's settings, for stall reports. */
    bool loads_lazily;
    int32_t hardware_queues;

    /* The queue sets these. A call that must wait for room in the stream polls with `pause`. */
    uint64_t calls; /* the program's calls so far */
    void (*pause)(void *context, uint32_t polls);
    void *pause_context;
};

/* Only the thread that uses the queue may call this. */
void mg_device_pause(const mg_device *device, uint32_t polls);

/* Writes outside stream order, and waits until the write has taken effect. */
int mg_device_write(mg_device *device, void *address, const void *data, uint64_t bytes);

int mg_device_open(int kind, void *stream, const mg_settings *settings, mg_device **device);
int mg_host_open(void *stream, const mg_settings *settings, mg_device **device);
int mg_cuda_open(void *stream, const mg_settings *settings, mg_device **device);
int mg_hip_open(void *stream, const mg_settings *settings, mg_device **device);
/* Sets the launch limits of a CUDA or HIP device. */
void mg_gpu_set_limits(mg_device *device, uint32_t warp, const mg_settings *settings);
