"""What Python adds to a call: python bench/python-calls.py [numpy|torch|cupy]...

The same calls are timed from Python and from C, in turn, in one process and on one stream. They are
ones that the library has little to do for: the peer is MPI.PROC_NULL, or the communicator has one
rank. The last four move a strided view, which is a subarray datatype in C: a column of 64 doubles,
a face of 64 x 64, and a block of 64 x 64 x 8.
The C half is built with the mpicc in MPICC, or in PATH.
"""

import ctypes
import importlib
import os
import statistics
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path
from typing import Any

import mpix_gpu

# isort: split
from mpi4py import MPI

CALLS = {
    "Send": "q.Send(a, nobody)",
    "Send with a datatype": "q.Send([a, 64, MPI.DOUBLE], nobody)",
    "Send of a view": "q.Send(face[0], nobody)",
    "Recv with a status": "q.Recv(b, nobody, 0, status)",
    "Sendrecv": "q.Sendrecv(a, nobody, 0, b, nobody)",
    "Isend and Wait": "q.Isend(a, nobody).Wait()",
    "Exchange of 52": "q.Exchange(requests)",
    "Halo gather": "halo.gather(a)",
    "Allreduce": "q.Allreduce(a, b)",
    "Alltoallv": "q.Alltoallv([a, counts], [b, counts])",
    "test": "q.test()",
    "Allreduce and wait": "q.Allreduce(a, b); q.wait()",
}
MOVES = {
    "Column and wait": "q.Sendrecv(column[0], 0, 0, column[1], 0, 0); q.wait()",
    "Face and wait": "q.Sendrecv(face[0], 0, 0, face[1], 0, 0); q.wait()",
    "Four faces and wait": "q.Sendrecv(face[0], 0, 0, face[1], 0, 0); " * 4 + "q.wait()",
    "Block and wait": "q.Sendrecv(block[0], 0, 0, block[1], 0, 0); q.wait()",
}
CALLS |= MOVES
BOXES = {"column": (1, 64, 1), "face": (64, 64, 1), "block": (64, 64, 8)}
NUMBER, MOVES_ON_GPU, SAMPLES, CUBE = 200, 20, 101, 66


def build_c_half() -> ctypes.CDLL:
    source = Path(__file__).with_suffix(".c")
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder, "calls.so")
        mpicc = os.environ.get("MPICC") or "mpicc"
        subprocess.run([mpicc, "-O2", "-fPIC", "-shared", source, "-o", built], check=True)
        return ctypes.CDLL(str(built))


def check(error_class: int) -> None:
    if error_class:
        raise SystemExit(f"a call from C has failed: {MPI.Get_error_string(error_class)}")


def make_arrays(library: str) -> tuple[list[Any], int | None, list[int]]:
    """Two small arrays and a cube, the handle of a stream if they are on a GPU, and their
    addresses."""
    xp = importlib.import_module(library)
    arrays = [xp.zeros(shape, dtype=xp.float64) for shape in ((8, 8), (8, 8), (CUBE,) * 3)]
    if library == "numpy":
        return arrays, None, [each.ctypes.data for each in arrays]
    if library == "cupy":
        xp.cuda.Stream().use()
        return arrays, xp.cuda.get_current_stream().ptr, [each.data.ptr for each in arrays]
    stream = None
    if xp.cuda.is_available():
        xp.cuda.set_stream(xp.cuda.Stream())
        stream, arrays = xp.cuda.current_stream().cuda_stream, [each.cuda() for each in arrays]
    return arrays, stream, [each.data_ptr() for each in arrays]


def sample(c_half: ctypes.CDLL, q: mpix_gpu.Queue, name: str, timer: timeit.Timer) -> list[float]:
    """The microseconds from C, and from Python."""
    from_c = ctypes.c_double()
    number = NUMBER if name not in MOVES else 1 if q.stream is None else MOVES_ON_GPU
    check(c_half.repeat(name.encode(), number, ctypes.byref(from_c)))
    from_python = timer.timeit(number)
    q.wait()
    return [seconds / number * 1e6 for seconds in (from_c.value, from_python)]


def measure(c_half: ctypes.CDLL, library: str) -> None:
    (a, b, cube), stream, addresses = make_arrays(library)
    alone, nobody = MPI.COMM_SELF.Create_cart([1, 1]), MPI.PROC_NULL
    kind = mpix_gpu.STREAM_HOST if stream is None else mpix_gpu.STREAM_CUDA
    check(c_half.begin(alone.py2f(), kind, *map(ctypes.c_void_p, [stream, *addresses])))
    with mpix_gpu.Queue(alone, stream) as q, q.Halo_create_grid(a) as halo:
        requests = [q.Send_init(a, nobody) for _ in range(52)]
        q.Matchall(requests)
        names = {"q": q, "a": a, "b": b, "nobody": nobody, "MPI": MPI, "counts": [64]}
        names |= {"requests": requests, "halo": halo, "status": MPI.Status()}
        for name, (planes, rows, columns) in BOXES.items():
            names[name] = [cube[:planes, :rows, at : at + columns] for at in (0, CUBE // 2)]
        timers = {name: timeit.Timer(each, globals=names) for name, each in CALLS.items()}
        # In turn, so that a slow spell of the host falls on all of them alike.
        rounds = [[sample(c_half, q, *each) for each in timers.items()] for _ in range(SAMPLES)]
        for request in requests:
            request.Free()
    check(c_half.end())
    alone.Free()
    for name, samples in zip(CALLS, zip(*rounds, strict=True), strict=True):
        added = statistics.quantiles([python - c for c, python in samples], n=10)
        figures = statistics.median(c for c, _ in samples), added[4], added[8]
        queue = "host" if stream is None else "gpu"
        print(library, queue, name, *(f"{each:.2f}" for each in figures), sep=",")


if __name__ == "__main__":
    if not set(sys.argv[1:]) <= {"numpy", "torch", "cupy"}:
        raise SystemExit(__doc__)
    built = build_c_half()
    print("arrays,queue,calls,c_us,added_us,added_p90_us")
    for each in sys.argv[1:] or ["numpy"]:
        measure(built, each)
