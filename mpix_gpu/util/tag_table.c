#include "util/tag_table.h"

#include "util/error.h"

static uint64_t key_of(int peer, int tag)
{
    return (uint64_t)((uint32_t)peer + 2) << 32 | (uint32_t)tag;
}

int mg_tag_table_add(mg_tag_table *table, mg_tag_node *tag_node)
{
    const uint64_t key = key_of(tag_node->peer, tag_node->tag);
    mg_value *oldest = mg_map_find(&table->oldest, key);
    if (!oldest) {
        MG_TRY(mg_map_add(&table->oldest, key, (mg_value){.pointer = tag_node}));
        tag_node->older = tag_node->younger = tag_node;
        return MPI_SUCCESS;
    }
    mg_tag_node *first = oldest->pointer, *before = first->older;
    if (tag_node->age < first->age)
        oldest->pointer = tag_node;
    else
        while (before->age > tag_node->age)
            before = before->older;
    tag_node->older = before;
    tag_node->younger = before->younger;
    before->younger = tag_node->younger->older = tag_node;
    return MPI_SUCCESS;
}

void mg_tag_table_remove(mg_tag_table *table, mg_tag_node *tag_node)
{
    if (!tag_node->older)
        return;
    const uint64_t key = key_of(tag_node->peer, tag_node->tag);
    mg_value *oldest = mg_map_find(&table->oldest, key);
    if (tag_node->younger == tag_node)
        mg_map_remove(&table->oldest, key);
    else if (oldest->pointer == tag_node)
        oldest->pointer = tag_node->younger;
    tag_node->older->younger = tag_node->younger;
    tag_node->younger->older = tag_node->older;
    tag_node->older = tag_node->younger = NULL;
}

mg_tag_node *mg_tag_table_first(const mg_tag_table *table, int peer, int tag)
{
    const mg_value *oldest = mg_map_find(&table->oldest, key_of(peer, tag));
    return oldest ? oldest->pointer : NULL;
}

mg_tag_node *mg_tag_table_next(const mg_tag_node *tag_node)
{
    return tag_node->younger->age > tag_node->age ? tag_node->younger : NULL;
}

void mg_tag_table_destroy(mg_tag_table *table)
{
    mg_map_destroy(&table->oldest);
}
