/* Simulates a worst-case non-coherent cache, for tests.
 * The process sees a private copy of the pool. A line moves only when it is published, refreshed or
 * evicted, and non-temporal stores arrive in any order. */
#ifndef MG_CXL_SIMULATION_H
#define MG_CXL_SIMULATION_H

#include <stdbool.h>
#include <stdint.h>

typedef struct mg_simulation mg_simulation;

/* With a seed of 0 nothing is evicted, and the newest store arrives first. The fence at the site
 * `omitted`, if any, does nothing. Returns null if there is no memory. */
mg_simulation *mg_simulation_create(char *pool, uint64_t bytes, uint64_t seed, bool exact,
                                    const char *omitted);
/* Writes that have not been published are lost. */
void mg_simulation_destroy(mg_simulation *self);
char *mg_simulation_base(const mg_simulation *self);

void mg_simulation_stream(mg_simulation *self, uint64_t at, const void *data, uint64_t bytes);
void mg_simulation_publish(mg_simulation *self, const char *site);
void mg_simulation_invalidate(mg_simulation *self, uint64_t at, uint64_t bytes);
void mg_simulation_refresh(mg_simulation *self, const char *site);

/* A test's `step` acts as the other hosts. It is called whenever a line has reached the pool, and
 * after each refresh. */
void mg_simulation_observe(mg_simulation *self, void (*step)(void *), void *context);
void mg_simulation_evict(mg_simulation *self, uint64_t at, uint64_t bytes);

#endif
