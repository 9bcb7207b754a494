#include "backend/host/grid.h"

#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>

#include "kernel/run.h"
#include "util/error.h"
#include "util/thread.h"

typedef struct member {
    mg_host_grid *grid;
    mg_thread_group group;
    pthread_t thread;
    sem_t go;
} member;

struct mg_host_grid {
    const mg_launch *launch; /* null tells the members to end */
    mg_block *blocks;
    member *members;
    uint32_t threads, running; /* member 0 is the caller, and counts as running */
    sem_t done;
};

#define ENTRY_POINT(NAME, name, steps, blocks) mg_run_##name,
static void (*const entry_points[])(mg_thread_group,
                                    const mg_launch *) = {MG_KERNEL_TABLE(ENTRY_POINT)};

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore) && errno == EINTR)
        continue;
}

static void *serve(void *argument)
{
    member *self = argument;
    for (await(&self->go); self->grid->launch; await(&self->go)) {
        entry_points[self->grid->launch->head.kernel](self->group, self->grid->launch);
        sem_post(&self->grid->done);
    }
    return NULL;
}

int mg_host_grid_create(uint32_t blocks, uint32_t threads, mg_host_grid **grid)
{
    mg_host_grid *self = calloc(1, sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    sem_init(&self->done, 0, 0);
    self->threads = threads;
    self->blocks = calloc(blocks, sizeof *self->blocks);
    self->members = calloc((size_t)blocks * threads, sizeof *self->members);
    int status = self->blocks && self->members ? MPI_SUCCESS : MG_NO_MEMORY();
    for (uint32_t index = 0; status == MPI_SUCCESS && index < blocks; index++) {
        self->blocks[index].index = index;
        self->blocks[index].threads = threads;
    }
    for (uint32_t i = 0; status == MPI_SUCCESS && i < blocks * threads; i++) {
        member *next = &self->members[i];
        next->grid = self;
        next->group = (mg_thread_group){&self->blocks[i / threads], i % threads};
        sem_init(&next->go, 0, 0);
        if (i)
            status = mg_thread_start(&next->thread, "mpix-gpu-block", serve, next);
        self->running += status == MPI_SUCCESS;
    }
    if (status == MPI_SUCCESS)
        *grid = self;
    else
        mg_host_grid_destroy(self);
    return status;
}

void mg_host_grid_run(mg_host_grid *grid, const mg_launch *launch)
{
    const uint32_t members = launch->head.blocks * grid->threads;
    grid->launch = launch;
    for (uint32_t i = 1; i < members; i++)
        sem_post(&grid->members[i].go);
    entry_points[launch->head.kernel](grid->members[0].group, launch);
    for (uint32_t i = 1; i < members; i++)
        await(&grid->done);
}

void mg_host_grid_destroy(mg_host_grid *grid)
{
    grid->launch = NULL;
    for (uint32_t i = 1; i < grid->running; i++) {
        sem_post(&grid->members[i].go);
        pthread_join(grid->members[i].thread, NULL);
    }
    free(grid->members);
    free(grid->blocks);
    free(grid);
}
