/* Turns an array section with gaps into a datatype for its rows, and counts of those. */
#ifndef MG_FORTRAN_SECTIONS_H
#define MG_FORTRAN_SECTIONS_H

#include "arguments.h"

#pragma GCC visibility push(hidden)

/* The caller gives the arguments as the program has, and reads them back for the C call. */
typedef struct mg_fortran_message {
    void *address;
    MPI_Count count;
    const void *counts, *displacements; /* in place of `count`, for a `v` call */
    bool is_wide;                       /* those are of MPI_Count and MPI_Aint, and not of int */
    MPI_Datatype type;
    enum mg_fortran_peers peers; /* the buffer has a block for each of these */
    const int *root;             /* the only rank that uses the buffer, or null */
    bool has_rows;
    void *lists; /* the memory of converted counts and displacements */
} mg_fortran_message;

/* Call mg_fortran_drop_message afterwards, even on a failure. */
bool mg_fortran_take_message(const CFI_cdesc_t *array, const char *name, MPIX_GpuQueue queue,
                             mg_fortran_message *message);
void mg_fortran_drop_message(const mg_fortran_message *message);

#pragma GCC visibility pop

#endif
