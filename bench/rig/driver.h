/* What only CUDA's driver can do for the rig. */
#ifndef RIG_DRIVER_H
#define RIG_DRIVER_H

#include <stdbool.h>
#include <stddef.h>

/* Two physical allocations that are mapped end to end. The buffer lies across their seam or, if
 * they are `shareable`, at the end of the second. */
char *rig_driver_map(size_t bytes, bool shareable);
void rig_driver_unmap(const char *buffer);
/* The devices on which this process has a context. */
int rig_driver_count_contexts(void);

#endif
