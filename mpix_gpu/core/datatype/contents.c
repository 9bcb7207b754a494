#include "core/datatype/contents.h"

#include <stdlib.h>

/* MPI 4 has types that only its large-count calls may decode. */
#if MPI_VERSION >= 4
typedef MPI_Count envelope_count;
#else
typedef int envelope_count;
#endif

typedef struct envelope {
    envelope_count integers, addresses, counts, types;
    int combiner;
} envelope;

typedef struct raw_contents {
    int *integers;
    MPI_Aint *addresses;
    MPI_Count *counts;
} raw_contents;

static envelope envelope_of(MPI_Datatype type)
{
    envelope sizes = {0};
#if MPI_VERSION >= 4
    MPI_Type_get_envelope_c(type, &sizes.integers, &sizes.addresses, &sizes.counts, &sizes.types,
                            &sizes.combiner);
#else
    MPI_Type_get_envelope(type, &sizes.integers, &sizes.addresses, &sizes.types, &sizes.combiner);
#endif
    return sizes;
}

static bool is_predefined(envelope sizes)
{
#if MPI_VERSION > 4 || (MPI_VERSION == 4 && MPI_SUBVERSION >= 1)
    if (sizes.combiner == MPI_COMBINER_VALUE_INDEX)
        return true;
#endif
    return sizes.combiner == MPI_COMBINER_NAMED || sizes.combiner == MPI_COMBINER_F90_INTEGER ||
           sizes.combiner == MPI_COMBINER_F90_REAL || sizes.combiner == MPI_COMBINER_F90_COMPLEX;
}

bool mg_type_is_predefined(MPI_Datatype type)
{
    return is_predefined(envelope_of(type));
}

static int get_contents(MPI_Datatype type, envelope sizes, raw_contents raw, MPI_Datatype *types)
{
#if MPI_VERSION >= 4
    return MPI_Type_get_contents_c(type, sizes.integers, sizes.addresses, sizes.counts, sizes.types,
                                   raw.integers, raw.addresses, raw.counts, types);
#else
    return MPI_Type_get_contents(type, sizes.integers, sizes.addresses, sizes.types, raw.integers,
                                 raw.addresses, types);
#endif
}

/* Large counts precede the integers, except for the leading integers of subarray and darray. */
static void put_in_order(envelope sizes, raw_contents raw, int64_t *numbers)
{
    const envelope_count leading = sizes.combiner == MPI_COMBINER_SUBARRAY ? 1
                                   : sizes.combiner == MPI_COMBINER_DARRAY ? 3
                                                                           : 0;
    for (envelope_count i = 0; i < sizes.integers; i++)
        numbers[i < leading ? i : i + sizes.counts] = raw.integers[i];
    for (envelope_count i = 0; i < sizes.counts; i++)
        numbers[leading + i] = raw.counts[i];
    for (envelope_count i = 0; i < sizes.addresses; i++)
        numbers[sizes.integers + sizes.counts + i] = raw.addresses[i];
}

int mg_type_contents_read(MPI_Datatype type, mg_type_contents *contents)
{
    const envelope sizes = envelope_of(type);
    *contents = (mg_type_contents){.combiner = sizes.combiner};
    if (is_predefined(sizes))
        return MPI_SUCCESS;
    const raw_contents raw = {calloc((size_t)sizes.integers + 1, sizeof(int)),
                              calloc((size_t)sizes.addresses + 1, sizeof(MPI_Aint)),
                              calloc((size_t)sizes.counts + 1, sizeof(MPI_Count))};
    contents->numbers =
        calloc((size_t)sizes.integers + (size_t)sizes.addresses + (size_t)sizes.counts + 1,
               sizeof(int64_t));
    contents->types = calloc((size_t)sizes.types + 1, sizeof(MPI_Datatype));
    int status = raw.integers && raw.addresses && raw.counts && contents->numbers && contents->types
                     ? MPI_SUCCESS
                     : MG_NO_MEMORY();
    if (status == MPI_SUCCESS && get_contents(type, sizes, raw, contents->types) != MPI_SUCCESS)
        status = MG_FAIL(MPI_ERR_TYPE, "MPI cannot say how the datatype was made");
    if (status == MPI_SUCCESS) {
        contents->type_count = (size_t)sizes.types;
        put_in_order(sizes, raw, contents->numbers);
    }
    free(raw.integers);
    free(raw.addresses);
    free(raw.counts);
    return status;
}

void mg_type_contents_destroy(mg_type_contents *contents)
{
    for (size_t i = 0; i < contents->type_count; i++)
        if (!mg_type_is_predefined(contents->types[i]))
            MPI_Type_free(&contents->types[i]);
    free(contents->numbers);
    free(contents->types);
}
