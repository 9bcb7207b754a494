/* A pattern says which cells of one field a halo exchanges with whom. Grids and index lists differ
 * only in how they come to it. */
#pragma once

#include "core/datatype/datatype.h"
#include "util/bootstrap.h"

enum { MG_MAX_DIMENSIONS = 4, MG_MAX_DIRECTIONS = 3 * 3 * 3 * 3, MG_MAX_LINKS = 32767 };

/* One neighbour. A grid has one for each direction, even where they are the same rank of this node.
 */
typedef struct mg_link {
    int peer;
    int send_tag, receive_tag;
    mg_layout_ref owned, ghosts;
} mg_link;

/* The next cells of a link's owned ones. */
typedef struct mg_segment {
    uint32_t link;
    uint64_t cells;
} mg_segment;

typedef struct mg_halo_pattern {
    mg_cell cell;
    uint32_t fields;
    mg_layout_builder builder;
    mg_link *links;
    mg_segment *segments; /* in the order in which a scatter combines */
    uint32_t link_count, segment_count;
} mg_halo_pattern;

/* The program's arguments. The pointers and counts have been checked, but nothing behind them. */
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

/* Both need `cell` and `fields`. The grid's is collective; the errors of both are this rank's. */
int mg_grid_pattern(mg_bootstrap *bootstrap, const mg_grid_spec *grid, mg_halo_pattern *pattern);
int mg_indexed_pattern(int ranks, const mg_index_spec *lists, mg_halo_pattern *pattern);
/* What can be told from one rank's arguments. */
int mg_grid_check(MPI_Comm comm, const mg_grid_spec *grid);

/* Room for so many links, and for so many segments. */
int mg_halo_pattern_reserve(mg_halo_pattern *pattern, size_t links, size_t segments);
void mg_halo_pattern_destroy(mg_halo_pattern *pattern);

/* Joins a grid's links to each rank on another node, so that one write carries all their cells.
 * `local_index` is as in mg_config. */
int mg_halo_pattern_join_remote(mg_halo_pattern *pattern, const int local_index[]);

/* Collective. Each rank's error names a neighbour that sees their exchange otherwise. */
int mg_halo_pattern_compare(mg_bootstrap *bootstrap, const mg_halo_pattern *pattern);
/* Collective. The same for the arguments that must be equal on all ranks. */
int mg_halo_pattern_compare_basics(mg_bootstrap *bootstrap, const mg_halo_pattern *pattern,
                                   bool is_grid);
