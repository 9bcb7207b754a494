/* Turns Fortran's array descriptors into the addresses that the C calls take.
 * No data is copied. A function that cannot give the address returns false, and mg_fortran_refuse
 * then raises the error. */
#ifndef MG_FORTRAN_ARGUMENTS_H
#define MG_FORTRAN_ARGUMENTS_H

#include <ISO_Fortran_binding.h>
#include <stdbool.h>
#include <stdlib.h>

#include "mpix_gpu.h"

#pragma GCC visibility push(hidden)

typedef struct mg_fortran_addresses {
    void *at[256];
} mg_fortran_addresses;

typedef struct mg_fortran_text {
    char text[256];
} mg_fortran_text;

/* A type(MPIX_GpuHaloPiece). */
typedef struct mg_fortran_piece {
    int rank, field;
    MPI_Fint type;
} mg_fortran_piece;

enum mg_fortran_peers {
    MG_FORTRAN_RANKS,
    MG_FORTRAN_SOURCES,
    MG_FORTRAN_DESTINATIONS,
    MG_FORTRAN_ONE_PEER,
};

/* An array of one C_PTR stands for the memory that it points to. */
bool mg_fortran_buffer(const CFI_cdesc_t *array, const char *name, void **address);
bool mg_fortran_statuses(const CFI_cdesc_t *array, const char *name, int count,
                         MPI_Status **statuses);
/* `array` is a list of C_PTR, or the only field, or all fields along its last dimension. */
bool mg_fortran_fields(const CFI_cdesc_t *array, MPIX_GpuHalo halo, mg_fortran_addresses *fields);
/* Converts a datatype for each of those peers, into an array that the caller frees. */
bool mg_fortran_types(const MPI_Fint handles[], MPIX_GpuQueue queue, enum mg_fortran_peers peers,
                      MPI_Datatype **types);
/* `array` is a buffer with an MPI_Count for each of those peers. */
bool mg_fortran_counts(const CFI_cdesc_t *array, const char *name, MPIX_GpuQueue queue,
                       enum mg_fortran_peers peers, void **address);
/* Converts the pieces, into an array that the caller frees. */
bool mg_fortran_pieces(const mg_fortran_piece given[], int count, MPIX_GpuHaloPiece **pieces);
/* Returns the first of `rank` dimensions that is not contiguous, counted from 1, or else 0. */
int mg_fortran_find_gap(const CFI_cdesc_t *array, int rank);
bool mg_fortran_count_peers(MPIX_GpuQueue queue, enum mg_fortran_peers peers, int *count);
/* Notes an error for mg_fortran_refuse. With no cause, the library has raised it itself. */
void mg_fortran_note_error(int error_class, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
#define MG_FORTRAN_REFUSE(...) (mg_fortran_note_error(__VA_ARGS__), false)
int mg_fortran_refuse(MPIX_GpuQueue queue, const char *call);

/* These give the queue to raise an error on: after mg_fortran_fields, and for a list of
 * requests. */
MPIX_GpuQueue mg_fortran_fields_queue(void);
MPIX_GpuQueue mg_fortran_requests_queue(int count, const MPIX_GpuRequest requests[]);
/* Copies a Fortran string without its trailing blanks. */
mg_fortran_text mg_fortran_string(const CFI_cdesc_t *string);

/* mpix_gpu.f90 and constants.F90 call these. */
const char *mg_fortran_last_error(size_t *length);
MPI_Fint mg_fortran_float16(void);
MPI_Fint mg_fortran_bfloat16(void);
void mg_fortran_note(const CFI_cdesc_t *bottom, const CFI_cdesc_t *in_place,
                     const CFI_cdesc_t *status, const CFI_cdesc_t *statuses, int status_size);

#pragma GCC visibility pop

void mg_fortran_tell_mpi_f08(void);
void mg_fortran_tell_mpi(void);
void mg_fortran_set_half_types(void);

#endif
