/* Regions: memory that a stream can access, and that the other ranks of the node may map. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "util/descriptor.h"

enum mg_memory {
    MG_MEMORY_NONE,
    MG_MEMORY_DEVICE, /* on the host back end, private memory */
    MG_MEMORY_SHARED, /* host memory that the stream and the node's ranks can access */
    MG_MEMORY_HOST,   /* host memory that the stream can access, but no peer; it gets huge pages */
    /* For the program. It is MG_MEMORY_DEVICE to peers, but cached even where that is not. */
    MG_MEMORY_PLAIN,
};

/* What a peer needs to map a region. It is sent as plain bytes. */
typedef struct mg_region_name {
    uint64_t id; /* never reused within the process */
    uint64_t bytes;
    uint32_t memory;
    bool by_descriptor; /* device memory that `file` names */
    union {
        char ipc[64];
        struct {
            uint64_t inode, offset;
            mg_descriptor descriptor;
        } file;
    };
} mg_region_name;

typedef struct mg_region {
    char *address; /* for the stream */
    char *host;    /* for the host; null for a GPU's memory */
    mg_region_name name;
    bool imported;
    bool is_plain; /* it was asked for as MG_MEMORY_PLAIN */
} mg_region;

/* An address in a region, in the form that is sent to a peer. */
typedef struct mg_remote {
    mg_region_name region;
    uint64_t offset;
} mg_remote;

/* A segment is a region of zeroed host memory. A shared one has no name in any file system, so it
 * is freed with its last user, even after a crash. A peer opens it through the owner's descriptor.
 */
int mg_segment_create(enum mg_memory memory, uint64_t bytes, mg_region *region);
int mg_segment_open(const mg_region_name *name, mg_region *region);
/* Closes the segment and zeroes the struct. A zeroed region is ignored. */
void mg_segment_close(mg_region *region);

/* The steps of mg_segment_create, for heap.c. A new file is empty. Extending it adds `bytes` at
 * `offset`, which must be its end, and maps them. The region does not own the file, which
 * mg_descriptor_close closes. */
int mg_segment_file_create(mg_descriptor *file);
int mg_segment_file_extend(const mg_descriptor *file, uint64_t offset, uint64_t bytes,
                           mg_region *region);
/* Returns the largest size that such a file may have (ulimit -f). */
uint64_t mg_segment_file_limit(void);

/* These tell whether the address is mapped in this process, and whether it is readable. */
bool mg_host_has_page(const void *address);
bool mg_host_can_read(const void *address);
/* Whether a page is memory, and not a device's registers. It reads neither. */
bool mg_host_is_memory(void *page);
