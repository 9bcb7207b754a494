#include "mpich/rma/access.h"

#include <stdlib.h>

#include "mpich/insides.h"

enum { MOST_SCRAPS = 8 };

typedef struct job {
    mg_pooled *window;
    const mg_access *access;
    MPI_Count bytes;
    mg_blocks blocks;
    struct iovec one;
    void *scraps[MOST_SCRAPS]; /* to be freed */
    int scrap_count;
} job;

static void *borrow(job *self, MPI_Count bytes)
{
    return self->scraps[self->scrap_count++] = malloc((size_t)bytes);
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

/* As much as fits in an MPI_Count. */
static MPI_Count bytes_of(MPI_Count count, MPI_Datatype type)
{
    MPI_Count bytes = 0;
    return count && __builtin_mul_overflow(count, size_of(type), &bytes) ? INT64_MAX : bytes;
}

/* The data is the source's, or else the target's, and must fit where it goes. */
static int measure(job *self)
{
    const mg_access *access = self->access;
    const mg_buffer *source = access->source, *result = access->result;
    const MPI_Count room = bytes_of(access->count, access->type);
    self->bytes = source && !result ? bytes_of(source->count, source->type) : room;
    if (source && result && bytes_of(source->count, source->type) != room)
        return MG_FAIL(MPI_ERR_TYPE, "the origin's data and the target's differ in size");
    if (self->bytes > (result ? bytes_of(result->count, result->type) : room))
        return MG_FAIL(MPI_ERR_TRUNCATE, "%lld bytes do not fit in the %s", (long long)self->bytes,
                       result ? "origin's buffer" : "target's buffer");
    return MPI_SUCCESS;
}

static int list_runs(job *self, MPI_Aint start, struct iovec **runs, MPI_Aint *count)
{
    const mg_access *access = self->access;
    void **scrap = &self->scraps[self->scrap_count++];
    for (MPI_Aint room = 64;; room *= 8) {
        free(*scrap);
        if (!(*runs = *scrap = malloc((size_t)room * sizeof **runs)))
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

/* Null unless the buffer's bytes lie in a row in the host's memory. It may begin at MPI_BOTTOM. */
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
    return PMPI_Pack_c(buffer->start, buffer->count, buffer->type, packed, self->bytes, &at,
                       self->window->comm)
               ? MG_FAIL(MPI_ERR_TYPE, "the data cannot be packed")
               : MPI_SUCCESS;
}

static int unpack(const job *self, const char *packed, const mg_buffer *buffer)
{
    const MPI_Count size = size_of(buffer->type);
    MPI_Count at = 0;
    return self->bytes % size || PMPI_Unpack_c(packed, self->bytes, &at, (void *)buffer->start,
                                               self->bytes / size, buffer->type, self->window->comm)
               ? MG_FAIL(MPI_ERR_TYPE, "the data does not end with an element of the origin's type")
               : MPI_SUCCESS;
}

static int packed_form(job *self, const mg_buffer *buffer, const char **packed)
{
    if ((*packed = as_run(buffer)))
        return MPI_SUCCESS;
    char *copy = borrow(self, self->bytes);
    *packed = copy;
    return copy ? pack(self, buffer, copy) : MG_NO_MEMORY();
}

static int get(job *self)
{
    char *run = as_run(self->access->result), *packed = run ? run : borrow(self, self->bytes);
    if (!packed)
        return MG_NO_MEMORY();
    mg_window_read(&self->window->memory, self->blocks, packed);
    return run ? MPI_SUCCESS : unpack(self, packed, self->access->result);
}

static int reduce(const job *self, const mg_buffer *from, const mg_buffer *into)
{
    return PMPI_Reduce_local_c(from->start, (void *)into->start, into->count, into->type,
                               self->access->op)
               ? MG_FAIL(MPI_ERR_OP, "the operation is not defined for the datatype")
               : MPI_SUCCESS;
}

/* A pair of a value and an index has gaps, which its packed form lacks. */
static int combine(job *self, const char *source, char *current)
{
    const MPI_Datatype element = mg_mpich_element(self->access->type);
    MPI_Count lower, extent;
    if (element == MPI_DATATYPE_NULL)
        return MG_FAIL(MPI_ERR_TYPE, "the target's datatype has several kinds of elements");
    PMPI_Type_get_extent_x(element, &lower, &extent);
    const MPI_Count count = self->bytes / size_of(element);
    mg_buffer from = {source, count, element}, into = {current, count, element};
    if (extent == size_of(element))
        return reduce(self, &from, &into);
    char *wide = borrow(self, 2 * count * extent);
    if (!wide)
        return MG_NO_MEMORY();
    from.start = wide;
    into.start = wide + count * extent;
    MG_TRY(unpack(self, source, &from));
    MG_TRY(unpack(self, current, &into));
    MG_TRY(reduce(self, &from, &into));
    return pack(self, &into, current);
}

/* Under the target's lock. The result may be the source's buffer. */
static int update(job *self, const char *source, const char *expected, char *before, char *after)
{
    const mg_access *access = self->access;
    mg_window *memory = &self->window->memory;
    if (access->result || access->op != MPI_REPLACE)
        mg_window_read(memory, self->blocks, before);
    if (!source || (expected && memcmp(before, expected, (size_t)self->bytes) != 0))
        return MPI_SUCCESS;
    if (access->op != MPI_REPLACE) {
        MG_TRY(combine(self, source, memcpy(after, before, (size_t)self->bytes)));
        source = after;
    }
    mg_window_write(memory, self->blocks, source, true);
    return MPI_SUCCESS;
}

static int update_in_turn(job *self, const char *source)
{
    const mg_access *access = self->access;
    const char *expected = NULL;
    char *before = borrow(self, self->bytes), *after = borrow(self, self->bytes);
    if (!before || !after)
        return MG_NO_MEMORY();
    if (access->expected)
        MG_TRY(packed_form(self, access->expected, &expected));
    mg_window_lock(&self->window->memory, MG_LOCK_UPDATE, access->rank, source != NULL);
    const int status = update(self, source, expected, before, after);
    mg_window_unlock(&self->window->memory, MG_LOCK_UPDATE, access->rank);
    char *run = access->result ? as_run(access->result) : NULL;
    if (status != MPI_SUCCESS || !access->result)
        return status;
    if (!run)
        return unpack(self, before, access->result);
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
    if (access->source)
        MG_TRY(packed_form(self, access->source, &source));
    if (access->op)
        return update_in_turn(self, source);
    if (!source)
        return get(self);
    mg_window_write(&self->window->memory, self->blocks, source, false);
    return MPI_SUCCESS;
}

int mg_access_run(mg_pooled *window, const mg_access *access)
{
    job self = {.window = window, .access = access};
    const int status = run(&self);
    while (self.scrap_count)
        free(self.scraps[--self.scrap_count]);
    return status;
}
