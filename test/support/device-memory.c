/* Keeps the declared allocations, and runs a scenario in both kinds of memory. */
#include "device-memory.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "mpich/gpu/declared.h"

static mg_region allocations[256];

bool (*mpix_gpu_test_find_allocation)(const void *address, mg_region *allocation);

static mg_region *allocation_at(const void *address)
{
    for (mg_region *each = allocations; each < allocations + COUNT_OF(allocations); each++)
        if ((uintptr_t)address - (uintptr_t)each->address < each->name.bytes)
            return each;
    return NULL;
}

static bool find_allocation(const void *address, mg_region *allocation)
{
    const mg_region *found = allocation_at(address);
    if (found)
        *allocation = *found;
    return found != NULL;
}

void device_memory_declare(void)
{
    mpix_gpu_test_find_allocation = find_allocation;
}

static bool is_declared(enum harness_memory memory)
{
    return !on_gpu() && memory != HARNESS_PAGEABLE && memory != HARNESS_PINNED;
}

char *device_alloc(enum harness_memory memory, size_t bytes)
{
    static uint64_t last_id;
    if (!is_declared(memory))
        return alloc_memory(memory, bytes);
    mg_region *entry = allocations;
    while (entry->address)
        assert_true(++entry < allocations + COUNT_OF(allocations));
    struct stat file = {0};
    const int fd = memfd_create("declared", MFD_CLOEXEC);
    assert_false(fd < 0 || ftruncate(fd, (off_t)bytes) || fstat(fd, &file));
    *entry = (mg_region){mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                         mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0),
                         .name = {++last_id, bytes,
                                  memory == HARNESS_NATIVE ? MG_MEMORY_SHARED : MG_MEMORY_NONE,
                                  .file = {file.st_ino, 0, {.pid = getpid(), .fd = fd}}}};
    assert_true(entry->address != MAP_FAILED && entry->host != MAP_FAILED);
    return entry->address;
}

void device_free(enum harness_memory memory, char *buffer)
{
    if (!is_declared(memory)) {
        free_memory(memory, buffer);
        return;
    }
    mg_region *entry = allocation_at(buffer);
    munmap(entry->address, entry->name.bytes);
    munmap(entry->host, entry->name.bytes);
    close(entry->name.file.descriptor.fd);
    *entry = (mg_region){0};
}

static char *alias_of(const void *address)
{
    const mg_region *found = allocation_at(address);
    return found ? found->host + ((const char *)address - found->address) : (char *)address;
}

void device_copy(void *to, const void *from, size_t bytes)
{
    if (on_gpu()) {
        harness_copy(stream, to, from, bytes);
        harness_sync(stream);
    } else {
        memcpy(alias_of(to), alias_of(from), bytes);
    }
}

char *trial_buffer(trial *self, size_t bytes)
{
    static const enum harness_memory kinds[] = {
        HARNESS_NATIVE, HARNESS_NATIVE, HARNESS_NATIVE,  HARNESS_NATIVE, HARNESS_NATIVE,
        HARNESS_POOL,   HARNESS_POOL,   HARNESS_MANAGED, HARNESS_PINNED, HARNESS_PAGEABLE};
    assert_true(self->count < COUNT_OF(self->buffers));
    struct trial_buffer *made = &self->buffers[self->count++];
    const size_t ints = bytes / sizeof(int) + 1;
    int *content = host_memory(ints * sizeof(int));
    for (size_t i = 0; i < ints; i++)
        content[i] =
            (int)((uint32_t)((i * 2654435761U >> 7) + (size_t)(rank * 31 + self->count * 17)) %
                  100U);
    made->bytes = bytes + !bytes;
    made->memory =
        self->on_device ? kinds[draw(&self->placement, COUNT_OF(kinds))] : HARNESS_PAGEABLE;
    made->address = device_alloc(made->memory, made->bytes);
    device_copy(made->address, content, made->bytes);
    free(content);
    return made->address;
}

void trial_note(trial *self, int64_t value)
{
    self->notes = self->notes * 1000003 + (uint64_t)value;
}

int trial_size(trial *self, int most)
{
    int limit = most;
    for (uint64_t halvings = draw(&self->seed, (uint64_t)(32 - __builtin_clz((unsigned)most)));
         halvings; halvings--)
        limit -= limit / 2;
    return limit - (int)draw(&self->seed, (uint64_t)(limit - limit / 2));
}

static void expect_same(const trial *wanted, const trial *found, int variant, uint64_t seed)
{
    assert_int_equal(found->count, wanted->count);
    for (int i = 0; i < found->count; i++) {
        const struct trial_buffer *buffer = &found->buffers[i];
        char *seen = host_memory(buffer->bytes);
        device_copy(seen, buffer->address, buffer->bytes);
        for (size_t at = 0; at < buffer->bytes; at++)
            if (seen[at] != wanted->buffers[i].address[at])
                harness_die("rank %d, variant %d, seed %llu: byte %zu of %zu differs in buffer %d, "
                            "of kind %d",
                            rank, variant, (unsigned long long)seed, at, buffer->bytes, i,
                            buffer->memory);
        free(seen);
        device_free(buffer->memory, buffer->address);
        device_free(HARNESS_PAGEABLE, wanted->buffers[i].address);
    }
    assert_int_equal(found->notes, wanted->notes);
}

void compare_with_host(void (*scenario)(trial *self, int variant), int variants)
{
    const uint64_t first = setting("TEST_SEED", 1), repeats = setting("TEST_PROGRAMS", 100) / 25;
    for (uint64_t seed = first; seed < first + (repeats + !repeats) * (uint64_t)variants; seed++) {
        const int variant = (int)(seed % (uint64_t)variants);
        trial on_host = {.seed = seed},
              on_device = {seed, seed * 64 + (uint64_t)rank, .on_device = true};

        scenario(&on_host, variant);

        scenario(&on_device, variant);
        expect_same(&on_host, &on_device, variant, seed);
    }
}
