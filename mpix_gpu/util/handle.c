#include "util/handle.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>

#include "util/error.h"

enum { PAGE_ENTRIES = 1 << 12, PAGES = 1 << 12, INDEX_BITS = 24, KIND_BITS = 4 };

_Static_assert(sizeof(void *) == sizeof(uint64_t), "handles need 64 bits");

typedef struct entry {
    _Atomic uintptr_t handle; /* 0 while the entry is free */
    void *object;
    uintptr_t generation;
    uint32_t next_free;
} entry;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static entry *_Atomic pages[PAGES];
static uint32_t first_free, issued; /* index 0 is never issued */

static entry *entry_at(uintptr_t handle)
{
    const uintptr_t index = handle % (1 << INDEX_BITS);
    entry *page = pages[index / PAGE_ENTRIES];
    return page ? &page[index % PAGE_ENTRIES] : NULL;
}

static uint32_t take_index(void)
{
    uint32_t index = first_free;
    if (index) {
        first_free = entry_at(index)->next_free;
        return index;
    }
    index = issued + 1;
    if (index / PAGE_ENTRIES == PAGES)
        return 0;
    if (!entry_at(index))
        pages[index / PAGE_ENTRIES] = calloc(PAGE_ENTRIES, sizeof(entry));
    return entry_at(index) ? ++issued : 0;
}

static void *issue(uintptr_t kind_and_index)
{
    entry *own = entry_at(kind_and_index);
    const uintptr_t value = ++own->generation << (KIND_BITS + INDEX_BITS) | kind_and_index;
    atomic_store_explicit(&own->handle, value, memory_order_release);
    return (void *)value; /* NOLINT(performance-no-int-to-ptr): never dereferenced */
}

int mg_handle_create(enum mg_handle_kind kind, void *object, void **handle)
{
    pthread_mutex_lock(&lock);
    const uint32_t index = take_index();
    pthread_mutex_unlock(&lock);
    if (!index)
        return MG_FAIL(MPI_ERR_NO_MEM, "no room for another handle");
    entry_at(index)->object = object;
    *handle = issue((uintptr_t)kind << INDEX_BITS | index);
    return MPI_SUCCESS;
}

void *mg_handle_find(enum mg_handle_kind kind, const void *handle)
{
    const uintptr_t value = (uintptr_t)handle;
    if ((value >> INDEX_BITS) % (1 << KIND_BITS) != kind)
        return NULL;
    const entry *found = entry_at(value);
    return found && found->handle == value ? found->object : NULL;
}

void mg_handle_revoke(const void *handle)
{
    atomic_store_explicit(&entry_at((uintptr_t)handle)->handle, 0, memory_order_relaxed);
}

void *mg_handle_reissue(const void *revoked)
{
    return issue((uintptr_t)revoked % (1 << (KIND_BITS + INDEX_BITS)));
}

void mg_handle_destroy(const void *handle)
{
    entry *found = entry_at((uintptr_t)handle);
    pthread_mutex_lock(&lock);
    mg_handle_revoke(handle);
    found->object = NULL;
    found->next_free = first_free;
    first_free = (uintptr_t)handle % (1 << INDEX_BITS);
    pthread_mutex_unlock(&lock);
}
