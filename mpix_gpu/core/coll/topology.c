#include "core/coll/topology.h"

#include <stdlib.h>
#include <string.h>

static void count_neighbours(MPI_Comm comm, int kind, int rank, mg_topology *self)
{
    int weighted, dimensions;
    if (kind == MPI_DIST_GRAPH) {
        MPI_Dist_graph_neighbors_count(comm, &self->indegree, &self->outdegree, &weighted);
        return;
    }
    if (kind == MPI_GRAPH) {
        MPI_Graph_neighbors_count(comm, rank, &self->indegree);
    } else {
        MPI_Cartdim_get(comm, &dimensions);
        self->indegree = 2 * dimensions;
    }
    self->outdegree = self->indegree;
}

/* `weights` has room for both lists. */
static void list_neighbours(MPI_Comm comm, int kind, int rank, int weights[], mg_topology *self)
{
    if (kind == MPI_DIST_GRAPH) {
        MPI_Dist_graph_neighbors(comm, self->indegree, self->sources, weights, self->outdegree,
                                 self->destinations, weights + self->indegree);
        return;
    }
    if (kind == MPI_GRAPH)
        MPI_Graph_neighbors(comm, rank, self->indegree, self->sources);
    for (int i = 0; kind == MPI_CART && i < self->indegree; i += 2)
        MPI_Cart_shift(comm, i / 2, 1, &self->sources[i], &self->sources[i + 1]);
    memcpy(self->destinations, self->sources, (size_t)self->indegree * sizeof(int));
}

int mg_topology_read(MPI_Comm comm, mg_topology *topology)
{
    int kind = MPI_UNDEFINED, rank, size;
    if (!topology->exists)
        MPI_Topo_test(comm, &kind);
    if (kind == MPI_UNDEFINED)
        return MPI_SUCCESS;
    mg_topology self = {.exists = true, .is_cartesian = kind == MPI_CART};
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    count_neighbours(comm, kind, rank, &self);
    const size_t degrees = (size_t)self.indegree + (size_t)self.outdegree;
    self.sources = calloc(2 * degrees + 1, sizeof(int));
    self.marks = calloc((size_t)size, sizeof *self.marks);
    if (!self.sources || !self.marks) {
        mg_topology_destroy(&self);
        return MG_NO_MEMORY();
    }
    self.destinations = self.sources + self.indegree;
    list_neighbours(comm, kind, rank, self.sources + degrees, &self);
    *topology = self;
    return MPI_SUCCESS;
}

void mg_topology_destroy(mg_topology *topology)
{
    free(topology->sources);
    free(topology->marks);
}
