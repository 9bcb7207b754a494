#include "core/types/form.h"

#include <stdlib.h>
#include <string.h>

#include "util/error.h"

enum {
    ALIGN_WORDS = _Alignof(mg_shape) / sizeof(uint64_t),
    MOST_WORDS = 1 << 30,
    /* Equal items are found without a search, which is worth this many times as many of them. */
    WORTH_MERGING = 8,
};

static const mg_form empty;

static bool is_within_reach(mg_forms *forms, int64_t value, bool overflowed)
{
    if (forms->status == MPI_SUCCESS &&
        (overflowed || value > MG_FORM_REACH || value < -MG_FORM_REACH))
        forms->status = MG_FAIL(MPI_ERR_COUNT, "the data reaches over more than memory can hold");
    return forms->status == MPI_SUCCESS;
}

int64_t mg_forms_times(mg_forms *forms, int64_t count, int64_t unit)
{
    int64_t product;
    const bool overflowed = __builtin_mul_overflow(count, unit, &product);
    return is_within_reach(forms, product, overflowed) ? product : 0;
}

mg_form *mg_forms_array(mg_forms *forms, size_t count)
{
    mg_form *items = forms->status == MPI_SUCCESS ? calloc(count + 1, sizeof *items) : NULL;
    if (!items && forms->status == MPI_SUCCESS)
        forms->status = MG_NO_MEMORY();
    return items;
}

void mg_forms_destroy(mg_forms *forms)
{
    free(forms->words);
    mg_map_destroy(&forms->strided);
    *forms = (mg_forms){0};
}

static mg_shape *node_at(const mg_forms *forms, uint32_t node)
{
    return (mg_shape *)(forms->words + node);
}

/* Returns the node, or 0. Pointers to other nodes do not survive it. */
static uint32_t add_node(mg_forms *forms, mg_shape shape, mg_form item, size_t list_bytes)
{
    const size_t node = mg_max(forms->count, ALIGN_WORDS);
    const size_t end =
        mg_round_up(node + (sizeof shape + list_bytes) / sizeof(uint64_t), ALIGN_WORDS);
    if (forms->status == MPI_SUCCESS && end > MOST_WORDS)
        forms->status = MG_FAIL(MPI_ERR_NO_MEM, "the layout's list of blocks takes over 8 GiB");
    if (forms->status == MPI_SUCCESS && end > forms->size) {
        const size_t size = mg_max(end, 2 * forms->size);
        uint64_t *words = realloc(forms->words, size * sizeof *words);
        if (words) {
            forms->words = words;
            forms->size = size;
        } else {
            forms->status = MG_NO_MEMORY();
        }
    }
    if (forms->status != MPI_SUCCESS)
        return 0;
    memset(forms->words + forms->count, 0, (end - forms->count) * sizeof(uint64_t));
    forms->count = end;
    shape.item = item.node ? (uint32_t)node - item.node : 0;
    *node_at(forms, (uint32_t)node) = shape;
    return (uint32_t)node;
}

mg_bounds mg_shape_bounds(const mg_shape *shape, uint64_t bytes)
{
    if (!shape)
        return (mg_bounds){0, (int64_t)bytes};
    const int64_t last = shape->kind == MG_SHAPE_STRIDED
                             ? (int64_t)(bytes / shape->item_bytes.value - 1) * shape->stride
                             : 0;
    return (mg_bounds){shape->low + (last < 0 ? last : 0), shape->high + (last > 0 ? last : 0)};
}

static mg_bounds range_of(const mg_forms *forms, mg_form form)
{
    return mg_shape_bounds(mg_form_shape(forms->words, form), form.bytes);
}

static mg_form checked(mg_forms *forms, mg_form form)
{
    if (forms->status != MPI_SUCCESS)
        return empty;
    const mg_bounds range = range_of(forms, form);
    return is_within_reach(forms, range.low, false) && is_within_reach(forms, range.high, false) &&
                   is_within_reach(forms, form.offset, false)
               ? form
               : empty;
}

mg_form mg_form_move(mg_forms *forms, mg_form form, int64_t count, int64_t unit)
{
    if (!form.bytes)
        return empty;
    form.offset += mg_forms_times(forms, count, unit);
    return is_within_reach(forms, form.offset, false) ? form : empty;
}

static uint32_t strided_node(mg_forms *forms, mg_form item, int64_t stride)
{
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    const uint64_t key = ((item.bytes * odd + item.node) * odd + (uint64_t)stride) * 2 + 1;
    const mg_value *known = mg_map_find(&forms->strided, key);
    if (known) {
        const uint32_t node = (uint32_t)known->number;
        const mg_shape *shape = node_at(forms, node);
        if (shape->item_bytes.value == item.bytes && shape->stride == stride &&
            shape->item == (item.node ? node - item.node : 0))
            return node;
    }
    const mg_bounds range = range_of(forms, item);
    const uint32_t node = add_node(
        forms,
        (mg_shape){mg_divisor_of(item.bytes), stride, 0, MG_SHAPE_STRIDED, range.low, range.high},
        item, 0);
    if (node && !known)
        forms->status = mg_map_add(&forms->strided, key, (mg_value){.number = node});
    return node;
}

/* Whether an item that lies `distance` after this one's start simply goes on with it. */
static bool goes_on(const mg_forms *forms, mg_form item, int64_t distance)
{
    const mg_shape *shape = mg_form_shape(forms->words, item);
    int64_t length = (int64_t)item.bytes;
    return (!shape || (shape->kind == MG_SHAPE_STRIDED &&
                       !__builtin_mul_overflow(item.bytes / shape->item_bytes.value, shape->stride,
                                               &length))) &&
           length == distance;
}

mg_form mg_form_repeat(mg_forms *forms, mg_form item, int64_t count, int64_t stride)
{
    if (count <= 0 || !item.bytes)
        return empty;
    mg_form all = {(uint64_t)mg_forms_times(forms, count, (int64_t)item.bytes), item.offset,
                   item.node};
    mg_forms_times(forms, count - 1, stride);
    if (forms->status == MPI_SUCCESS && count > 1 && !goes_on(forms, item, stride))
        all.node = strided_node(forms, item, stride);
    return checked(forms, all);
}

static bool are_alike(const mg_form items[], size_t count)
{
    for (size_t i = 1; i < count; i++)
        if (items[i].bytes != items[0].bytes || items[i].node != items[0].node)
            return false;
    return true;
}

static bool touches(const mg_form *before, const mg_form *after)
{
    return !before->node && !after->node &&
           before->offset + (int64_t)before->bytes == after->offset;
}

static size_t count_runs(const mg_form items[], size_t count)
{
    size_t runs = 1;
    for (size_t i = 1; i < count; i++)
        runs += !touches(&items[i - 1], &items[i]);
    return runs;
}

static size_t merge_runs(mg_form items[], size_t count)
{
    size_t last = 0;
    for (size_t i = 1; i < count; i++)
        if (touches(&items[last], &items[i]))
            items[last].bytes += items[i].bytes;
        else
            items[++last] = items[i];
    return last + 1;
}

/* If items that are alike come in equal, evenly spaced groups, each group becomes one item. */
static size_t fold(mg_forms *forms, mg_form items[], size_t count)
{
    const int64_t stride = items[1].offset - items[0].offset;
    size_t group = 2;
    while (group < count && items[group].offset - items[group - 1].offset == stride)
        group++;
    for (size_t i = group; i < count; i++)
        if (count % group || (i % group && items[i].offset - items[i - 1].offset != stride))
            return count;
    const mg_form whole = mg_form_repeat(forms, items[0], (int64_t)group, stride);
    for (size_t i = 0; i < count / group; i++)
        items[i] = (mg_form){whole.bytes, items[i * group].offset, whole.node};
    return count / group;
}

static uint32_t add_list(mg_forms *forms, const mg_form items[], size_t count)
{
    const bool alike = are_alike(items, count);
    const uint32_t node =
        alike ? add_node(forms, (mg_shape){mg_divisor_of(items[0].bytes), .kind = MG_SHAPE_INDEXED},
                         items[0], count * sizeof(int64_t))
              : add_node(forms, (mg_shape){{count, 0}, .kind = MG_SHAPE_RAGGED}, empty,
                         (count + 1) * sizeof(mg_part));
    if (!node)
        return 0;
    mg_shape *shape = node_at(forms, node);
    mg_part *parts = (mg_part *)(shape + 1);
    for (size_t i = 0; i < count; i++) {
        const int64_t offset = items[i].offset - items[0].offset;
        const mg_bounds range = range_of(forms, items[i]);
        shape->low = offset + range.low < shape->low ? offset + range.low : shape->low;
        shape->high = offset + range.high > shape->high ? offset + range.high : shape->high;
        if (alike) {
            ((int64_t *)(shape + 1))[i] = offset;
            continue;
        }
        parts[i].offset = offset;
        parts[i].item = items[i].node ? node - items[i].node : 0;
        parts[i + 1].start = parts[i].start + items[i].bytes;
    }
    return node;
}

mg_form mg_form_join(mg_forms *forms, mg_form items[], size_t count)
{
    uint64_t bytes = 0;
    size_t kept = 0;
    for (size_t i = 0; i < count && is_within_reach(forms, (int64_t)bytes, false); i++) {
        bytes += items[i].bytes;
        items[kept] = items[i];
        kept += items[kept].bytes != 0;
    }
    if (!kept || !is_within_reach(forms, (int64_t)bytes, false))
        return empty;
    if (!are_alike(items, kept) || count_runs(items, kept) * WORTH_MERGING <= kept)
        kept = merge_runs(items, kept);
    for (size_t before = 0; kept > 1 && kept != before && are_alike(items, kept);) {
        before = kept;
        kept = fold(forms, items, kept);
    }
    if (kept == 1 || forms->status != MPI_SUCCESS)
        return checked(forms, items[0]);
    return checked(forms, (mg_form){bytes, items[0].offset, add_list(forms, items, kept)});
}

mg_form mg_form_in_fields(mg_forms *forms, mg_form item, uint32_t fields)
{
    if (!item.bytes)
        return empty;
    const mg_shape shape = {mg_divisor_of(item.bytes), item.offset, 0, MG_SHAPE_FIELDS, 0, 0};
    return checked(forms, (mg_form){(uint64_t)mg_forms_times(forms, fields, (int64_t)item.bytes), 0,
                                    add_node(forms, shape, item, 0)});
}
