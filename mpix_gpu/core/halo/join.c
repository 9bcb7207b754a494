/* The pattern of several halos in one. Their links with the same peer and tags become one. */
#include <stdlib.h>

#include "core/halo/spec.h"

/* Parts may name the same addresses, so their sets of those become one. `numbers` gets the part's
 * sets' numbers in the join. */
static int add_sets(const mg_halo_pattern *part, uint32_t first_field, mg_halo_pattern *pattern,
                    uint32_t numbers[])
{
    for (const mg_field_set *set = part->sets; set < part->sets + part->set_count; set++, numbers++)
        if (set->first == part->fields)
            MG_TRY(mg_halo_pattern_find_set(pattern, pattern->fields, set->cell.number, numbers));
        else
            *numbers =
                mg_halo_pattern_add_set(pattern, first_field + set->first, set->count, set->cell);
    return MPI_SUCCESS;
}

static int add_part(const mg_halo_pattern *part, uint32_t first_field, mg_halo_pattern *pattern,
                    uint32_t set_numbers[])
{
    const uint32_t first_node =
        mg_layout_builder_include(&pattern->builder, part->layouts->words, part->layouts->bytes);
    MG_TRY(add_sets(part, first_field, pattern, set_numbers));
    for (enum mg_ownership ownership = 0; ownership < MG_OWNERSHIPS; ownership++)
        for (uint32_t i = 0; i < part->piece_counts[ownership]; i++) {
            mg_halo_piece piece = part->pieces[ownership][i];
            piece.set = set_numbers[piece.set];
            piece.cells.node += piece.cells.node ? first_node : 0;
            MG_TRY(mg_halo_pattern_find_link(pattern, part->links[piece.link], &piece.link));
            mg_halo_pattern_add_piece(pattern, ownership, piece);
        }
    return MPI_SUCCESS;
}

int mg_joined_pattern(const mg_join_spec *join, mg_halo_pattern *pattern)
{
    size_t sets = 0, links = 0, pieces = 0;
    for (int i = 0; i < join->count; i++) {
        const mg_halo_pattern *part = join->parts[i];
        sets += part->set_count;
        links += part->link_count;
        pieces += mg_max(part->piece_counts[MG_OWNED], part->piece_counts[MG_GHOSTS]);
    }
    if (pieces > INT32_MAX)
        return MG_FAIL(MPI_ERR_COUNT, "the parts have more than %d pieces in all", INT32_MAX);
    MG_TRY(mg_halo_pattern_reserve(pattern, sets, links, pieces));
    uint32_t first_field = 0, *set_numbers = calloc(sets + 1, sizeof *set_numbers);
    int status = set_numbers ? MPI_SUCCESS : MG_NO_MEMORY();
    for (int i = 0; i < join->count; first_field += join->parts[i++]->fields)
        MG_THEN(status, add_part(join->parts[i], first_field, pattern, set_numbers));
    free(set_numbers);
    return status;
}
