#include "arguments.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

_Static_assert(sizeof(MPI_Fint) == sizeof(int) && sizeof(MPI_Count) == sizeof(int64_t),
               "the interfaces name these kinds");

enum { MODULES = 2 };

static struct constants {
    const void *bottom, *in_place, *status, *statuses;
    size_t status_bytes;
} modules[MODULES], *noted = modules;

static _Thread_local struct {
    int error_class;
    char cause[256];     /* empty if the library has raised the error itself */
    MPIX_GpuQueue queue; /* the queue of the last halo */
} refusal;

void mg_fortran_note_error(int error_class, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(refusal.cause, sizeof refusal.cause, format, arguments);
    va_end(arguments);
    refusal.error_class = error_class;
}

int mg_fortran_refuse(MPIX_GpuQueue queue, const char *call)
{
    if (!refusal.cause[0])
        return refusal.error_class;
    return MPIX_GpuQueue_call_errhandler(queue, refusal.error_class, call, refusal.cause);
}

void mg_fortran_note(const CFI_cdesc_t *bottom, const CFI_cdesc_t *in_place,
                     const CFI_cdesc_t *status, const CFI_cdesc_t *statuses, int status_size)
{
    *noted++ = (struct constants){bottom->base_addr, in_place->base_addr, status->base_addr,
                                  statuses->base_addr, (size_t)status_size * sizeof(MPI_Fint)};
}

static void ask_modules(void)
{
    mg_fortran_tell_mpi_f08();
    mg_fortran_tell_mpi();
}

static const struct constants *constants(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, ask_modules);
    return modules;
}

/* Returns the bytes of the first `rank` dimensions, or SIZE_MAX for an assumed size. */
static size_t count_bytes(const CFI_cdesc_t *array, int rank)
{
    size_t bytes = array->elem_len;
    for (int d = 0; d < rank; d++)
        bytes = array->dim[d].extent < 0 ? SIZE_MAX : bytes * (size_t)array->dim[d].extent;
    return bytes;
}

int mg_fortran_find_gap(const CFI_cdesc_t *array, int rank)
{
    if (!array->base_addr || !count_bytes(array, array->rank))
        return 0;
    for (int d = 0; d < rank; d++)
        if (array->dim[d].extent != 1 && (size_t)array->dim[d].sm != count_bytes(array, d))
            return d + 1;
    return 0;
}

static bool check_contiguous(const CFI_cdesc_t *array, int rank, const char *name, int error_class)
{
    const int gap = mg_fortran_find_gap(array, rank);
    return !gap || MG_FORTRAN_REFUSE(
                       error_class,
                       "%s is an array section that is not contiguous in dimension %d, which "
                       "this argument must be; pass a whole array, or a copy that outlives the "
                       "operation",
                       name, gap);
}

/* gfortran passes a C_PTR variable by its address, but an expression by its value. */
static bool check_pointers(const CFI_cdesc_t *array, const char *name)
{
    if (array->type == CFI_type_cptr && !array->rank)
        return MG_FORTRAN_REFUSE(MPI_ERR_BUFFER,
                                 "%s is a scalar C_PTR; pass it in brackets, as [pointer]", name);
    return true;
}

bool mg_fortran_buffer(const CFI_cdesc_t *array, const char *name, void **address)
{
    *address = array->base_addr;
    for (const struct constants *each = constants(); each < modules + MODULES; each++)
        if (array->base_addr == each->bottom || array->base_addr == each->in_place) {
            *address = array->base_addr == each->bottom ? MPI_BOTTOM : MPI_IN_PLACE;
            return true;
        }
    if (!check_pointers(array, name))
        return false;
    if (array->type == CFI_type_cptr && count_bytes(array, array->rank) == sizeof(void *))
        *address = *(void **)array->base_addr;
    return check_contiguous(array, array->rank, name, MPI_ERR_BUFFER);
}

/* The library writes a C status long after the call, so it cannot be converted. MPICH and Open MPI
 * give a Fortran status the same bits. */
bool mg_fortran_statuses(const CFI_cdesc_t *array, const char *name, int count,
                         MPI_Status **statuses)
{
    *statuses = array->base_addr;
    for (const struct constants *each = constants(); each < modules + MODULES; each++)
        if (array->base_addr == each->status || array->base_addr == each->statuses) {
            *statuses = MPI_STATUS_IGNORE;
            return true;
        }
    if (modules->status_bytes != sizeof(MPI_Status))
        return MG_FORTRAN_REFUSE(
            MPI_ERR_UNSUPPORTED_OPERATION,
            "this MPI's status differs between Fortran and C; pass MPI_STATUS_IGNORE");
    const size_t room = count_bytes(array, array->rank) / sizeof(MPI_Status);
    if (count > 0 && room < (size_t)count)
        return MG_FORTRAN_REFUSE(MPI_ERR_ARG, "%s has room for %zu of %d statuses", name, room,
                                 count);
    return check_contiguous(array, array->rank, name, MPI_ERR_ARG);
}

static bool list_pointers(const CFI_cdesc_t *array, int count, mg_fortran_addresses *fields)
{
    const size_t bytes = count_bytes(array, array->rank);
    if (bytes != SIZE_MAX && bytes != (size_t)count * sizeof(void *))
        return MG_FORTRAN_REFUSE(MPI_ERR_ARG, "the halo has %d fields, but there are %zu addresses",
                                 count, bytes / sizeof(void *));
    if (!check_contiguous(array, array->rank, "fields", MPI_ERR_ARG))
        return false;
    memcpy(fields->at, array->base_addr, (size_t)count * sizeof(void *));
    return true;
}

static bool check_reach(MPIX_GpuHalo halo, int field, size_t bytes)
{
    MPI_Aint low, high;
    const int status = MPIX_GpuHalo_query_field(halo, field, &low, &high);
    if (status != MPI_SUCCESS)
        return MG_FORTRAN_REFUSE(status, "%s", "");
    if (low < high && low < 0)
        return MG_FORTRAN_REFUSE(MPI_ERR_BUFFER,
                                 "the halo reaches %zu bytes before the start of field %d",
                                 (size_t)-low, field);
    if (low < high && bytes < (size_t)high)
        return MG_FORTRAN_REFUSE(MPI_ERR_BUFFER, "field %d has %zu bytes, but the halo reaches %zu",
                                 field, bytes, (size_t)high);
    return true;
}

bool mg_fortran_fields(const CFI_cdesc_t *array, MPIX_GpuHalo halo, mg_fortran_addresses *fields)
{
    MPI_Aint reach;
    int count;
    const int status = MPIX_GpuHalo_query(halo, &refusal.queue, &count, &reach);
    if (status != MPI_SUCCESS)
        return MG_FORTRAN_REFUSE(status, "%s", "");
    if (!count)
        return true;
    if (!array->base_addr)
        return MG_FORTRAN_REFUSE(MPI_ERR_BUFFER, "fields is not allocated");
    if (array->type == CFI_type_cptr)
        return check_pointers(array, "fields") && list_pointers(array, count, fields);
    const int rank = array->rank - (count > 1);
    if (count > 1 &&
        (rank < 0 || (array->dim[rank].extent != count && array->dim[rank].extent >= 0)))
        return MG_FORTRAN_REFUSE(
            MPI_ERR_ARG,
            "the halo has %d fields: pass an array whose last extent is %d, or one of "
            "their C_LOCs",
            count, count);
    for (int field = 0; field < count; field++) {
        if (array->rank && !check_reach(halo, field, count_bytes(array, rank)))
            return false;
        fields->at[field] = (char *)array->base_addr + (field ? field * array->dim[rank].sm : 0);
    }
    return check_contiguous(array, rank, "a field", MPI_ERR_BUFFER);
}

bool mg_fortran_count_peers(MPIX_GpuQueue queue, enum mg_fortran_peers peers, int *count)
{
    int counts[] = {[MG_FORTRAN_ONE_PEER] = 1};
    const int status =
        MPIX_GpuQueue_query(queue, &counts[MG_FORTRAN_RANKS], &counts[MG_FORTRAN_SOURCES],
                            &counts[MG_FORTRAN_DESTINATIONS]);
    if (status != MPI_SUCCESS)
        return MG_FORTRAN_REFUSE(status, "%s", "");
    *count = counts[peers];
    return true;
}

bool mg_fortran_types(const MPI_Fint handles[], MPIX_GpuQueue queue, enum mg_fortran_peers peers,
                      MPI_Datatype **types)
{
    int count;
    if (!mg_fortran_count_peers(queue, peers, &count))
        return false;
    if (!(*types = (MPI_Datatype *)calloc((size_t)count + 1, sizeof(MPI_Datatype))))
        return MG_FORTRAN_REFUSE(MPI_ERR_NO_MEM, "there is no memory for %d datatypes", count);
    for (int i = 0; i < count; i++)
        (*types)[i] = MPI_Type_f2c(handles[i]);
    return true;
}

bool mg_fortran_counts(const CFI_cdesc_t *array, const char *name, MPIX_GpuQueue queue,
                       enum mg_fortran_peers peers, void **address)
{
    int count;
    if (!mg_fortran_count_peers(queue, peers, &count) || !mg_fortran_buffer(array, name, address))
        return false;
    if (array->type == CFI_type_cptr || !array->base_addr)
        return true;
    if (array->elem_len != sizeof(MPI_Count) || array->type == CFI_type_double)
        return MG_FORTRAN_REFUSE(MPI_ERR_TYPE, "%s must be of integer(MPI_COUNT_KIND)", name);
    const size_t room = count_bytes(array, array->rank) / sizeof(MPI_Count);
    if (array->rank && room < (size_t)count)
        return MG_FORTRAN_REFUSE(MPI_ERR_ARG, "%s has room for %zu of %d counts", name, room,
                                 count);
    return true;
}

/* A negative count passes, so that the library reports it on all ranks. */
bool mg_fortran_pieces(const mg_fortran_piece given[], int count, MPIX_GpuHaloPiece **pieces)
{
    if (count > 0 && !(*pieces = calloc((size_t)count, sizeof **pieces)))
        return MG_FORTRAN_REFUSE(MPI_ERR_NO_MEM, "there is no memory for %d pieces", count);
    for (int i = 0; i < count; i++)
        (*pieces)[i] =
            (MPIX_GpuHaloPiece){given[i].rank, given[i].field, MPI_Type_f2c(given[i].type)};
    return true;
}

MPIX_GpuQueue mg_fortran_fields_queue(void)
{
    return refusal.queue;
}

MPIX_GpuQueue mg_fortran_requests_queue(int count, const MPIX_GpuRequest requests[])
{
    MPIX_GpuQueue queue = MPIX_GPU_QUEUE_NULL;
    for (int i = 0; i < count && !queue; i++)
        MPIX_GpuRequest_get_queue(requests[i], &queue);
    return queue;
}

mg_fortran_text mg_fortran_string(const CFI_cdesc_t *string)
{
    mg_fortran_text copy = {""};
    size_t length = string->elem_len < sizeof copy.text ? string->elem_len : sizeof copy.text - 1;
    while (length && ((const char *)string->base_addr)[length - 1] == ' ')
        length--;
    if (length)
        memcpy(copy.text, string->base_addr, length);
    return copy;
}

MPI_Fint mg_fortran_float16(void)
{
    return MPI_Type_c2f(MPIX_GPU_FLOAT16);
}

MPI_Fint mg_fortran_bfloat16(void)
{
    return MPI_Type_c2f(MPIX_GPU_BFLOAT16);
}

const char *mg_fortran_last_error(size_t *length)
{
    *length = strlen(MPIX_GpuLast_error());
    return MPIX_GpuLast_error();
}
