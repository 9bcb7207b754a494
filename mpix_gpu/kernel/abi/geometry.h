/* Sizes and addresses that the host and the kernels must work out in the same way. */
#pragma once

#include "kernel/abi/device_state.h"
#include "kernel/abi/launch.h"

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

MG_FN char *mg_pointer(uintptr_t address)
{
    return (char *)address; /* NOLINT(performance-no-int-to-ptr): a type may join allocations */
}

/* A user's buffer. */
typedef struct mg_view {
    char *base;
    const struct mg_layout *layout; /* null if the buffer is contiguous */
} mg_view;

/* Some bytes of a view, counted in the order of the message. */
typedef struct mg_view_range {
    mg_view view;
    uint64_t offset, bytes;
} mg_view_range;

MG_FN mg_view_range mg_view_range_of(char *base, const struct mg_layout *layout, uint64_t offset,
                                     uint64_t bytes)
{
    const mg_view_range range = {{base, layout}, offset, bytes};
    return range;
}

/* For a range without a layout. It may be empty and have no base. */
MG_FN char *mg_view_range_start(mg_view_range range)
{
    return mg_pointer((uintptr_t)range.view.base + range.offset);
}

/* At least one, so that an empty message is still a message. */
MG_FN uint32_t mg_slices_for(uint64_t bytes, uint64_t per_slice, uint32_t most)
{
    return (uint32_t)mg_max(1, mg_min((bytes + per_slice - 1) / per_slice, most));
}

MG_FN uint64_t mg_bytes_per_slice(uint64_t bytes, uint32_t slices)
{
    return mg_round_up(bytes / slices + 1 - (bytes && bytes % slices == 0), MG_SLICE_ALIGN);
}

/* The bytes of a slice that starts at `offset`. The last slices may be short, or empty. */
MG_FN uint64_t mg_bytes_from(uint64_t bytes, uint64_t offset, uint64_t slice_bytes)
{
    return offset < bytes ? mg_min(bytes - offset, slice_bytes) : 0;
}

/* The words that a direct message takes of a FIFO. A counted FIFO has no flags in its data. */
MG_FN uint32_t mg_fifo_words(bool counted, uint64_t eager_bytes)
{
    return MG_LL_MSG_WORDS +
           2 * (((uint32_t)(counted ? (eager_bytes + 1) / 2 : eager_bytes) + 7) / 8);
}

/* The data that a send of a batch puts into the FIFO. */
MG_FN uint64_t mg_batch_eager_bytes(const mg_step *step)
{
    return step->post.mapped ? 0 : step->bytes;
}

/* Whether a pair on the node takes the LL route, where a message may have this many slices. */
MG_FN bool mg_fits_ll(uint64_t bytes, uint32_t slices)
{
    return bytes <= MG_LL_SLICE_BYTES * mg_min(slices, MG_LL_SLICES);
}

/* The size of one of a pair's two bounce buffers. */
MG_FN uint64_t mg_bounce_bytes(uint32_t route, uint32_t slices, uint64_t slice_bytes)
{
    return slices * slice_bytes * (route == MG_ROUTE_LL ? 2 : 1);
}

/* A collective's pair serves any call, and any length that its buffers hold. */
MG_FN bool mg_net_is_collective(const mg_step *step)
{
    return step->tag <= MG_COLLECTIVE_TAG;
}

/* Whether an inter-node pair's receiver must see more than the count of its signals. */
MG_FN bool mg_net_is_stamped(const mg_step *step)
{
    return step->flagged || mg_net_is_collective(step);
}

/* What the network carries of one of an inter-node pair's bounce buffers. Plain data ends with room
 * for a stamp. LL data ends with the lines of the last slice, which has at least one, but a
 * collective's has all the buffer's lines and a stamp. */
MG_FN uint64_t mg_net_bytes(const mg_step *step)
{
    if (step->route != MG_ROUTE_LL)
        return mg_round_up(step->bytes, sizeof(uint64_t)) + sizeof(uint64_t);
    if (mg_net_is_collective(step))
        return mg_bounce_bytes(step->route, step->slices, step->pair.slice_bytes) +
               sizeof(uint64_t);
    const uint64_t last = (step->slices - 1U) * step->pair.slice_bytes;
    return 2 * mg_round_up(mg_max(step->bytes, last + 1), sizeof(uint64_t));
}

/* The number of RDMA writes that carry it. */
MG_FN uint64_t mg_net_parts(const mg_step *step)
{
    return step->stripes > 1 ? step->stripes
                             : (mg_net_bytes(step) + MG_PART_BYTES - 1) / MG_PART_BYTES;
}

/* The distance between those two bounce buffers. Its last word is the flag word. */
MG_FN uint64_t mg_net_stride(const mg_step *step)
{
    return step->stripes * mg_bounce_bytes(step->route, step->slices, step->pair.slice_bytes) +
           MG_STAMP_BYTES;
}

/* If a copy engine moves a receiver's data, a snapshot of its slices follows them. */
MG_FN mg_slice *mg_slices_snapshot(const mg_step *step)
{
    return step->pair.mine + step->slices;
}

/* The element types for which a loop is compiled apart, with MPI_SUM, MPI_MIN and MPI_MAX inlined.
 * Half precision has MPI_PROD too. Anything else makes a call for each unit. */
enum mg_element { MG_DOUBLE, MG_FLOAT, MG_INT64, MG_INT32, MG_HALF, MG_OTHER_ELEMENT };

MG_FN bool mg_is_half(mg_number number)
{
    return number.kind >= MG_FLOAT16;
}

MG_FN enum mg_element mg_element_of(mg_arithmetic how)
{
    if (mg_is_half(how.number))
        return MG_HALF;
    if (how.reduction > MG_MAX || how.number.bytes < sizeof(uint32_t))
        return MG_OTHER_ELEMENT;
    if (how.number.kind >= MG_REAL)
        return how.number.bytes == sizeof(double) ? MG_DOUBLE : MG_FLOAT;
    return how.number.bytes == sizeof(uint64_t) ? MG_INT64 : MG_INT32;
}

MG_FN uint64_t mg_state(uint64_t round, unsigned stage)
{
    return round << MG_STAGE_BITS | stage;
}

MG_FN unsigned mg_state_stage(uint64_t state)
{
    return (unsigned)state % (1U << MG_STAGE_BITS);
}

MG_FN uint64_t mg_linger_ns(const mg_launch_head *head)
{
    return head->linger_us * UINT64_C(1000);
}

MG_FN const mg_step *mg_launch_steps(const mg_launch *launch)
{
    return launch->head.plan ? launch->head.plan : launch->steps;
}

MG_FN char *mg_step_base(const mg_launch *launch, const mg_step *step)
{
    return step->buffer ? step->buffer : (char *)launch->fields;
}

/* For a set that has a bit for each block. */
MG_FN bool mg_has_block(const uint64_t *blocks, uint32_t block)
{
    return blocks[block / 64] >> block % 64 & 1;
}

MG_FN mg_channel *mg_channel_at(mg_device_state *dev, uint32_t index)
{
    return (mg_channel *)(dev + 1) + index;
}
