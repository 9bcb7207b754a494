/* Whether the stream can touch a message's bytes. One datatype may join several allocations. */
#ifndef MG_CORE_DATATYPE_LOCATE_H
#define MG_CORE_DATATYPE_LOCATE_H

#include "backend/device.h"
#include "core/datatype/datatype.h"

/* As the device's `locate`. Peers can map only a plain run. */
int mg_span_locate(mg_device *device, const mg_span *span, enum mg_reach *reach, char **address);

#endif
