"""Times a step of a periodic five-point stencil in JAX, with each way to exchange its faces.

mpiexec -n 4 python -m mpi4py jax-stencil.py [--side 256] [--steps 1000] [--unroll 10]
"""

import argparse
import functools
import importlib
import importlib.util
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy

import mpix_gpu.jax

# isort: split
from mpi4py import MPI

Solver = Callable[[jax.Array], jax.Array]
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--side", type=int, default=256, help="a rank's cells in each dimension")
parser.add_argument("--steps", type=int, default=1000)
parser.add_argument("--unroll", type=int, default=10, help="steps in the body of a compiled loop")
parser.add_argument("--samples", type=int, default=5)
options = parser.parse_args()
if min(vars(options).values()) < 1:
    parser.error("each number must be at least 1")

grid = MPI.COMM_WORLD.Create_cart(MPI.Compute_dims(MPI.COMM_WORLD.size, 2), [True, True])
device = jax.local_devices()[grid.rank % jax.local_device_count()]
# The source and destination of each face, in the order of `faces`.
PEERS = [grid.Shift(axis, direction) for axis in (0, 1) for direction in (1, -1)]


def faces(u: jax.Array) -> list[jax.Array]:
    return [u[-2, 1:-1], u[1, 1:-1], u[1:-1, -2], u[1:-1, 1]]


def with_ghosts(u: jax.Array, ghosts: Sequence[jax.Array] | jax.Array) -> jax.Array:
    u = u.at[0, 1:-1].set(ghosts[0]).at[-1, 1:-1].set(ghosts[1])
    return u.at[1:-1, 0].set(ghosts[2]).at[1:-1, -1].set(ghosts[3])


def relax(u: jax.Array) -> jax.Array:
    return jax.numpy.pad((u[1:-1, :-2] + u[1:-1, 2:] + u[:-2, 1:-1] + u[2:, 1:-1]) * 0.25, 1)


def compiled_loop(exchange: Solver) -> Solver:
    def step(_: int, u: jax.Array) -> jax.Array:
        return relax(exchange(u))

    steps, unroll = options.steps, options.unroll
    solve: Solver = jax.jit(lambda u: jax.lax.fori_loop(0, steps, step, u, unroll=unroll))
    return solve


def by_halo(q: mpix_gpu.jax.Queue, like: jax.Array) -> Solver:
    halo = q.Halo_create_grid(like)
    return compiled_loop(lambda u: mpix_gpu.jax.halo_gather(u, halo))


def by_messages(sendrecv: Callable[[jax.Array, int, int], Any]) -> Solver:
    def exchange(u: jax.Array) -> jax.Array:
        return with_ghosts(u, [sendrecv(x, *to) for x, to in zip(faces(u), PEERS, strict=True)])

    return compiled_loop(exchange)


def through_mpi4jax(mpi4jax: Any, x: jax.Array, source: int, dest: int) -> Any:
    """Without the barriers, XLA fuses the call with its slices on a GPU, and then aborts."""
    x = jax.lax.optimization_barrier(x)
    return jax.lax.optimization_barrier(mpi4jax.sendrecv(x, x, source, dest, comm=grid))


@jax.jit  # type: ignore[misc]
def step_and_pack(u: jax.Array, ghosts: Any) -> tuple[jax.Array, jax.Array]:
    u = relax(with_ghosts(u, ghosts))
    return u, jax.numpy.stack(faces(u))


def by_mpi4py(u: jax.Array) -> jax.Array:
    """The host drives each step, with one copy of all faces in each direction."""
    packed = jax.numpy.stack(faces(u))
    for _ in range(options.steps):
        out = numpy.asarray(packed)
        ghosts = numpy.empty_like(out)
        requests: list[MPI.Request] = []
        for tag, (source, dest) in enumerate(PEERS):
            requests += grid.Irecv(ghosts[tag], source, tag), grid.Isend(out[tag], dest, tag)
        MPI.Request.Waitall(requests)
        u, packed = step_and_pack(u, ghosts)
    return u


def measure(solve: Solver, u: jax.Array) -> tuple[float, jax.Array]:
    """Returns the median of the slowest rank's microseconds for a step, and the result."""
    seconds = []
    for _ in range(options.samples + 1):  # the first run compiles
        grid.Barrier()
        began = time.perf_counter()
        result = solve(u).block_until_ready()
        seconds.append(grid.allreduce(time.perf_counter() - began, MPI.MAX))
    return statistics.median(seconds[1:]) / options.steps * 1e6, result


def report(forms: dict[str, Solver], u: jax.Array) -> None:
    if grid.rank == 0:
        print("form,us_per_step,times_the_first")
    first = None
    for name, solve in forms.items():
        microseconds, result = measure(solve, u)
        first = first or (microseconds, result)
        numpy.testing.assert_allclose(result, first[1], rtol=1e-5, err_msg=name)
        if grid.rank == 0:
            print(f"{name},{microseconds:.2f},{microseconds / first[0]:.2f}", flush=True)


def main() -> None:
    values = numpy.random.default_rng(grid.rank).random((options.side + 2,) * 2, numpy.float32)
    u = jax.device_put(values, device)
    with (
        mpix_gpu.jax.Queue(grid, device) as q,
        mpix_gpu.jax.Queue(grid, device, graphs=False) as direct,
    ):
        forms = {"halo": by_halo(q, u)}
        if device.platform != "cpu":
            forms["halo without graphs"] = by_halo(direct, u)
        forms["sendrecv"] = by_messages(
            lambda x, source, dest: mpix_gpu.jax.sendrecv(x, q, dest=dest, source=source)
        )
        forms["mpi4py"] = by_mpi4py
        if importlib.util.find_spec("mpi4jax"):
            mpi4jax = importlib.import_module("mpi4jax")
            forms["mpi4jax"] = by_messages(functools.partial(through_mpi4jax, mpi4jax))
        report(forms, u)


main()
