/* What a rank's place in its machine decides: which NIC is its own, and who shares that. */
#ifndef MG_TRANSPORT_OFI_NIC_LOCALITY_H
#define MG_TRANSPORT_OFI_NIC_LOCALITY_H

enum { MG_PCI_BYTES = 16, MG_MOST_NICS = 64 };

/* Of `count` PCI addresses, such as 0000:c1:00.0, the one nearest the GPU's; or, if that is empty,
 * nearest the thread's cores. Ranks take equally near ones in `turn`. Without hwloc all are equal.
 */
int mg_nearest_nic(const char *gpu, int count, const char (*nics)[MG_PCI_BYTES], int turn);

/* The most ranks that the launcher says it has put on a machine; 0 if it does not say. */
int mg_launched_ranks(void);

#endif
