/* Memory that a stream can reach, and that the other ranks of the node may map. */
#ifndef MG_BACKEND_REGION_H
#define MG_BACKEND_REGION_H

#include <stdbool.h>
#include <stdint.h>

enum mg_memory {
    MG_MEMORY_NONE,
    MG_MEMORY_DEVICE, /* on the host back end, private memory */
    MG_MEMORY_SHARED, /* host memory that the stream can reach too */
    MG_MEMORY_HOST,   /* the same, but no peer can map it; it gets large pages */
};

/* What a peer needs to map a region. Plain bytes. */
typedef struct mg_region_name {
    uint64_t id; /* not used again by its process */
    uint64_t bytes;
    uint32_t memory;
    bool by_descriptor; /* device memory that `file` names */
    union {
        char ipc[64];
        struct {
            uint64_t inode, offset;
            int32_t pid, fd;
        } file;
    };
} mg_region_name;

typedef struct mg_region {
    char *address; /* for the stream */
    char *host;    /* for the host; null for a GPU's memory */
    mg_region_name name;
    bool imported;
} mg_region;

/* A place in a region, for a peer. */
typedef struct mg_remote {
    mg_region_name region;
    uint64_t offset;
} mg_remote;

/* Host memory, which starts as zeros. A shared segment has no name in any file system, so it ends
 * with its last user however that ends, and only the same user can open it, through the owner's
 * descriptor. */
int mg_segment_create(enum mg_memory memory, uint64_t bytes, mg_region *region);
int mg_segment_open(const mg_region_name *name, mg_region *region);
/* Does nothing to an all-zero region, and leaves one. */
void mg_segment_close(mg_region *region);

/* The parts of that, for heap.c. A file starts empty. The second adds `bytes` at `offset`, which is
 * the file's end, and maps them. The region does not own the file. */
int mg_segment_file_create(int *fd);
int mg_segment_file_extend(int fd, uint64_t offset, uint64_t bytes, mg_region *region);
/* The most bytes that such a file may have (ulimit -f). */
uint64_t mg_segment_file_limit(void);

/* Whether the process has that page, and whether it may read it. */
bool mg_host_has_page(const void *address);
bool mg_host_can_read(const void *address);

#endif
