/* Reads the machine's topology with hwloc, and the launcher's environment. */
#include "transport/ofi/nic/locality.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_RANKS = 1 << 16 };

#ifdef MG_WITH_HWLOC
#include <hwloc.h>

static hwloc_obj_t find_own(hwloc_topology_t machine, const char *gpu)
{
    if (*gpu)
        return hwloc_get_pcidev_by_busidstring(machine, gpu);
    hwloc_bitmap_t cores = hwloc_bitmap_alloc();
    hwloc_obj_t found = cores && !hwloc_get_cpubind(machine, cores, HWLOC_CPUBIND_THREAD)
                            ? hwloc_get_obj_covering_cpuset(machine, cores)
                            : NULL;
    hwloc_bitmap_free(cores);
    return found;
}

/* Counts the levels from `own` up to the first ancestor that it shares with the NIC. */
static int distance(hwloc_obj_t own, hwloc_obj_t nic)
{
    int steps = 0;
    for (; own; own = own->parent, steps++)
        for (hwloc_obj_t above = nic; above; above = above->parent)
            if (above == own)
                return steps;
    return steps;
}

static void measure(const char *gpu, int count, const char (*nics)[MG_PCI_BYTES], int distances[])
{
    hwloc_topology_t machine;
    if (count < 2 || hwloc_topology_init(&machine))
        return;
    /* hwloc's usual filter for I/O devices drops Slingshot NICs, so all devices are kept. */
    if (!hwloc_topology_set_io_types_filter(machine, HWLOC_TYPE_FILTER_KEEP_ALL) &&
        !hwloc_topology_set_type_filter(machine, HWLOC_OBJ_OS_DEVICE,
                                        HWLOC_TYPE_FILTER_KEEP_NONE) &&
        !hwloc_topology_load(machine)) {
        hwloc_obj_t own = find_own(machine, gpu);
        for (int i = 0; i < count; i++)
            distances[i] = distance(own, hwloc_get_pcidev_by_busidstring(machine, nics[i]));
    }
    hwloc_topology_destroy(machine);
}
#endif

int mg_nearest_nic(const char *gpu, int count, const char (*nics)[MG_PCI_BYTES], int local_index)
{
    int distances[MG_MAX_NICS] = {0}, nearest[MG_MAX_NICS] = {0}, ties = 1;
    count = count < MG_MAX_NICS ? count : MG_MAX_NICS;
#ifdef MG_WITH_HWLOC
    measure(gpu, count, nics, distances);
#else
    (void)gpu, (void)nics;
#endif
    for (int i = 1; i < count; i++) {
        if (distances[i] < distances[nearest[0]])
            ties = 0;
        if (distances[i] <= distances[nearest[0]])
            nearest[ties++] = i;
    }
    return nearest[local_index % ties];
}

void mg_adapter_bus_id(const char *class_folder, const char *name, char bus_id[MG_PCI_BYTES])
{
    char link[PATH_MAX], device[PATH_MAX];
    snprintf(link, sizeof link, "%s/%s/device", class_folder, name);
    if (realpath(link, device))
        snprintf(bus_id, MG_PCI_BYTES, "%.*s", MG_PCI_BYTES - 1, strrchr(device, '/') + 1);
}

int mg_launched_ranks(void)
{
    /* Slurm's variable holds a list such as 8(x2),4. */
    static const char *const variables[] = {"MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE",
                                            "PALS_LOCAL_SIZE", "SLURM_STEP_TASKS_PER_NODE"};
    long most = 0;
    for (size_t i = 0; i < sizeof variables / sizeof *variables && !most; i++)
        for (const char *at = getenv(variables[i]); at; at = strchr(at, ',')) {
            at += *at == ',';
            const long ranks = strtol(at, NULL, 10);
            most = ranks > most && ranks <= MAX_RANKS ? ranks : most;
        }
    return (int)most;
}
