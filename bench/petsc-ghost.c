/* Usage: mpiexec -n N petsc-ghost -dm_vec_type cuda [-da_grid_x X ...] [PETSC'S OPTION]...
 * Times PETSc's ghost update of a 3D grid, with a kernel after each. It prints microseconds, as the
 * median of some batches, and the sum of a rank's values with its ghosts, which any correct
 * update gives alike. It has no call of ours. */
#include <petscdevice.h>
#include <petscdmda.h>

enum { BATCHES = 9, UPDATES = 200 };

static PetscErrorCode time_batch(DM grid, Vec owned, Vec ghosted, PetscReal *microseconds)
{
    PetscDeviceContext device;
    PetscFunctionBeginUser;
    PetscCall(PetscDeviceContextGetCurrentContext(&device));
    PetscCallMPI(MPI_Barrier(PETSC_COMM_WORLD));
    const double began = MPI_Wtime();
    for (int update = 0; update < UPDATES; update++) {
        PetscCall(DMGlobalToLocal(grid, owned, INSERT_VALUES, ghosted));
        PetscCall(VecShift(owned, 1));
    }
    PetscCall(PetscDeviceContextSynchronize(device));
    *microseconds = (MPI_Wtime() - began) * 1e6 / UPDATES;
    PetscFunctionReturn(PETSC_SUCCESS);
}

int main(int argc, char **argv)
{
    DM grid;
    Vec owned, ghosted;
    PetscReal times[BATCHES];
    PetscScalar sum;
    PetscFunctionBeginUser;
    PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
    PetscCall(DMDACreate3d(PETSC_COMM_WORLD, DM_BOUNDARY_PERIODIC, DM_BOUNDARY_PERIODIC,
                           DM_BOUNDARY_PERIODIC, DMDA_STENCIL_STAR, 64, 64, 64, PETSC_DECIDE,
                           PETSC_DECIDE, PETSC_DECIDE, 1, 1, NULL, NULL, NULL, &grid));
    PetscCall(DMSetFromOptions(grid));
    PetscCall(DMSetUp(grid));
    PetscCall(DMCreateGlobalVector(grid, &owned));
    PetscCall(DMCreateLocalVector(grid, &ghosted));
    PetscCall(VecSet(owned, PetscGlobalRank));
    for (int batch = 0; batch < BATCHES; batch++)
        PetscCall(time_batch(grid, owned, ghosted, &times[batch]));
    PetscCall(PetscSortReal(BATCHES, times));
    PetscCall(VecSum(ghosted, &sum));
    PetscCall(PetscPrintf(PETSC_COMM_WORLD, "update %.1f us, sum %.0f\n", times[BATCHES / 2], sum));
    PetscCall(VecDestroy(&ghosted));
    PetscCall(VecDestroy(&owned));
    PetscCall(DMDestroy(&grid));
    PetscCall(PetscFinalize());
    return 0;
}
