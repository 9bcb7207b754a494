#include "core/datatype/layout_builder.h"

#include <stdlib.h>
#include <string.h>

#include "util/error.h"

enum {
    ALIGN_WORDS = _Alignof(mg_layout) / sizeof(uint64_t),
    MOST_WORDS = 1 << 30,
    /* Equal items need no binary search, so merge them only if that divides their count by this. */
    WORTH_MERGING = 8,
};

static const mg_layout_ref empty;

static bool is_in_range(mg_layout_builder *builder, int64_t value, bool overflowed)
{
    if (builder->status == MPI_SUCCESS &&
        (overflowed || value > MG_LAYOUT_REACH || value < -MG_LAYOUT_REACH))
        builder->status = MG_FAIL(MPI_ERR_COUNT, "the data reaches over more than memory can hold");
    return builder->status == MPI_SUCCESS;
}

int64_t mg_layout_times(mg_layout_builder *builder, int64_t count, int64_t unit)
{
    int64_t product;
    const bool overflowed = __builtin_mul_overflow(count, unit, &product);
    return is_in_range(builder, product, overflowed) ? product : 0;
}

mg_layout_ref *mg_layout_ref_array(mg_layout_builder *builder, size_t count)
{
    mg_layout_ref *items = builder->status == MPI_SUCCESS ? calloc(count + 1, sizeof *items) : NULL;
    if (!items && builder->status == MPI_SUCCESS)
        builder->status = MG_NO_MEMORY();
    return items;
}

void mg_layout_builder_destroy(mg_layout_builder *builder)
{
    free(builder->words);
    mg_map_destroy(&builder->strided);
    *builder = (mg_layout_builder){0};
}

static mg_layout *node_at(const mg_layout_builder *builder, uint32_t node)
{
    return (mg_layout *)(builder->words + node);
}

/* Adds zeroed words up to `end`, and returns whether it could. The table may move, which
 * invalidates pointers to its nodes. */
static bool grow(mg_layout_builder *builder, size_t end)
{
    if (builder->status == MPI_SUCCESS && end > MOST_WORDS)
        builder->status = MG_FAIL(MPI_ERR_NO_MEM, "the layout's list of blocks takes over 8 GiB");
    if (builder->status == MPI_SUCCESS && end > builder->size) {
        const size_t size = mg_max(end, 2 * builder->size);
        uint64_t *words = realloc(builder->words, size * sizeof *words);
        if (words) {
            builder->words = words;
            builder->size = size;
        } else {
            builder->status = MG_NO_MEMORY();
        }
    }
    if (builder->status != MPI_SUCCESS)
        return false;
    memset(builder->words + builder->count, 0, (end - builder->count) * sizeof(uint64_t));
    builder->count = end;
    return true;
}

uint32_t mg_layout_builder_include(mg_layout_builder *builder, const uint64_t *words, size_t bytes)
{
    const size_t first = builder->count;
    if (bytes && grow(builder, first + bytes / sizeof *words))
        memcpy(builder->words + first, words, bytes);
    return (uint32_t)first;
}

/* Returns the new node, or 0. */
static uint32_t add_node(mg_layout_builder *builder, mg_layout layout, mg_layout_ref item,
                         size_t list_bytes)
{
    const size_t node = mg_max(builder->count, ALIGN_WORDS);
    if (!grow(builder,
              mg_round_up(node + (sizeof layout + list_bytes) / sizeof(uint64_t), ALIGN_WORDS)))
        return 0;
    layout.item = item.node ? (uint32_t)node - item.node : 0;
    *node_at(builder, (uint32_t)node) = layout;
    return (uint32_t)node;
}

mg_bounds mg_layout_bounds(const mg_layout *layout, uint64_t bytes)
{
    if (!layout)
        return (mg_bounds){0, (int64_t)bytes};
    const int64_t last = layout->kind == MG_LAYOUT_STRIDED
                             ? (int64_t)(bytes / layout->item_bytes.value - 1) * layout->stride
                             : 0;
    return (mg_bounds){layout->low + (last < 0 ? last : 0), layout->high + (last > 0 ? last : 0)};
}

static mg_bounds range_of(const mg_layout_builder *builder, mg_layout_ref ref)
{
    return mg_layout_bounds(mg_layout_at(builder->words, ref), ref.bytes);
}

static mg_layout_ref checked(mg_layout_builder *builder, mg_layout_ref ref)
{
    if (builder->status != MPI_SUCCESS)
        return empty;
    const mg_bounds range = range_of(builder, ref);
    return is_in_range(builder, range.low, false) && is_in_range(builder, range.high, false) &&
                   is_in_range(builder, ref.offset, false)
               ? ref
               : empty;
}

mg_layout_ref mg_layout_move(mg_layout_builder *builder, mg_layout_ref ref, int64_t count,
                             int64_t unit)
{
    if (!ref.bytes)
        return empty;
    ref.offset += mg_layout_times(builder, count, unit);
    return is_in_range(builder, ref.offset, false) ? ref : empty;
}

static uint32_t strided_node(mg_layout_builder *builder, mg_layout_ref item, int64_t stride)
{
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    const uint64_t key = ((item.bytes * odd + item.node) * odd + (uint64_t)stride) * 2 + 1;
    const mg_value *known = mg_map_find(&builder->strided, key);
    if (known) {
        const uint32_t node = (uint32_t)known->number;
        const mg_layout *layout = node_at(builder, node);
        if (layout->item_bytes.value == item.bytes && layout->stride == stride &&
            layout->item == (item.node ? node - item.node : 0))
            return node;
    }
    const mg_bounds range = range_of(builder, item);
    const uint32_t node = add_node(
        builder,
        (mg_layout){mg_divisor_of(item.bytes), stride, 0, MG_LAYOUT_STRIDED, range.low, range.high},
        item, 0);
    if (node && !known)
        builder->status = mg_map_add(&builder->strided, key, (mg_value){.number = node});
    return node;
}

/* True if a copy of the item at `distance` from its start continues the item's own pattern. */
static bool continues(const mg_layout_builder *builder, mg_layout_ref item, int64_t distance)
{
    const mg_layout *layout = mg_layout_at(builder->words, item);
    int64_t length = (int64_t)item.bytes;
    return (!layout || (layout->kind == MG_LAYOUT_STRIDED &&
                        !__builtin_mul_overflow(item.bytes / layout->item_bytes.value,
                                                layout->stride, &length))) &&
           length == distance;
}

mg_layout_ref mg_layout_repeat(mg_layout_builder *builder, mg_layout_ref item, int64_t count,
                               int64_t stride)
{
    if (count <= 0 || !item.bytes)
        return empty;
    mg_layout_ref all = {(uint64_t)mg_layout_times(builder, count, (int64_t)item.bytes),
                         item.offset, item.node};
    mg_layout_times(builder, count - 1, stride);
    if (builder->status == MPI_SUCCESS && count > 1 && !continues(builder, item, stride))
        all.node = strided_node(builder, item, stride);
    return checked(builder, all);
}

static bool are_alike(const mg_layout_ref items[], size_t count)
{
    for (size_t i = 1; i < count; i++)
        if (items[i].bytes != items[0].bytes || items[i].node != items[0].node)
            return false;
    return true;
}

static bool touches(const mg_layout_ref *before, const mg_layout_ref *after)
{
    return !before->node && !after->node &&
           before->offset + (int64_t)before->bytes == after->offset;
}

static size_t count_runs(const mg_layout_ref items[], size_t count)
{
    size_t runs = 1;
    for (size_t i = 1; i < count; i++)
        runs += !touches(&items[i - 1], &items[i]);
    return runs;
}

static size_t merge_runs(mg_layout_ref items[], size_t count)
{
    size_t last = 0;
    for (size_t i = 1; i < count; i++)
        if (touches(&items[last], &items[i]))
            items[last].bytes += items[i].bytes;
        else
            items[++last] = items[i];
    return last + 1;
}

/* If identical items come in equal groups with one stride, replaces each group by one item. */
static size_t fold(mg_layout_builder *builder, mg_layout_ref items[], size_t count)
{
    const int64_t stride = items[1].offset - items[0].offset;
    size_t group = 2;
    while (group < count && items[group].offset - items[group - 1].offset == stride)
        group++;
    for (size_t i = group; i < count; i++)
        if (count % group || (i % group && items[i].offset - items[i - 1].offset != stride))
            return count;
    const mg_layout_ref whole = mg_layout_repeat(builder, items[0], (int64_t)group, stride);
    for (size_t i = 0; i < count / group; i++)
        items[i] = (mg_layout_ref){whole.bytes, items[i * group].offset, whole.node};
    return count / group;
}

static uint32_t add_list(mg_layout_builder *builder, const mg_layout_ref items[], size_t count)
{
    const bool alike = are_alike(items, count);
    const uint32_t node =
        alike ? add_node(builder,
                         (mg_layout){mg_divisor_of(items[0].bytes), .kind = MG_LAYOUT_INDEXED},
                         items[0], count * sizeof(int64_t))
              : add_node(builder, (mg_layout){{count, 0}, .kind = MG_LAYOUT_RAGGED}, empty,
                         (count + 1) * sizeof(mg_part));
    if (!node)
        return 0;
    mg_layout *layout = node_at(builder, node);
    mg_part *parts = (mg_part *)(layout + 1);
    for (size_t i = 0; i < count; i++) {
        const int64_t offset = items[i].offset - items[0].offset;
        const mg_bounds range = range_of(builder, items[i]);
        layout->low = offset + range.low < layout->low ? offset + range.low : layout->low;
        layout->high = offset + range.high > layout->high ? offset + range.high : layout->high;
        if (alike) {
            ((int64_t *)(layout + 1))[i] = offset;
            continue;
        }
        parts[i].offset = offset;
        parts[i].item = items[i].node ? node - items[i].node : 0;
        parts[i + 1].start = parts[i].start + items[i].bytes;
    }
    return node;
}

mg_layout_ref mg_layout_join(mg_layout_builder *builder, mg_layout_ref items[], size_t count)
{
    uint64_t bytes = 0;
    size_t kept = 0;
    for (size_t i = 0; i < count && is_in_range(builder, (int64_t)bytes, false); i++) {
        bytes += items[i].bytes;
        items[kept] = items[i];
        kept += items[kept].bytes != 0;
    }
    if (!kept || !is_in_range(builder, (int64_t)bytes, false))
        return empty;
    if (!are_alike(items, kept) || count_runs(items, kept) * WORTH_MERGING <= kept)
        kept = merge_runs(items, kept);
    for (size_t before = 0; kept > 1 && kept != before && are_alike(items, kept);) {
        before = kept;
        kept = fold(builder, items, kept);
    }
    if (kept == 1 || builder->status != MPI_SUCCESS)
        return checked(builder, items[0]);
    return checked(builder,
                   (mg_layout_ref){bytes, items[0].offset, add_list(builder, items, kept)});
}

mg_layout_ref mg_layout_in_fields(mg_layout_builder *builder, mg_layout_ref item, uint32_t first,
                                  uint32_t fields)
{
    if (!item.bytes || !fields)
        return empty;
    const mg_layout layout = {mg_divisor_of(item.bytes), item.offset, 0, MG_LAYOUT_FIELDS, 0, 0};
    return checked(builder,
                   (mg_layout_ref){(uint64_t)mg_layout_times(builder, fields, (int64_t)item.bytes),
                                   (int64_t)(first * sizeof(char *)),
                                   add_node(builder, layout, item, 0)});
}

mg_layout_ref mg_layout_without_offset(mg_layout_builder *builder, mg_layout_ref ref)
{
    if (!ref.offset)
        return ref;
    const mg_layout layout = {mg_divisor_of(ref.bytes), .kind = MG_LAYOUT_INDEXED};
    const uint32_t node = add_node(builder, layout, ref, sizeof ref.offset);
    if (node)
        *(int64_t *)(node_at(builder, node) + 1) = ref.offset;
    return checked(builder, (mg_layout_ref){ref.bytes, 0, node});
}
