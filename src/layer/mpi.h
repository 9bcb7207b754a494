/* The mpi.h of the mpix-gpu layer: the MPI's own, and then the MPIX_Gpu calls. */
#ifndef MPIX_GPU_LAYER_MPI_H
#define MPIX_GPU_LAYER_MPI_H

#pragma GCC system_header
#include_next <mpi.h>

#include <mpix_gpu.h>

#endif
