/* Wraps MPICH's datatype engine, through which all of its paths copy a program's data. Host memory
 * stays with the engine, and the copier takes device memory.
 *
 * MPICH drops most of the engine's errors, and would go on with data that has not been copied. So a
 * failure ends the job, unless it is that of an unpacking, which MPICH notices by its count. */
#include "mpich/versions.h"

#include <sys/mman.h>

#include "mpich/gpu/types.h"
#include "mpich/insides.h"
#include "util/log.h"

MG_WRAP(MPIR_Typerep_copy);
MG_WRAP(MPIR_Typerep_icopy);
MG_WRAP(MPIR_Typerep_pack);
MG_WRAP(MPIR_Typerep_ipack);
MG_WRAP(MPIR_Typerep_unpack);
MG_WRAP(MPIR_Typerep_iunpack);
MG_WRAP(MPIR_Typerep_pack_external);
MG_WRAP(MPIR_Typerep_unpack_external);
MG_WRAP(MPIR_Localcopy);

/* Above the second, the engine may pack with stores that pass the cache. */
enum { FEW_BYTES = 16 << 10, FEW_PACKED_BYTES = 256 };

static uint64_t bytes_of(MPI_Aint count, MPI_Datatype type)
{
    MPI_Aint size;
    MPIR_Datatype_get_size_macro(type, size);
    return count > 0 ? (uint64_t)count * (uint64_t)size : 0;
}

static bool has_device(const void *buffer, MPI_Aint count, MPI_Datatype type, const void *packed)
{
    return mg_may_have_device() && count > 0 &&
           (mg_typed_is_on_device(buffer, count, type) || mg_is_device_memory(packed));
}

/* The engine's questions about GPUs would add a tenth to a small message in host memory. So
 * a few whole numbers of a predefined type go past it. This returns their bytes, or else 0. */
static inline MPI_Aint count_few_bytes(MPI_Aint count, MPI_Datatype type, MPI_Aint offset,
                                       MPI_Aint most)
{
    if (!HANDLE_IS_BUILTIN(type))
        return 0;
    const MPI_Aint size = MPIR_Datatype_get_basic_size(type), left = count * size - offset;
    const MPI_Aint bytes = MPL_MIN(left, most);
    return bytes > 0 && bytes <= FEW_BYTES && (bytes == left || bytes % size == 0) ? bytes : 0;
}

static int finish_at_once(MPIR_Typerep_req *request, int code)
{
    if (request)
        memset(request, 0, sizeof *request);
    return code;
}

static int copy_typed(const void *buffer, MPI_Aint count, MPI_Datatype type, MPI_Aint offset,
                      const void *packed, uint64_t bytes, bool unpacks)
{
    mg_copy_side typed = {.offset = (uint64_t)offset};
    const mg_copy_side plain = mg_contiguous_side(packed, bytes, false);
    if (!bytes)
        return MPI_SUCCESS;
    MG_TRY(mg_typed_span(buffer, count, type, (uint64_t)offset + bytes, &typed.span));
    return mg_copy(unpacks ? typed : plain, unpacks ? plain : typed, bytes);
}

static int copy(void *to, const void *from, MPI_Aint bytes)
{
    return mg_mpich_require(mg_copy(mg_contiguous_side(to, (uint64_t)bytes, false),
                                    mg_contiguous_side(from, (uint64_t)bytes, false),
                                    (uint64_t)bytes));
}

static bool copies_on_device(const void *to, const void *from, MPI_Aint bytes)
{
    return mg_may_have_device() && bytes > 0 &&
           (mg_is_device_memory(to) || mg_is_device_memory(from));
}

static __attribute__((noinline)) int copy_anywhere(void *to, const void *from,
                                                   MPI_Aint bytes MG_FLAGS_PARAMETER)
{
    return copies_on_device(to, from, bytes)
               ? copy(to, from, bytes)
               : __real_MPIR_Typerep_copy(to, from, bytes MG_FLAGS(flags));
}

int __wrap_MPIR_Typerep_copy(void *to, const void *from, MPI_Aint bytes MG_FLAGS_PARAMETER)
{
    if (mg_may_have_device())
        return copy_anywhere(to, from, bytes MG_FLAGS(flags));
    if (bytes <= 0 || bytes > FEW_PACKED_BYTES)
        return __real_MPIR_Typerep_copy(to, from, bytes MG_FLAGS(flags));
    memcpy(to, from, (size_t)bytes);
    return MPI_SUCCESS;
}

int __wrap_MPIR_Typerep_icopy(void *to, const void *from, MPI_Aint bytes,
                              MPIR_Typerep_req *request MG_FLAGS_PARAMETER)
{
    return copies_on_device(to, from, bytes)
               ? finish_at_once(request, copy(to, from, bytes))
               : __real_MPIR_Typerep_icopy(to, from, bytes, request MG_FLAGS(flags));
}

/* Only the engine knows where the numbers of a mixed type begin. It packs zeros to show that. */
static int ask_engine_for_cut(const MPIR_Datatype *type, uint64_t offset, uint64_t *bytes)
{
    const uint64_t size = (uint64_t)type->size, end = offset + *bytes;
    const uint64_t from = mg_max(offset, end - end % size),
                   extent = (uint64_t)(type->true_ub - type->true_lb);
    char *zeros = mmap(NULL, extent, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    char *packed = malloc(end - from + 1);
    MPI_Aint taken = 0;
    const bool knows =
        zeros != MAP_FAILED && packed &&
        __real_MPIR_Typerep_pack(mg_pointer((uintptr_t)zeros - (uint64_t)type->true_lb), 1,
                                 type->handle, (MPI_Aint)(from % size), packed,
                                 (MPI_Aint)(end - from), &taken MG_FLAGS(0)) == MPI_SUCCESS;
    if (zeros != MAP_FAILED)
        munmap(zeros, extent);
    free(packed);
    *bytes = from - offset + (uint64_t)taken;
    return knows ? MPI_SUCCESS : MG_NO_MEMORY();
}

/* A part must not end within a number, since a receiver's engine could not unpack that. */
static int cut_between_numbers(MPI_Datatype type, uint64_t offset, uint64_t *bytes)
{
    MPIR_Datatype *inside = NULL;
    if (!HANDLE_IS_BUILTIN(type))
        MPIR_Datatype_get_ptr(type, inside);
    const MPI_Aint number = inside ? inside->builtin_element_size : (MPI_Aint)bytes_of(1, type);
    if (number <= 0)
        return (offset + *bytes) % (uint64_t)inside->size
                   ? ask_engine_for_cut(inside, offset, bytes)
                   : MPI_SUCCESS;
    *bytes -= *bytes % (uint64_t)number;
    return MPI_SUCCESS;
}

static int pack(const void *buffer, MPI_Aint count, MPI_Datatype type, MPI_Aint offset,
                void *packed, MPI_Aint most, MPI_Aint *taken)
{
    const uint64_t left = bytes_of(count, type) - (uint64_t)offset;
    uint64_t bytes = mg_min(left, (uint64_t)most);
    int status = bytes < left ? cut_between_numbers(type, (uint64_t)offset, &bytes) : MPI_SUCCESS;
    MG_THEN(status, copy_typed(buffer, count, type, offset, packed, bytes, false));
    *taken = (MPI_Aint)bytes;
    return mg_mpich_require(status);
}

static __attribute__((noinline)) int pack_anywhere(const void *buffer, MPI_Aint count,
                                                   MPI_Datatype type, MPI_Aint offset, void *packed,
                                                   MPI_Aint most,
                                                   MPI_Aint *taken MG_FLAGS_PARAMETER)
{
    return has_device(buffer, count, type, packed)
               ? pack(buffer, count, type, offset, packed, most, taken)
               : __real_MPIR_Typerep_pack(buffer, count, type, offset, packed, most,
                                          taken MG_FLAGS(flags));
}

int __wrap_MPIR_Typerep_pack(const void *buffer, MPI_Aint count, MPI_Datatype type, MPI_Aint offset,
                             void *packed, MPI_Aint most, MPI_Aint *taken MG_FLAGS_PARAMETER)
{
    if (mg_may_have_device())
        return pack_anywhere(buffer, count, type, offset, packed, most, taken MG_FLAGS(flags));
    const MPI_Aint bytes = count_few_bytes(count, type, offset, most);
    if (!bytes || bytes > FEW_PACKED_BYTES)
        return __real_MPIR_Typerep_pack(buffer, count, type, offset, packed, most,
                                        taken MG_FLAGS(flags));
    *taken = bytes;
    memcpy(packed, (const char *)buffer + offset, (size_t)bytes);
    return MPI_SUCCESS;
}

int __wrap_MPIR_Typerep_ipack(const void *buffer, MPI_Aint count, MPI_Datatype type,
                              MPI_Aint offset, void *packed, MPI_Aint most, MPI_Aint *taken,
                              MPIR_Typerep_req *request MG_FLAGS_PARAMETER)
{
    return has_device(buffer, count, type, packed)
               ? finish_at_once(request, pack(buffer, count, type, offset, packed, most, taken))
               : __real_MPIR_Typerep_ipack(buffer, count, type, offset, packed, most, taken,
                                           request MG_FLAGS(flags));
}

static int unpack(const void *packed, MPI_Aint most, void *buffer, MPI_Aint count,
                  MPI_Datatype type, MPI_Aint offset, MPI_Aint *taken)
{
    const uint64_t bytes = mg_min(bytes_of(count, type) - (uint64_t)offset, (uint64_t)most);
    const int status = copy_typed(buffer, count, type, offset, packed, bytes, true);
    *taken = status == MPI_SUCCESS ? (MPI_Aint)bytes : 0;
    if (status == MPI_SUCCESS)
        return MPI_SUCCESS;
    mg_log(MG_LOG_WARN, "%s", mg_message());
    return mg_mpich_error(status, __func__);
}

static __attribute__((noinline)) int unpack_anywhere(const void *packed, MPI_Aint most,
                                                     void *buffer, MPI_Aint count,
                                                     MPI_Datatype type, MPI_Aint offset,
                                                     MPI_Aint *taken MG_FLAGS_PARAMETER)
{
    return has_device(buffer, count, type, packed)
               ? unpack(packed, most, buffer, count, type, offset, taken)
               : __real_MPIR_Typerep_unpack(packed, most, buffer, count, type, offset,
                                            taken MG_FLAGS(flags));
}

int __wrap_MPIR_Typerep_unpack(const void *packed, MPI_Aint most, void *buffer, MPI_Aint count,
                               MPI_Datatype type, MPI_Aint offset,
                               MPI_Aint *taken MG_FLAGS_PARAMETER)
{
    if (mg_may_have_device())
        return unpack_anywhere(packed, most, buffer, count, type, offset, taken MG_FLAGS(flags));
    const MPI_Aint bytes = count_few_bytes(count, type, offset, most);
    if (!bytes)
        return __real_MPIR_Typerep_unpack(packed, most, buffer, count, type, offset,
                                          taken MG_FLAGS(flags));
    *taken = bytes;
    memcpy((char *)buffer + offset, packed, (size_t)bytes);
    return MPI_SUCCESS;
}

int __wrap_MPIR_Typerep_iunpack(const void *packed, MPI_Aint most, void *buffer, MPI_Aint count,
                                MPI_Datatype type, MPI_Aint offset, MPI_Aint *taken,
                                MPIR_Typerep_req *request MG_FLAGS_PARAMETER)
{
    return has_device(buffer, count, type, packed)
               ? finish_at_once(request, unpack(packed, most, buffer, count, type, offset, taken))
               : __real_MPIR_Typerep_iunpack(packed, most, buffer, count, type, offset, taken,
                                             request MG_FLAGS(flags));
}

static int convert(const void *buffer, MPI_Aint count, MPI_Datatype type, const void *packed,
                   MPI_Aint *taken, bool unpacks)
{
    mg_mirror typed, plain = {0};
    int status = mg_mirror_open(buffer, count, type, &typed);
    if (mg_may_have_device())
        MG_THEN(status, mg_mirror_open(packed, count * MPIR_Typerep_size_external32(type),
                                       MG_MPICH_BYTE, &plain));
    else
        plain.buffer = (void *)packed;
    const int code =
        status != MPI_SUCCESS ? mg_mpich_error(status, __func__)
        : unpacks
            ? __real_MPIR_Typerep_unpack_external(plain.buffer, typed.buffer, count, type, taken)
            : __real_MPIR_Typerep_pack_external(typed.buffer, count, type, plain.buffer, taken);
    mg_mpich_require(mg_mirror_close(&typed, code == MPI_SUCCESS && unpacks));
    mg_mpich_require(mg_mirror_close(&plain, code == MPI_SUCCESS && !unpacks));
    return code;
}

int __wrap_MPIR_Typerep_pack_external(const void *buffer, MPI_Aint count, MPI_Datatype type,
                                      void *packed, MPI_Aint *taken)
{
    return convert(buffer, count, type, packed, taken, false);
}

int __wrap_MPIR_Typerep_unpack_external(const void *packed, void *buffer, MPI_Aint count,
                                        MPI_Datatype type, MPI_Aint *taken)
{
    return convert(buffer, count, type, packed, taken, true);
}

static int copy_locally(const void *from, MPI_Aint from_count, MPI_Datatype from_type, void *to,
                        MPI_Aint to_count, MPI_Datatype to_type)
{
    const uint64_t bytes = bytes_of(from_count, from_type);
    mg_copy_side source = {0}, target = {0};
    MG_TRY(mg_typed_span(from, from_count, from_type, bytes, &source.span));
    MG_TRY(mg_typed_span(to, to_count, to_type, bytes, &target.span));
    return bytes ? mg_copy(target, source, bytes) : MPI_SUCCESS;
}

/* MPICH would copy between two scattered buffers in small parts. It keeps a truncation's error. */
int __wrap_MPIR_Localcopy(const void *from, MPI_Aint from_count, MPI_Datatype from_type, void *to,
                          MPI_Aint to_count, MPI_Datatype to_type)
{
    if (!mg_may_have_device() ||
        !(mg_typed_is_on_device(from, from_count, from_type) ||
          mg_typed_is_on_device(to, to_count, to_type)) ||
        bytes_of(from_count, from_type) > bytes_of(to_count, to_type))
        return __real_MPIR_Localcopy(from, from_count, from_type, to, to_count, to_type);
    return mg_mpich_require(copy_locally(from, from_count, from_type, to, to_count, to_type));
}
