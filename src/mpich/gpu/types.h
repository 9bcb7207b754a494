/* MPICH's datatypes as spans. These functions make no public call, so MPICH's progress engine may
 * use them, and they take its internal types too. */
#pragma once

#include "mpich/gpu/copier.h"

/* Whether the first element begins or ends in device memory. */
bool mg_typed_is_on_device(const void *buffer, MPI_Aint count, MPI_Datatype type);
/* The span has whole elements, as many as hold the first `bytes`. It is valid while the type is. */
int mg_typed_span(const void *buffer, MPI_Aint count, MPI_Datatype type, uint64_t bytes,
                  mg_span *span);
/* MPI_ERR_BUFFER if the buffer begins in device memory, and leaves its allocation. Any other
 * mistake in the arguments is left to MPICH. It takes a public type. */
int mg_check_device_buffer(const void *buffer, MPI_Count count, MPI_Datatype type);

/* Host memory that has a copy of some device memory's elements, laid out alike. */
typedef struct mg_mirror {
    void *buffer; /* in the place of the original; that itself if it is host memory */
    void *memory;
    mg_span original, copy;
} mg_mirror;

/* mg_mirror_close must follow, whatever the result. */
int mg_mirror_open(const void *buffer, MPI_Aint count, MPI_Datatype type, mg_mirror *mirror);
/* The same for memory that is only written: it copies nothing in. */
int mg_mirror_open_blank(const void *buffer, MPI_Aint count, MPI_Datatype type, mg_mirror *mirror);
int mg_mirror_close(mg_mirror *mirror, bool copies_back);
