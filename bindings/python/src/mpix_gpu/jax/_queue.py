"""A queue on a device of JAX, and its halos."""

import atexit
import contextlib
import dataclasses
import functools
import os
import time
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy
from jax._src.dispatch import runtime_tokens
from mpi4py import MPI

from .. import _queue
from .._errors import Error
from .._halo_creation import Widths, _spread
from .._streams import STREAM_CUDA, STREAM_HIP
from ._effect import ORDER
from ._handlers import IN_STREAM, IN_STREAM_OR_GRAPH, find_stream, library

_living: list["Queue"] = []


def _finish_dispatched() -> None:
    """Waits for the functions that this thread has called."""
    try:
        jax.effects_barrier()
    except jax.errors.JaxRuntimeError:
        # JAX would pass the failed token to every later function, whatever its queue.
        runtime_tokens.clear()
        raise


@dataclasses.dataclass(frozen=True, eq=False)
class Halo:
    """A grid's halo for `halo_gather`. It is freed with its queue."""

    queue: "Queue"
    shape: tuple[int, ...]
    dtype: numpy.dtype[Any]
    _handle: int
    # For each dimension, the ghost widths below and above, and whether each has a neighbour.
    _sides: tuple[tuple[int, int, bool, bool], ...]
    _corners: bool

    def _received(self) -> jax.Array:
        """True for the cells that a gather writes."""
        ghost_in, reached = jax.numpy.zeros(self.shape, "int8"), jax.numpy.ones(self.shape, bool)
        for axis, (below, above, has_lower, has_upper) in enumerate(self._sides):
            index = jax.lax.broadcasted_iota("int32", self.shape, axis)
            low, high = index < below, index >= self.shape[axis] - above
            ghost_in += (low | high).astype("int8")
            reached &= (~low | has_lower) & (~high | has_upper)
        return reached & (ghost_in >= 1 if self._corners else ghost_in == 1)


class Queue:
    """A communicator joined to a device of JAX, by default the first local one.

    Making and freeing one are collective. `info` holds settings, as for `mpix_gpu.Queue`. With
    `graphs`, XLA may put the calls into its CUDA or HIP graphs.
    """

    def __init__(
        self,
        comm: MPI.Intracomm,
        device: jax.Device | None = None,
        info: MPI.Info | Mapping[str, object] | None = None,
        *,
        graphs: bool = True,
    ) -> None:
        if MPI.Query_thread() != MPI.THREAD_MULTIPLE:
            raise Error(MPI.ERR_OTHER, "XLA's threads call MPI, so it needs MPI.THREAD_MULTIPLE")
        self.device = jax.local_devices()[0] if device is None else device
        if getattr(self.device, "platform", None) not in ("cpu", "gpu", "cuda", "rocm"):
            raise TypeError(f"{device!r} is not a CPU or GPU device of JAX")
        self._target = IN_STREAM_OR_GRAPH if graphs else IN_STREAM
        stream, kind = None, None
        if self.device.platform != "cpu":
            stream = find_stream(self.device)
            is_rocm = "rocm" in self.device.client.platform_version.lower()
            kind = STREAM_HIP if is_rocm else STREAM_CUDA
        # It is private, since every use of it needs the handlers' lock.
        self._inner = _queue.Queue(comm, stream, info, kind=kind)
        self.rank, self.size = comm.rank, comm.size
        self._neighbours = [
            MPI.Cartcomm(comm).Shift(axis, 1) for axis in range(self._inner._dimensions)
        ]
        self._inner.connect([])  # or the first handler would wait for a lazy queue's set-up
        self._key: int = library.mg_xla_add_queue(self._inner._handle, stream)
        if not self._key:
            raise MemoryError
        _living.append(self)
        _watch_finalize()

    def __bool__(self) -> bool:
        return self in _living

    def __enter__(self) -> "Queue":
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        """After an exception the queue is aborted, since the other ranks may never free theirs."""
        if error is None:
            self.free()
        else:
            self.abort(repr(error))
            with contextlib.suppress(Error, jax.errors.JaxRuntimeError):
                self.free()

    def _check(self) -> None:
        if not self:
            raise Error(MPI.ERR_COMM, "the queue has been freed")

    @contextlib.contextmanager
    def _locked(self, remove: bool = False) -> Iterator[None]:
        try:
            library.mg_xla_lock_queue(self._key)
            yield
        finally:
            library.mg_xla_unlock_queue(self._key, remove)

    def _withdraw(self) -> None:
        """Takes the queue from the handlers, once the dispatched functions have ended."""
        try:
            _finish_dispatched()
        except KeyboardInterrupt:
            self.abort("the program was interrupted")
            raise
        finally:
            with self._locked(remove=True):
                _living.remove(self)

    def Halo_create_grid(
        self, like: Any, below: Widths = 1, above: Widths | None = None, *, corners: bool = False
    ) -> Halo:
        """Collective, on a Cartesian communicator, for fields with the shape and dtype of `like`.

        `below` and `above` are the ghost layers. The first dimensions are the communicator's, and
        any others are the components of a cell.
        """
        self._check()
        model = numpy.empty(like.shape, jax.dtypes.canonicalize_dtype(like.dtype))
        _finish_dispatched()
        with self._locked():
            halo = self._inner.Halo_create_grid(model, below, above, corners=corners)
        low = _spread(below, len(self._neighbours), "below")
        high = low if above is None else _spread(above, len(low), "above")
        sides = tuple(
            (low[axis], high[axis], lower != MPI.PROC_NULL, upper != MPI.PROC_NULL)
            for axis, (lower, upper) in enumerate(self._neighbours)
        )
        return Halo(self, model.shape, model.dtype, halo._handle, sides, bool(corners))

    def wait(self) -> None:
        """The host waits for the functions that this thread has called, and raises any error."""
        self._check()
        _finish_dispatched()
        with self._locked():
            self._inner.wait()

    def abort(self, reason: object = "") -> None:
        """Fails the queue, which ends all waits for it, the peers' too. Any thread may call it."""
        self._inner.abort(reason)

    def free(self) -> None:
        """Collective. Waits, and frees the queue with its halos, unless it has been freed."""
        if self:
            try:
                self._withdraw()
            finally:
                self._inner.free()


os.register_at_fork(after_in_child=_living.clear)


@atexit.register
def _withdraw_all(*_: object) -> None:
    """No handler may run once MPI or Python ends. The base package then reports on the queues."""
    deadline = time.monotonic() + _queue._LAST_SECONDS
    # It polls, since Python starts no thread for a timer at its exit.
    token = runtime_tokens.current_tokens.get(ORDER) if _living else None
    with contextlib.suppress(jax.errors.JaxRuntimeError):
        while token and not token._buf.is_ready():
            if time.monotonic() > deadline:
                for queue in _living:
                    queue.abort("the program has ended without waiting for it")
                break
            time.sleep(0.001)
    for queue in _living.copy():
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            queue._withdraw()


@functools.cache
def _watch_finalize() -> None:
    """MPI.Finalize deletes the attributes of COMM_SELF from the newest on, so ours is first."""
    key = MPI.Comm.Create_keyval(delete_fn=_withdraw_all)
    MPI.COMM_SELF.Set_attr(key, None)
    MPI.Comm.Free_keyval(key)
