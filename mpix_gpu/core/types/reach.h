/* Whether the stream can touch a message's bytes. One datatype may join several allocations. */
#ifndef MG_CORE_TYPES_REACH_H
#define MG_CORE_TYPES_REACH_H

#include "core/types/datatype.h"
#include "device/device.h"

/* As the device's `locate`. Peers can map only a plain run. */
int mg_span_locate(mg_device *device, const mg_span *span, enum mg_reach *reach, char **address);

#endif
