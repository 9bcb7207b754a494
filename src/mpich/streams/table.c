#include "mpich/streams/table.h"

static uint64_t key_of(int handle)
{
    return (uint64_t)(uint32_t)handle + 1;
}

int mg_handle_table_add(mg_handle_table *table, int handle, void *object)
{
    pthread_mutex_lock(&table->lock);
    const int status = mg_map_add(&table->map, key_of(handle), (mg_value){.pointer = object});
    table->is_used = true;
    pthread_mutex_unlock(&table->lock);
    return status;
}

void mg_handle_table_remove(mg_handle_table *table, int handle)
{
    pthread_mutex_lock(&table->lock);
    if (mg_map_find(&table->map, key_of(handle)))
        mg_map_remove(&table->map, key_of(handle));
    pthread_mutex_unlock(&table->lock);
}

void *mg_handle_table_search(mg_handle_table *table, int handle)
{
    pthread_mutex_lock(&table->lock);
    const mg_value *found = mg_map_find(&table->map, key_of(handle));
    void *object = found ? found->pointer : NULL;
    pthread_mutex_unlock(&table->lock);
    return object;
}
