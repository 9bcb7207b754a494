"""A Jacobi step in CuPy, with our halo and with a stream sync and mpi4py. Run it under mpiexec."""

import argparse
import importlib
import statistics
from collections.abc import Callable
from typing import Any

import numpy
from mpi4py import MPI

import mpix_gpu

# Faces in the order of Cart_shift: what is sent, and the ghosts that are received.
INSIDE = slice(1, -1)
EDGES = [(1, INSIDE), (-2, INSIDE), (INSIDE, 1), (INSIDE, -2)]
GHOSTS = [(0, INSIDE), (-1, INSIDE), (INSIDE, 0), (INSIDE, -1)]
KERNELS = """
extern "C" __global__ void relax(const double *u, double *next, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x, at = (i / n + 1) * (n + 2) + i % n + 1;
    if (i < n * n)
        next[at] = 0.25 * (u[at - 1] + u[at + 1] + u[at - n - 2] + u[at + n + 2]);
}
extern "C" __global__ void faces(double *u, double *packed, int n, int unpacks) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x, face = i / n, along = i % n + 1;
    const int across = face % 2 ? n + unpacks : 1 - unpacks;
    const int at = face < 2 ? across * (n + 2) + along : along * (n + 2) + across;
    if (i < 4 * n && unpacks)
        u[at] = packed[i];
    else if (i < 4 * n)
        packed[i] = u[at];
}
"""


class OnHost:
    """The same steps in NumPy, to try the benchmark where there is no GPU."""

    stream: Any = None

    def __init__(self, side: int) -> None:
        self.xp: Any = numpy
        self.side = side

    def faces(self, pinned: bool) -> tuple[Any, Any]:
        """A buffer for the four faces, as the kernels see it and as MPI does."""
        array = numpy.zeros((4, self.side))
        return array, array

    def relax(self, u: Any, new: Any) -> None:
        new[1:-1, 1:-1] = 0.25 * (u[1:-1, :-2] + u[1:-1, 2:] + u[:-2, 1:-1] + u[2:, 1:-1])

    def copy_faces(self, u: Any, packed: Any, unpacks: bool) -> None:
        for face in range(4):
            if unpacks:
                u[GHOSTS[face]] = packed[face]
            else:
                packed[face] = u[EDGES[face]]

    def sync(self) -> None:
        pass


class OnGpu(OnHost):
    def __init__(self, side: int) -> None:
        self.xp, self.side = importlib.import_module("cupy"), side
        self.xp.cuda.Device(MPI.COMM_WORLD.rank % self.xp.cuda.runtime.getDeviceCount()).use()
        self.stream = self.xp.cuda.Stream(non_blocking=True)
        self.stream.use()
        module = self.xp.RawModule(code=KERNELS)
        self._relax, self._faces = module.get_function("relax"), module.get_function("faces")
        self._n = numpy.int32(side)

    def faces(self, pinned: bool) -> tuple[Any, Any]:
        if not pinned:
            array = self.xp.zeros((4, self.side))
            return array, array
        memory = self.xp.cuda.alloc_pinned_memory(4 * self.side * 8)
        array = numpy.frombuffer(memory, "f8", 4 * self.side).reshape(4, self.side)
        return numpy.uintp(memory.ptr), array

    def relax(self, u: Any, new: Any) -> None:
        self._relax((-(-(self.side**2) // 256),), (256,), (u, new, self._n))

    def copy_faces(self, u: Any, packed: Any, unpacks: bool) -> None:
        self._faces((-(-self.side // 64),), (256,), (u, packed, self._n, numpy.int32(unpacks)))

    def sync(self) -> None:
        self.stream.synchronize()


Step = Callable[[Any, Any], None]


def host_driven(device: OnHost, grid: MPI.Cartcomm, pinned: bool) -> Step:
    """At its best: one kernel packs, one unpacks, and the requests are persistent."""
    (out, out_for_mpi), (into, into_for_mpi) = device.faces(pinned), device.faces(pinned)
    peers = [*grid.Shift(0, 1), *grid.Shift(1, 1)]
    requests = [grid.Recv_init(into_for_mpi[k], peers[k], k ^ 1) for k in range(4)]
    requests += [grid.Send_init(out_for_mpi[k], peers[k], k) for k in range(4)]

    def step(u: Any, new: Any) -> None:
        device.copy_faces(u, out, False)
        device.sync()
        MPI.Prequest.Startall(requests)
        MPI.Prequest.Waitall(requests)
        device.copy_faces(u, into, True)
        device.relax(u, new)

    return step


def measure(device: OnHost, q: mpix_gpu.Queue, step: Step, steps: int, graph: bool) -> str:
    """The median time of a step on the slowest rank, and a sum that all ways must agree on."""
    shape = device.side + 2, device.side + 2
    u, v = device.xp.asarray(numpy.random.default_rng(q.rank).random((2, *shape)))

    def ten_steps() -> None:
        for _ in range(5):
            step(u, v)
            step(v, u)

    advance: Callable[[], object] = ten_steps
    advance()
    q.wait()
    if graph:
        device.stream.begin_capture()
        advance()
        advance = device.stream.end_capture().launch
    times = []
    for _ in range(9):
        MPI.COMM_WORLD.Barrier()
        began = MPI.Wtime()
        for _ in range(steps // 10):
            advance()
        q.wait()
        times.append(MPI.COMM_WORLD.allreduce(MPI.Wtime() - began, MPI.MAX))
    total = MPI.COMM_WORLD.allreduce(float((u[1:-1, 1:-1] ** 2).sum()))
    return f"{statistics.median(times) / (steps // 10 * 10) * 1e6:.1f},{total!r}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=256, help="of a rank's tile")
    parser.add_argument("--steps", type=int, default=1000, help="in each of 9 samples")
    parser.add_argument("--gpu-aware", action="store_true", help="the MPI takes device buffers")
    parser.add_argument("--host", action="store_true", help="NumPy in the place of CuPy")
    options = parser.parse_args()
    if not 1 <= options.side <= 30000 or options.steps < 10:
        parser.error("--side is from 1 to 30000, and --steps at least 10")
    device = (OnHost if options.host else OnGpu)(options.side)
    grid = MPI.COMM_WORLD.Create_cart(MPI.Compute_dims(MPI.COMM_WORLD.size, 2), [True, True])
    model = device.xp.zeros((options.side + 2, options.side + 2))
    with mpix_gpu.Queue(grid, device.stream) as q, q.Halo_create_grid(model) as halo:

        def ours(u: Any, new: Any) -> None:
            halo.gather(u)
            if options.host:
                q.call(device.relax, u, new)
            else:
                device.relax(u, new)

        ways = {"mpi4py through pinned memory": host_driven(device, grid, True), "halo": ours}
        if options.gpu_aware:
            ways["mpi4py"] = host_driven(device, grid, False)
        if not options.host:
            ways["halo as a graph"] = ours
        rows = {
            name: measure(device, q, step, options.steps, name.endswith("graph"))
            for name, step in ways.items()
        }
    if grid.rank == 0:
        print("way,us,sum", *(f"{name},{row}" for name, row in rows.items()), sep="\n")
    if len({row.partition(",")[2] for row in rows.values()}) > 1:
        raise SystemExit("the ways give different results")


if __name__ == "__main__":
    main()
