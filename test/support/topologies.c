#include "topologies.h"

static void add(edge_list *list, int peer, int number)
{
    assert_true(list->count < MOST_EDGES);
    list->peers[list->count] = peer;
    list->numbers[list->count++] = number;
}

static void add_edge(graph *self, int from, int to, int number)
{
    if (from == rank)
        add(&self->out, to, number);
    if (to == rank)
        add(&self->in, from, number);
}

graph complete_graph(void)
{
    graph self = {0};
    for (int number = 0; number < size * size; number++)
        add_edge(&self, number / size, number % size, number);
    return self;
}

graph open_cartesian(int dimensions, int periodic[])
{
    int ranks[3] = {0};
    MPI_Comm comm;
    graph self = {0};
    MPI_Dims_create(size, dimensions, ranks);
    MPI_Cart_create(MPI_COMM_WORLD, dimensions, ranks, periodic, 0, &comm);
    for (int d = 0; d < dimensions; d++) {
        int sides[2];
        MPI_Cart_shift(comm, d, 1, &sides[0], &sides[1]);
        for (int up = 0; up < 2; up++) {
            add(&self.out, sides[up], 6 * rank + 2 * d + up);
            add(&self.in, sides[up], 6 * sides[up] + 2 * d + !up);
        }
    }
    reopen_on(comm, MPI_INFO_NULL);
    return self;
}

graph open_directed(uint64_t seed)
{
    MPI_Comm comm;
    graph self = {0};
    int weights[MOST_EDGES] = {0};
    for (int number = 0, count = (int)draw(&seed, 3 * (uint64_t)size) + 1; number < count;
         number++) {
        const int from = (int)draw(&seed, (uint64_t)size);
        add_edge(&self, from, (int)draw(&seed, (uint64_t)size), number);
    }
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, self.in.count, self.in.peers, weights,
                                   self.out.count, self.out.peers, weights, MPI_INFO_NULL, 0,
                                   &comm);
    reopen_on(comm, MPI_INFO_NULL);
    return self;
}

graph open_star(void)
{
    int ends[MOST_RANKS], all[2 * MOST_RANKS] = {0};
    MPI_Comm comm;
    graph self = {0};
    for (int each = 0; each < size; each++)
        ends[each] = size - 1 + each;
    for (int leaf = size - 1; leaf > 0; leaf--) {
        all[size - 1 - leaf] = leaf;
        add_edge(&self, 0, leaf, 2 * leaf);
        add_edge(&self, leaf, 0, 2 * leaf + 1);
    }
    MPI_Graph_create(MPI_COMM_WORLD, size, ends, all, 0, &comm);
    reopen_on(comm, MPI_INFO_NULL);
    return self;
}
