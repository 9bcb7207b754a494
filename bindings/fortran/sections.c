#include "sections.h"

_Static_assert(sizeof(MPI_Aint) == sizeof(MPI_Count), "both wide lists are read as MPI_Count");

/* A section's size and that of its rows, in items of the program's datatype. */
typedef struct section {
    const char *name;
    MPI_Count items, row_items;
} section;

static bool take_row(const CFI_cdesc_t *array, mg_fortran_message *message, section *self)
{
    MPI_Aint extents[CFI_MAX_RANK], strides[CFI_MAX_RANK];
    MPI_Count bytes = (MPI_Count)array->elem_len, item_bytes;
    for (int d = 0; d < array->rank; d++) {
        bytes *= extents[array->rank - 1 - d] = array->dim[d].extent;
        strides[array->rank - 1 - d] = array->dim[d].sm;
    }
    MPI_Datatype row;
    /* Fortran has no section whose elements overlap. */
    const int status =
        MPIX_GpuType_acquire_row(array->rank, extents, strides, (MPI_Aint)array->elem_len, 0,
                                 message->type, &row, &self->row_items);
    if (status != MPI_SUCCESS)
        return MG_FORTRAN_REFUSE(status, "%s: %s", self->name, MPIX_GpuLast_error());
    MPI_Type_size_x(message->type, &item_bytes);
    self->items = bytes / item_bytes;
    message->type = row;
    message->has_rows = true;
    return true;
}

static bool to_rows(const section *self, MPI_Count *number)
{
    if (*number % self->row_items)
        return MG_FORTRAN_REFUSE(
            MPI_ERR_COUNT,
            "%s is an array section with gaps, so a count or displacement must be a multiple of "
            "%lld, and not %lld; pass a section of just those elements",
            self->name, (long long)self->row_items, (long long)*number);
    *number /= self->row_items;
    return true;
}

static bool take_equal_blocks(const section *self, int blocks, mg_fortran_message *message)
{
    if (blocks && message->count > self->items / blocks)
        return MG_FORTRAN_REFUSE(MPI_ERR_BUFFER,
                                 "%s has %lld items, but the call takes %d times %lld", self->name,
                                 (long long)self->items, blocks, (long long)message->count);
    return to_rows(self, &message->count);
}

static MPI_Count load(const void *list, bool is_wide, int i)
{
    return is_wide ? ((const MPI_Count *)list)[i] : ((const int *)list)[i];
}

static void store(void *list, bool is_wide, int i, MPI_Count number)
{
    if (is_wide)
        ((MPI_Count *)list)[i] = number;
    else
        ((int *)list)[i] = (int)number;
}

static bool take_varied_blocks(const section *self, int blocks, mg_fortran_message *message)
{
    MPI_Count *counts = message->lists = calloc(2 * (size_t)blocks + 1, sizeof *counts);
    if (!counts)
        return MG_FORTRAN_REFUSE(MPI_ERR_NO_MEM, "there is no memory for %d counts", blocks);
    for (int i = 0; i < blocks; i++) {
        MPI_Count count = load(message->counts, message->is_wide, i);
        MPI_Count first = count > 0 ? load(message->displacements, message->is_wide, i) : 0;
        if (first < 0 || count > self->items - first)
            return MG_FORTRAN_REFUSE(
                MPI_ERR_BUFFER, "%s has %lld items, but the call takes %lld from item %lld on",
                self->name, (long long)self->items, (long long)count, (long long)first);
        if (count > 0 && !(to_rows(self, &count) && to_rows(self, &first)))
            return false;
        store(counts, message->is_wide, i, count);
        store(counts + blocks, message->is_wide, i, first);
    }
    message->counts = counts;
    message->displacements = counts + blocks;
    return true;
}

/* A negative count passes, so that the library reports it. */
bool mg_fortran_take_message(const CFI_cdesc_t *array, const char *name, MPIX_GpuQueue queue,
                             mg_fortran_message *message)
{
    if (!mg_fortran_find_gap(array, array->rank))
        return mg_fortran_buffer(array, name, &message->address);
    message->address = array->base_addr;
    int rank, blocks;
    const int status = MPIX_GpuQueue_get_rank(queue, &rank);
    if (status != MPI_SUCCESS)
        return MG_FORTRAN_REFUSE(status, "%s", "");
    if ((message->root && *message->root != rank) || (!message->counts && message->count <= 0))
        return true;
    section self = {.name = name};
    return mg_fortran_count_peers(queue, message->peers, &blocks) &&
           take_row(array, message, &self) &&
           (message->counts ? take_varied_blocks : take_equal_blocks)(&self, blocks, message);
}

void mg_fortran_drop_message(const mg_fortran_message *message)
{
    if (message->has_rows)
        MPIX_GpuType_release_row(message->type);
    free(message->lists);
}
