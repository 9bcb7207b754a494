/* Finds the pieces of a collective's buffer, from counts and displacements of either width. */
#include "core/coll/pieces.h"

#include "core/datatype/decode.h"

MPI_Count mg_pieces_count(const mg_pieces *pieces, int index)
{
    return !pieces->varies        ? pieces->count
           : pieces->large_counts ? ((const MPI_Count *)pieces->counts)[index]
                                  : ((const int *)pieces->counts)[index];
}

static int64_t displacement(const mg_pieces *pieces, int index)
{
    return !pieces->varies               ? pieces->origin + index * pieces->count
           : pieces->large_displacements ? ((const MPI_Aint *)pieces->displacements)[index]
                                         : ((const int *)pieces->displacements)[index];
}

/* An empty piece may have any type, even a null one. */
uint64_t mg_pieces_bytes(const mg_pieces *pieces, int index)
{
    const MPI_Count count = mg_pieces_count(pieces, index);
    MPI_Count size = (MPI_Count)pieces->element_bytes;
    if (pieces->has_types && count)
        MPI_Type_size_x(pieces->types[index], &size);
    return (uint64_t)count * (uint64_t)size;
}

static int check_types(const mg_pieces *pieces, int count, const char *name)
{
    for (int i = 0; i < count; i++) {
        mg_span span;
        const int status = mg_pieces_one(pieces, i, &span);
        if (status != MPI_SUCCESS)
            return MG_FAIL(status, "%s (piece %d of the %s buffer)", mg_message(), i, name);
    }
    return MPI_SUCCESS;
}

int mg_pieces_measure(mg_pieces *pieces, int count, const char *name)
{
    MPI_Count size, total = 0;
    if (pieces->varies && count && !(pieces->counts && pieces->displacements))
        return MG_FAIL(MPI_ERR_ARG, "the %s counts or displacements are null", name);
    if (pieces->has_types && count && !pieces->types)
        return MG_FAIL(MPI_ERR_ARG, "the %s types are null", name);
    for (int i = 0; i < (pieces->varies ? count : 1); i++) {
        MPI_Count more = mg_pieces_count(pieces, i);
        if (more < 0)
            return MG_FAIL(MPI_ERR_COUNT, "a %s count is %lld, but must not be negative", name,
                           (long long)more);
        if (__builtin_mul_overflow(more, pieces->varies ? 1 : count, &more) ||
            __builtin_add_overflow(total, more, &total))
            return MG_FAIL(MPI_ERR_COUNT, "the %s counts are more than memory can hold", name);
    }
    mg_span whole;
    if (pieces->base == MPI_IN_PLACE)
        return MG_FAIL(MPI_ERR_BUFFER, "the %s buffer cannot be MPI_IN_PLACE on this rank", name);
    if (pieces->has_types)
        return check_types(pieces, count, name);
    const int status = mg_datatype_span(pieces->base, total, pieces->type, &whole);
    if (status != MPI_SUCCESS)
        return MG_FAIL(status, "%s (%s buffer)", mg_message(), name);
    MPI_Type_size_x(pieces->type, &size);
    pieces->element_bytes = (uint64_t)(pieces->padded ? mg_type_extent(pieces->type) : size);
    return MPI_SUCCESS;
}

bool mg_pieces_adjoin(const mg_pieces *pieces, int first, int second)
{
    return (uint64_t)displacement(pieces, first) + (uint64_t)mg_pieces_count(pieces, first) ==
           (uint64_t)displacement(pieces, second);
}

mg_pieces mg_pieces_pick(const mg_pieces *pieces, int index)
{
    return (mg_pieces){.base = pieces->base,
                       .type = pieces->type,
                       .count = mg_pieces_count(pieces, index),
                       .origin = displacement(pieces, index),
                       .element_bytes = pieces->element_bytes};
}

int mg_pieces_span(const mg_pieces *pieces, int index, MPI_Count elements, mg_span *span)
{
    const int64_t first = displacement(pieces, index);
    MPI_Datatype type = pieces->has_types ? pieces->types[index] : pieces->type;
    int64_t offset = 0;
    if (pieces->padded || (pieces->has_types && !elements))
        *span = (mg_span){.start = (char *)pieces->base,
                          .bytes = (uint64_t)elements * pieces->element_bytes};
    else if (pieces->has_types && !pieces->base && first >= MG_FIRST_PAGE_BYTES)
        /* From MPI_BOTTOM, the displacement is the address. */
        return mg_datatype_span(mg_pointer((uint64_t)first), elements, type, span);
    else
        MG_TRY(mg_datatype_span(pieces->base, elements, type, span));
    if (first && span->bytes &&
        (__builtin_mul_overflow(first, pieces->has_types ? 1 : mg_type_extent(type), &offset) ||
         offset > MG_LAYOUT_REACH || offset < -MG_LAYOUT_REACH))
        return MG_FAIL(MPI_ERR_ARG, "the displacement %lld lies beyond all memory",
                       (long long)first);
    span->start = mg_pointer((uintptr_t)span->start + (uint64_t)offset);
    return MPI_SUCCESS;
}
