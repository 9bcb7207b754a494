/* The pattern of several halos in one. Their links with the same peer and tags become one. */
#include "core/halo/spec.h"

static int add_part(const mg_halo_pattern *part, uint32_t first_field, mg_halo_pattern *pattern)
{
    const uint32_t first_set = pattern->set_count;
    const uint32_t first_node =
        mg_layout_builder_include(&pattern->builder, part->layouts->words, part->layouts->bytes);
    for (const mg_field_set *set = part->sets; set < part->sets + part->set_count; set++)
        mg_halo_pattern_add_set(
            pattern, set->first == part->fields ? pattern->fields : first_field + set->first,
            set->count, set->cell);
    for (enum mg_ownership ownership = 0; ownership < MG_OWNERSHIPS; ownership++)
        for (uint32_t i = 0; i < part->piece_counts[ownership]; i++) {
            mg_halo_piece piece = part->pieces[ownership][i];
            piece.set += first_set;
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
    uint32_t first_field = 0;
    for (int i = 0; i < join->count; first_field += join->parts[i++]->fields)
        MG_TRY(add_part(join->parts[i], first_field, pattern));
    return MPI_SUCCESS;
}
