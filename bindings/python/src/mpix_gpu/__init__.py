"""MPI messages, halos and collectives in stream order, with no CPU on the path.

with mpix_gpu.Queue(comm, stream) as q:
    q.Sendrecv(out, right, recvbuf=into, source=left)
    q.Allreduce(MPI.IN_PLACE, total)
"""

from . import _loading  # noqa: F401  (before anything imports mpi4py)

# isort: split
from mpi4py import MPI as _MPI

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

FLOAT16: _MPI.Datatype
BFLOAT16: _MPI.Datatype


def __getattr__(name: str) -> _MPI.Datatype:
    """The half types are made at their first use, since MPI may not run yet at the import."""
    if name not in ("FLOAT16", "BFLOAT16"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _MPI.Datatype.f2py(_core.half_type(name == "BFLOAT16"))
