"""The host's time for a call from Python: python bench/python-calls.py [numpy|torch|cupy]...

Each call is one that the C library has next to nothing to do for: its peer is MPI.PROC_NULL, or its
communicator has one rank. The time includes that C call, which test/call-cost times alone.
"""

import importlib
import statistics
import sys
import timeit
from typing import Any

from mpi4py import MPI

import mpix_gpu

CALLS = {
    "Send": "q.Send(a, nobody)",
    "Recv": "q.Recv(a, nobody)",
    "Sendrecv": "q.Sendrecv(a, nobody, 0, b, nobody)",
    "Exchange of 2": "q.Exchange(requests)",
    "Allreduce in place": "q.Allreduce(in_place, a)",
    "Halo gather": "halo.gather(a)",
}
NUMBER, SAMPLES = 200, 101


def measure(name: str) -> None:
    xp = importlib.import_module(name)
    stream: Any = xp.cuda.Stream() if name == "cupy" else None
    a, b = xp.zeros((8, 8)), xp.zeros((8, 8))
    if name == "torch" and xp.cuda.is_available():
        stream, a, b = xp.cuda.Stream(), a.cuda(), b.cuda()
    alone, nobody = MPI.COMM_SELF.Create_cart([1, 1]), MPI.PROC_NULL
    with mpix_gpu.Queue(alone, stream) as q, q.Halo_create_grid(a) as halo:
        requests = [q.Send_init(a, nobody), q.Recv_init(b, nobody)]
        q.Matchall(requests)
        names = {"q": q, "a": a, "b": b, "nobody": nobody, "in_place": MPI.IN_PLACE}
        names |= {"requests": requests, "halo": halo}
        timers = [timeit.Timer(each, "q.wait()", globals=names) for each in CALLS.values()]
        # In turn, so that a slow spell of the host does not fall on one call.
        samples = [[timer.timeit(NUMBER) for timer in timers] for _ in range(SAMPLES)]
        queue = "host" if stream is None else "gpu"
        for call, times in zip(CALLS, zip(*samples, strict=True), strict=True):
            print(f"{name},{queue},{call},{statistics.median(times) / NUMBER * 1e6:.2f}")
        for request in requests:
            request.Free()
    alone.Free()


if __name__ == "__main__":
    if not set(sys.argv[1:]) <= {"numpy", "torch", "cupy"}:
        raise SystemExit(__doc__)
    print("arrays,queue,call,us")
    for library in sys.argv[1:] or ["numpy"]:
        measure(library)
