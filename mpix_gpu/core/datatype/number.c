#include "core/datatype/number.h"

#include "core/datatype/half.h"

static bool is_among(MPI_Datatype type, const MPI_Datatype list[], size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (list[i] == type)
            return true;
    return false;
}

#define IS_AMONG(type, ...)                                                                        \
    is_among(type, (const MPI_Datatype[]){__VA_ARGS__},                                            \
             sizeof((const MPI_Datatype[]){__VA_ARGS__}) / sizeof(MPI_Datatype))

static enum mg_number_kind fortran_kind(MPI_Datatype type, int combiner)
{
    if (combiner == MPI_COMBINER_F90_INTEGER || type == MPI_INTEGER)
        return MG_SIGNED;
    if (combiner == MPI_COMBINER_F90_REAL || IS_AMONG(type, MPI_REAL, MPI_DOUBLE_PRECISION))
        return MG_REAL;
    if (combiner == MPI_COMBINER_F90_COMPLEX || IS_AMONG(type, MPI_COMPLEX, MPI_DOUBLE_COMPLEX))
        return MG_COMPLEX;
#if defined MPI_INTEGER8 && defined MPI_REAL8 && defined MPI_COMPLEX16
    if (IS_AMONG(type, MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8))
        return MG_SIGNED;
    if (IS_AMONG(type, MPI_REAL4, MPI_REAL8))
        return MG_REAL;
    if (IS_AMONG(type, MPI_COMPLEX8, MPI_COMPLEX16))
        return MG_COMPLEX;
#endif
    return MG_OPAQUE;
}

static enum mg_number_kind c_kind(MPI_Datatype type)
{
    if (IS_AMONG(type, MPI_DOUBLE, MPI_FLOAT, MPI_LONG_DOUBLE))
        return MG_REAL;
    if (IS_AMONG(type, MPI_INT, MPI_LONG, MPI_LONG_LONG, MPI_SHORT, MPI_SIGNED_CHAR, MPI_INT8_T,
                 MPI_INT16_T, MPI_INT32_T, MPI_INT64_T, MPI_AINT, MPI_OFFSET, MPI_COUNT))
        return MG_SIGNED;
    if (IS_AMONG(type, MPI_UNSIGNED, MPI_UNSIGNED_LONG, MPI_UNSIGNED_LONG_LONG, MPI_UNSIGNED_SHORT,
                 MPI_UNSIGNED_CHAR, MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T))
        return MG_UNSIGNED;
    if (type == MPI_CHAR)
        return (char)-1 < 1 ? MG_SIGNED : MG_UNSIGNED;
    if (IS_AMONG(type, MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX, MPI_C_LONG_DOUBLE_COMPLEX,
                 MPI_CXX_FLOAT_COMPLEX, MPI_CXX_DOUBLE_COMPLEX, MPI_CXX_LONG_DOUBLE_COMPLEX))
        return MG_COMPLEX;
    return MG_OPAQUE;
}

mg_number mg_number_of(MPI_Datatype type, int combiner)
{
    int size = 0;
    MPI_Type_size(type, &size);
    const enum mg_number_kind in_c = c_kind(type);
    enum mg_number_kind kind = in_c ? in_c : fortran_kind(type, combiner);
    if (size == sizeof(uint16_t) && kind == MG_REAL)
        kind = MG_FLOAT16;
    else if (size == sizeof(uint16_t) && kind == MG_OPAQUE && mg_type_is_predefined(type))
        kind = mg_half_kind_of_predefined(type);
    const uint32_t bytes = (uint32_t)size / (kind == MG_COMPLEX ? 2 : 1);
    /* Fortran's longer numbers need not be C's long double. */
    if (kind == MG_OPAQUE || (!in_c && bytes > sizeof(uint64_t)))
        return (mg_number){MG_OPAQUE, 0};
    return (mg_number){kind, bytes};
}

int mg_reduction_of(MPI_Op op, mg_number number, bool on_gpu, enum mg_reduction *reduction)
{
    *reduction = op == MPI_SUM   ? MG_SUM
                 : op == MPI_MIN ? MG_MIN
                 : op == MPI_MAX ? MG_MAX
                                 : MG_REPLACE;
    if (op == MPI_REPLACE)
        return MPI_SUCCESS;
    if (*reduction == MG_REPLACE)
        return MG_FAIL(MPI_ERR_OP,
                       "the operation must be MPI_SUM, MPI_MIN, MPI_MAX or MPI_REPLACE");
    if (number.kind == MG_OPAQUE)
        return MG_FAIL(MPI_ERR_OP, "the datatype is not made of one kind of number, so the "
                                   "operation must be MPI_REPLACE");
    if (number.kind == MG_COMPLEX && *reduction != MG_SUM)
        return MG_FAIL(MPI_ERR_OP, "complex numbers have no minimum or maximum");
    if (number.bytes > sizeof(uint64_t) && on_gpu)
        return MG_FAIL(MPI_ERR_TYPE, "a GPU has no arithmetic for long double");
    return MPI_SUCCESS;
}
