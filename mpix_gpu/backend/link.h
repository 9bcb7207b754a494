/* What joins two GPUs of a node. */
#pragma once

#include <stdbool.h>

enum mg_link_kind {
    MG_LINK_NONE, /* the ranks have one GPU, or use host memory */
    MG_LINK_NVLINK,
    MG_LINK_XGMI,
    MG_LINK_PCIE,
    MG_LINK_UNKNOWN,
};

static inline const char *mg_link_name(enum mg_link_kind link)
{
    static const char *const names[] = {"none", "nvlink", "xgmi", "pcie", "unknown"};
    return names[link];
}

/* Over PCIe a GPU reads a peer slowly, and no vendor promises that a load follows a store. */
static inline bool mg_link_suits_reads(enum mg_link_kind link)
{
    return link != MG_LINK_PCIE && link != MG_LINK_UNKNOWN;
}

/* These take PCI addresses, since a rank often sees only its own GPU through CUDA or HIP. `devices`
 * is the folder of sysfs that lists those addresses. */
enum mg_link_kind mg_nvidia_find_link(const char *own, const char *other);
enum mg_link_kind mg_amd_find_link(const char *devices, const char *own, const char *other);
