/* What the library needs of its MPI beyond the public calls. src/layer/ and src/mpich/ each define
 * it. */
#pragma once

#include <stdbool.h>

#include "util/error.h"

/* The arguments that a persistent request of the MPI was made with. */
typedef struct mg_persistent {
    void *buffer;
    MPI_Count count;
    MPI_Datatype type;
    int peer, tag;
    MPI_Comm comm;
    bool receives;
} mg_persistent;

int mg_join_describe(MPI_Request request, mg_persistent *found);

/* Whether a session keeps the MPI running, with or without MPI_Init. */
bool mg_join_is_running(void);
/* Asks for a call when the MPI ends, while communicators still work. It may never come. */
void mg_join_at_end(void (*function)(void));
