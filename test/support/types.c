/* Generates random datatypes, and packs them with plain MPI. */
#include "types.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_BLOCKS = 9, DIMENSIONS = 3, GUARD_BYTES = 64, MOST_EXTENT = 1 << 20 };

static int pick(uint64_t *seed, int least, int most)
{
    return least + (int)draw(seed, (uint64_t)most - (uint64_t)least + 1);
}

static MPI_Aint extent_of(MPI_Datatype type)
{
    MPI_Aint lower, extent;
    MPI_Type_get_extent(type, &lower, &extent);
    return extent;
}

/* None is complex: Open MPI 5 packs those wrongly if a stride is no multiple of their size. */
static MPI_Datatype leaf(uint64_t *seed)
{
    const MPI_Datatype leaves[] = {MPI_CHAR,   MPI_SHORT,  MPI_INT,       MPI_FLOAT,
                                   MPI_DOUBLE, MPI_DOUBLE, MPI_SHORT_INT, MPI_DOUBLE_INT,
                                   MPI_2INT,   MPI_INT64_T};
    MPI_Datatype copy;
    MPI_Type_dup(leaves[draw(seed, COUNT_OF(leaves))], &copy);
    return copy;
}

/* Blocks with gaps between them, in a random order or in rising order. */
typedef struct blocks {
    int count, lengths[MOST_BLOCKS], places[MOST_BLOCKS];
    MPI_Aint addresses[MOST_BLOCKS];
} blocks;

static blocks random_blocks(uint64_t *seed, MPI_Aint extent, bool one_length)
{
    blocks list = {pick(seed, 1, MOST_BLOCKS), {pick(seed, 1, 4)}, {0}, {0}};
    const bool shuffled = draw(seed, 2), even = !draw(seed, 3);
    for (int i = 0, place = pick(seed, -5, 2); i < list.count; i++) {
        const int at = shuffled ? pick(seed, 0, i) : i;
        const int length = one_length || i == 0 ? list.lengths[0] : pick(seed, 0, 4);
        list.lengths[i] = list.lengths[at];
        list.places[i] = list.places[at];
        list.lengths[at] = length;
        list.places[at] = place;
        place += length + (even ? 1 : pick(seed, 0, 2));
    }
    for (int i = 0, skew = pick(seed, 0, 1); i < list.count; i++)
        list.addresses[i] = list.places[i] * (extent + (MPI_Aint)skew * 4);
    return list;
}

MPI_Datatype cyclic_sample(int places[CYCLIC_PLACES])
{
    const int ways[] = {MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_BLOCK}, rows[] = {2, 3, 6};
    MPI_Datatype type;
    MPI_Type_create_darray(4, 2, 2, (int[]){7, 9}, ways, (int[]){2, MPI_DISTRIBUTE_DFLT_DARG},
                           (int[]){2, 2}, MPI_ORDER_C, MPI_INT, &type);
    MPI_Type_commit(&type);
    for (int i = 0; i < CYCLIC_PLACES; i++)
        places[i] = rows[i / 5] * 9 + i % 5;
    return type;
}

bool mpi_packs_cyclic_arrays(void)
{
    int array[CYCLIC_ARRAY], wanted[CYCLIC_PLACES], packed[CYCLIC_PLACES], position = 0;
    MPI_Datatype type = cyclic_sample(wanted);
    for (int i = 0; i < CYCLIC_ARRAY; i++)
        array[i] = i;
    MPI_Pack(array, 1, type, packed, sizeof packed, &position, MPI_COMM_SELF);
    MPI_Type_free(&type);
    return !memcmp(packed, wanted, sizeof wanted);
}

static MPI_Datatype array_of(uint64_t *seed, MPI_Datatype old, bool distributed)
{
    const int ways[] = {MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_NONE};
    const int dimensions = pick(seed, 1, DIMENSIONS);
    const int order = draw(seed, 2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    int sizes[DIMENSIONS], parts[DIMENSIONS], starts[DIMENSIONS];
    int way[DIMENSIONS], lengths[DIMENSIONS], processes[DIMENSIONS], all = 1;
    bool cyclic = false;
    for (int d = 0; d < dimensions; d++) {
        sizes[d] = pick(seed, 1, 11);
        parts[d] = pick(seed, 1, sizes[d]);
        starts[d] = pick(seed, 0, sizes[d] - parts[d]);
        way[d] = ways[draw(seed, COUNT_OF(ways))];
        processes[d] = way[d] == MPI_DISTRIBUTE_NONE ? 1 : pick(seed, 1, 3);
        lengths[d] = way[d] == MPI_DISTRIBUTE_NONE || draw(seed, 2) ? MPI_DISTRIBUTE_DFLT_DARG
                     : way[d] == MPI_DISTRIBUTE_CYCLIC              ? pick(seed, 1, 3)
                                                                    : sizes[d] / processes[d] + 1;
        all *= processes[d];
        cyclic |= way[d] == MPI_DISTRIBUTE_CYCLIC;
    }
    const int owner = distributed ? pick(seed, 0, all - 1) : 0;
    MPI_Datatype made;
    if (distributed && (!cyclic || mpi_packs_cyclic_arrays()))
        MPI_Type_create_darray(all, owner, dimensions, sizes, way, lengths, processes, order, old,
                               &made);
    else
        MPI_Type_create_subarray(dimensions, sizes, parts, starts, order, old, &made);
    return made;
}

/* NOLINTBEGIN(misc-no-recursion): a type is a tree, at most `depth` deep */
static MPI_Datatype nested(uint64_t *seed, int depth);

static MPI_Datatype structure(uint64_t *seed, MPI_Datatype first, int depth)
{
    enum { MEMBERS = 3 };
    MPI_Datatype members[MEMBERS] = {first, nested(seed, depth - 1), leaf(seed)}, made;
    int lengths[MEMBERS];
    MPI_Aint places[MEMBERS], end = pick(seed, -8, 8);
    for (int i = MEMBERS - 1; i >= 0; i--) {
        MPI_Aint lower, extent;
        MPI_Type_get_extent(members[i], &lower, &extent);
        lengths[i] = pick(seed, 1, 2);
        places[i] = end - lower;
        end += lengths[i] * extent + 4 * (MPI_Aint)pick(seed, 0, 2);
    }
    MPI_Type_create_struct(MEMBERS, lengths, places, members, &made);
    MPI_Type_free(&members[1]);
    MPI_Type_free(&members[2]);
    return made;
}

static MPI_Datatype construct(uint64_t *seed, MPI_Datatype old, int depth)
{
    const int which = pick(seed, 0, 10), count = pick(seed, 1, 12), length = pick(seed, 1, 3);
    /* Never -1, which Open MPI takes to mean no gaps. */
    const int step = length + pick(seed, 0, 3), stride = draw(seed, 5) ? step : -1 - step;
    const MPI_Aint extent = extent_of(old);
    const blocks list = random_blocks(seed, extent, which == 5 || which == 6);
    MPI_Datatype made;
    if (which == 0)
        MPI_Type_contiguous(count, old, &made);
    else if (which == 1)
        MPI_Type_vector(count, length, stride, old, &made);
    else if (which == 2)
        MPI_Type_create_hvector(count, length, stride * (extent + pick(seed, 0, 2)), old, &made);
    else if (which == 3)
        MPI_Type_indexed(list.count, list.lengths, list.places, old, &made);
    else if (which == 4)
        MPI_Type_create_hindexed(list.count, list.lengths, list.addresses, old, &made);
    else if (which == 5)
        MPI_Type_create_indexed_block(list.count, list.lengths[0], list.places, old, &made);
    else if (which == 6)
        MPI_Type_create_hindexed_block(list.count, list.lengths[0], list.addresses, old, &made);
    else if (which == 7)
        MPI_Type_create_resized(old, stride, extent + 4 * (MPI_Aint)length, &made);
    else if (which == 8)
        made = structure(seed, old, depth);
    else
        made = array_of(seed, old, which == 9);
    return made;
}

static MPI_Datatype nested(uint64_t *seed, int depth)
{
    if (!depth)
        return leaf(seed);
    MPI_Datatype old = nested(seed, depth - 1), made = construct(seed, old, depth);
    int bytes;
    MPI_Type_size(made, &bytes);
    const bool usable = bytes > 0 && extent_of(made) > 0 && extent_of(made) <= MOST_EXTENT;
    MPI_Type_free(usable ? &old : &made);
    return usable ? made : old;
}
/* NOLINTEND(misc-no-recursion) */

MPI_Datatype random_type(uint64_t *seed)
{
    MPI_Datatype type = nested(seed, pick(seed, 1, 4));
    MPI_Type_commit(&type);
    return type;
}

typed typed_of(MPI_Datatype type, int count, size_t skew)
{
    int bytes;
    MPI_Aint lower, extent;
    MPI_Type_size(type, &bytes);
    MPI_Type_get_true_extent(type, &lower, &extent);
    const MPI_Aint base = (GUARD_BYTES - lower) / 16 * 16 + (MPI_Aint)skew;
    return (typed){type, count, (size_t)bytes * (size_t)count,
                   (size_t)(base + lower + extent + (count - 1) * extent_of(type)) + GUARD_BYTES,
                   base};
}

void pack_by_mpi(const char *from, int count, MPI_Datatype type, char *packed, int bytes)
{
    MPI_Status status;
    int received;
    OK(MPI_Sendrecv(from, count, type, 0, 0, packed, bytes, MPI_PACKED, 0, 0, MPI_COMM_SELF,
                    &status));
    MPI_Get_count(&status, MPI_PACKED, &received);
    assert_int_equal(received, bytes);
}

void typed_pack(const typed *data, const char *room, char *packed)
{
    pack_by_mpi(room + data->base, data->count, data->type, packed, (int)data->bytes);
}

void typed_unpack(const typed *data, const char *packed, char *room)
{
    int position = 0;
    MPI_Unpack(packed, (int)data->bytes, &position, room + data->base, data->count, data->type,
               MPI_COMM_SELF);
}

bool typed_overlaps(const typed *data)
{
    char *room = host_memory(data->room), *ones = host_memory(data->bytes);
    memset(ones, 1, data->bytes);
    typed_unpack(data, ones, room);
    size_t marked = 0;
    for (size_t i = 0; i < data->room; i++)
        marked += room[i] != 0;
    free(room);
    free(ones);
    return marked != data->bytes;
}
