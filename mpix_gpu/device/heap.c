#include "device/heap.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <unistd.h>

#include "device/protocol/geometry.h"
#include "util/error.h"

/* A file only grows. A freed block leaves a hole, which takes no memory and is never used again, so
 * a peer's old mapping never shows a later block. */
typedef struct heap_file {
    int fd;
    uint64_t end, blocks;
} heap_file;

typedef struct heap_block {
    mg_region region;
    heap_file *file;
    LIST_ENTRY(heap_block) link;
} heap_block;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, heap_block) blocks;
static heap_file *newest;

static void lock_heap(void)
{
    pthread_mutex_lock(&lock);
}

static void unlock_heap(void)
{
    pthread_mutex_unlock(&lock);
}

static void make_private_in_child(void)
{
    const heap_block *each;
    LIST_FOREACH (each, &blocks, link) {
        const mg_region *region = &each->region;
        if (mmap(region->host, region->name.bytes, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, each->file->fd,
                 (off_t)region->name.file.offset) == MAP_FAILED)
            mprotect(region->host, region->name.bytes, PROT_READ);
    }
    unlock_heap();
}

static void watch_forks(void)
{
    pthread_atfork(lock_heap, unlock_heap, make_private_in_child);
}

static uint64_t in_whole_pages(uint64_t bytes)
{
    return mg_round_up(bytes, (uint64_t)getpagesize());
}

static void close_if_unused(heap_file *file)
{
    if (file->blocks)
        return;
    close(file->fd);
    if (file == newest)
        newest = NULL;
    free(file);
}

static int open_file(void)
{
    heap_file *file = calloc(1, sizeof *file);
    const int status = file ? mg_segment_file_create(&file->fd) : MG_NO_MEMORY();
    if (status == MPI_SUCCESS)
        newest = file;
    else
        free(file);
    return status;
}

static int place(heap_block *block, uint64_t bytes)
{
    if (!newest || newest->end + bytes > mg_segment_file_limit())
        MG_TRY(open_file());
    const int status = mg_segment_file_extend(newest->fd, newest->end, bytes, &block->region);
    if (status != MPI_SUCCESS) {
        close_if_unused(newest);
        return status;
    }
    madvise(block->region.host, bytes, MADV_DOFORK);
    newest->end += in_whole_pages(bytes);
    newest->blocks++;
    block->file = newest;
    LIST_INSERT_HEAD(&blocks, block, link);
    return MPI_SUCCESS;
}

int mg_heap_allocate(uint64_t bytes, mg_region **block)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    heap_block *self = calloc(1, sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    lock_heap();
    const int status = place(self, bytes);
    unlock_heap();
    if (status == MPI_SUCCESS)
        *block = &self->region;
    else
        free(self);
    return status;
}

void mg_heap_free(mg_region *block)
{
    heap_block *self = (heap_block *)block;
    lock_heap();
    LIST_REMOVE(self, link);
    munmap(block->host, block->name.bytes);
    fallocate(self->file->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
              (off_t)block->name.file.offset, (off_t)in_whole_pages(block->name.bytes));
    self->file->blocks--;
    close_if_unused(self->file);
    unlock_heap();
    free(self);
}
