/* How a message is cut into lanes. The host and the protocol must agree on it. */
#ifndef MG_PROTOCOL_GEOMETRY_H
#define MG_PROTOCOL_GEOMETRY_H

#include "device/protocol/layout.h"

#if defined __CUDACC__ || defined __HIP__
#define MG_ON_GPU
#define MG_FN static __device__ inline __attribute__((always_inline))
#else
#define MG_FN static inline
#endif

MG_FN uint64_t mg_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

MG_FN uint64_t mg_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

MG_FN uint64_t mg_round_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) / unit * unit;
}

/* At least one, so that an empty message is still a message. */
MG_FN uint32_t mg_lanes_for(uint64_t bytes, uint64_t per_lane, uint32_t most)
{
    return (uint32_t)mg_max(1, mg_min((bytes + per_lane - 1) / per_lane, most));
}

MG_FN uint64_t mg_lane_bytes(uint64_t bytes, uint32_t lanes)
{
    return mg_round_up(bytes / lanes + 1 - (bytes && bytes % lanes == 0), MG_LANE_ALIGN);
}

/* The bytes of a lane that starts at `offset`. The last lanes may be short, or empty. */
MG_FN uint64_t mg_slice_bytes(uint64_t bytes, uint64_t offset, uint64_t lane_bytes)
{
    return offset < bytes ? mg_min(bytes - offset, lane_bytes) : 0;
}

/* The size of one of a pair's two bounce buffers. */
MG_FN uint64_t mg_bounce_bytes(uint32_t route, uint32_t lanes, uint64_t lane_bytes)
{
    return lanes * lane_bytes * (route == MG_ROUTE_PACKED ? 2 : 1);
}

MG_FN const mg_step *mg_op_steps(const mg_op *op)
{
    return op->head.plan ? op->head.plan : op->steps;
}

MG_FN char *mg_step_base(const mg_op *op, const mg_step *step)
{
    return step->buffer ? step->buffer : (char *)op->fields;
}

MG_FN mg_channel *mg_engine_channel(mg_engine *engine, uint32_t index)
{
    return (mg_channel *)(engine + 1) + index;
}

#endif
