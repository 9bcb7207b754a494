#include "core/datatype/datatype.h"

#include <pthread.h>

#include "core/datatype/contents.h"
#include "core/datatype/decode.h"
#include "core/datatype/half.h"

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static int keyval = MPI_KEYVAL_INVALID;

static int delete_attribute(MPI_Datatype type, int key, void *layout_table, void *unused)
{
    (void)type, (void)key, (void)unused;
    mg_layout_table_drop(layout_table);
    return MPI_SUCCESS;
}

static int decode_layout(MPI_Datatype type, mg_layout_table **layout_table)
{
    mg_layout_builder builder = {0};
    mg_number number;
    const mg_layout_ref one = mg_type_decode(&builder, type, &number);
    return mg_layout_table_of_type(&builder, one, mg_type_extent(type), layout_table);
}

static int find_layout(MPI_Datatype type, mg_layout_table **layout_table)
{
    int found = 0;
    if (keyval == MPI_KEYVAL_INVALID &&
        MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, delete_attribute, &keyval, NULL) !=
            MPI_SUCCESS)
        return MG_FAIL(MPI_ERR_OTHER, "MPI has no key left for an attribute of datatypes");
    if (MPI_Type_get_attr(type, keyval, layout_table, &found) != MPI_SUCCESS)
        return MG_FAIL(MPI_ERR_TYPE, "the datatype is not valid");
    if (found)
        return MPI_SUCCESS;
    MG_TRY(decode_layout(type, layout_table));
    if (MPI_Type_set_attr(type, keyval, *layout_table) == MPI_SUCCESS)
        return MPI_SUCCESS;
    mg_layout_table_drop(*layout_table);
    return MG_FAIL(MPI_ERR_NO_MEM, "MPI cannot store an attribute on the datatype");
}

void mg_datatype_end(void)
{
    mg_half_types_end();
    pthread_mutex_lock(&cache_lock);
    if (keyval != MPI_KEYVAL_INVALID)
        MPI_Type_free_keyval(&keyval);
    pthread_mutex_unlock(&cache_lock);
}

static int measure(MPI_Datatype type, MPI_Count *size, MPI_Count *extent)
{
    MPI_Count lower;
    if (type == MPI_DATATYPE_NULL || type == (MPI_Datatype)0)
        return MG_FAIL(MPI_ERR_TYPE, "the datatype is null");
    if (MPI_Type_size_x(type, size) != MPI_SUCCESS || *size < 0 ||
        MPI_Type_get_extent_x(type, &lower, extent) != MPI_SUCCESS)
        return MG_FAIL(MPI_ERR_TYPE, "the datatype is not valid");
    return MPI_SUCCESS;
}

static bool is_too_much(MPI_Count count, int64_t unit)
{
    int64_t bytes;
    return __builtin_mul_overflow(count, unit, &bytes) || bytes > MG_LAYOUT_REACH ||
           bytes < -MG_LAYOUT_REACH;
}

/* This saves most messages three calls of MPI. Any other type gets 0. */
static MPI_Count size_if_common(MPI_Datatype type)
{
    return type == MPI_BYTE || type == MPI_CHAR ? 1
           : type == MPI_DOUBLE                 ? (MPI_Count)sizeof(double)
           : type == MPI_FLOAT                  ? (MPI_Count)sizeof(float)
           : type == MPI_INT                    ? (MPI_Count)sizeof(int)
                                                : 0;
}

int mg_datatype_span(const void *buffer, MPI_Count count, MPI_Datatype type, mg_span *span)
{
    MPI_Count size = size_if_common(type), extent = size;
    const bool is_common = size;
    if (count < 0)
        return MG_FAIL(MPI_ERR_COUNT, "the count is %lld, but must not be negative",
                       (long long)count);
    if (!is_common)
        MG_TRY(measure(type, &size, &extent));
    *span = (mg_span){0};
    if (count == 0 || size == 0)
        return MPI_SUCCESS;
    if (is_too_much(count, size) || is_too_much(count, extent))
        return MG_FAIL(MPI_ERR_COUNT, "%lld elements of %lld bytes are more than memory can hold",
                       (long long)count, (long long)size);
    if (size != extent || !(is_common || mg_type_is_predefined(type))) {
        mg_layout_table *layout_table;
        pthread_mutex_lock(&cache_lock);
        const int status = find_layout(type, &layout_table);
        pthread_mutex_unlock(&cache_lock);
        MG_TRY(status);
        span->ref = count == 1 ? layout_table->one : layout_table->many;
        span->layout_table = span->ref.node ? layout_table : NULL;
        span->derived = true;
    }
    span->start = mg_pointer((uintptr_t)buffer + (uint64_t)span->ref.offset);
    span->bytes = (uint64_t)(count * size);
    /* A null buffer is MPI_BOTTOM if the type holds addresses. */
    if (buffer == MPI_IN_PLACE || (!buffer && span->ref.offset < MG_FIRST_PAGE_BYTES))
        return MG_FAIL(MPI_ERR_BUFFER, "the buffer is %s, but the count is %lld",
                       buffer ? "MPI_IN_PLACE" : "null", (long long)count);
    return MPI_SUCCESS;
}

/* A pair type such as MPI_DOUBLE_INT is a C struct, whose padding may be copied with it. */
static bool is_run_of_predefined(MPI_Datatype type)
{
    mg_type_contents contents = {0}, inner;
    bool plain = true;
    for (; plain && !mg_type_is_predefined(type); contents = inner) {
        plain = mg_type_contents_read(type, &inner) == MPI_SUCCESS &&
                (inner.combiner == MPI_COMBINER_DUP || inner.combiner == MPI_COMBINER_CONTIGUOUS);
        type = plain ? inner.types[0] : type;
        mg_type_contents_destroy(&contents);
    }
    mg_type_contents_destroy(&contents);
    return plain;
}

int mg_datatype_cell(MPI_Datatype type, mg_cell *cell)
{
    MPI_Count size, extent;
    MG_TRY(measure(type, &size, &extent));
    mg_layout_builder builder = {0};
    const mg_layout_ref ref = mg_type_decode(&builder, type, &cell->number);
    const int status = builder.status;
    mg_layout_builder_destroy(&builder);
    MG_TRY(status);
    cell->bytes = (uint64_t)extent;
    const bool dense = !ref.node && !ref.offset && ref.bytes == cell->bytes;
    if (size == 0 || !(dense || is_run_of_predefined(type)))
        return MG_FAIL(MPI_ERR_TYPE,
                       "the cell must be a predefined datatype or a contiguous run of one");
    return MPI_SUCCESS;
}
