/* Finds the NIC that is nearest to a rank, and how many ranks may share it. */
#pragma once

enum { MG_PCI_BYTES = 16, MG_MAX_NICS = 64 };

/* Returns the index of the PCI address, such as 0000:c1:00.0, that is nearest to the GPU, or to the
 * thread's cores if `gpu` is empty. `local_index` breaks ties. Without hwloc, all are tied. */
int mg_nearest_nic(const char *gpu, int count, const char (*nics)[MG_PCI_BYTES], int local_index);

/* Returns the most ranks that the launcher has put on a machine, or 0 if it does not say. */
int mg_launched_ranks(void);
/* Gives the PCI address of a device in a class of sysfs. It stays as it is if there is none. */
void mg_adapter_bus_id(const char *class_folder, const char *name, char bus_id[MG_PCI_BYTES]);
