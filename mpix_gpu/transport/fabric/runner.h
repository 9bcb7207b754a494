/* The executor that runs an entry after the stream has released it: all of them on the proxy path,
 * and on dwq those that found no slot in time. It takes no slot, so their lack cannot hang
 * anything. For the progress thread. */
#ifndef MG_TRANSPORT_FABRIC_RUNNER_H
#define MG_TRANSPORT_FABRIC_RUNNER_H

#include "transport/fabric/fabric.h"

void mg_runner_init(mg_fabric *fabric);
/* These two return whether they began anything. */
bool mg_runner_run(mg_fabric *fabric, mg_feed *feed, uint64_t reached);
bool mg_runner_retry(mg_fabric *fabric);
/* A peer's write has arrived with this completion data. */
void mg_runner_take_signal(mg_fabric *fabric, uint64_t data);

#endif
