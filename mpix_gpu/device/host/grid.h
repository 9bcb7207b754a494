/* Runs the protocol on host threads, as a GPU would run a kernel: in blocks of threads. */
#ifndef MG_DEVICE_HOST_GRID_H
#define MG_DEVICE_HOST_GRID_H

#include "device/protocol/layout.h"

typedef struct mg_grid mg_grid;

int mg_grid_create(uint32_t blocks, uint32_t threads, mg_grid **grid);
/* The caller is thread 0 of block 0. Returns when all blocks have ended. */
void mg_grid_run(mg_grid *grid, const mg_op *op);
void mg_grid_destroy(mg_grid *grid);

#endif
