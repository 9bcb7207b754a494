#include "core/types/datatype.h"

#include <pthread.h>

#include "core/types/decode.h"
#include "core/types/recipe.h"

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static int keyval = MPI_KEYVAL_INVALID;

static int forget(MPI_Datatype type, int key, void *layout, void *unused)
{
    (void)type, (void)key, (void)unused;
    mg_layout_drop(layout);
    return MPI_SUCCESS;
}

static int decode_layout(MPI_Datatype type, mg_layout **layout)
{
    mg_forms forms = {0};
    mg_number number;
    const mg_form one = mg_type_decode(&forms, type, &number);
    const mg_form many = mg_form_repeat(&forms, one, 2, mg_type_extent(type));
    const int status = mg_layout_create(&forms, layout);
    mg_forms_destroy(&forms);
    if (status == MPI_SUCCESS) {
        (*layout)->one = one;
        (*layout)->many = many;
    }
    return status;
}

static int find_layout(MPI_Datatype type, mg_layout **layout)
{
    int found = 0;
    if (keyval == MPI_KEYVAL_INVALID &&
        MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, forget, &keyval, NULL) != MPI_SUCCESS)
        return MG_FAIL(MPI_ERR_OTHER, "MPI has no key left for an attribute of datatypes");
    if (MPI_Type_get_attr(type, keyval, layout, &found) != MPI_SUCCESS)
        return MG_FAIL(MPI_ERR_TYPE, "the datatype is not valid");
    if (found)
        return MPI_SUCCESS;
    MG_TRY(decode_layout(type, layout));
    if (MPI_Type_set_attr(type, keyval, *layout) == MPI_SUCCESS)
        return MPI_SUCCESS;
    mg_layout_drop(*layout);
    return MG_FAIL(MPI_ERR_NO_MEM, "MPI cannot store an attribute on the datatype");
}

void mg_datatype_end(void)
{
    pthread_mutex_lock(&cache_lock);
    if (keyval != MPI_KEYVAL_INVALID)
        MPI_Type_free_keyval(&keyval);
    pthread_mutex_unlock(&cache_lock);
}

static int measure(MPI_Datatype type, MPI_Count *size)
{
    if (type == MPI_DATATYPE_NULL || type == (MPI_Datatype)0)
        return MG_FAIL(MPI_ERR_TYPE, "the datatype is null");
    if (MPI_Type_size_x(type, size) != MPI_SUCCESS || *size < 0)
        return MG_FAIL(MPI_ERR_TYPE, "the datatype is not valid");
    return MPI_SUCCESS;
}

static bool is_too_much(MPI_Count count, int64_t unit)
{
    int64_t bytes;
    return __builtin_mul_overflow(count, unit, &bytes) || bytes > MG_FORM_REACH ||
           bytes < -MG_FORM_REACH;
}

int mg_datatype_span(const void *buffer, MPI_Count count, MPI_Datatype type, mg_span *span)
{
    enum { FIRST_PAGE_BYTES = 4096 };
    MPI_Count size;
    if (count < 0)
        return MG_FAIL(MPI_ERR_COUNT, "the count is %lld, but must not be negative",
                       (long long)count);
    MG_TRY(measure(type, &size));
    *span = (mg_span){0};
    if (count == 0 || size == 0)
        return MPI_SUCCESS;
    const int64_t extent = mg_type_extent(type);
    if (is_too_much(count, size) || is_too_much(count, extent))
        return MG_FAIL(MPI_ERR_COUNT, "%lld elements of %lld bytes are more than memory can hold",
                       (long long)count, (long long)size);
    if (size != extent || !mg_type_is_predefined(type)) {
        mg_layout *layout;
        pthread_mutex_lock(&cache_lock);
        const int status = find_layout(type, &layout);
        pthread_mutex_unlock(&cache_lock);
        MG_TRY(status);
        span->form = count == 1 ? layout->one : layout->many;
        span->layout = span->form.node ? layout : NULL;
        span->derived = true;
    }
    span->start = mg_pointer((uintptr_t)buffer + (uint64_t)span->form.offset);
    span->bytes = (uint64_t)(count * size);
    /* A null buffer is MPI_BOTTOM if the type holds addresses. */
    if (buffer == MPI_IN_PLACE || (!buffer && span->form.offset < FIRST_PAGE_BYTES))
        return MG_FAIL(MPI_ERR_BUFFER, "the buffer is %s, but the count is %lld",
                       buffer ? "MPI_IN_PLACE" : "null", (long long)count);
    return MPI_SUCCESS;
}

/* A pair such as MPI_DOUBLE_INT is a C struct, whose padding may be copied with it. */
static bool is_run_of_predefined(MPI_Datatype type)
{
    mg_recipe recipe = {0}, inner;
    bool plain = true;
    for (; plain && !mg_type_is_predefined(type); recipe = inner) {
        plain = mg_recipe_read(type, &inner) == MPI_SUCCESS &&
                (inner.combiner == MPI_COMBINER_DUP || inner.combiner == MPI_COMBINER_CONTIGUOUS);
        type = plain ? inner.types[0] : type;
        mg_recipe_destroy(&recipe);
    }
    mg_recipe_destroy(&recipe);
    return plain;
}

int mg_datatype_cell(MPI_Datatype type, mg_cell *cell)
{
    MPI_Count size;
    MG_TRY(measure(type, &size));
    mg_forms forms = {0};
    const mg_form form = mg_type_decode(&forms, type, &cell->number);
    const int status = forms.status;
    mg_forms_destroy(&forms);
    MG_TRY(status);
    cell->bytes = (uint64_t)mg_type_extent(type);
    const bool dense = !form.node && !form.offset && form.bytes == cell->bytes;
    if (size == 0 || !(dense || is_run_of_predefined(type)))
        return MG_FAIL(MPI_ERR_TYPE,
                       "the cell must be a predefined datatype or a contiguous run of one");
    return MPI_SUCCESS;
}
