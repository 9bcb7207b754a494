#include "core/datatype/decode.h"

#include <stdlib.h>

#include "core/datatype/half.h"
#include "core/datatype/number.h"

typedef struct decoder {
    mg_layout_builder *builder;
    mg_number number;
    bool has_number;
    int depth;
} decoder;

/* A constructor's `oldtype`. */
typedef struct element {
    mg_layout_ref ref;
    int64_t extent;
} element;

int64_t mg_type_extent(MPI_Datatype type)
{
    MPI_Count lower, extent;
    MPI_Type_get_extent_x(type, &lower, &extent);
    return extent;
}

static void note_number(decoder *self, mg_number number)
{
    const bool mixed = self->has_number &&
                       (number.kind != self->number.kind || number.bytes != self->number.bytes);
    self->number = mixed ? (mg_number){MG_OPAQUE, 0} : number;
    self->has_number = true;
}

/* Only a value-and-index pair can have a gap inside, and its index is an int. */
static mg_layout_ref predefined(decoder *self, MPI_Datatype type, int combiner)
{
    MPI_Count size, lower, extent;
    MPI_Type_size_x(type, &size);
    MPI_Type_get_true_extent_x(type, &lower, &extent);
    if (size <= 0)
        return mg_layout_run(0);
    note_number(self, mg_number_of(type, combiner));
    if (size == extent)
        return mg_layout_run((uint64_t)size);
    mg_layout_ref halves[] = {mg_layout_run((uint64_t)size - sizeof(int)),
                              {sizeof(int), extent - (int64_t)sizeof(int), 0}};
    return mg_layout_join(self->builder, halves, 2);
}

static mg_layout_ref block(mg_layout_builder *builder, element old, int64_t length, int64_t place,
                           int64_t unit)
{
    return mg_layout_move(builder, mg_layout_repeat(builder, old.ref, length, old.extent), place,
                          unit);
}

/* `lengths` has one entry for all blocks, or one for each. */
static mg_layout_ref indexed(mg_layout_builder *builder, element old, const int64_t *numbers,
                             bool one_length, int64_t unit)
{
    const size_t count = (size_t)numbers[0];
    const int64_t *lengths = numbers + 1, *places = lengths + (one_length ? 1 : count);
    mg_layout_ref *blocks = mg_layout_ref_array(builder, count);
    for (size_t i = 0; blocks && i < count; i++)
        blocks[i] = block(builder, old, lengths[one_length ? 0 : i], places[i], unit);
    const mg_layout_ref all = mg_layout_join(builder, blocks, count);
    free(blocks);
    return all;
}

static mg_layout_ref subarray(mg_layout_builder *builder, element old, const int64_t *numbers)
{
    const int64_t dimensions = numbers[0], *sizes = numbers + 1, *subsizes = sizes + dimensions;
    const int64_t *starts = subsizes + dimensions, order = starts[dimensions];
    for (int64_t i = 0; i < dimensions; i++) {
        const int64_t d = mg_order_dimension(order, dimensions, i);
        old = (element){block(builder, old, subsizes[d], starts[d], old.extent),
                        mg_layout_times(builder, sizes[d], old.extent)};
    }
    return old.ref;
}

/* One process's part of `size` elements that are distributed cyclically in blocks of `length`. */
static mg_layout_ref block_cyclic(mg_layout_builder *builder, element old, int64_t size,
                                  int64_t length, int64_t processes, int64_t process)
{
    const int64_t first = mg_layout_times(builder, process, length);
    const int64_t cycle = mg_layout_times(builder, processes, length);
    if (first >= size || cycle <= 0)
        return mg_layout_run(0);
    const int64_t cycles = (size - first) / cycle, rest = (size - first) % cycle;
    const int64_t whole = cycles + (rest >= length);
    mg_layout_ref parts[] = {
        mg_layout_repeat(builder, block(builder, old, whole ? length : 0, first, old.extent), whole,
                         whole > 1 ? mg_layout_times(builder, cycle, old.extent) : 0),
        block(builder, old, rest < length ? rest : 0, first + cycles * cycle, old.extent)};
    return mg_layout_join(builder, parts, 2);
}

static mg_layout_ref darray(mg_layout_builder *builder, element old, const int64_t *numbers)
{
    const int64_t rank = numbers[1], dimensions = numbers[2], *sizes = numbers + 3;
    const int64_t *ways = sizes + dimensions, *lengths = ways + dimensions;
    const int64_t *processes = lengths + dimensions, order = processes[dimensions];
    for (int64_t i = 0; i < dimensions; i++) {
        const int64_t d = mg_order_dimension(order, dimensions, i);
        /* The grid of processes is in C's order, whatever the array's. */
        int64_t process = rank;
        for (int64_t later = d + 1; later < dimensions; later++)
            process /= processes[later];
        const int64_t length =
            ways[d] != MPI_DISTRIBUTE_NONE && lengths[d] != MPI_DISTRIBUTE_DFLT_DARG ? lengths[d]
            : ways[d] == MPI_DISTRIBUTE_CYCLIC                                       ? 1
                                               : (sizes[d] + processes[d] - 1) / processes[d];
        old = (element){
            block_cyclic(builder, old, sizes[d], length, processes[d], process % processes[d]),
            mg_layout_times(builder, sizes[d], old.extent)};
    }
    return old.ref;
}

static mg_layout_ref construct(mg_layout_builder *builder, int combiner, const int64_t *numbers,
                               element old)
{
    switch (combiner) {
    case MPI_COMBINER_DUP:
    case MPI_COMBINER_RESIZED:
        return old.ref;
    case MPI_COMBINER_CONTIGUOUS:
        return block(builder, old, numbers[0], 0, 0);
    case MPI_COMBINER_VECTOR:
        return mg_layout_repeat(builder, block(builder, old, numbers[1], 0, 0), numbers[0],
                                mg_layout_times(builder, numbers[2], old.extent));
    case MPI_COMBINER_HVECTOR:
        return mg_layout_repeat(builder, block(builder, old, numbers[1], 0, 0), numbers[0],
                                numbers[2]);
    case MPI_COMBINER_INDEXED:
    case MPI_COMBINER_INDEXED_BLOCK:
        return indexed(builder, old, numbers, combiner == MPI_COMBINER_INDEXED_BLOCK, old.extent);
    case MPI_COMBINER_HINDEXED:
    case MPI_COMBINER_HINDEXED_BLOCK:
        return indexed(builder, old, numbers, combiner == MPI_COMBINER_HINDEXED_BLOCK, 1);
    case MPI_COMBINER_SUBARRAY:
        return subarray(builder, old, numbers);
    case MPI_COMBINER_DARRAY:
        return darray(builder, old, numbers);
    default:
        builder->status =
            MG_FAIL(MPI_ERR_TYPE, "the datatype's combiner, %d, is unknown", combiner);
        return mg_layout_run(0);
    }
}

/* NOLINTBEGIN(misc-no-recursion): MG_MAX_TYPE_DEPTH bounds the depth */
static element decode(decoder *self, MPI_Datatype type);

static mg_layout_ref structure(decoder *self, const mg_type_contents *contents)
{
    const size_t count = contents->type_count;
    const int64_t *lengths = contents->numbers + 1, *places = lengths + count;
    mg_layout_ref *blocks = mg_layout_ref_array(self->builder, count);
    element old = {{0}, 0};
    for (size_t i = 0; blocks && i < count; i++) {
        if (i == 0 || contents->types[i] != contents->types[i - 1])
            old = decode(self, contents->types[i]);
        blocks[i] = block(self->builder, old, lengths[i], places[i], 1);
    }
    const mg_layout_ref all = mg_layout_join(self->builder, blocks, count);
    free(blocks);
    return all;
}

static mg_layout_ref derived(decoder *self, const mg_type_contents *contents)
{
    const mg_number half = {mg_half_kind_of_derived(contents), sizeof(uint16_t)};
    if (half.kind) {
        note_number(self, half);
        return mg_layout_run(half.bytes);
    }
    return contents->combiner == MPI_COMBINER_STRUCT
               ? structure(self, contents)
               : construct(self->builder, contents->combiner, contents->numbers,
                           decode(self, contents->types[0]));
}

static element decode(decoder *self, MPI_Datatype type)
{
    mg_layout_builder *builder = self->builder;
    element result = {{0}, mg_type_extent(type)};
    MPI_Count size = 0;
    MPI_Type_size_x(type, &size);
    if (builder->status == MPI_SUCCESS && self->depth > MG_MAX_TYPE_DEPTH)
        builder->status = MG_FAIL(MPI_ERR_TYPE, "the datatype nests more than %d constructors",
                                  MG_MAX_TYPE_DEPTH);
    if (builder->status != MPI_SUCCESS || size == 0)
        return result;
    mg_type_contents contents;
    builder->status = mg_type_contents_read(type, &contents);
    self->depth++;
    if (builder->status == MPI_SUCCESS)
        result.ref =
            contents.numbers ? derived(self, &contents) : predefined(self, type, contents.combiner);
    self->depth--;
    mg_type_contents_destroy(&contents);
    if (builder->status == MPI_SUCCESS && result.ref.bytes != (uint64_t)size)
        builder->status = MG_FAIL(
            MPI_ERR_TYPE, "MPI gives the datatype %lld bytes, but its constructor names %llu",
            (long long)size, (unsigned long long)result.ref.bytes);
    return result;
}
/* NOLINTEND(misc-no-recursion) */

mg_layout_ref mg_type_decode(mg_layout_builder *builder, MPI_Datatype type, mg_number *number)
{
    decoder self = {.builder = builder};
    const mg_layout_ref ref = decode(&self, type).ref;
    *number = self.number;
    return ref;
}
