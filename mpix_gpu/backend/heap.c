#include "backend/heap.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kernel/abi/geometry.h"
#include "util/error.h"

enum { COPY_BYTES = 256 << 10 };

/* A file only grows. A freed block leaves a hole, which takes no memory and is never used again, so
 * a peer's old mapping never shows a later block. */
typedef struct heap_file {
    mg_descriptor descriptor;
    uint64_t end, blocks;
} heap_file;

typedef struct heap_block {
    mg_region region;
    heap_file *file;
    char *copy; /* for the child, during a fork; MAP_FAILED if there was no room */
    LIST_ENTRY(heap_block) link;
} heap_block;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, heap_block) blocks;
static heap_file *newest;

/* Copies only the pages that have been written, so that the others take no memory on either
 * side. */
static void copy_block(heap_block *block)
{
    const mg_region *region = &block->region;
    const off_t start = (off_t)region->name.file.offset, end = start + (off_t)region->name.bytes;
    block->copy = mmap(NULL, region->name.bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    for (off_t at = start; block->copy != MAP_FAILED && at < end; at += COPY_BYTES) {
        at = lseek(block->file->descriptor.fd, at, SEEK_DATA);
        if (at < 0 || at >= end)
            return;
        memcpy(block->copy + (at - start), region->host + (at - start),
               mg_min((uint64_t)(end - at), COPY_BYTES));
    }
}

static void before_fork(void)
{
    heap_block *each;
    pthread_mutex_lock(&lock);
    LIST_FOREACH (each, &blocks, link)
        copy_block(each);
}

static void after_fork_in_parent(void)
{
    const heap_block *each;
    LIST_FOREACH (each, &blocks, link)
        if (each->copy != MAP_FAILED)
            munmap(each->copy, each->region.name.bytes);
    pthread_mutex_unlock(&lock);
}

/* If the copy failed, the child must crash on a block rather than write to the parent's. mremap is
 * called directly, since UCX replaces the C library's with one that takes no new address. */
static void after_fork_in_child(void)
{
    const heap_block *each;
    LIST_FOREACH (each, &blocks, link) {
        const size_t bytes = each->region.name.bytes;
        if (each->copy == MAP_FAILED ||
            syscall(SYS_mremap, each->copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED,
                    each->region.host) == -1)
            mprotect(each->region.host, bytes, PROT_NONE);
    }
    LIST_INIT(&blocks);
    newest = NULL;
    pthread_mutex_unlock(&lock);
}

static void watch_forks(void)
{
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static uint64_t in_whole_pages(uint64_t bytes)
{
    return mg_round_up(bytes, (uint64_t)getpagesize());
}

static void close_if_unused(heap_file *file)
{
    if (file->blocks)
        return;
    mg_descriptor_close(&file->descriptor);
    if (file == newest)
        newest = NULL;
    free(file);
}

static int open_file(void)
{
    heap_file *file = calloc(1, sizeof *file);
    const int status = file ? mg_segment_file_create(&file->descriptor) : MG_NO_MEMORY();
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
    const int status =
        mg_segment_file_extend(&newest->descriptor, newest->end, bytes, &block->region);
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
    pthread_mutex_lock(&lock);
    const int status = place(self, bytes);
    pthread_mutex_unlock(&lock);
    if (status == MPI_SUCCESS)
        *block = &self->region;
    else
        free(self);
    return status;
}

void mg_heap_free(mg_region *block)
{
    heap_block *self = (heap_block *)block;
    pthread_mutex_lock(&lock);
    LIST_REMOVE(self, link);
    munmap(block->host, block->name.bytes);
    fallocate(self->file->descriptor.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
              (off_t)block->name.file.offset, (off_t)in_whole_pages(block->name.bytes));
    self->file->blocks--;
    close_if_unused(self->file);
    pthread_mutex_unlock(&lock);
    free(self);
}
