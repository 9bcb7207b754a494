/* A queue's progress thread. It keeps libfabric going, carries the letters, and runs the entries
 * that are not at the NIC. It never calls MPI. */
#ifndef MG_TRANSPORT_FABRIC_PROGRESS_H
#define MG_TRANSPORT_FABRIC_PROGRESS_H

#include "transport/fabric/fabric.h"

int mg_progress_start(mg_fabric *fabric);
void mg_progress_stop(mg_fabric *fabric);
/* Any thread: there will soon be work. */
void mg_progress_rouse(mg_fabric *fabric);

#endif
