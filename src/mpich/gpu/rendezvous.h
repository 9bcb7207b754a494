/* Takes the data of large messages from device memory off MPICH's shared memory, within a node. */
#pragma once

/* For each start of MPI, when MPICH has registered its own active messages. */
void mg_rendezvous_start(void);
