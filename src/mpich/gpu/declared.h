/* Host memory that a test declares to be a device's, so that the plain calls' paths run with no
 * GPU. The test gives MPI addresses that cannot be accessed, and the library an alias of them. */
#pragma once

#include "backend/device.h"

/* A program that defines this, and sets it before MPI starts, has no other device. The function
 * returns whether the address lies in one of its allocations. If so, `address` is the allocation's
 * start and `host` its alias. The name is that of a shared segment, or has only an ID and a size if
 * peers cannot map the memory. */
extern bool (*mpix_gpu_test_find_allocation)(const void *address, mg_region *allocation);

bool mg_declared_exists(void);
bool mg_declared_holds(const void *address);
int mg_declared_open(const mg_settings *settings, mg_device **device);
