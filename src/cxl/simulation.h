/* The test mode: a host's cache, at its worst. The process sees a private copy of the pool. A line
 * moves only when it is published, refreshed or evicted, and streams arrive in any order. */
#ifndef MG_CXL_SIMULATION_H
#define MG_CXL_SIMULATION_H

#include <stdbool.h>
#include <stdint.h>

typedef struct mg_simulation mg_simulation;

/* With a seed of 0 nothing is evicted, and the newest stream arrives first. The site `omitted`, if
 * any, does nothing. Null if there is no memory. */
mg_simulation *mg_simulation_create(char *pool, uint64_t bytes, uint64_t seed, bool exact,
                                    const char *omitted);
/* What has not been published is lost. */
void mg_simulation_destroy(mg_simulation *self);
char *mg_simulation_base(const mg_simulation *self);

void mg_simulation_stream(mg_simulation *self, uint64_t at, const void *data, uint64_t bytes);
void mg_simulation_publish(mg_simulation *self, const char *site);
void mg_simulation_invalidate(mg_simulation *self, uint64_t at, uint64_t bytes);
void mg_simulation_refresh(mg_simulation *self, const char *site);

/* For tests. `step` plays the other hosts: it is called whenever a line has reached the pool, and
 * after each refresh. */
void mg_simulation_observe(mg_simulation *self, void (*step)(void *), void *context);
void mg_simulation_evict(mg_simulation *self, uint64_t at, uint64_t bytes);

#endif
