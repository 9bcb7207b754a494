/* The stream, buffers and assertions that the suite's cases share. */
#include "support.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cuda-driver.h"

enum { GUARD_BYTES = 64, MOST_BUFFERS = 4096, POISON = 0x5eed };

int kind, rank, size, next, previous;
static harness the_stream;
harness *const stream = &the_stream;

static struct {
    enum harness_memory memory;
    char *address;
} buffers[MOST_BUFFERS];
static int buffer_count;

void expect_at(int status, int wanted, const char *words, const char *file, int line)
{
    if (status != wanted || (words && !strstr(MPIX_GpuLast_error(), words)))
        harness_die("%s:%d: rank %d wanted class %d with \"%s\", but got class %d with \"%s\"",
                    file, line, rank, wanted, words ? words : "", status, MPIX_GpuLast_error());
}

void expect_enqueued_at(int status, const char *file, int line)
{
    expect_at(status, status, status == MPI_SUCCESS ? NULL : "the queue has failed", file, line);
}

void expect_status_at(const MPI_Status *status, int source, int tag, size_t bytes, const char *file,
                      int line)
{
    MPI_Count count;
    MPI_Get_elements_x(status, MPI_BYTE, &count);
    if (status->MPI_SOURCE != source || status->MPI_TAG != tag || (size_t)count != bytes)
        harness_die("%s:%d: rank %d wanted source %d, tag %d, %zu bytes, but got %d, %d, %lld",
                    file, line, rank, source, tag, bytes, status->MPI_SOURCE, status->MPI_TAG,
                    (long long)count);
}

int open_stream(void **state)
{
    (void)state;
    OK(harness_open(stream, kind, MPI_COMM_WORLD, MPI_INFO_NULL));
    return 0;
}

int close_stream(void **state)
{
    (void)state;
    if (QUEUE != MPIX_GPU_QUEUE_NULL) {
        EXPECT_DATA();
        OK(MPIX_GpuQueue_free(&QUEUE));
    }
    while (buffer_count--)
        free_memory(buffers[buffer_count].memory, buffers[buffer_count].address);
    buffer_count = 0;
    harness_close(stream);
    return 0;
}

void reopen_on(MPI_Comm comm, MPI_Info info)
{
    close_stream(NULL);
    OK(harness_open(stream, kind, comm, info));
    MPI_Comm_free(&comm);
}

void reopen_with_odd_ranks_on_hosts(void)
{
    close_stream(NULL);
    OK(harness_open(stream, rank % 2 ? MPIX_GPU_STREAM_HOST : kind, MPI_COMM_WORLD, MPI_INFO_NULL));
}

void reopen_with_all(const char *const words[])
{
    MPI_Info info;
    MPI_Info_create(&info);
    for (; *words; words += 2)
        MPI_Info_set(info, words[0], words[1]);
    close_stream(NULL);
    OK(harness_open(stream, kind, MPI_COMM_WORLD, info));
    MPI_Info_free(&info);
}

char *alloc_memory(enum harness_memory memory, size_t bytes)
{
#ifdef MG_WITH_CUDA
    if (memory >= MEMORY_VMM)
        return cuda_map(bytes + !bytes, memory == MEMORY_SHAREABLE);
#endif
    return harness_alloc(stream, memory, bytes);
}

void free_memory(enum harness_memory memory, char *address)
{
#ifdef MG_WITH_CUDA
    if (memory >= MEMORY_VMM) {
        cuda_unmap(address);
        return;
    }
#endif
    harness_free(stream, memory, address);
}

char *buffer_of(enum harness_memory memory, size_t bytes)
{
    assert_true(buffer_count < MOST_BUFFERS);
    buffers[buffer_count].memory = memory;
    return buffers[buffer_count++].address = alloc_memory(memory, bytes);
}

void *host_memory(size_t bytes)
{
    return harness_calloc(1, bytes + 1);
}

void copy_now(void *to, const void *from, size_t bytes)
{
    EXPECT_DATA();
    harness_copy(stream, to, from, bytes);
    EXPECT_DATA();
}

void expect_bytes_at(const void *data, const void *wanted, size_t bytes, const char *file, int line)
{
    unsigned char *seen = host_memory(bytes);
    copy_now(seen, data, bytes);
    for (size_t i = 0; i < bytes; i++)
        if (seen[i] != ((const unsigned char *)wanted)[i])
            harness_die("%s:%d: on rank %d, byte %zu of %zu is %d, not %d", file, line, rank, i,
                        bytes, seen[i], ((const unsigned char *)wanted)[i]);
    free(seen);
}

static atomic_bool held;

static void await_release(void *unused)
{
    (void)unused;
    while (held)
        usleep(200);
}

void hold_stream(void)
{
    held = true;
    OK(MPIX_GpuQueue_call(QUEUE, await_release, NULL));
}

void release_stream(void)
{
    held = false;
}

static void set_flag(void *flag)
{
    *(atomic_bool *)flag = true;
}

int sync_stream(void)
{
    static atomic_bool passed;
    if (on_gpu()) {
        harness_sync(stream);
        return MPI_SUCCESS;
    }
    passed = false;
    const int status = MPIX_GpuQueue_call(QUEUE, set_flag, &passed);
    while (status != MPI_ERR_OTHER && !passed)
        usleep(100);
    return status;
}

void barrier(void)
{
    harness_barrier(MPI_COMM_WORLD);
}

bool on_gpu(void)
{
    return kind != MPIX_GPU_STREAM_HOST;
}

enum harness_memory last_memory(void)
{
    return kind == MPIX_GPU_STREAM_CUDA ? MEMORY_SHAREABLE
           : on_gpu()                   ? HARNESS_POOL
                                        : HARNESS_PAGEABLE;
}

bool is_inter_node(int peer)
{
    return info_is_inter_node(QUEUE, peer);
}

bool has_network(void)
{
    return *info_get(QUEUE, rank, "provider").text;
}

uint64_t setting(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : otherwise;
}

bool has_batches(void)
{
    return !has_network() && !getenv("MPIX_GPU_STATS");
}

bool maps_buffers(void)
{
    return !has_network() && !info_is(QUEUE, next, "push_only", "true") &&
           (!on_gpu() || info_is(QUEUE, next, "transport", "ipc"));
}

bool has_first_queue(void)
{
    return setting("TEST_FURTHER_QUEUE", 0);
}

int rounds(int wanted)
{
    const bool slow = on_gpu() ? info_is(QUEUE, rank, "wait", "stream")
                               : !info_is(QUEUE, rank, "blocks", "1") || size > 4;
    return slow || has_network() ? wanted / 10 + 2 : wanted;
}

uint64_t draw(uint64_t *seed, uint64_t below)
{
    *seed = *seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (*seed >> 33) % below;
}

guarded guarded_create(enum harness_memory memory, size_t bytes, size_t skew)
{
    char *whole = buffer_of(memory, GUARD_BYTES + skew + bytes + GUARD_BYTES);
    const guarded target = {whole, whole + GUARD_BYTES + skew, bytes, skew};
    guarded_poison(&target);
    return target;
}

void guarded_poison(const guarded *target)
{
    harness_fill(stream, target->whole, GUARD_BYTES + target->skew + target->bytes + GUARD_BYTES,
                 POISON);
}

void guarded_check(const guarded *target, size_t bytes, uint64_t seed)
{
    const size_t before = GUARD_BYTES + target->skew;
    harness_check(stream, target->whole, before, POISON, 0);
    harness_check(stream, target->data, bytes, seed, 0);
    harness_check(stream, target->data + bytes, target->bytes - bytes + GUARD_BYTES, POISON,
                  before + bytes);
}

ring ring_create(enum harness_memory out, enum harness_memory in, size_t bytes, size_t skew)
{
    ring self = {buffer_of(out, bytes + skew) + skew, guarded_create(in, bytes, 3 * skew), {0}};
    OK(MPIX_GpuRecv_init(self.in.data, (MPI_Count)bytes, MPI_BYTE, previous, 0, QUEUE,
                         &self.requests[0]));
    OK(MPIX_GpuSend_init(self.out, (MPI_Count)bytes, MPI_BYTE, next, 0, QUEUE, &self.requests[1]));
    OK(MPIX_GpuMatchall(2, self.requests));
    return self;
}

void ring_fill(const ring *self, int round)
{
    harness_fill(stream, self->out, self->in.bytes, (uint64_t)round * size + rank);
}

void ring_check(const ring *self, int round)
{
    guarded_check(&self->in, self->in.bytes, (uint64_t)round * size + previous);
}

MPIX_GpuHalo ring_halo_create(void)
{
    MPIX_GpuHalo halo;
    OK(MPIX_GpuHalo_create_indexed(2, (int[]){next, previous}, (int[]){1, 0}, (MPI_Aint[]){0},
                                   (int[]){0, 1}, (MPI_Aint[]){1}, MPI_INT, 1, MPI_INFO_NULL, QUEUE,
                                   &halo));
    return halo;
}
