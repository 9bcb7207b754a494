/* Runs the protocol on host threads, as a GPU would run a kernel: in blocks of threads. */
#ifndef MG_BACKEND_HOST_GRID_H
#define MG_BACKEND_HOST_GRID_H

#include "kernel/abi/abi.h"

typedef struct mg_host_grid mg_host_grid;

int mg_host_grid_create(uint32_t blocks, uint32_t threads, mg_host_grid **grid);
/* The caller is thread 0 of block 0. Returns when all blocks have ended. */
void mg_host_grid_run(mg_host_grid *grid, const mg_launch *launch);
void mg_host_grid_destroy(mg_host_grid *grid);

#endif
