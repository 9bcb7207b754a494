"""jacobi.py in JAX, on the CPU or a GPU: mpiexec -n 4 python -m mpi4py jacobi-jax.py"""

import jax
import jax.numpy as jnp
import numpy

import mpix_gpu.jax

# isort: split
from mpi4py import MPI

SIDE, STEPS = 101, 300
jax.config.update("jax_enable_x64", True)

ranks = MPI.Compute_dims(MPI.COMM_WORLD.size, 2)
grid = MPI.COMM_WORLD.Create_cart(ranks)
origin = [SIDE * grid.coords[d] // ranks[d] for d in (0, 1)]
owned = [SIDE * (grid.coords[d] + 1) // ranks[d] - origin[d] for d in (0, 1)]
device = jax.local_devices()[grid.rank % jax.local_device_count()]

u = jnp.zeros((owned[0] + 2, owned[1] + 2), device=device)
if origin[0] == 0:  # the ghosts beyond the top edge are hot, and the other edges cold
    u = u.at[0].set(1)

with mpix_gpu.jax.Queue(grid, device) as q:
    halo = q.Halo_create_grid(u)

    def relax(_: int, u: jax.Array) -> jax.Array:
        u = mpix_gpu.jax.halo_gather(u, halo)
        mean = (u[1:-1, :-2] + u[1:-1, 2:] + u[:-2, 1:-1] + u[2:, 1:-1]) * 0.25
        return u.at[1:-1, 1:-1].set(mean)

    def solve(u: jax.Array) -> tuple[jax.Array, jax.Array]:
        inside = jax.lax.fori_loop(0, STEPS, relax, u)[1:-1, 1:-1]
        return inside, mpix_gpu.jax.allreduce(inside.sum(), q)

    inside, heat = jax.jit(solve)(u)

# The checksum covers every bit of every owned cell, and is the same for any number of ranks.
checksum = 0
for y, row in enumerate(numpy.asarray(inside).view(numpy.int64).tolist(), origin[0]):
    for x, bits in enumerate(row, origin[1]):
        checksum += (bits ^ bits >> 32) * (2 * (y * SIDE + x) + 1)
total = grid.allreduce(checksum)
if grid.rank == 0:
    print(f"heat {float(heat):.8g}, checksum {total % 2**64:016x}")
