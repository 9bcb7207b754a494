/* What MPIX_GpuQueue_get_info says, one key at a time. */
#ifndef HARNESS_QUEUE_INFO_H
#define HARNESS_QUEUE_INFO_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "mpix_gpu.h"

/* Empty if there is no such key. */
typedef struct info_value {
    char text[MPI_MAX_INFO_VAL + 1];
} info_value;

static inline info_value info_get(MPIX_GpuQueue queue, int peer, const char *key)
{
    info_value found = {""};
    int present;
    MPI_Info info;
    if (MPIX_GpuQueue_get_info(queue, peer, &info) == MPI_SUCCESS) {
        MPI_Info_get(info, key, MPI_MAX_INFO_VAL, found.text, &present);
        MPI_Info_free(&info);
    }
    return found;
}

static inline bool info_is(MPIX_GpuQueue queue, int peer, const char *key, const char *value)
{
    return !strcmp(info_get(queue, peer, key).text, value);
}

static inline long long info_number(MPIX_GpuQueue queue, int peer, const char *key)
{
    return strtoll(info_get(queue, peer, key).text, NULL, 10);
}

static inline bool info_is_inter_node(MPIX_GpuQueue queue, int peer)
{
    return info_is(queue, peer, "transport", "dwq") || info_is(queue, peer, "transport", "proxy");
}

#endif
