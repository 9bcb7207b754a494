#include "core/datatype.h"

#include <stdbool.h>
#include <stddef.h>

/* MPI 4 has types that only its large-count calls may decode. */
#if MPI_VERSION >= 4
typedef MPI_Count tally;
#define GET_ENVELOPE(type, shape)                                                                  \
    MPI_Type_get_envelope_c(type, &(shape).integers, &(shape).addresses, &(shape).counts,          \
                            &(shape).types, &(shape).combiner)
#else
typedef int tally;
#define GET_ENVELOPE(type, shape)                                                                  \
    MPI_Type_get_envelope(type, &(shape).integers, &(shape).addresses, &(shape).types,             \
                          &(shape).combiner)
#endif

typedef struct shape {
    tally integers, addresses, counts, types;
    int combiner;
} shape;

enum { MOST_ARGUMENTS = 3 };

static shape shape_of(MPI_Datatype type)
{
    shape found = {0};
    GET_ENVELOPE(type, found);
    return found;
}

/* The type that a duplicate, a contiguous run or a resized type was made from. */
static MPI_Datatype inner_type(MPI_Datatype type, shape of)
{
    int integers[MOST_ARGUMENTS];
    MPI_Aint addresses[MOST_ARGUMENTS];
    MPI_Datatype inner;
#if MPI_VERSION >= 4
    MPI_Count counts[MOST_ARGUMENTS];
    MPI_Type_get_contents_c(type, of.integers, of.addresses, of.counts, 1, integers, addresses,
                            counts, &inner);
#else
    MPI_Type_get_contents(type, of.integers, of.addresses, 1, integers, addresses, &inner);
#endif
    return inner;
}

static bool is_predefined(shape of)
{
    return of.types == 0;
}

/* Whether `count` elements are one run of bytes, if the bytes of each are in order. */
static bool is_dense(MPI_Datatype type, MPI_Count count, MPI_Count *size, MPI_Count *offset)
{
    MPI_Count lower, extent, true_extent;
    MPI_Type_size_x(type, size);
    MPI_Type_get_extent_x(type, &lower, &extent);
    MPI_Type_get_true_extent_x(type, offset, &true_extent);
    return *size == 0 || (*size == true_extent && (count <= 1 || *size == extent));
}

/* For a dense type. */
static bool is_in_order(MPI_Datatype type)
{
    bool ordered = true;
    shape of = shape_of(type);
    for (MPI_Datatype each = type; ordered && !is_predefined(of);) {
        const MPI_Datatype outer = each;
        ordered = of.combiner == MPI_COMBINER_DUP || of.combiner == MPI_COMBINER_CONTIGUOUS ||
                  of.combiner == MPI_COMBINER_RESIZED;
        if (ordered) {
            MPI_Count lower, extent;
            each = inner_type(outer, of);
            MPI_Type_get_extent_x(each, &lower, &extent);
            of = shape_of(each);
            ordered = extent > 0;
            if (!ordered && !is_predefined(of))
                MPI_Type_free(&each);
        }
        if (outer != type) {
            MPI_Datatype spent = outer;
            MPI_Type_free(&spent);
        }
    }
    return ordered;
}

int mg_datatype_span(const void *buffer, MPI_Count count, MPI_Datatype type, mg_span *span)
{
    if (count < 0)
        return MG_FAIL(MPI_ERR_COUNT, "the count is %lld, but must not be negative",
                       (long long)count);
    if (type == MPI_DATATYPE_NULL || type == (MPI_Datatype)0)
        return MG_FAIL(MPI_ERR_TYPE, "the datatype is null");
    MPI_Count size, offset;
    const bool dense = is_dense(type, count, &size, &offset);
    *span = (mg_span){NULL, 0};
    if (count == 0 || size == 0)
        return MPI_SUCCESS;
    if (!dense || !is_in_order(type))
        return MG_FAIL(MPI_ERR_TYPE,
                       "the datatype must be a predefined one without gaps, or a contiguous run of "
                       "one: pack other layouts first");
    int64_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > INT64_C(1) << 56)
        return MG_FAIL(MPI_ERR_COUNT, "%lld elements of %lld bytes are more than memory can hold",
                       (long long)count, (long long)size);
    if (!buffer || buffer == MPI_IN_PLACE)
        return MG_FAIL(MPI_ERR_BUFFER, "the buffer is %s, but the count is %lld",
                       buffer ? "MPI_IN_PLACE" : "null", (long long)count);
    *span = (mg_span){(char *)buffer + offset, (uint64_t)bytes};
    return MPI_SUCCESS;
}
