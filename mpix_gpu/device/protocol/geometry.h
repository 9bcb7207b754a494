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

/* What a direct message takes of a ring. A gated ring needs no flags in its data. */
MG_FN uint32_t mg_ring_words(bool gated, uint64_t eager_bytes)
{
    return MG_NOTE_WORDS + 2 * (((uint32_t)(gated ? (eager_bytes + 1) / 2 : eager_bytes) + 7) / 8);
}

/* The size of one of a pair's two bounce buffers. */
MG_FN uint64_t mg_bounce_bytes(uint32_t route, uint32_t lanes, uint64_t lane_bytes)
{
    return lanes * lane_bytes * (route == MG_ROUTE_PACKED ? 2 : 1);
}

/* What the network carries of one of a far pair's bounce buffers. Packets end with the last lane's
 * own, of which there is at least one. Plain data ends with a stamp. */
MG_FN uint64_t mg_far_bytes(const mg_step *step)
{
    if (step->route != MG_ROUTE_PACKED)
        return mg_round_up(step->bytes, sizeof(uint64_t)) + sizeof(uint64_t);
    const uint64_t last = (step->lanes - 1U) * step->pair.lane_bytes;
    return 2 * mg_round_up(mg_max(step->bytes, last + 1), sizeof(uint64_t));
}

/* The writes that carry it. */
MG_FN uint64_t mg_far_parts(const mg_step *step)
{
    return step->stripes > 1 ? step->stripes
                             : (mg_far_bytes(step) + MG_PART_BYTES - 1) / MG_PART_BYTES;
}

/* From one of those buffers to the other. */
MG_FN uint64_t mg_far_stride(const mg_step *step)
{
    return step->stripes * mg_bounce_bytes(step->route, step->lanes, step->pair.lane_bytes) +
           MG_STAMP_BYTES;
}

/* Behind a receiver's lanes, if a copy engine moves its data. */
MG_FN mg_lane *mg_noted_lanes(const mg_step *step)
{
    return step->pair.mine + step->lanes;
}

MG_FN uint64_t mg_state(uint64_t round, unsigned stage)
{
    return round << MG_STAGE_BITS | stage;
}

MG_FN unsigned mg_state_stage(uint64_t state)
{
    return (unsigned)state % (1U << MG_STAGE_BITS);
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
