#include "mpich/rma/access.h"

#include <stdlib.h>

#include "mpich/insides.h"

/* The scratch buffers that an access may need. */
enum scratch_use { RUNS, SOURCE, EXPECTED, BEFORE, AFTER, WIDE, SCRATCH_USES };

typedef struct job {
    mg_pooled *window;
    const mg_access *access;
    MPI_Count bytes, given; /* the bytes accessed at the target, and the bytes in the source */
    mg_blocks blocks;
    struct iovec one;
    void *scratch[SCRATCH_USES];
} job;

static void *get_scratch(job *self, enum scratch_use use, MPI_Count bytes)
{
    free(self->scratch[use]);
    return self->scratch[use] = bytes > 0 ? malloc((size_t)bytes) : NULL;
}

static MPI_Count size_of(MPI_Datatype type)
{
    MPI_Count size;
    PMPI_Type_size_x(type, &size);
    return size;
}

static MPI_Count first_byte(MPI_Datatype type)
{
    MPI_Count lower, extent;
    PMPI_Type_get_true_extent_x(type, &lower, &extent);
    return lower;
}

/* The result saturates at the largest MPI_Count. */
static MPI_Count bytes_of(MPI_Count count, MPI_Datatype type)
{
    MPI_Count bytes = 0;
    return count && __builtin_mul_overflow(count, size_of(type), &bytes) ? INT64_MAX : bytes;
}

/* The source's data and the target's must each fit where they go. */
static int measure(job *self)
{
    const mg_access *access = self->access;
    const mg_buffer *source = access->source, *result = access->result;
    const MPI_Count room = bytes_of(access->count, access->type);
    self->given = source ? bytes_of(source->count, source->type) : 0;
    self->bytes = result ? room : self->given;
    if (self->given > room)
        return MG_FAIL(MPI_ERR_TRUNCATE, "%lld bytes do not fit in the target's buffer",
                       (long long)self->given);
    if (result && room > bytes_of(result->count, result->type))
        return MG_FAIL(MPI_ERR_TRUNCATE, "%lld bytes do not fit in the origin's buffer",
                       (long long)room);
    return MPI_SUCCESS;
}

static int list_runs(job *self, MPI_Aint start, struct iovec **runs, MPI_Aint *count)
{
    const mg_access *access = self->access;
    for (MPI_Aint room = 64;; room *= 8) {
        if (!(*runs = get_scratch(self, RUNS, room * (MPI_Count)sizeof **runs)))
            return MG_NO_MEMORY();
        if (!(*count = mg_mpich_list_runs(start, access->count, access->type, *runs, room)))
            return MG_FAIL(MPI_ERR_TYPE, "the target's datatype cannot be read");
        if (*count < room)
            return MPI_SUCCESS;
    }
}

static int refuse_range(const job *self)
{
    return MG_FAIL(MPI_ERR_RMA_RANGE, "the access reaches outside the %llu bytes of rank %d",
                   (unsigned long long)self->window->memory.bytes[self->access->rank],
                   self->access->rank);
}

static int locate(job *self)
{
    const mg_access *access = self->access;
    const uint64_t size = self->window->memory.bytes[access->rank];
    struct iovec *runs = &self->one;
    MPI_Aint start, count = 1;
    if (__builtin_mul_overflow(access->displacement, self->window->units[access->rank], &start))
        return refuse_range(self);
    if (mg_mpich_is_run(access->type))
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): an offset */
        self->one = (struct iovec){(void *)((uintptr_t)start + (uintptr_t)first_byte(access->type)),
                                   (size_t)self->bytes};
    else
        MG_TRY(list_runs(self, start, &runs, &count));
    self->blocks = (mg_blocks){access->rank, runs, 0};
    for (size_t left = (size_t)self->bytes; left && count--; left -= runs++->iov_len) {
        const uintptr_t offset = (uintptr_t)runs->iov_base;
        runs->iov_len = runs->iov_len < left ? runs->iov_len : left;
        if (runs->iov_len && (offset > size || runs->iov_len > size - offset))
            return refuse_range(self);
        self->blocks.count++;
    }
    return MPI_SUCCESS;
}

/* Returns null unless the buffer is contiguous host memory. Its start may be MPI_BOTTOM. */
static char *as_run(const mg_buffer *buffer)
{
    if (!mg_mpich_is_run(buffer->type))
        return NULL;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    char *start = (char *)((uintptr_t)buffer->start + (uintptr_t)first_byte(buffer->type));
    return mg_mpich_is_on_gpu(start) ? NULL : start;
}

static int pack(const job *self, const mg_buffer *buffer, char *packed)
{
    MPI_Count at = 0;
    return PMPI_Pack_c(buffer->start, buffer->count, buffer->type, packed, self->given, &at,
                       self->window->comm)
               ? MG_FAIL(MPI_ERR_TYPE, "the data cannot be packed")
               : MPI_SUCCESS;
}

static int unpack(const job *self, const char *packed, MPI_Count bytes, const mg_buffer *buffer)
{
    const MPI_Count size = size_of(buffer->type);
    MPI_Count at = 0;
    return bytes % size || PMPI_Unpack_c(packed, bytes, &at, (void *)buffer->start, bytes / size,
                                         buffer->type, self->window->comm)
               ? MG_FAIL(MPI_ERR_TYPE, "the data does not end with an element of the origin's type")
               : MPI_SUCCESS;
}

static int packed_form(job *self, enum scratch_use use, const mg_buffer *buffer,
                       const char **packed)
{
    if ((*packed = as_run(buffer)))
        return MPI_SUCCESS;
    char *copy = get_scratch(self, use, self->given);
    *packed = copy;
    return copy ? pack(self, buffer, copy) : MG_NO_MEMORY();
}

static int get(job *self)
{
    char *run = as_run(self->access->result),
         *packed = run ? run : get_scratch(self, BEFORE, self->bytes);
    if (!packed)
        return MG_NO_MEMORY();
    mg_window_read(&self->window->memory, self->blocks, packed);
    return run ? MPI_SUCCESS : unpack(self, packed, self->bytes, self->access->result);
}

static int reduce(const job *self, const mg_buffer *from, const mg_buffer *into)
{
    return PMPI_Reduce_local_c(from->start, (void *)into->start, into->count, into->type,
                               self->access->op)
               ? MG_FAIL(MPI_ERR_OP, "the operation is not defined for the datatype")
               : MPI_SUCCESS;
}

/* A value-and-index pair has padding that its packed form lacks, so it is unpacked to be
 * reduced. */
static int combine(job *self, const char *source, char *current)
{
    const MPI_Datatype element = mg_mpich_element(self->access->type);
    MPI_Count lower, extent;
    if (self->access->op == MPI_REPLACE) {
        memcpy(current, source, (size_t)self->given);
        return MPI_SUCCESS;
    }
    if (element == MPI_DATATYPE_NULL)
        return MG_FAIL(MPI_ERR_TYPE, "the target's datatype has several kinds of elements");
    PMPI_Type_get_extent_x(element, &lower, &extent);
    const MPI_Count count = self->given / size_of(element);
    mg_buffer from = {source, count, element}, into = {current, count, element};
    if (extent == size_of(element))
        return reduce(self, &from, &into);
    char *wide = get_scratch(self, WIDE, 2 * count * extent);
    if (!wide)
        return MG_NO_MEMORY();
    from.start = wide;
    into.start = wide + count * extent;
    MG_TRY(unpack(self, source, self->given, &from));
    MG_TRY(unpack(self, current, self->given, &into));
    MG_TRY(reduce(self, &from, &into));
    return pack(self, &into, current);
}

/* The caller holds the target's update lock. The result buffer may be the source buffer. */
static int update(job *self, const char *source, const char *expected, char *before, char *after)
{
    const mg_access *access = self->access;
    mg_window *memory = &self->window->memory;
    if (access->result || access->op != MPI_REPLACE)
        mg_window_read(memory, self->blocks, before);
    if (!source || (expected && memcmp(before, expected, (size_t)self->bytes) != 0))
        return MPI_SUCCESS;
    if (access->op != MPI_REPLACE || self->given < self->bytes) {
        MG_TRY(combine(self, source, memcpy(after, before, (size_t)self->bytes)));
        source = after;
    }
    mg_window_write(memory, self->blocks, source, true);
    return MPI_SUCCESS;
}

static int update_under_lock(job *self, const char *source)
{
    const mg_access *access = self->access;
    const char *expected = NULL;
    char *before = get_scratch(self, BEFORE, self->bytes),
         *after = get_scratch(self, AFTER, self->bytes);
    if (!before || !after)
        return MG_NO_MEMORY();
    if (access->expected)
        MG_TRY(packed_form(self, EXPECTED, access->expected, &expected));
    mg_window_lock(&self->window->memory, MG_LOCK_UPDATE, access->rank, source != NULL);
    const int status = update(self, source, expected, before, after);
    mg_window_unlock(&self->window->memory, MG_LOCK_UPDATE, access->rank);
    char *run = access->result ? as_run(access->result) : NULL;
    if (status != MPI_SUCCESS || !access->result)
        return status;
    if (!run)
        return unpack(self, before, self->bytes, access->result);
    memcpy(run, before, (size_t)self->bytes);
    return MPI_SUCCESS;
}

static int run(job *self)
{
    const mg_access *access = self->access;
    const char *source = NULL;
    MG_TRY(measure(self));
    if (!self->bytes)
        return MPI_SUCCESS;
    MG_TRY(locate(self));
    if (self->given)
        MG_TRY(packed_form(self, SOURCE, access->source, &source));
    if (access->op)
        return update_under_lock(self, source);
    if (!source)
        return get(self);
    mg_window_write(&self->window->memory, self->blocks, source, false);
    return MPI_SUCCESS;
}

int mg_access_run(mg_pooled *window, const mg_access *access)
{
    job self = {.window = window, .access = access};
    const int status = run(&self);
    for (enum scratch_use use = 0; use < SCRATCH_USES; use++)
        free(self.scratch[use]);
    return status;
}
