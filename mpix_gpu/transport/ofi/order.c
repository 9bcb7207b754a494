/* Describes the machine, and looks for the self-test's proof for it. */
#include "transport/ofi/order.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "util/map.h"
#include "util/proof.h"

static const char *or_empty(const char *text)
{
    return text ? text : "";
}

/* A test within one machine shows nothing about the switches. */
uint64_t mg_order_key(const mg_nic *nic, const mg_identity *device, const mg_config *config)
{
    static const struct fi_device_attr unknown;
    const struct fi_info *info = nic->info;
    const struct fi_device_attr *adapter =
        info->nic && info->nic->device_attr ? info->nic->device_attr : &unknown;
    struct utsname system = {.release = ""};
    char text[1024];
    uname(&system);
    snprintf(text, sizeof text, "%s %u %u|%s %s %s|%s|%s %d|%d %s", info->fabric_attr->prov_name,
             info->fabric_attr->prov_version, mg_libfabric.version, or_empty(adapter->device_id),
             or_empty(adapter->device_version), or_empty(adapter->firmware), system.release,
             device->name, (info->caps & FI_HMEM) != 0, config->machine_size < config->size,
             or_empty(getenv("FI_CXI_MR_TARGET_ORDERING")));
    return mg_hash_text(text);
}

bool mg_order_is_allowed(const mg_nic *nic, const mg_settings *settings, int rank, uint64_t key)
{
    char path[PATH_MAX];
    if (!nic->traits->doorbells || settings->ordered != MG_AUTO)
        return nic->traits->doorbells && settings->ordered == MG_ON;
    return rank != 0 || (mg_proof_path(key, path) && !access(path, F_OK));
}
