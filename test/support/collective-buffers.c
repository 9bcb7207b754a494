/* Buffers for the tests of collectives. */
#include "collective-buffers.h"

mirrored mirrored_create(enum harness_memory memory, char *contents, size_t bytes)
{
    const mirrored self = {memory, bytes, alloc_memory(memory, bytes), contents};
    copy_now(self.ours, contents, bytes);
    return self;
}

void mirrored_free(mirrored *self)
{
    free_memory(self->memory, self->ours);
    free(self->theirs);
}

size_t draw_bytes(uint64_t *seed)
{
    static const size_t most[] = {0, 16, 16, 100, 100, 1000, 5000, 40 * KIB, 300 * KIB};
    if (!draw(seed, 10))
        return 8 * KIB - 16 + draw(seed, 33);
    return draw(seed, most[draw(seed, COUNT_OF(most))] + 1);
}

enum harness_memory draw_memory(uint64_t *own_seed)
{
    return draw(own_seed, 4) ? HARNESS_NATIVE
                             : (enum harness_memory)draw(own_seed, last_memory() + 1);
}

const size_t sum_counts[] = {1, 300000, 5000};

sums sums_create(size_t count)
{
    const sums self = {count, buffer(count * sizeof(int)), buffer(count * sizeof(int))};
    int *values = host_memory(count * sizeof(int));
    for (size_t i = 0; i < count; i++)
        values[i] = rank + 1;
    copy_now(self.in, values, count * sizeof(int));
    free(values);
    return self;
}

int sum_up(const sums *self)
{
    return MPIX_GpuAllreduce(self->in, self->out, (MPI_Count)self->count, MPI_INT, MPI_SUM, QUEUE);
}

void expect_all(const sums *self, int value)
{
    int *wanted = host_memory(self->count * sizeof(int));
    for (size_t i = 0; i < self->count; i++)
        wanted[i] = value;
    EXPECT_BYTES(self->out, wanted, self->count * sizeof(int));
    free(wanted);
}

void expect_sums(const sums *self)
{
    expect_all(self, size * (size + 1) / 2);
}
