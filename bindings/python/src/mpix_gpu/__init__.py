"""MPI messages, halos and collectives in stream order, with no CPU on the path.

with mpix_gpu.Queue(comm, stream) as q:
    q.Sendrecv(out, right, recvbuf=into, source=left)
    q.Allreduce(MPI.IN_PLACE, total)
"""

from . import _loading  # noqa: F401  (before anything imports mpi4py)

# isort: split
from . import _core
from ._errors import Error
from ._halo import Halo
from ._queue import Memory, Queue
from ._request import Prequest, Request
from ._streams import STREAM_CUDA, STREAM_HIP, STREAM_HOST

__version__ = f"{_core.VERSION // 10000}.{_core.VERSION // 100 % 100}.{_core.VERSION % 100}"
__all__ = [
    "STREAM_CUDA",
    "STREAM_HIP",
    "STREAM_HOST",
    "Error",
    "Halo",
    "Memory",
    "Prequest",
    "Queue",
    "Request",
]
