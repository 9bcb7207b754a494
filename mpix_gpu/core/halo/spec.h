/* The four ways to describe a halo, and the patterns that come of them. */
#pragma once

#include "core/context/context.h"
#include "core/halo/pattern.h"
#include "mpix_gpu.h"

enum { MG_MAX_DIMENSIONS = 4, MG_MAX_DIRECTIONS = 3 * 3 * 3 * 3 };

enum mg_halo_kind { MG_GRID_HALO, MG_INDEXED_HALO, MG_HALO_OF_PIECES, MG_JOINED_HALO };

typedef struct mg_grid_spec {
    int dimensions;
    const int *sizes, *owned, *starts, *below, *above;
    int order, corners;
} mg_grid_spec;

typedef struct mg_index_spec {
    int neighbours;
    const int *ranks, *owned_counts, *ghost_counts;
    const MPI_Aint *owned_indices, *ghost_indices;
} mg_index_spec;

typedef struct mg_piece_spec {
    int counts[MG_OWNERSHIPS];
    const MPIX_GpuHaloPiece *pieces[MG_OWNERSHIPS];
} mg_piece_spec;

typedef struct mg_join_spec {
    int count;
    const mg_halo_pattern **parts;
    uint64_t hash; /* of the parts' numbers among the queue's halos */
} mg_join_spec;

/* The program's arguments. The pointers and counts have been checked, but nothing behind them. */
typedef struct mg_halo_spec {
    enum mg_halo_kind kind;
    int fields;
    MPI_Datatype cell; /* of a grid or of index lists */
    union {
        mg_grid_spec grid;
        mg_index_spec lists;
        mg_piece_spec pieces;
        mg_join_spec join;
    };
} mg_halo_spec;

/* What can be told from one rank's arguments. */
int mg_grid_check(MPI_Comm comm, const mg_grid_spec *grid);

/* These add the sets, links and pieces to a pattern that has its `fields`. The grid's is
 * collective. The errors of all are this rank's. */
int mg_grid_pattern(mg_bootstrap *bootstrap, const mg_config *config, const mg_grid_spec *grid,
                    mg_cell cell, mg_halo_pattern *pattern);
int mg_indexed_pattern(int ranks, const mg_index_spec *lists, mg_cell cell,
                       mg_halo_pattern *pattern);
int mg_pattern_of_pieces(const mg_context *context, const mg_piece_spec *spec,
                         mg_halo_pattern *pattern);
int mg_joined_pattern(const mg_join_spec *join, mg_halo_pattern *pattern);
