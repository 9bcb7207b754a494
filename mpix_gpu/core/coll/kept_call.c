/* Copies the arrays and the derived datatypes of each side. */
#include "core/coll/kept_call.h"

#include <stdlib.h>
#include <string.h>

#include "core/datatype/contents.h"

static int keep_type(MPI_Datatype given, MPI_Datatype *kept)
{
    if (mg_type_is_predefined(given))
        *kept = given;
    else if (MPI_Type_dup(given, kept) != MPI_SUCCESS || MPI_Type_commit(kept) != MPI_SUCCESS)
        return MG_FAIL(MPI_ERR_TYPE, "MPI cannot copy the datatype");
    return MPI_SUCCESS;
}

static void free_type(MPI_Datatype type)
{
    int finalized = 0;
    MPI_Finalized(&finalized);
    if (type != MPI_DATATYPE_NULL && !finalized && !mg_type_is_predefined(type))
        MPI_Type_free(&type);
}

static int keep_array(const void *given, size_t bytes, const void **kept)
{
    void *copy = malloc(bytes);
    *kept = copy ? memcpy(copy, given, bytes) : NULL;
    return copy ? MPI_SUCCESS : MG_NO_MEMORY();
}

static int keep_types(const mg_pieces *given, int count, mg_pieces *kept)
{
    MPI_Datatype *types = malloc((size_t)count * sizeof(MPI_Datatype));
    if (!(kept->types = types))
        return MG_NO_MEMORY();
    for (int i = 0; i < count; i++) {
        types[kept->kept_types++] = MPI_DATATYPE_NULL;
        if (mg_pieces_count(given, i))
            MG_TRY(keep_type(given->types[i], &types[i]));
    }
    return MPI_SUCCESS;
}

static int keep_pieces(const mg_pieces *given, int count, bool has_type, mg_pieces *kept)
{
    if (has_type && !given->has_types)
        MG_TRY(keep_type(given->type, &kept->type));
    if (!given->varies || !count)
        return MPI_SUCCESS;
    MG_TRY(keep_array(given->counts,
                      (size_t)count * (given->large_counts ? sizeof(MPI_Count) : sizeof(int)),
                      &kept->counts));
    if (given->displacements)
        MG_TRY(keep_array(given->displacements,
                          (size_t)count *
                              (given->large_displacements ? sizeof(MPI_Aint) : sizeof(int)),
                          &kept->displacements));
    return given->has_types ? keep_types(given, count, kept) : MPI_SUCCESS;
}

static void forget(mg_pieces *pieces)
{
    pieces->type = MPI_DATATYPE_NULL;
    pieces->counts = pieces->displacements = NULL;
    pieces->types = NULL;
}

/* A side with no neighbours still has a type that is checked. */
static int keep_side(const mg_pieces *given, const mg_collective *checked, bool in, mg_pieces *kept)
{
    const int count = mg_collective_count_given(checked, given, in);
    return keep_pieces(given, count,
                       count || checked->pattern->reduces || checked->pattern->of_neighbours, kept);
}

int mg_kept_call_create(const mg_collective *given, const mg_collective *checked,
                        mg_collective *kept)
{
    *kept = *given;
    forget(&kept->in);
    forget(&kept->out);
    forget(&kept->shares);
    MG_TRY(keep_side(&given->in, checked, true, &kept->in));
    MG_TRY(keep_side(&given->out, checked, false, &kept->out));
    return keep_pieces(&given->shares, checked->size, false, &kept->shares);
}

static void release(const mg_pieces *pieces)
{
    free_type(pieces->type);
    for (int i = 0; i < pieces->kept_types; i++)
        free_type(pieces->types[i]);
    free((void *)pieces->types);
    free((void *)pieces->counts);
    free((void *)pieces->displacements);
}

void mg_kept_call_destroy(mg_collective *kept)
{
    release(&kept->in);
    release(&kept->out);
    release(&kept->shares);
}
