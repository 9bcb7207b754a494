"""The Queue class: creating and freeing a queue, and the host's waits."""

import atexit
import contextlib
import functools
import math
import os
import struct
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal

from mpi4py import MPI

from . import _core
from ._base import pack
from ._collectives import Collectives
from ._errors import Error
from ._halo_creation import Halos
from ._p2p import PointToPoint
from ._streams import STREAM_HOST, Router, identify

# A queue's stream may use its arrays until it is freed, even if the program has dropped the queue.
_living: list["Queue"] = []
_inherited: list[object] = []
_LAST_SECONDS = 5


class Memory:
    """Bytes from `Alloc_mem`, for `numpy.asarray` on a host queue, or else `cupy.asarray`."""

    def __init__(self, address: int, nbytes: int, on_gpu: bool) -> None:
        self.address, self.nbytes = address, nbytes
        face = {"version": 3, "shape": (nbytes,), "typestr": "|u1", "data": (address, False)}
        setattr(self, "__cuda_array_interface__" if on_gpu else "__array_interface__", face)


class Queue(PointToPoint, Collectives, Halos):
    """A communicator joined to a stream. Its calls return at once, and run in stream order.

    Making and freeing one are collective. `stream` is one of CuPy or PyTorch, or the handle of one
    of that `kind`. With None the stream is a thread, and its kernels are the functions of `call`.
    `info` holds settings, such as {"timeout": 60}. The elements of a message travel in the `order`
    of NumPy's `tobytes`: with "A" an array in Fortran order keeps it, as in mpi4py, and with "C" no
    array's layout matters.
    """

    def __init__(
        self,
        comm: MPI.Intracomm,
        stream: object = None,
        info: MPI.Info | Mapping[str, object] | None = None,
        *,
        kind: int | None = None,
        order: Literal["A", "C"] = "A",
    ) -> None:
        if not isinstance(comm, MPI.Comm):
            raise TypeError(f"a {type(comm).__name__} is not a communicator of mpi4py")
        self._handle, self._state = 0, _core.QueueState()
        self._raised = self._state.raised
        self._has_raised = False
        self._ending = threading.RLock()  # an abort is ignored while Free holds this
        self.stream = stream
        with contextlib.ExitStack() as stack:
            try:
                if order not in ("A", "C"):
                    raise Error(MPI.ERR_ARG, f"the order is {order!r}, but must be 'A' or 'C'")
                found, handle = identify(stream)
                kind = found if kind is None else struct.unpack("i", pack("i", [kind]))[0]
                settings = stack.enter_context(_as_info(info)).py2f()
            except Exception:
                # The other ranks are in the call, and must fail too.
                with contextlib.suppress(Error):
                    _core.Queue_create(self._state, comm.py2f(), -1, 0, MPI.INFO_NULL.py2f())
                raise
            self._handle = _core.Queue_create(self._state, comm.py2f(), kind, handle, settings)
        self._on_gpu = kind != STREAM_HOST
        self._state.in_c_order = order == "C"
        self.rank, self.size = comm.rank, comm.size
        self._router = Router(self._state, stream, handle)
        route = self._router.route if self._on_gpu else None
        self._state.begin(self._handle, handle, route)
        self._dimensions = MPI.Cartcomm(comm).Get_dim() if comm.topology == MPI.CART else 0
        _living.append(self)
        _watch_finalize()

    def __bool__(self) -> bool:
        return self._handle != 0

    def __enter__(self) -> "Queue":
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        """After an exception the queue is aborted, since the other ranks may never free theirs."""
        if error is None:
            self.free()
        elif self:
            self.abort(repr(error))
            with contextlib.suppress(Exception):
                self.Free()

    def Get_rank(self) -> int:
        return self.rank

    def Get_size(self) -> int:
        return self.size

    def set_stream(self, stream: object) -> None:
        """Later calls go to this stream of the queue's GPU, behind the earlier ones."""
        _, handle = identify(stream)
        self._state.set_stream(handle)
        self.stream, self._router.handle = stream, handle

    def _poll(self, seconds: float = math.inf) -> bool:
        """Returns True once the stream has finished. Unlike the library's wait, it sees signals."""
        abandoned = self._state.abandoned
        while abandoned and not self._state.is_capturing():
            batch = abandoned.copy()  # a finalizer may add to the list meanwhile
            _core.Waitall(batch)
            for request in filter(None, batch):
                request._free()
            abandoned[:] = filter(None, abandoned)
        _core.Queue_mark(self._state)
        began, polls = time.monotonic(), 0
        while not _core.poll_mark(self._state, polls):
            if time.monotonic() - began > seconds:
                return False
            polls += 1
        return True

    def _conclude(self, ask: Callable[[_core.QueueState], bool]) -> bool:
        try:
            return ask(self._state)
        except Error as error:
            if self._raised:
                raise self._raised.pop() from error
            raise

    def wait(self) -> None:
        """The host waits for all that is enqueued, writes the statuses, and raises any error."""
        if not self._state.abandoned and self._conclude(_core.wait_briefly):
            return
        with contextlib.suppress(Error):  # the wait below raises a clearer error
            self._poll()
        self._conclude(_core.wait_after_mark)

    def test(self) -> bool:
        """Never blocks. If it returns True, it has written the statuses and raised any error."""
        return self._conclude(_core.test)

    def abort(self, reason: object = "") -> None:
        """Fails the queue, which ends all waits for it, the peers' too. Any thread may call it."""
        text = str(reason).replace("\0", " ").encode(errors="replace")
        if not self._ending.acquire(blocking=False):
            return
        try:
            if self:
                _core.abort(self._handle, text)
        finally:
            self._ending.release()

    def call(self, function: Callable[..., object], /, *args: Any, **kwargs: Any) -> None:
        """Runs the function on the host, in stream order. It must not use MPI, a GPU or a queue.

        If it raises an exception, the queue fails, later ones are skipped, and `wait` raises it.
        """
        if not callable(function):
            raise TypeError(f"a {type(function).__name__} cannot be called")

        def run() -> None:
            try:
                if not self._has_raised:
                    function(*args, **kwargs)
            except BaseException as error:
                self._has_raised = True
                self._raised.append(error)
                self.abort(repr(error))

        sizes = [getattr(each, "nbytes", 0) for each in args]
        size = sum(max(size, 0) for size in sizes if isinstance(size, int))
        try:
            _core.Queue_call(self._state, (id(run), (run,), size))
        except Error:
            if not (self and self._has_raised):
                raise

    def connect(self, peers: Sequence[int]) -> None:
        """Sets up a lazy queue, and peers on other nodes, ahead of their first use."""
        _core.Queue_connect(self._state, len(peers), pack("i", peers))

    def Get_info(self, peer: int) -> dict[str, str]:
        """Describes the path to a peer: "transport", "cpu_free" and more."""
        info = MPI.Info.f2py(_core.Queue_get_info(self._state, peer))
        try:
            return dict(info.items())
        finally:
            info.Free()

    def Alloc_mem(self, size: int) -> Memory:
        """Allocates zeroed memory that peers can map. It is freed with the queue, even if an array
        still refers to it."""
        return Memory(_core.Alloc_mem(self._state, size), size, self._on_gpu)

    def Free_mem(self, memory: Memory) -> None:
        """Requests on the memory must have been freed, and its enqueued uses completed."""
        _core.Free_mem(self._state, memory.address)

    def Free(self) -> None:
        """Collective. Waits, and frees the queue with its requests, halos and memory."""
        handle = bytearray(struct.pack("P", self._handle))
        with contextlib.suppress(Error):
            self._poll()
        with self._ending:
            try:
                _core.Queue_free(self._state, handle)
            except Error as error:
                if self._raised:
                    raise self._raised.pop() from error
                raise
            finally:
                if self and not any(handle):
                    self._end()

    def free(self) -> None:
        """As `Free`, but does nothing if there is nothing to free."""
        if self:
            self.Free()

    def _end_handles(self) -> list[object]:
        """Returns what the requests and halos have kept alive."""
        _living.remove(self)
        self._handle = 0
        return [dependant._end() for dependant in list(self._state.dependants)]

    def _end(self) -> None:
        """Releases no array until all handles have ended, since a finalizer may free its own."""
        held = self._end_handles()
        self._state.abandoned.clear()
        self._state.end()
        del held


@contextlib.contextmanager
def _as_info(settings: MPI.Info | Mapping[str, object] | None) -> Iterator[MPI.Info]:
    if settings is None or isinstance(settings, MPI.Info):
        yield MPI.INFO_NULL if settings is None else settings
        return
    info = MPI.Info.Create()
    try:
        for key, value in settings.items():
            info.Set(key, str(int(value) if isinstance(value, bool) else value))
        yield info
    finally:
        info.Free()


def _forget_queues() -> None:
    """A forked child has no stream and no queue's memory, and must not free a GPU's arrays."""
    for queue in _living.copy():
        _inherited.append((queue, queue._end_handles()))
        queue._state.begin(0, 0, None)


os.register_at_fork(after_in_child=_forget_queues)


@atexit.register
def _end_streams(*_: object) -> None:
    """Waits for the streams before MPI or Python ends and the arrays are freed. It frees no queue,
    since that is collective, and does not wait long, since this rank may be leaving on an error."""
    for queue in [] if MPI.Is_finalized() else _living:
        try:
            with contextlib.suppress(Error, KeyboardInterrupt):
                queue._poll(_LAST_SECONDS)
            if not queue.test():
                queue.abort("the program has ended without waiting for it")
                queue.wait()
        except Exception as error:
            print(f"mpix_gpu: a queue was not freed: {error}", file=sys.stderr)


@functools.cache
def _watch_finalize() -> None:
    """MPI.Finalize deletes the attributes of COMM_SELF first, which runs our callback."""
    if MPI.Is_initialized():
        key = MPI.Comm.Create_keyval(delete_fn=_end_streams)
        MPI.COMM_SELF.Set_attr(key, None)
        MPI.Comm.Free_keyval(key)
