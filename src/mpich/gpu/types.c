/* A type's layout is made from MPICH's list of its blocks, and kept until the type is freed. */
#include "mpich/versions.h"

#include "mpich/gpu/types.h"
#include "mpich/insides.h"

enum { MIRROR_ALIGN = 64 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static mg_map layouts; /* by the address of MPICH's object */
static atomic_bool has_layouts;

MG_WRAP(MPIR_Typerep_free);
void __wrap_MPIR_Typerep_free(MPIR_Datatype *type)
{
    if (atomic_load_explicit(&has_layouts, memory_order_relaxed)) {
        pthread_mutex_lock(&lock);
        const mg_value *known = mg_map_find(&layouts, (uintptr_t)type);
        if (known) {
            mg_layout_table_drop(known->pointer);
            mg_map_remove(&layouts, (uintptr_t)type);
        }
        pthread_mutex_unlock(&lock);
    }
    __real_MPIR_Typerep_free(type);
}

static mg_layout_ref join_blocks(mg_layout_builder *builder, const MPIR_Datatype *type)
{
    const MPI_Aint most = mg_mpich_count_blocks(type);
    MPI_Aint found = 0;
    struct iovec *blocks = calloc((size_t)most + 1, sizeof *blocks);
    mg_layout_ref *items = mg_layout_ref_array(builder, (size_t)most), joined = {0};
    if (!blocks || !items)
        builder->status = MG_NO_MEMORY();
    else if (MPIR_Typerep_to_iov_offset(NULL, 1, type->handle, 0, blocks, most, &found))
        builder->status = MG_FAIL(MPI_ERR_TYPE, "MPICH cannot list the datatype's blocks");
    for (MPI_Aint i = 0; builder->status == MPI_SUCCESS && i < found; i++)
        items[i] = (mg_layout_ref){blocks[i].iov_len, (intptr_t)blocks[i].iov_base, 0};
    if (builder->status == MPI_SUCCESS)
        joined = mg_layout_join(builder, items, (size_t)found);
    free(blocks);
    free(items);
    return joined;
}

static int find_layout(const MPIR_Datatype *type, mg_layout_table **table)
{
    const mg_value *known = mg_map_find(&layouts, (uintptr_t)type);
    if (known) {
        *table = known->pointer;
        return MPI_SUCCESS;
    }
    mg_layout_builder builder = {0};
    MG_TRY(mg_layout_table_of_type(&builder, join_blocks(&builder, type), type->extent, table));
    const int status = mg_map_add(&layouts, (uintptr_t)type, (mg_value){.pointer = *table});
    if (status != MPI_SUCCESS)
        mg_layout_table_drop(*table);
    has_layouts = true;
    return status;
}

/* Returns null for a type that is contiguous at any count, and gives its offset. */
static const MPIR_Datatype *find_scattered(MPI_Datatype type, MPI_Aint *offset)
{
    MPIR_Datatype *inside = NULL;
    *offset = 0;
    if (HANDLE_IS_BUILTIN(type))
        return NULL;
    MPIR_Datatype_get_ptr(type, inside);
    *offset = inside->true_lb;
    return inside->is_contig ? NULL : inside;
}

bool mg_typed_is_on_device(const void *buffer, MPI_Aint count, MPI_Datatype type)
{
    MPI_Aint offset;
    if (!mg_may_have_device() || count <= 0)
        return false;
    const MPIR_Datatype *scattered = find_scattered(type, &offset);
    return mg_is_device_memory(mg_pointer((uintptr_t)buffer + (uint64_t)offset)) ||
           (scattered && scattered->size &&
            mg_is_device_memory(mg_pointer((uintptr_t)buffer + (uint64_t)scattered->true_ub - 1)));
}

int mg_typed_span(const void *buffer, MPI_Aint count, MPI_Datatype type, uint64_t bytes,
                  mg_span *span)
{
    MPI_Aint size, offset;
    MPIR_Datatype_get_size_macro(type, size);
    *span = (mg_span){0};
    if (!size || !count || !bytes)
        return MPI_SUCCESS;
    const uint64_t elements = mg_min((uint64_t)count, (bytes - 1) / (uint64_t)size + 1);
    const MPIR_Datatype *scattered = find_scattered(type, &offset);
    if (scattered) {
        mg_layout_table *table;
        pthread_mutex_lock(&lock);
        const int status = find_layout(scattered, &table);
        pthread_mutex_unlock(&lock);
        MG_TRY(status);
        span->ref = elements == 1 ? table->one : table->many;
        span->layout_table = span->ref.node ? table : NULL;
        offset = span->ref.offset;
    }
    span->start = mg_pointer((uintptr_t)buffer + (uint64_t)offset);
    span->derived = !HANDLE_IS_BUILTIN(type);
    span->bytes = elements * (uint64_t)size;
    return MPI_SUCCESS;
}

static int copy_whole(const mg_span *to, const mg_span *from)
{
    return mg_copy((mg_copy_side){.span = *to}, (mg_copy_side){.span = *from}, from->bytes);
}

/* The copy is aligned as the original is. An operation may store to the padding of a last pair. */
int mg_mirror_open_blank(const void *buffer, MPI_Aint count, MPI_Datatype type, mg_mirror *mirror)
{
    *mirror = (mg_mirror){.buffer = (void *)buffer};
    if (buffer == MPI_IN_PLACE || !mg_typed_is_on_device(buffer, count, type))
        return MPI_SUCCESS;
    MG_TRY(mg_typed_span(buffer, count, type, UINT64_MAX, &mirror->original));
    const mg_bounds bounds =
        mg_layout_bounds(mg_span_layout(&mirror->original), mirror->original.bytes);
    mirror->memory = malloc((size_t)(bounds.high - bounds.low) + 2 * MIRROR_ALIGN);
    if (!mirror->memory)
        return MG_NO_MEMORY();
    const uintptr_t lowest = (uintptr_t)mirror->original.start + (uint64_t)bounds.low;
    const uintptr_t shift = mg_round_up((uintptr_t)mirror->memory - lowest, MIRROR_ALIGN);
    mirror->buffer = mg_pointer((uintptr_t)buffer + shift);
    mirror->copy = mirror->original;
    mirror->copy.start = mg_pointer((uintptr_t)mirror->original.start + shift);
    return MPI_SUCCESS;
}

int mg_mirror_open(const void *buffer, MPI_Aint count, MPI_Datatype type, mg_mirror *mirror)
{
    MG_TRY(mg_mirror_open_blank(buffer, count, type, mirror));
    return mirror->copy.bytes ? copy_whole(&mirror->copy, &mirror->original) : MPI_SUCCESS;
}

int mg_mirror_close(mg_mirror *mirror, bool copies_back)
{
    const int status = copies_back && mirror->copy.bytes
                           ? copy_whole(&mirror->original, &mirror->copy)
                           : MPI_SUCCESS;
    free(mirror->memory);
    *mirror = (mg_mirror){0};
    return status;
}

static bool is_committed(MPI_Datatype type)
{
    MPIR_Datatype *inside = NULL;
    if (HANDLE_GET_MPI_KIND(type) != MPIR_DATATYPE || HANDLE_GET_KIND(type) == HANDLE_KIND_INVALID)
        return false;
    if (HANDLE_IS_BUILTIN(type))
        return true;
    MPIR_Datatype_get_ptr(type, inside);
    return inside && inside->handle == type && MPIR_Object_get_ref(inside) > 0 &&
           inside->is_committed;
}

int mg_check_device_buffer(const void *buffer, MPI_Count count, MPI_Datatype type)
{
    mg_span span;
    if (count <= 0 || !mg_is_device_memory(buffer) || !is_committed(type))
        return MPI_SUCCESS;
    MG_TRY(mg_typed_span(buffer, count, mg_mpich_internal_type(type), UINT64_MAX, &span));
    return span.bytes ? mg_check_span(&span) : MPI_SUCCESS;
}
