/* From Fortran's arrays to the addresses that the calls take. Nothing is copied: a function that
 * cannot give the address returns false, and mg_fortran_refuse then says why. */
#ifndef MG_FORTRAN_ARGUMENTS_H
#define MG_FORTRAN_ARGUMENTS_H

#include <ISO_Fortran_binding.h>
#include <stdbool.h>

#include "mpix_gpu.h"

#pragma GCC visibility push(hidden)

typedef struct mg_fortran_addresses {
    void *at[256];
} mg_fortran_addresses;

typedef struct mg_fortran_text {
    char text[256];
} mg_fortran_text;

/* An array of one C_PTR stands for the memory that it points to. */
bool mg_fortran_buffer(const CFI_cdesc_t *array, const char *name, void **address);
bool mg_fortran_statuses(const CFI_cdesc_t *array, const char *name, int count,
                         MPI_Status **statuses);
/* An array of C_PTR, or the one field, or all fields along the last dimension. */
bool mg_fortran_fields(const CFI_cdesc_t *array, MPIX_GpuHalo halo, mg_fortran_addresses *fields);
int mg_fortran_refuse(MPIX_GpuQueue queue, const char *call);

/* The queues to refuse on: after mg_fortran_fields, and for an array of requests. */
MPIX_GpuQueue mg_fortran_fields_queue(void);
MPIX_GpuQueue mg_fortran_requests_queue(int count, const MPIX_GpuRequest requests[]);
/* Without its trailing blanks. */
mg_fortran_text mg_fortran_string(const CFI_cdesc_t *string);

/* For mpix_gpu.f90 and constants.F90. */
const char *mg_fortran_last_error(size_t *length);
void mg_fortran_note(const CFI_cdesc_t *bottom, const CFI_cdesc_t *in_place,
                     const CFI_cdesc_t *status, const CFI_cdesc_t *statuses, int status_size);

#pragma GCC visibility pop

void mg_fortran_tell_mpi_f08(void);
void mg_fortran_tell_mpi(void);

#endif
