/* For the cases that look at the network's work, or control the checker. */
#ifndef TEST_CHECKED_H
#define TEST_CHECKED_H

#include "checker/checker.h"
#include "support.h"

/* Whether a setting sends every message through the network. */
bool all_are_inter_node(void);
/* A number from the queue's info. */
long long number(const char *key);
long long count_entries(void);
void connect_all(void);

/* Returns null unless the checker is the queue's libfabric. */
checker_controls *find_any_checker(void);
/* Returns null unless it stands in for cxi with no fault, and has slots for all that these cases
 * enqueue. */
checker_controls *find_checker(void);
/* The streams must finish what this enqueues while no thread of the library gets through to
 * libfabric. */
void run_frozen(void (*enqueue)(void *), void *context);
/* Eight rounds of a ring, for that. */
void exchange_rounds(void *link);

#endif
