/* Large persistent messages by copy engine. kernel/persistent/copy_engine.h has the protocol. */
#pragma once

#include "core/persistent/pair.h"
#include "core/plan/side_streams.h"

/* Each receive has a side stream of its own, so that none waits for another's peer. A start has two
 * halves. The forks of one call come after all its other starts, since a waiting stream may hold up
 * those that share its hardware queue. The join comes ahead of the wait. */
typedef int mg_copy_engine_action(mg_side_streams *streams, mg_pair *pair);
mg_copy_engine_action mg_copy_engine_begin, mg_copy_engine_fork, mg_copy_engine_join;
/* Frees the side stream of a pair that is not started again, if it has one. */
void mg_copy_engine_release(mg_pair *pair);
