/* The pattern of a halo from a list of datatypes. A field has a set for each kind of number in it.
 */
#include "core/datatype/decode.h"
#include "core/datatype/locate.h"
#include "core/halo/spec.h"

typedef struct reader {
    const mg_context *context;
    mg_halo_pattern *pattern;
    /* The last type, since pieces in a row often share one. */
    MPI_Datatype type;
    mg_layout_ref cells;
    mg_number number;
} reader;

static int decode(reader *self, MPI_Datatype type)
{
    mg_span nothing;
    MG_TRY(mg_datatype_span(NULL, 0, type, &nothing));
    if (type != self->type)
        self->cells = mg_type_decode(&self->pattern->builder, type, &self->number);
    self->type = type;
    return self->pattern->builder.status;
}

/* Such memory has no bounds for a bounce buffer to mirror. */
static int check_addresses(const reader *self, MPI_Datatype type)
{
    mg_span span;
    mg_location location;
    if (self->cells.bytes && self->cells.offset < MG_FIRST_PAGE_BYTES)
        return MG_FAIL(MPI_ERR_BUFFER, "the field is -1, but the datatype holds no addresses");
    MG_TRY(mg_datatype_span(MPI_BOTTOM, 1, type, &span));
    if (!span.bytes)
        return MPI_SUCCESS;
    MG_TRY(mg_span_locate(self->context->device, &span, &location));
    if (location.reach == MG_REACH_HOST || location.address != span.start)
        return MG_FAIL(
            MPI_ERR_BUFFER,
            "its addresses are of pageable memory, which the GPU cannot reach: make that a field");
    return MPI_SUCCESS;
}

static int add_piece(reader *self, enum mg_ownership ownership, MPIX_GpuHaloPiece given,
                     uint32_t index)
{
    mg_halo_pattern *pattern = self->pattern;
    const int ranks = self->context->peers.config.size;
    const bool holds_addresses = given.field == -1;
    if (given.rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    if (given.rank < 0 || given.rank >= ranks)
        return MG_FAIL(MPI_ERR_RANK, "the rank is %d, but the queue has ranks 0 to %d", given.rank,
                       ranks - 1);
    if (given.field < -1 || given.field >= (int)pattern->fields)
        return MG_FAIL(MPI_ERR_ARG, "the field is %d, but must be -1 or below nfields, %u",
                       given.field, pattern->fields);
    MG_TRY(decode(self, given.type));
    mg_halo_piece piece = {.cells = self->cells, .index = index};
    if (holds_addresses) {
        MG_TRY(check_addresses(self, given.type));
        piece.cells = mg_layout_move(&pattern->builder, piece.cells, -1, MG_ADDRESS_FIELD_START);
    }
    /* An empty piece suits any operation. */
    const mg_number kind = piece.cells.bytes ? self->number : (mg_number){MG_UNSIGNED, 1};
    MG_TRY(mg_halo_pattern_find_set(
        pattern, holds_addresses ? pattern->fields : (uint32_t)given.field, kind, &piece.set));
    MG_TRY(mg_halo_pattern_find_link(pattern, mg_link_to(given.rank), &piece.link));
    mg_halo_pattern_add_piece(pattern, ownership, piece);
    return MPI_SUCCESS;
}

static int add_pieces(reader *self, const mg_piece_spec *spec, enum mg_ownership ownership)
{
    for (int i = 0; i < spec->counts[ownership]; i++) {
        const int status = add_piece(self, ownership, spec->pieces[ownership][i], (uint32_t)i);
        if (status != MPI_SUCCESS)
            return MG_FAIL(status, "%s[%d]: %s", mg_list_name(ownership), i, mg_message());
    }
    return MPI_SUCCESS;
}

int mg_pattern_of_pieces(const mg_context *context, const mg_piece_spec *spec,
                         mg_halo_pattern *pattern)
{
    const size_t owned = (size_t)spec->counts[MG_OWNED], ghosts = (size_t)spec->counts[MG_GHOSTS];
    reader self = {context, pattern, .type = MPI_DATATYPE_NULL};
    int status =
        mg_halo_pattern_reserve(pattern, owned + ghosts, owned + ghosts, mg_max(owned, ghosts));
    MG_THEN(status, add_pieces(&self, spec, MG_OWNED));
    MG_THEN(status, add_pieces(&self, spec, MG_GHOSTS));
    return status;
}
