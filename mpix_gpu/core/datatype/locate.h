/* Finds out whether the stream can access a span, which may cover several allocations. */
#pragma once

#include "backend/device.h"
#include "core/datatype/datatype.h"

/* Works as the device's `locate` does. Only contiguous data can be MG_REACH_PEERS. */
int mg_span_locate(mg_device *device, const mg_span *span, mg_location *location);
