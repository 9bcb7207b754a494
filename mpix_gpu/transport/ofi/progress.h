/* A queue's progress thread. It keeps libfabric going, carries the letters, and runs the entries
 * that are not at the NIC. It never calls MPI. */
#ifndef MG_TRANSPORT_OFI_PROGRESS_H
#define MG_TRANSPORT_OFI_PROGRESS_H

#include "transport/ofi/ofi.h"

int mg_progress_start(mg_ofi *ofi);
void mg_progress_stop(mg_ofi *ofi);
/* Any thread: there will soon be work. */
void mg_progress_wake(mg_ofi *ofi);

#endif
