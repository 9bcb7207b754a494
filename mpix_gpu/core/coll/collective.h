/* Runs a collective. Nothing is set up between the ranks: within a node one kernel does it, and
 * elsewhere messages do, under tags that programs cannot use. So the host never waits for a peer,
 * and any call can be captured. Only a user-defined operation is otherwise. */
#pragma once

#include "core/coll/call.h"

/* An error in the arguments changes nothing. One after the first launch fails the queue. */
int mg_collective_run(mg_colls *colls, mg_collective *call);
void mg_colls_destroy(mg_colls *colls);
