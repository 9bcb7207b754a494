/* The kinds of collectives, and which ranks send and receive in each. A call's signature names its
 * kind. */
#pragma once

#include "kernel/abi/abi.h"

enum mg_collective_kind {
    MG_CALL_BARRIER,
    MG_CALL_BCAST,
    MG_CALL_GATHER,
    MG_CALL_GATHERV,
    MG_CALL_SCATTER,
    MG_CALL_SCATTERV,
    MG_CALL_ALLGATHER,
    MG_CALL_ALLGATHERV,
    MG_CALL_ALLTOALL,
    MG_CALL_ALLTOALLV,
    MG_CALL_ALLTOALLW,
    MG_CALL_REDUCE,
    MG_CALL_ALLREDUCE,
    MG_CALL_REDUCE_SCATTER_BLOCK,
    MG_CALL_REDUCE_SCATTER,
    MG_CALL_SCAN,
    MG_CALL_EXSCAN,
    MG_CALL_NEIGHBOR_ALLGATHER,
    MG_CALL_NEIGHBOR_ALLGATHERV,
    MG_CALL_NEIGHBOR_ALLTOALL,
    MG_CALL_NEIGHBOR_ALLTOALLV,
    MG_CALL_NEIGHBOR_ALLTOALLW,
    MG_CALL_ALLTOALLV_COUNTED,
    MG_CALL_NEIGHBOR_ALLTOALLV_COUNTED,
    MG_CALL_KINDS = 32, /* a signature's lowest digit */
};

typedef struct mg_pattern {
    const char *name;
    bool from_root, to_root;
    bool spreads, gathers; /* a rank has a piece for each, or gets one from each */
    bool reduces, scans;
    bool has_shares;    /* one vector is reduced, and each rank gets a share of any length */
    bool varies;        /* the pieces may differ in size */
    bool of_neighbours; /* they are for the topology's neighbours, and not for all ranks */
} mg_pattern;

static inline const mg_pattern *mg_pattern_of(uint32_t kind_or_signature)
{
    static const mg_pattern patterns[MG_CALL_KINDS] = {
        {.name = "MPIX_GpuBarrier"},
        {"MPIX_GpuBcast", .from_root = true},
        {"MPIX_GpuGather", .to_root = true, .gathers = true},
        {"MPIX_GpuGatherv", .to_root = true, .gathers = true, .varies = true},
        {"MPIX_GpuScatter", .from_root = true, .spreads = true},
        {"MPIX_GpuScatterv", .from_root = true, .spreads = true, .varies = true},
        {"MPIX_GpuAllgather", .gathers = true},
        {"MPIX_GpuAllgatherv", .gathers = true, .varies = true},
        {"MPIX_GpuAlltoall", .spreads = true, .gathers = true},
        {"MPIX_GpuAlltoallv", .spreads = true, .gathers = true, .varies = true},
        {"MPIX_GpuAlltoallw", .spreads = true, .gathers = true, .varies = true},
        {"MPIX_GpuReduce", .to_root = true, .reduces = true},
        {"MPIX_GpuAllreduce", .reduces = true},
        {"MPIX_GpuReduce_scatter_block", .spreads = true, .reduces = true},
        {"MPIX_GpuReduce_scatter", .reduces = true, .has_shares = true},
        {"MPIX_GpuScan", .reduces = true, .scans = true},
        {"MPIX_GpuExscan", .reduces = true, .scans = true},
        {"MPIX_GpuNeighbor_allgather", .gathers = true, .varies = true, .of_neighbours = true},
        {"MPIX_GpuNeighbor_allgatherv", .gathers = true, .varies = true, .of_neighbours = true},
        {"MPIX_GpuNeighbor_alltoall", .spreads = true, .gathers = true, .varies = true,
         .of_neighbours = true},
        {"MPIX_GpuNeighbor_alltoallv", .spreads = true, .gathers = true, .varies = true,
         .of_neighbours = true},
        {"MPIX_GpuNeighbor_alltoallw", .spreads = true, .gathers = true, .varies = true,
         .of_neighbours = true},
        {"MPIX_GpuAlltoallv_counted", .spreads = true, .gathers = true, .varies = true},
        {"MPIX_GpuNeighbor_alltoallv_counted", .spreads = true, .gathers = true, .varies = true,
         .of_neighbours = true},
    };
    return &patterns[kind_or_signature % MG_CALL_KINDS];
}

static inline const char *mg_collective_name(int32_t tag)
{
    return mg_pattern_of((uint32_t)(MG_COLLECTIVE_TAG - tag))->name;
}
