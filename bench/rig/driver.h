/* What only CUDA's driver can do for the rig. */
#ifndef RIG_DRIVER_H
#define RIG_DRIVER_H

#include <stddef.h>

/* Two physical allocations that are mapped end to end, with the buffer across their seam. */
char *rig_driver_map(size_t bytes);
void rig_driver_unmap(const char *buffer);
/* The devices on which this process has a context. */
int rig_driver_count_contexts(void);

#endif
