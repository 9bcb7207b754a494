/* How our files replace a public call of MPICH. graft.mk renames MPICH's own to mg_stock_NAME. */
#pragma once

#include <mpi.h>

/* Declares that, and makes MPI_NAME an alias of our PMPI_NAME. */
#define MG_STAND_IN(name)                                                                          \
    extern __typeof__(PMPI_##name) mg_stock_##name;                                                \
    extern __typeof__(PMPI_##name) MPI_##name __attribute__((weak, alias("PMPI_" #name)));
/* The same for an extension. */
#define MG_STAND_IN_X(name)                                                                        \
    extern __typeof__(PMPIX_##name) mg_stock_##name;                                               \
    extern __typeof__(PMPIX_##name) MPIX_##name __attribute__((weak, alias("PMPIX_" #name)));

/* Takes the parentheses off a macro's list of parameters or arguments. */
#define MG_LIST(...) __VA_ARGS__
