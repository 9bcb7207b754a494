/* A pattern says which cells of which fields a halo exchanges with whom. Grids, index lists, pieces
 * and joins differ only in how they come to it. */
#pragma once

#include "core/datatype/datatype.h"

enum { MG_MAX_LINKS = 32767 };

enum mg_ownership { MG_OWNED, MG_GHOSTS, MG_OWNERSHIPS };

/* The name of the program's list of such pieces. */
static inline const char *mg_list_name(enum mg_ownership ownership)
{
    return ownership == MG_OWNED ? "owned" : "ghost";
}

/* Pieces that hold addresses are in a further field, behind the program's, which starts here. */
#define MG_ADDRESS_FIELD_START MG_FIRST_PAGE_BYTES

/* Fields in a row that have the same pieces. Only sets of one field may have a field in common. */
typedef struct mg_field_set {
    uint32_t first, count;
    mg_cell cell;
    mg_layout_ref cells[MG_OWNERSHIPS]; /* of all its pieces, in one field */
    uint64_t inbox_offset, inbox_bytes; /* of what a scatter receives for it */
} mg_field_set;

/* Some cells for one link, in each field of a set. */
typedef struct mg_halo_piece {
    uint32_t link, set;
    mg_layout_ref cells;
    uint32_t index; /* in the program's list, for messages */
    uint32_t section;
} mg_halo_piece;

/* A link's pieces in a row that have the same set. They travel field by field. */
typedef struct mg_section {
    uint32_t set;
    mg_layout_ref cells;
    uint64_t inbox_offset; /* within its set's */
} mg_section;

/* One neighbour. A grid has one for each direction, even where they are the same rank of this node.
 */
typedef struct mg_link {
    int peer;
    int send_tag, receive_tag;
    struct mg_link_cells {
        uint32_t first_section, sections;
        uint64_t bytes; /* in all fields */
    } cells[MG_OWNERSHIPS];
} mg_link;

typedef struct mg_halo_pattern {
    uint32_t fields; /* the program's */
    mg_field_set *sets;
    mg_link *links;
    uint32_t set_count, link_count;
    /* They travel in this order, and a scatter combines in that of the owned ones. */
    mg_halo_piece *pieces[MG_OWNERSHIPS];
    uint32_t piece_counts[MG_OWNERSHIPS];
    mg_layout_builder builder;
    mg_map link_numbers, set_numbers;

    /* Once it is complete. */
    mg_layout_table *layouts; /* it takes over the builder's */
    mg_section *sections;
    mg_bounds *ranges; /* by field: the offsets that hold all its cells */
    uint64_t inbox_bytes;
    bool has_addresses;
} mg_halo_pattern;

/* Makes room for so many sets, links, and pieces of each ownership. The next four need that. */
int mg_halo_pattern_reserve(mg_halo_pattern *pattern, size_t sets, size_t links, size_t pieces);
uint32_t mg_halo_pattern_add_set(mg_halo_pattern *pattern, uint32_t first, uint32_t count,
                                 mg_cell cell);
/* Gives the number of the set for one field's pieces of that kind, and adds it if it is new. */
int mg_halo_pattern_find_set(mg_halo_pattern *pattern, uint32_t field, mg_number kind,
                             uint32_t *number);
/* Gives the number of the link with that peer and those tags, and adds it if it is new. */
int mg_halo_pattern_find_link(mg_halo_pattern *pattern, mg_link wanted, uint32_t *number);
void mg_halo_pattern_add_piece(mg_halo_pattern *pattern, enum mg_ownership ownership,
                               mg_halo_piece piece);
/* Works out the rest from the pieces. Errors: MPI_ERR_COUNT if there are too many cells. */
int mg_halo_pattern_complete(mg_halo_pattern *pattern);
void mg_halo_pattern_destroy(mg_halo_pattern *pattern);

static inline mg_link mg_link_to(int peer)
{
    return (mg_link){.peer = peer, .send_tag = MG_HALO_TAG, .receive_tag = MG_HALO_TAG};
}
