/* A table from MPI's handles to our objects. Any thread may use it. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "util/map.h"

typedef struct mg_handle_table {
    pthread_mutex_t lock;
    mg_map map;
    atomic_bool is_used;
} mg_handle_table;

#define MG_HANDLE_TABLE_INITIALIZER                                                                \
    {                                                                                              \
        .lock = PTHREAD_MUTEX_INITIALIZER                                                          \
    }

int mg_handle_table_add(mg_handle_table *table, int handle, void *object);
void mg_handle_table_remove(mg_handle_table *table, int handle);
/* Returns null if the handle is not there. */
void *mg_handle_table_search(mg_handle_table *table, int handle);

static inline bool mg_handle_table_is_used(const mg_handle_table *table)
{
    return __builtin_expect(atomic_load_explicit(&table->is_used, memory_order_relaxed), false);
}

/* As the search, at the cost of one load while the table has never been used. */
static inline void *mg_handle_table_find(mg_handle_table *table, int handle)
{
    return mg_handle_table_is_used(table) ? mg_handle_table_search(table, handle) : NULL;
}
