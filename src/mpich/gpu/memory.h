/* Tells device memory from host memory, at no cost to a process that has not loaded a GPU's driver.
 * Any thread may ask. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "backend/owner.h"

/* What this points to is null for as long as there can be no device memory. */
extern void *const *mg_driver_watch;

static inline bool mg_memory_is_watched(void)
{
    return __builtin_expect(*__atomic_load_n(&mg_driver_watch, __ATOMIC_ACQUIRE) != NULL, false);
}

/* Returns the MPIX_GPU_STREAM_ kind of the build's GPU, or the host's if it has none. */
int mg_memory_kind(void);
/* Returns whether this build, or a test, can have device memory. All ranks get the same answer. */
bool mg_memory_has_devices(void);
/* Returns whether this process may have some now. */
bool mg_memory_has_driver(void);
/* For the end of MPI's start, when its own libraries have been loaded. `on_driver` is called before
 * any address is found to be a device's. */
void mg_memory_start(void (*on_driver)(void));

/* Returns the GPU that holds the address, or MG_NO_OWNER. */
int mg_memory_find_owner(const void *address);
bool mg_is_device_memory(const void *address);
/* Opens a device on that GPU. */
int mg_memory_open_owner(const void *address, const mg_settings *settings, mg_device **device);

/* MPICH's own buffers, which save a question to the driver. */
void mg_memory_add_host_range(const void *start, size_t bytes);
void mg_memory_remove_host_range(const void *start);
