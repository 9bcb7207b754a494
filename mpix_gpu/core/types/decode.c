#include "core/types/decode.h"

#include <stdlib.h>

#include "core/types/number.h"
#include "core/types/recipe.h"

typedef struct decoder {
    mg_forms *forms;
    mg_number number;
    bool has_number;
    int depth;
} decoder;

/* A type as a constructor repeats it. */
typedef struct element {
    mg_form form;
    int64_t extent;
} element;

int64_t mg_type_extent(MPI_Datatype type)
{
    MPI_Count lower, extent;
    MPI_Type_get_extent_x(type, &lower, &extent);
    return extent;
}

/* Only a pair of a value and an index can have a gap inside, and the index is an int. */
static mg_form predefined(decoder *self, MPI_Datatype type, int combiner)
{
    MPI_Count size, lower, extent;
    MPI_Type_size_x(type, &size);
    MPI_Type_get_true_extent_x(type, &lower, &extent);
    if (size <= 0)
        return mg_form_run(0);
    const mg_number number = mg_number_of(type, combiner);
    const bool mixed = self->has_number &&
                       (number.kind != self->number.kind || number.bytes != self->number.bytes);
    self->number = mixed ? (mg_number){MG_OPAQUE, 0} : number;
    self->has_number = true;
    if (size == extent)
        return mg_form_run((uint64_t)size);
    mg_form halves[] = {mg_form_run((uint64_t)size - sizeof(int)),
                        {sizeof(int), extent - (int64_t)sizeof(int), 0}};
    return mg_form_join(self->forms, halves, 2);
}

static mg_form block(mg_forms *forms, element old, int64_t length, int64_t place, int64_t unit)
{
    return mg_form_move(forms, mg_form_repeat(forms, old.form, length, old.extent), place, unit);
}

/* `lengths` has one entry for all blocks, or one for each. */
static mg_form indexed(mg_forms *forms, element old, const int64_t *numbers, bool one_length,
                       int64_t unit)
{
    const size_t count = (size_t)numbers[0];
    const int64_t *lengths = numbers + 1, *places = lengths + (one_length ? 1 : count);
    mg_form *blocks = mg_forms_array(forms, count);
    for (size_t i = 0; blocks && i < count; i++)
        blocks[i] = block(forms, old, lengths[one_length ? 0 : i], places[i], unit);
    const mg_form all = mg_form_join(forms, blocks, count);
    free(blocks);
    return all;
}

static mg_form subarray(mg_forms *forms, element old, const int64_t *numbers)
{
    const int64_t dimensions = numbers[0], *sizes = numbers + 1, *subsizes = sizes + dimensions;
    const int64_t *starts = subsizes + dimensions, order = starts[dimensions];
    for (int64_t i = 0; i < dimensions; i++) {
        const int64_t d = mg_order_dimension(order, dimensions, i);
        old = (element){block(forms, old, subsizes[d], starts[d], old.extent),
                        mg_forms_times(forms, sizes[d], old.extent)};
    }
    return old.form;
}

/* What one process has of `size` elements that are dealt out in blocks of `length`. */
static mg_form dealt(mg_forms *forms, element old, int64_t size, int64_t length, int64_t processes,
                     int64_t process)
{
    const int64_t first = mg_forms_times(forms, process, length);
    const int64_t cycle = mg_forms_times(forms, processes, length);
    if (first >= size || cycle <= 0)
        return mg_form_run(0);
    const int64_t cycles = (size - first) / cycle, rest = (size - first) % cycle;
    const int64_t whole = cycles + (rest >= length);
    mg_form parts[] = {
        mg_form_repeat(forms, block(forms, old, whole ? length : 0, first, old.extent), whole,
                       whole > 1 ? mg_forms_times(forms, cycle, old.extent) : 0),
        block(forms, old, rest < length ? rest : 0, first + cycles * cycle, old.extent)};
    return mg_form_join(forms, parts, 2);
}

static mg_form darray(mg_forms *forms, element old, const int64_t *numbers)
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
        old = (element){dealt(forms, old, sizes[d], length, processes[d], process % processes[d]),
                        mg_forms_times(forms, sizes[d], old.extent)};
    }
    return old.form;
}

static mg_form construct(mg_forms *forms, int combiner, const int64_t *numbers, element old)
{
    switch (combiner) {
    case MPI_COMBINER_DUP:
    case MPI_COMBINER_RESIZED:
        return old.form;
    case MPI_COMBINER_CONTIGUOUS:
        return block(forms, old, numbers[0], 0, 0);
    case MPI_COMBINER_VECTOR:
        return mg_form_repeat(forms, block(forms, old, numbers[1], 0, 0), numbers[0],
                              mg_forms_times(forms, numbers[2], old.extent));
    case MPI_COMBINER_HVECTOR:
        return mg_form_repeat(forms, block(forms, old, numbers[1], 0, 0), numbers[0], numbers[2]);
    case MPI_COMBINER_INDEXED:
    case MPI_COMBINER_INDEXED_BLOCK:
        return indexed(forms, old, numbers, combiner == MPI_COMBINER_INDEXED_BLOCK, old.extent);
    case MPI_COMBINER_HINDEXED:
    case MPI_COMBINER_HINDEXED_BLOCK:
        return indexed(forms, old, numbers, combiner == MPI_COMBINER_HINDEXED_BLOCK, 1);
    case MPI_COMBINER_SUBARRAY:
        return subarray(forms, old, numbers);
    case MPI_COMBINER_DARRAY:
        return darray(forms, old, numbers);
    default:
        forms->status = MG_FAIL(MPI_ERR_TYPE, "the datatype's combiner, %d, is unknown", combiner);
        return mg_form_run(0);
    }
}

/* NOLINTBEGIN(misc-no-recursion): as deep as the type, which has a limit */
static element decode(decoder *self, MPI_Datatype type);

static mg_form structure(decoder *self, const mg_recipe *recipe)
{
    const size_t count = recipe->type_count;
    const int64_t *lengths = recipe->numbers + 1, *places = lengths + count;
    mg_form *blocks = mg_forms_array(self->forms, count);
    element old = {{0}, 0};
    for (size_t i = 0; blocks && i < count; i++) {
        if (i == 0 || recipe->types[i] != recipe->types[i - 1])
            old = decode(self, recipe->types[i]);
        blocks[i] = block(self->forms, old, lengths[i], places[i], 1);
    }
    const mg_form all = mg_form_join(self->forms, blocks, count);
    free(blocks);
    return all;
}

static element decode(decoder *self, MPI_Datatype type)
{
    mg_forms *forms = self->forms;
    element result = {{0}, mg_type_extent(type)};
    MPI_Count size = 0;
    MPI_Type_size_x(type, &size);
    if (forms->status == MPI_SUCCESS && self->depth > MG_MAX_TYPE_DEPTH)
        forms->status = MG_FAIL(MPI_ERR_TYPE, "the datatype nests more than %d constructors",
                                MG_MAX_TYPE_DEPTH);
    if (forms->status != MPI_SUCCESS || size == 0)
        return result;
    mg_recipe recipe;
    forms->status = mg_recipe_read(type, &recipe);
    self->depth++;
    if (forms->status == MPI_SUCCESS)
        result.form =
            !recipe.numbers ? predefined(self, type, recipe.combiner)
            : recipe.combiner == MPI_COMBINER_STRUCT
                ? structure(self, &recipe)
                : construct(forms, recipe.combiner, recipe.numbers, decode(self, recipe.types[0]));
    self->depth--;
    mg_recipe_destroy(&recipe);
    if (forms->status == MPI_SUCCESS && result.form.bytes != (uint64_t)size)
        forms->status = MG_FAIL(MPI_ERR_TYPE,
                                "MPI gives the datatype %lld bytes, but its constructor names %llu",
                                (long long)size, (unsigned long long)result.form.bytes);
    return result;
}
/* NOLINTEND(misc-no-recursion) */

mg_form mg_type_decode(mg_forms *forms, MPI_Datatype type, mg_number *number)
{
    decoder self = {.forms = forms};
    const mg_form form = decode(&self, type).form;
    *number = self.number;
    return form;
}
