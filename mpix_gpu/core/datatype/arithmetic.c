#include "core/datatype/arithmetic.h"

#include "core/datatype/contents.h"
#include "core/datatype/datatype.h"

/* MPI's classes of datatypes for reductions. */
enum { INTEGERS = 1, REALS = 2, COMPLEXES = 4, LOGICALS = 8, BYTES = 16, PAIRS = 32 };

typedef struct operation {
    MPI_Op op;
    const char *name;
    enum mg_reduction reduction;
    unsigned takes;
} operation;

/* The result has no name if the operation is not predefined. */
static operation find_operation(MPI_Op op)
{
#define OPERATION(name, takes)                                                                     \
    {                                                                                              \
        MPI_##name, "MPI_" #name, MG_##name, takes                                                 \
    }
    const operation operations[] = {
        OPERATION(SUM, INTEGERS | REALS | COMPLEXES),
        OPERATION(MAX, INTEGERS | REALS),
        OPERATION(MIN, INTEGERS | REALS),
        OPERATION(PROD, INTEGERS | REALS | COMPLEXES),
        OPERATION(LAND, INTEGERS | LOGICALS),
        OPERATION(LOR, INTEGERS | LOGICALS),
        OPERATION(LXOR, INTEGERS | LOGICALS),
        OPERATION(BAND, INTEGERS | BYTES),
        OPERATION(BOR, INTEGERS | BYTES),
        OPERATION(BXOR, INTEGERS | BYTES),
        OPERATION(MINLOC, PAIRS),
        OPERATION(MAXLOC, PAIRS),
        OPERATION(REPLACE, 0),
        {MPI_NO_OP, "MPI_NO_OP", MG_REPLACE, 0},
        {MPI_OP_NULL, "MPI_OP_NULL", MG_REPLACE, 0},
        {(MPI_Op)0, "null", MG_REPLACE, 0},
    };
    for (size_t i = 0; i < sizeof operations / sizeof *operations; i++)
        if (operations[i].op == op)
            return operations[i];
    return (operation){op, NULL, MG_REPLACE, 0};
}

bool mg_op_is_user_defined(MPI_Op op)
{
    return op != MPI_SUM && !find_operation(op).name;
}

static bool find_pair(MPI_Datatype type, uint32_t size, mg_arithmetic *how)
{
    const mg_number index = {MG_SIGNED, sizeof(int)}, half = {MG_REAL, size / 2};
    const struct {
        MPI_Datatype type;
        mg_number value, index;
    } pairs[] = {
        {MPI_DOUBLE_INT, {MG_REAL, sizeof(double)}, index},
        {MPI_FLOAT_INT, {MG_REAL, sizeof(float)}, index},
        {MPI_LONG_DOUBLE_INT, {MG_REAL, sizeof(long double)}, index},
        {MPI_LONG_INT, {MG_SIGNED, sizeof(long)}, index},
        {MPI_SHORT_INT, {MG_SIGNED, sizeof(short)}, index},
        {MPI_2INT, index, index},
        {MPI_2INTEGER, {MG_SIGNED, size / 2}, {MG_SIGNED, size / 2}},
        {MPI_2REAL, half, half},
        {MPI_2DOUBLE_PRECISION, half, half},
    };
    for (size_t i = 0; i < sizeof pairs / sizeof *pairs; i++)
        if (pairs[i].type == type) {
            how->number = pairs[i].value;
            how->index = pairs[i].index;
            return true;
        }
    return false;
}

static bool is_named(MPI_Datatype type)
{
    mg_type_contents contents;
    const bool named = mg_type_contents_read(type, &contents) == MPI_SUCCESS &&
                       contents.combiner == MPI_COMBINER_NAMED;
    mg_type_contents_destroy(&contents);
    return named;
}

/* Sets the number types in `how`, and the datatype's class, which is 0 if it has none. */
static int classify(MPI_Datatype type, mg_arithmetic *how, unsigned *class)
{
    static const unsigned classes[] = {
        [MG_SIGNED] = INTEGERS,   [MG_UNSIGNED] = INTEGERS, [MG_REAL] = REALS,
        [MG_COMPLEX] = COMPLEXES, [MG_FLOAT16] = REALS,     [MG_BFLOAT16] = REALS};
    mg_span nothing;
    mg_cell cell;
    int size = 0;
    MG_TRY(mg_datatype_span(NULL, 0, type, &nothing));
    how->number = mg_number_of(type, MPI_COMBINER_NAMED);
    *class = classes[how->number.kind];
    if (*class)
        return MPI_SUCCESS;
    MPI_Type_size(type, &size);
    if (type == MPI_BYTE || type == MPI_C_BOOL || type == MPI_CXX_BOOL || type == MPI_LOGICAL) {
        how->number = (mg_number){MG_UNSIGNED, (uint32_t)size};
        *class = type == MPI_BYTE ? BYTES : LOGICALS;
    } else if (find_pair(type, (uint32_t)size, how)) {
        *class = PAIRS;
    } else if (size >= 16 && is_named(type)) {
        return MG_FAIL(MPI_ERR_TYPE, "there is no arithmetic for Fortran's numbers of 16 bytes");
    } else if (mg_datatype_cell(type, &cell) == MPI_SUCCESS &&
               (cell.number.kind || mg_type_is_predefined(type))) {
        how->number = cell.number;
        *class = classes[cell.number.kind];
    } else {
        return MG_FAIL(MPI_ERR_TYPE, "a predefined operation takes a predefined datatype, or a "
                                     "contiguous run of one kind of number");
    }
    return MPI_SUCCESS;
}

static int refuse(const char *operation_name, MPI_Datatype type)
{
    char name[MPI_MAX_OBJECT_NAME] = "";
    int length;
    MPI_Type_get_name(type, name, &length);
    return MG_FAIL(MPI_ERR_OP, "%s is not defined for this datatype%s%s", operation_name,
                   *name ? ", " : "", name);
}

int mg_arithmetic_of(MPI_Op op, MPI_Datatype type, bool on_gpu, mg_arithmetic *how,
                     uint64_t *element_bytes)
{
    const operation found = find_operation(op);
    unsigned class;
    *how = (mg_arithmetic){.reduction = found.reduction};
    if (!found.takes)
        return MG_FAIL(MPI_ERR_OP, "the operation is %s, which does not reduce", found.name);
    MG_TRY(classify(type, how, &class));
    if (!(found.takes & class))
        return refuse(found.name, type);
    if (how->number.bytes > sizeof(uint64_t) && on_gpu)
        return MG_FAIL(MPI_ERR_TYPE, "a GPU has no arithmetic for long double");
    *element_bytes = class & (COMPLEXES | PAIRS) ? 2 * mg_max(how->number.bytes, how->index.bytes)
                                                 : how->number.bytes;
    return MPI_SUCCESS;
}
