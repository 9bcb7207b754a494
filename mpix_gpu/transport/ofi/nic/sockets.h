/* Keeps libfabric's sockets provider from stalling.
 * That provider reads nothing of a header until all of it has come. If its first bytes end a large
 * packet, the kernel charges the socket for that whole packet. With a small buffer the TCP window
 * then stays shut for good. The provider's own setting applies to only half of its sockets. */
#pragma once

#include "transport/ofi/nic/nic.h"

/* Enlarges the receive buffers of this process's sockets that have the endpoint's `address` at
 * either end. Sockets that they accept later inherit the size. Other providers are left alone. */
void mg_sockets_enlarge(const mg_nic *nic, const void *address);
