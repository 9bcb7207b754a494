/* Memory for the patched MPICH's plain calls. With no GPU it is host memory that is declared to be
 * a device's, at addresses that end the process if MPI touches them. */
#ifndef TEST_DEVICE_MEMORY_H
#define TEST_DEVICE_MEMORY_H

#include "support.h"

/* In 4.0, MPI_Isendrecv and some persistent collectives free a derived type twice, on any memory.
 */
#define MPICH_KEEPS_TYPES (MPICH_NUMVERSION >= 40100000)

/* Before MPI starts, in a run on host queues. */
void device_memory_declare(void);

/* Peers can map HARNESS_NATIVE, but not HARNESS_MANAGED or HARNESS_POOL. Pageable and pinned memory
 * are the host's. */
char *device_alloc(enum harness_memory memory, size_t bytes);
void device_free(enum harness_memory memory, char *buffer);
/* Either may be any memory. It uses no MPI call, and has finished when it returns. */
void device_copy(void *to, const void *from, size_t bytes);

/* A scenario runs twice from the same seed: in pageable memory, and then with each buffer in memory
 * of a random kind. Its buffers and its notes must end up the same. */
typedef struct trial {
    uint64_t seed; /* for the scenario's choices; it is the same on all ranks */
    uint64_t placement;
    bool on_device;
    int count;
    struct trial_buffer {
        char *address;
        size_t bytes;
        enum harness_memory memory;
    } buffers[8];
    uint64_t notes;
} trial;

/* Its ints are from 0 to 99, and differ by rank. */
char *trial_buffer(trial *self, size_t bytes);
void trial_note(trial *self, int64_t value);
/* Returns a number from 1 to `most`, with each order of magnitude as likely. */
int trial_size(trial *self, int most);
/* The scenario gets each variant TEST_PROGRAMS / 25 times, and at least once. */
void compare_with_host(void (*scenario)(trial *self, int variant), int variants);

#endif
