/* Cuts the halo benchmark's grid into tiles, and lists their messages. */
#include "domain.h"

#include <stdlib.h>

enum { DIRECTIONS = 27 };

MPI_Comm domain_arrange(MPI_Comm ranks, enum pattern pattern)
{
    const int dimensions = pattern_is_flat(pattern) ? 2 : 3, periodic[] = {1, 1, 1};
    int size, shape[] = {pattern == PATTERN_FACE, pattern == PATTERN_FACE, 0};
    MPI_Comm comm;
    MPI_Comm_size(ranks, &size);
    MPI_Dims_create(size, dimensions, shape);
    MPI_Cart_create(ranks, dimensions, shape, periodic, 0, &comm);
    return comm;
}

static void add_box(boxes *list, box each)
{
    each.first = list->cells;
    list->at[list->count++] = each;
    list->cells += box_cells(&each);
    list->largest = box_cells(&each) > list->largest ? box_cells(&each) : list->largest;
}

static void add_message(domain *self, const int place[], int direction)
{
    const int skipped = 3 - self->dimensions;
    int ahead[3], behind[3], turns = 0;
    box out = {0}, in = {0};
    for (int d = 0; d < 3; d++, direction /= 3) {
        const int way = direction % 3 - 1, start = self->part.starts[d],
                  owned = self->part.owned[d];
        out.counts[d] = in.counts[d] = !way ? owned : way > 0 ? self->below[d] : self->above[d];
        out.starts[d] = way > 0 ? start + owned - 1 : start;
        in.starts[d] = way > 0 ? start - 1 : way < 0 ? start + owned : start;
        ahead[d] = place[d] + way;
        behind[d] = place[d] - way;
        turns += way != 0;
    }
    if (!turns || !box_cells(&out) || (turns > 1 && pattern_is_flat(self->pattern)))
        return;
    MPI_Cart_rank(self->comm, ahead + skipped, &self->to[self->out.count]);
    MPI_Cart_rank(self->comm, behind + skipped, &self->from[self->in.count]);
    add_box(&self->out, out);
    add_box(&self->in, in);
}

bool domain_cut(harness *stream, MPI_Comm comm, enum pattern pattern, int side, bool of_tile,
                domain *self)
{
    *self = (domain){.stream = stream, .comm = comm, .pattern = pattern, .bytes = sizeof(double)};
    MPI_Cartdim_get(comm, &self->dimensions);
    const int skipped = 3 - self->dimensions;
    int shape[] = {1, 1, 1}, place[] = {0, 0, 0}, periodic[3];
    MPI_Cart_get(comm, self->dimensions, shape + skipped, periodic, place + skipped);
    for (int d = 0; d < 3; d++) {
        const long long global = d < skipped ? 1 : (long long)side * (of_tile ? shape[d] : 1);
        if (global < shape[d])
            return false;
        self->global[d] = (int)global;
        self->origin[d] = (int)(global * place[d] / shape[d]);
        self->part.owned[d] = (int)(global * (place[d] + 1) / shape[d]) - self->origin[d];
        self->part.starts[d] = d >= skipped;
        self->part.sizes[d] = self->part.owned[d] + 2 * self->part.starts[d];
        self->below[d] = pattern == PATTERN_FACE ? d == 2 : d >= skipped;
        self->above[d] = pattern == PATTERN_FACE ? 0 : d >= skipped;
        self->bytes *= (size_t)self->part.sizes[d];
    }
    for (int direction = 0; direction < DIRECTIONS; direction++)
        add_message(self, place, direction);
    return true;
}

static double number_at(const domain *self, const int at[])
{
    double number = 0;
    for (int d = 0; d < 3; d++)
        number =
            number * self->global[d] +
            (self->origin[d] + at[d] - self->part.starts[d] + self->global[d]) % self->global[d];
    return number + 1;
}

/* Numbers the box's cells, or else counts those that have another number. */
static size_t visit(const domain *self, const box *each, double *field, bool writes)
{
    size_t wrong = 0;
    int at[3];
    for (at[0] = each->starts[0]; at[0] < each->starts[0] + each->counts[0]; at[0]++)
        for (at[1] = each->starts[1]; at[1] < each->starts[1] + each->counts[1]; at[1]++)
            for (at[2] = each->starts[2]; at[2] < each->starts[2] + each->counts[2]; at[2]++) {
                double *cell = field + tile_cell(&self->part, at[0], at[1], at[2]);
                if (writes)
                    *cell = number_at(self, at);
                wrong += !writes && *cell != number_at(self, at);
            }
    return wrong;
}

void domain_fill(const domain *self, double *field)
{
    const tile *part = &self->part;
    const box owned = {{part->starts[0], part->starts[1], part->starts[2]},
                       {part->owned[0], part->owned[1], part->owned[2]},
                       0};
    double *values = harness_calloc(1, self->bytes);
    visit(self, &owned, values, true);
    harness_copy(self->stream, (char *)field, (char *)values, self->bytes);
    harness_sync(self->stream);
    free(values);
}

size_t domain_count_wrong(const domain *self, const double *field)
{
    double *values = harness_calloc(1, self->bytes);
    harness_copy(self->stream, (char *)values, (const char *)field, self->bytes);
    size_t wrong = harness_mismatches(self->stream);
    for (int k = 0; k < self->in.count; k++)
        wrong += visit(self, &self->in.at[k], values, false);
    free(values);
    return wrong;
}
