/* A type of ours is a vector of one 16-bit word, whose stride says which kind it is. That stride
 * has no effect, and unlike a handle or an attribute it is still there in every copy of the type
 * that MPI_Type_get_contents gives. */
#include "core/datatype/half.h"

#include <pthread.h>
#include <string.h>

enum { KINDS = 2, FIRST_STRIDE = 0x16f10a7 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static MPI_Datatype types[KINDS];
static bool exist;

MPI_Datatype mg_half_type(enum mg_number_kind kind)
{
    static const char *const names[KINDS] = {"MPIX_GPU_FLOAT16", "MPIX_GPU_BFLOAT16"};
    pthread_mutex_lock(&lock);
    for (int i = 0; !exist && i < KINDS; i++) {
        MPI_Type_create_hvector(1, 1, FIRST_STRIDE + i, MPI_UINT16_T, &types[i]);
        MPI_Type_commit(&types[i]);
        MPI_Type_set_name(types[i], names[i]);
    }
    exist = true;
    MPI_Datatype type = types[kind - MG_FLOAT16];
    pthread_mutex_unlock(&lock);
    return type;
}

void mg_half_types_end(void)
{
    pthread_mutex_lock(&lock);
    for (int i = 0; exist && i < KINDS; i++)
        MPI_Type_free(&types[i]);
    exist = false;
    pthread_mutex_unlock(&lock);
}

/* By name, since each MPI declares other ones, and in other headers. But MPICH gives its type no
 * name. */
enum mg_number_kind mg_half_kind_of_predefined(MPI_Datatype type)
{
#ifdef MPIX_C_FLOAT16
    if (type == MPIX_C_FLOAT16)
        return MG_FLOAT16;
#endif
#ifdef MPIX_BFLOAT16
    if (type == MPIX_BFLOAT16)
        return MG_BFLOAT16;
#endif
    char name[MPI_MAX_OBJECT_NAME] = "";
    int length;
    MPI_Type_get_name(type, name, &length);
    if (strstr(name, "BFLOAT16"))
        return MG_BFLOAT16;
    return strstr(name, "FLOAT16") || strstr(name, "SHORT_FLOAT") || strstr(name, "REAL2")
               ? MG_FLOAT16
               : MG_OPAQUE;
}

enum mg_number_kind mg_half_kind_of_derived(const mg_type_contents *contents)
{
    if (contents->combiner != MPI_COMBINER_HVECTOR || contents->types[0] != MPI_UINT16_T ||
        contents->numbers[0] != 1 || contents->numbers[1] != 1)
        return MG_OPAQUE;
    return contents->numbers[2] == FIRST_STRIDE       ? MG_FLOAT16
           : contents->numbers[2] == FIRST_STRIDE + 1 ? MG_BFLOAT16
                                                      : MG_OPAQUE;
}
