"""jacobi.cu in Python: mpiexec -n 4 python -m mpi4py jacobi.py [numpy|cupy|torch] [options]"""

import argparse
import importlib
from collections.abc import Callable
from typing import Any

from mpi4py import MPI

import mpix_gpu

SIDE, STEPS = 101, 300
parser = argparse.ArgumentParser(description="Jacobi's method for the heat in a plate.")
parser.add_argument("arrays", nargs="?", default="numpy", choices=["numpy", "cupy", "torch"])
parser.add_argument("--graph", action="store_true", help="replay the steps as a CUDA graph")
parser.add_argument("--views", action="store_true", help="send the edges as views, with no halo")
options = parser.parse_args()
xp = importlib.import_module(options.arrays)

ranks = MPI.Compute_dims(MPI.COMM_WORLD.size, 2)
grid = MPI.COMM_WORLD.Create_cart(ranks)
origin = [SIDE * grid.coords[d] // ranks[d] for d in (0, 1)]
owned = [SIDE * (grid.coords[d] + 1) // ranks[d] - origin[d] for d in (0, 1)]

stream, where = None, {}
if options.arrays == "cupy":
    xp.cuda.Device(grid.rank % xp.cuda.runtime.getDeviceCount()).use()
    stream = xp.cuda.Stream(non_blocking=True)
    stream.use()
elif options.arrays == "torch" and xp.cuda.is_available():
    xp.cuda.set_device(grid.rank % xp.cuda.device_count())
    stream, where = xp.cuda.Stream(), {"device": "cuda"}
    xp.cuda.set_stream(stream)
elif options.graph:
    parser.error("a graph needs a GPU")

u, v = xp.zeros((2, owned[0] + 2, owned[1] + 2), dtype=xp.float64, **where)
if origin[0] == 0:  # the ghosts beyond the top edge are hot, and the other edges cold
    u[0] = 1
    v[0] = 1


def relax(old: Any, new: Any) -> None:
    inside = new[1:-1, 1:-1]
    xp.add(old[1:-1, :-2], old[1:-1, 2:], out=inside)
    inside += old[:-2, 1:-1]
    inside += old[2:, 1:-1]
    inside *= 0.25


def send_edges(q: mpix_gpu.Queue, field: Any) -> None:
    """The rows of the transpose are the columns, whose elements lie apart."""
    for dimension, rows in enumerate((field, field.T)):
        before, after = grid.Shift(dimension, 1)
        q.Sendrecv(rows[-2, 1:-1], after, 0, rows[0, 1:-1], before)
        q.Sendrecv(rows[1, 1:-1], before, 0, rows[-1, 1:-1], after)


def capture(work: Callable[[], None], stream: Any) -> Callable[[], None]:
    if options.arrays == "cupy":
        stream.begin_capture()
        work()
        graph = stream.end_capture()
        return lambda: graph.launch(stream)
    graph = xp.cuda.CUDAGraph()
    with xp.cuda.graph(graph, stream=stream):
        work()
    return lambda: graph.replay()


with mpix_gpu.Queue(grid, stream) as q, q.Halo_create_grid(u) as halo:

    def two_steps() -> None:
        for old, new in (u, v), (v, u):
            if options.views:
                send_edges(q, old)
            else:
                halo.gather(old)
            if stream is None:
                q.call(relax, old, new)  # a host queue's kernel
            else:
                relax(old, new)

    two_steps()  # this loads the kernels, which a capture cannot do
    advance = capture(two_steps, stream) if options.graph else two_steps
    for _ in range(STEPS // 2 - 1):
        advance()
    q.wait()  # the only time that the CPU waits

# The checksum covers every bit of every owned cell, and is the same for any number of ranks.
checksum = 0
for y, row in enumerate(u.view(xp.int64)[1:-1, 1:-1].tolist(), origin[0]):
    for x, bits in enumerate(row, origin[1]):
        checksum += (bits ^ bits >> 32) * (2 * (y * SIDE + x) + 1)
heat, total = grid.allreduce(float(u[1:-1, 1:-1].sum())), grid.allreduce(checksum)
if grid.rank == 0:
    print(f"heat {heat:.8g}, checksum {total % 2**64:016x}")
