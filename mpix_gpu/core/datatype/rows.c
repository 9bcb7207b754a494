#include "core/datatype/rows.h"

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>

#include "core/datatype/datatype.h"
#include "util/map.h"

enum { MAX_DIMS = 32, CACHED_ROWS = 256 };

typedef struct dimension {
    MPI_Aint extent, stride;
} dimension;

/* Runs of contiguous bytes, repeated in dimensions that are listed fastest first. The last one
 * counts the rows, so its extent is no part of the datatype. */
typedef struct shape {
    MPI_Aint run;
    int ndims;
    dimension dims[MAX_DIMS];
} shape;

typedef struct entry {
    MPI_Datatype type;
    uint64_t last_use;
    int users;
} entry;

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
/* The hashes lie apart, so that a search reads few cache lines. */
static uint64_t hashes[CACHED_ROWS], uses;
static entry entries[CACHED_ROWS];
static shape shapes[CACHED_ROWS];
static int cached;

static bool is_empty(const mg_strided_array *array)
{
    for (int d = 0; d < array->ndims; d++)
        if (!array->extents[d])
            return true;
    return !array->element_bytes;
}

/* Drops dimensions of one element, and joins each that continues the one before it. */
static int simplify(const mg_strided_array *array, shape *self)
{
    MPI_Aint bytes = self->run = array->element_bytes, reach;
    self->ndims = 0;
    if (is_empty(array))
        return MPI_SUCCESS;
    for (int d = array->ndims - 1; d >= 0; d--) {
        const dimension next = {array->extents[d], array->strides[d]};
        dimension *last = self->ndims ? &self->dims[self->ndims - 1] : NULL;
        if (next.extent == 1)
            continue;
        if (next.extent < 0 || bytes < 0 || __builtin_mul_overflow(bytes, next.extent, &bytes) ||
            __builtin_mul_overflow(next.extent, next.stride, &reach) || reach > MG_LAYOUT_REACH ||
            reach < -MG_LAYOUT_REACH)
            return MG_FAIL(MPI_ERR_BUFFER, "the array's size is negative, or more than all memory");
        if (!last && next.stride == self->run)
            self->run *= next.extent;
        else if (last && next.stride == last->extent * last->stride)
            last->extent *= next.extent;
        else if (self->ndims < MAX_DIMS)
            self->dims[self->ndims++] = next;
        else
            return MG_FAIL(MPI_ERR_BUFFER, "the array has gaps in over %d dimensions", MAX_DIMS);
    }
    return MPI_SUCCESS;
}

/* Each stride must step over all that the smaller ones reach, as it does in any slice. */
static bool may_overlap(const shape *self)
{
    for (int d = 0; d < self->ndims; d++) {
        const MPI_Aint stride = labs(self->dims[d].stride);
        MPI_Aint left = stride - self->run;
        for (int other = 0; other < self->ndims && left >= 0; other++)
            if (other != d && labs(self->dims[other].stride) <= stride)
                left -= labs(self->dims[other].stride) * (self->dims[other].extent - 1);
        if (left < 0)
            return true;
    }
    return false;
}

static int count_items(const shape *self, MPI_Datatype item, MPI_Count *items)
{
    static const char anywhere[1];
    mg_span two;
    MG_TRY(mg_datatype_span(anywhere, 2, item, &two));
    if (two.layout_table || two.ref.offset || !two.bytes)
        return MG_FAIL(MPI_ERR_TYPE, "the array is not contiguous, so its datatype must be; pass "
                                     "the whole array with a datatype that has gaps");
    const MPI_Count item_bytes = (MPI_Count)two.bytes / 2;
    MPI_Count bytes = self->run;
    for (int d = 0; d < self->ndims - 1; d++)
        bytes *= self->dims[d].extent;
    if (bytes % item_bytes)
        return MG_FAIL(MPI_ERR_TYPE,
                       "the array is not contiguous, and its rows of %lld bytes are no whole "
                       "number of items of %lld bytes; use the datatype of its elements",
                       (long long)bytes, (long long)item_bytes);
    *items = bytes / item_bytes;
    return MPI_SUCCESS;
}

/* Replaces `type`, which it frees, by `count` of it. */
static int repeat(MPI_Datatype *type, MPI_Aint count, MPI_Aint stride)
{
    MPI_Datatype inner = *type;
    if (count > INT_MAX)
        return MG_FAIL(MPI_ERR_COUNT, "a row of the array has a dimension of over 2^31 - 1 "
                                      "elements or contiguous bytes; send it in parts");
    if ((inner == MPI_BYTE
             ? MPI_Type_contiguous((int)count, inner, type)
             : MPI_Type_create_hvector((int)count, 1, stride, inner, type)) != MPI_SUCCESS) {
        *type = inner;
        return MG_FAIL(MPI_ERR_TYPE, "MPI cannot make a datatype for the array");
    }
    if (inner != MPI_BYTE)
        MPI_Type_free(&inner);
    return MPI_SUCCESS;
}

static int create_row(const shape *self, MPI_Datatype *row)
{
    MPI_Datatype type = MPI_BYTE;
    int status = repeat(&type, self->run, 1);
    for (int d = 0; d < self->ndims - 1; d++)
        MG_THEN(status, repeat(&type, self->dims[d].extent, self->dims[d].stride));
    if (status == MPI_SUCCESS &&
        (MPI_Type_create_resized(type, 0, self->dims[self->ndims - 1].stride, row) != MPI_SUCCESS ||
         MPI_Type_commit(row) != MPI_SUCCESS))
        status = MG_FAIL(MPI_ERR_TYPE, "MPI cannot make a datatype for the array");
    if (type != MPI_BYTE)
        MPI_Type_free(&type);
    return status;
}

static uint64_t hash_of(const shape *self)
{
    uint64_t hash = mg_hash_word(0, (uint64_t)self->run);
    for (const dimension *each = self->dims; each < self->dims + self->ndims; each++)
        hash = mg_hash_word(mg_hash_word(hash, (uint64_t)each->extent), (uint64_t)each->stride);
    return hash;
}

static bool are_equal(const shape *a, const shape *b)
{
    bool equal = a->run == b->run && a->ndims == b->ndims;
    for (int d = 0; equal && d < a->ndims; d++)
        equal = a->dims[d].extent == b->dims[d].extent && a->dims[d].stride == b->dims[d].stride;
    return equal;
}

/* Returns a new entry, or else the one that has been unused for longest, or else -1. */
static int find_room(void)
{
    int oldest = -1;
    if (cached < CACHED_ROWS)
        return cached;
    for (int i = 0; i < cached; i++)
        if (!entries[i].users && (oldest < 0 || entries[i].last_use < entries[oldest].last_use))
            oldest = i;
    return oldest;
}

static int find_or_create(const shape *self, int *index)
{
    const uint64_t hash = hash_of(self);
    for (*index = 0; *index < cached; ++*index)
        if (hashes[*index] == hash && are_equal(&shapes[*index], self))
            return MPI_SUCCESS;
    if ((*index = find_room()) < 0)
        return MG_FAIL(MPI_ERR_NO_MEM, "%d strided arrays are in calls at once", CACHED_ROWS);
    MPI_Datatype row;
    MG_TRY(create_row(self, &row));
    if (*index == cached)
        cached++;
    else
        MPI_Type_free(&entries[*index].type);
    hashes[*index] = hash;
    shapes[*index] = *self;
    entries[*index] = (entry){.type = row};
    return MPI_SUCCESS;
}

int mg_row_acquire(const mg_strided_array *array, bool is_written, MPI_Datatype item,
                   MPI_Datatype *row, MPI_Count *items)
{
    shape self;
    *row = MPI_DATATYPE_NULL;
    *items = 1;
    MG_TRY(simplify(array, &self));
    if (!self.ndims)
        return MPI_SUCCESS;
    if (is_written && may_overlap(&self))
        return MG_FAIL(MPI_ERR_BUFFER, "the array's elements may overlap in memory, so it cannot "
                                       "be written; receive into an array of its own");
    MG_TRY(count_items(&self, item, items));
    self.dims[self.ndims - 1].extent = 0;
    int index;
    pthread_mutex_lock(&cache_lock);
    const int status = find_or_create(&self, &index);
    if (status == MPI_SUCCESS) {
        entries[index].users++;
        entries[index].last_use = ++uses;
        *row = entries[index].type;
    }
    pthread_mutex_unlock(&cache_lock);
    return status;
}

void mg_row_release(MPI_Datatype row)
{
    pthread_mutex_lock(&cache_lock);
    for (int i = 0; i < cached; i++)
        if (entries[i].type == row && entries[i].users) {
            entries[i].users--;
            break;
        }
    pthread_mutex_unlock(&cache_lock);
}

void mg_rows_end(void)
{
    pthread_mutex_lock(&cache_lock);
    while (cached)
        MPI_Type_free(&entries[--cached].type);
    pthread_mutex_unlock(&cache_lock);
}
