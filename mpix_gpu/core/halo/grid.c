/* The pattern of a Cartesian grid's halo. */
#include <stdlib.h>

#include "core/datatype/decode.h"
#include "core/halo/spec.h"

enum { BELOW, ABOVE, SIDES, NO_NEIGHBOUR = -1 };

/* What a rank tells the others. */
typedef struct tile {
    int owned[MG_MAX_DIMENSIONS];
    int widths[MG_MAX_DIMENSIONS][SIDES]; /* or NO_NEIGHBOUR */
    int order, corners;
} tile;

typedef struct cartesian {
    const mg_grid_spec *spec;
    MPI_Comm comm;
    const mg_config *config;
    mg_cell cell;
    int ranks[MG_MAX_DIMENSIONS], periodic[MG_MAX_DIMENSIONS], coords[MG_MAX_DIMENSIONS];
    int widths[MG_MAX_DIMENSIONS][SIDES]; /* on all ranks that have a neighbour there */
    int order;                            /* in which cells travel */
} cartesian;

static const char *const side_names[SIDES] = {"below", "above"};

static int check_width(int d, int side, int width, int owned)
{
    if (width <= owned)
        return MPI_SUCCESS;
    return MG_FAIL(MPI_ERR_ARG, "the width %s[%d] is %d, which is above the owned extent, %d",
                   side_names[side], d, width, owned);
}

static int check_dimension(const mg_grid_spec *grid, int d)
{
    const struct {
        const char *name;
        int value;
    } given[] = {{"sizes", grid->sizes[d]},
                 {"owned", grid->owned[d]},
                 {"starts", grid->starts[d]},
                 {"below", grid->below[d]},
                 {"above", grid->above[d]}};
    for (size_t i = 0; i < sizeof given / sizeof *given; i++)
        if (given[i].value < 0)
            return MG_FAIL(MPI_ERR_ARG, "%s[%d] is %d, but must not be negative", given[i].name, d,
                           given[i].value);
    MG_TRY(check_width(d, BELOW, grid->below[d], grid->owned[d]));
    MG_TRY(check_width(d, ABOVE, grid->above[d], grid->owned[d]));
    const long long end = (long long)grid->starts[d] + grid->owned[d] + grid->above[d];
    if (grid->starts[d] < grid->below[d] || end > grid->sizes[d])
        return MG_FAIL(MPI_ERR_ARG,
                       "in dimension %d the owned cells and ghosts have the indices %d to %lld, "
                       "but the field has 0 to %d",
                       d, grid->starts[d] - grid->below[d], end - 1, grid->sizes[d] - 1);
    return MPI_SUCCESS;
}

int mg_grid_check(MPI_Comm comm, const mg_grid_spec *grid)
{
    int topology, dimensions;
    MPI_Topo_test(comm, &topology);
    if (topology != MPI_CART)
        return MG_FAIL(MPI_ERR_TOPOLOGY,
                       "the queue's communicator is not Cartesian: make it with MPI_Cart_create");
    MPI_Cartdim_get(comm, &dimensions);
    if (dimensions != grid->dimensions)
        return MG_FAIL(MPI_ERR_DIMS, "ndims is %d, but the queue's communicator has %d dimensions",
                       grid->dimensions, dimensions);
    if (grid->order != MPI_ORDER_C && grid->order != MPI_ORDER_FORTRAN)
        return MG_FAIL(MPI_ERR_ARG, "the order must be MPI_ORDER_C or MPI_ORDER_FORTRAN");
    for (int d = 0; d < dimensions; d++)
        MG_TRY(check_dimension(grid, d));
    return MPI_SUCCESS;
}

/* `direction` is -1, 0 or 1 in each dimension. */
static int neighbour(const cartesian *grid, const int direction[])
{
    int coords[MG_MAX_DIMENSIONS], rank;
    for (int d = 0; d < grid->spec->dimensions; d++) {
        coords[d] = grid->coords[d] + direction[d];
        if (!grid->periodic[d] && (coords[d] < 0 || coords[d] == grid->ranks[d]))
            return MPI_PROC_NULL;
        coords[d] = (coords[d] + grid->ranks[d]) % grid->ranks[d];
    }
    MPI_Cart_rank(grid->comm, coords, &rank);
    return rank;
}

static int face_neighbour(const cartesian *grid, int d, int side)
{
    int direction[MG_MAX_DIMENSIONS] = {0};
    direction[d] = side == BELOW ? -1 : 1;
    return neighbour(grid, direction);
}

static tile own_tile(const cartesian *grid)
{
    const mg_grid_spec *spec = grid->spec;
    tile mine = {.order = spec->order, .corners = spec->corners != 0};
    for (int d = 0; d < spec->dimensions; d++) {
        mine.owned[d] = spec->owned[d];
        for (int side = 0; side < SIDES; side++)
            mine.widths[d][side] = face_neighbour(grid, d, side) == MPI_PROC_NULL
                                       ? NO_NEIGHBOUR
                                       : (side == BELOW ? spec->below : spec->above)[d];
    }
    return mine;
}

/* A rank at an open boundary need not have the ghosts that it would never get. */
static int agree_on_width(cartesian *grid, const tile tiles[], int size, int d, int side)
{
    int first = -1;
    for (int rank = 0; rank < size; rank++) {
        const int width = tiles[rank].widths[d][side];
        if (width == NO_NEIGHBOUR)
            continue;
        if (first >= 0 && width != grid->widths[d][side])
            return MG_FAIL(MPI_ERR_ARG, "ranks %d and %d disagree on the width %s[%d]: %d and %d",
                           first, rank, side_names[side], d, grid->widths[d][side], width);
        first = first < 0 ? rank : first;
        grid->widths[d][side] = width;
    }
    return MPI_SUCCESS;
}

static int check_face(const cartesian *grid, const tile tiles[], int rank, int d, int side)
{
    const int peer = face_neighbour(grid, d, side);
    if (peer == MPI_PROC_NULL || (!grid->widths[d][BELOW] && !grid->widths[d][ABOVE]))
        return MPI_SUCCESS;
    for (int along = 0; along < grid->spec->dimensions; along++)
        if (along != d && tiles[rank].owned[along] != tiles[peer].owned[along])
            return MG_FAIL(MPI_ERR_ARG,
                           "ranks %d and %d are neighbours in dimension %d, but disagree on the "
                           "extent owned[%d]: %d and %d",
                           rank, peer, d, along, tiles[rank].owned[along],
                           tiles[peer].owned[along]);
    return check_width(d, !side, grid->widths[d][!side], tiles[rank].owned[d]);
}

static int agree_on_tiles(cartesian *grid, const tile tiles[], int rank, int size)
{
    grid->order = tiles[0].order;
    for (int other = 1; other < size; other++)
        if (tiles[other].corners != tiles[0].corners)
            return MG_FAIL(MPI_ERR_ARG, "ranks 0 and %d disagree on corners", other);
    for (int i = 0; i < SIDES * grid->spec->dimensions; i++)
        MG_TRY(agree_on_width(grid, tiles, size, i / SIDES, i % SIDES));
    for (int i = 0; i < SIDES * grid->spec->dimensions; i++)
        MG_TRY(check_face(grid, tiles, rank, i / SIDES, i % SIDES));
    return MPI_SUCCESS;
}

/* The ghosts in this direction, or the owned cells that the neighbour there has ghosts for. */
static mg_layout_ref box(const cartesian *grid, const int direction[], bool ghosts,
                         mg_halo_pattern *pattern)
{
    const mg_grid_spec *spec = grid->spec;
    mg_layout_builder *builder = &pattern->builder;
    int64_t strides[MG_MAX_DIMENSIONS], stride = (int64_t)grid->cell.bytes;
    for (int i = 0; i < spec->dimensions; i++) {
        const int64_t d = mg_order_dimension(spec->order, spec->dimensions, i);
        strides[d] = stride;
        stride = mg_layout_times(builder, spec->sizes[d], stride);
    }
    mg_layout_ref ref = mg_layout_run(grid->cell.bytes);
    for (int i = 0; i < spec->dimensions; i++) {
        const int64_t d = mg_order_dimension(grid->order, spec->dimensions, i);
        const int count =
            direction[d] ? grid->widths[d][(direction[d] > 0) == ghosts] : spec->owned[d];
        const int edge = spec->starts[d] + (direction[d] > 0 ? spec->owned[d] : 0);
        const int first = direction[d] && (direction[d] < 0) == ghosts ? edge - count : edge;
        ref = mg_layout_move(builder, mg_layout_repeat(builder, ref, count, strides[d]), first,
                             strides[d]);
    }
    return ref;
}

/* A direction's number has a digit in base 3 for each dimension. All directions to a rank on
 * another node share a link, so that one write carries all their cells. */
static int add_piece(const cartesian *grid, int number, int directions, enum mg_ownership ownership,
                     mg_halo_pattern *pattern)
{
    int direction[MG_MAX_DIMENSIONS] = {0}, turns = 0;
    for (int d = 0, rest = number; d < grid->spec->dimensions; d++, rest /= 3) {
        direction[d] = rest % 3 - 1;
        turns += direction[d] != 0;
    }
    const int peer = neighbour(grid, direction);
    if (!turns || (turns > 1 && !grid->spec->corners) || peer == MPI_PROC_NULL)
        return MPI_SUCCESS;
    mg_halo_piece piece = {.cells = box(grid, direction, ownership == MG_GHOSTS, pattern)};
    if (!piece.cells.bytes)
        return MPI_SUCCESS;
    const mg_link own = {peer, MG_HALO_TAG - 1 - number,
                         .receive_tag = MG_HALO_TAG - directions + number};
    MG_TRY(mg_halo_pattern_find_link(
        pattern, grid->config->local_index[peer] < 0 ? mg_link_to(peer) : own, &piece.link));
    mg_halo_pattern_add_piece(pattern, ownership, piece);
    return MPI_SUCCESS;
}

/* A neighbour has the directions in the opposite order, and so the ghosts are listed backwards. */
static int add_pieces(const cartesian *grid, mg_halo_pattern *pattern)
{
    int directions = 1;
    for (int d = 0; d < grid->spec->dimensions; d++)
        directions *= 3;
    MG_TRY(mg_halo_pattern_reserve(pattern, 1, MG_MAX_DIRECTIONS, MG_MAX_DIRECTIONS));
    mg_halo_pattern_add_set(pattern, 0, pattern->fields, grid->cell);
    for (int number = 0; number < directions; number++)
        MG_TRY(add_piece(grid, number, directions, MG_OWNED, pattern));
    for (int number = directions; number--;)
        MG_TRY(add_piece(grid, number, directions, MG_GHOSTS, pattern));
    return MPI_SUCCESS;
}

int mg_grid_pattern(mg_bootstrap *bootstrap, const mg_config *config, const mg_grid_spec *grid,
                    mg_cell cell, mg_halo_pattern *pattern)
{
    const int rank = config->rank, size = config->size;
    cartesian self = {grid, bootstrap->comm, config, .cell = cell};
    MPI_Cart_get(self.comm, grid->dimensions, self.ranks, self.periodic, self.coords);
    const tile mine = own_tile(&self);
    tile *tiles = calloc((size_t)size, sizeof *tiles);
    int status = mg_bootstrap_agree(bootstrap, tiles ? MPI_SUCCESS : MG_NO_MEMORY());
    MG_THEN(status, mg_bootstrap_allgather(bootstrap, &mine, sizeof mine, tiles));
    MG_THEN(status, agree_on_tiles(&self, tiles, rank, size));
    free(tiles);
    return status == MPI_SUCCESS ? add_pieces(&self, pattern) : status;
}
