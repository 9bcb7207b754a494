/* Keeps libfabric's sockets provider from stalling.
 *
 * It reads nothing of a header until all of it has come. If the first bytes end a large packet, the
 * kernel charges the socket for that whole packet. In a small buffer the window then stays shut,
 * and the rest never comes. The provider's own setting reaches only half of its sockets. */
#ifndef MG_TRANSPORT_OFI_NIC_SOCKETS_H
#define MG_TRANSPORT_OFI_NIC_SOCKETS_H

#include "transport/ofi/nic/nic.h"

/* Enlarges the receive buffers of this process's sockets that have the endpoint's `address` at
 * either end. Those that one of them accepts later inherit that. Does nothing on other providers.
 */
void mg_sockets_widen(const mg_nic *nic, const void *address);

#endif
