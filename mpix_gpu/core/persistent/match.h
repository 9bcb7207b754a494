/* How the program's thread tests and waits for matches. */
#pragma once

#include "core/context/host_wait.h"
#include "core/persistent/matcher.h"

/* A null pair stands for MPI_PROC_NULL, and is always matched. The first two return the error of a
 * match that has failed. The second lets all matches end before it does, so that none is left for a
 * later call to find. */
int mg_match_test(mg_matcher *matcher, const mg_pair *pair, bool *matched);
int mg_match_wait(mg_matcher *matcher, size_t count, mg_pair *const pairs[]);
/* Returns MPI_ERR_REQUEST unless the pair may be started. */
int mg_match_check_startable(mg_matcher *matcher, const mg_pair *pair, bool is_active);
