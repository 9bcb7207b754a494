"""The public functions, which check their arguments while JAX traces them."""

import operator

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from mpi4py import MPI

from .._errors import Error
from ._primitive import Call, Kind, bind
from ._queue import Halo, Queue

_LARGEST_TAG = 32767  # the least that MPI promises
# The kinds of dtype that each operation takes.
_OPERATIONS = (
    ((MPI.SUM, MPI.PROD), "iufc"),
    ((MPI.MIN, MPI.MAX), "iuf"),
    ((MPI.LAND, MPI.LOR, MPI.LXOR), "biu"),
    ((MPI.BAND, MPI.BOR, MPI.BXOR), "iu"),
)


def _kind(x: jax.Array) -> str:
    if x.dtype == jnp.bfloat16:
        return "f"
    # JAX's other types of its own may be packed, or be no numbers.
    if getattr(x.dtype, "isbuiltin", 0) == 2 or getattr(x.dtype, "kind", "V") not in "biufc":
        raise Error(MPI.ERR_TYPE, f"an array of {x.dtype} cannot be sent")
    return str(x.dtype.kind)


def _operand(x: ArrayLike, queue: Queue) -> jax.Array:
    if not isinstance(queue, Queue):
        raise TypeError(f"{queue!r} is not an mpix_gpu.jax.Queue")
    queue._check()
    array = jnp.asarray(x)
    _kind(array)
    return array


def _peer(rank: int, name: str, queue: Queue) -> int:
    if isinstance(rank, jax.core.Tracer):
        raise TypeError(f"{name} must be known when the function is traced")
    if operator.index(rank) != MPI.PROC_NULL and not 0 <= rank < queue.size:
        raise Error(MPI.ERR_RANK, f"{name} is {rank}, but the queue has {queue.size} ranks")
    return operator.index(rank)


def sendrecv(x: ArrayLike, queue: Queue, *, dest: int, source: int, tag: int = 0) -> jax.Array:
    """Sends `x` to `dest`, and returns the array of the same shape and dtype that `source` sends.
    Either may be `MPI.PROC_NULL`, which sends zeros."""
    array = _operand(x, queue)
    if not 0 <= operator.index(tag) <= _LARGEST_TAG:
        raise Error(MPI.ERR_TAG, f"the tag is {tag}, but must be from 0 to {_LARGEST_TAG}")
    peers = _peer(dest, "dest", queue), _peer(source, "source", queue)
    return bind(array, Call(Kind.SENDRECV, queue, *peers, operator.index(tag)))


def allreduce(x: ArrayLike, queue: Queue, *, op: MPI.Op = MPI.SUM) -> jax.Array:
    """Collective. Combines the ranks' arrays, element by element."""
    array = _operand(x, queue)
    if not any(op in ops and _kind(array) in kinds for ops, kinds in _OPERATIONS):
        raise Error(MPI.ERR_OP, f"op is not a predefined operation that suits {array.dtype}")
    return bind(array, Call(Kind.ALLREDUCE, queue, op=op.py2f()))


def allgather(x: ArrayLike, queue: Queue) -> jax.Array:
    """Collective. Stacks the ranks' arrays along a new first axis."""
    return bind(_operand(x, queue), Call(Kind.ALLGATHER, queue))


def alltoall(x: ArrayLike, queue: Queue) -> jax.Array:
    """Collective. Sends `x[r]` to rank r. Row r of the result comes from rank r."""
    array = _operand(x, queue)
    if array.shape[:1] != (queue.size,):
        raise Error(
            MPI.ERR_COUNT, f"the shape is {array.shape}, but must start with the {queue.size} ranks"
        )
    return bind(array, Call(Kind.ALLTOALL, queue))


def halo_gather(x: ArrayLike, halo: Halo) -> jax.Array:
    """Returns `x` with the neighbours' cells in its ghost cells."""
    if not isinstance(halo, Halo):
        raise TypeError(f"{halo!r} is not an mpix_gpu.jax.Halo")
    array = _operand(x, halo.queue)
    if (array.shape, array.dtype) != (halo.shape, halo.dtype):
        raise Error(
            MPI.ERR_BUFFER,
            f"the field is {array.dtype}{list(array.shape)}, "
            f"but the halo is for {halo.dtype}{list(halo.shape)}",
        )
    return bind(array, Call(Kind.HALO_GATHER, halo.queue, halo=halo))
