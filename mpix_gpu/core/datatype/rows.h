/* Turns a strided array into the datatype of one of its rows, and caches those datatypes. */
#pragma once

#include <mpi.h>
#include <stdbool.h>

/* The dimensions are listed slowest first, and the strides are in bytes. */
typedef struct mg_strided_array {
    int ndims;
    const MPI_Aint *extents, *strides;
    MPI_Aint element_bytes;
} mg_strided_array;

/* mpix_gpu.h describes these two, as MPIX_GpuType_acquire_row and MPIX_GpuType_release_row. */
int mg_row_acquire(const mg_strided_array *array, bool is_written, MPI_Datatype item,
                   MPI_Datatype *row, MPI_Count *items);
void mg_row_release(MPI_Datatype row);
/* Frees the cached datatypes when MPI ends. */
void mg_rows_end(void);
