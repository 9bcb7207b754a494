"""Requests, named as in mpi4py. Their waits are the stream's, not the host's."""

import struct
from collections.abc import Sequence

from mpi4py import MPI

from . import _core
from ._base import QueueBase


class Request:
    """From `Isend` or `Irecv`. It is false once it has been waited for or freed."""

    __slots__ = ("_active", "_bytes", "_handle", "_held", "_packed", "_queue")
    _is_persistent = False

    def __init__(self, queue: QueueBase, handle: int, held: object, size: int) -> None:
        self._queue, self._held, self._bytes = queue, held, size
        self._handle, self._packed = handle, struct.pack("P", handle)
        self._active = not self._is_persistent
        queue._dependants.add(self)

    def __bool__(self) -> bool:
        return self._handle != 0

    def _end(self) -> None:
        self._handle, self._packed, self._held = 0, struct.pack("P", 0), None
        self._queue._dependants.discard(self)

    def Wait(self, status: MPI.Status | None = None) -> None:
        """The stream waits. The status is written by the queue's next `wait`."""
        _complete(_core.Waitall, [self], None if status is None else [status])

    @staticmethod
    def Waitall(requests: Sequence["Request"], statuses: list[MPI.Status] | None = None) -> None:
        """The same for several of one queue. A list of statuses that is too short grows."""
        _complete(_core.Waitall, requests, statuses)

    def Free(self) -> None:
        """Its enqueued uses still complete, and an active one by the queue's next `wait`."""
        queue, handle = self._queue, bytearray(self._packed)
        if self and self._active:
            queue._abandoned.append(type(self)(queue, self._handle, self._held, self._bytes))
            self._end()
            return
        queue._keeper.hold((self._held,), self._bytes)
        try:
            _core.Request_free(queue._gate, handle)
        finally:
            if not any(handle):
                self._end()

    def free(self) -> None:
        """As `Free`, but does nothing if there is nothing to free."""
        if self:
            self.Free()


class Prequest(Request):
    """A persistent request. It must be matched before its first start."""

    __slots__ = ()
    _is_persistent = True

    @staticmethod
    def Matchall(requests: Sequence["Prequest"]) -> None:
        """The host waits until each has its partner."""
        _apply(_core.Matchall, requests)

    @staticmethod
    def Imatchall(requests: Sequence["Prequest"]) -> None:
        """Begins the same, and it goes on by itself."""
        _apply(_core.Imatchall, requests)

    def Is_matched(self) -> bool:
        return _core.Is_matched(self._queue._gate, self._handle) != 0

    def Start(self) -> None:
        Prequest.Startall([self])

    @staticmethod
    def Startall(requests: Sequence["Prequest"]) -> None:
        _apply(_core.Startall, requests)
        for request in requests:
            request._active = True

    @staticmethod
    def Exchange(requests: Sequence["Prequest"], statuses: list[MPI.Status] | None = None) -> None:
        """`Startall` and `Waitall` in one launch."""
        _complete(_core.Exchange, requests, statuses)

    def Get_device(self) -> int:
        """The handle for a kernel that uses mpix_gpu_device.h."""
        return _core.Request_get_device(self._queue._gate, self._handle)


def _queue_of(requests: Sequence[Request]) -> QueueBase | None:
    queue = None
    for request in requests:
        if not isinstance(request, Request):
            raise TypeError(f"a {type(request).__name__} is not a request of mpix_gpu")
        if request._handle:
            queue = request._queue
    return queue


def _apply(call: "_core._Call", requests: Sequence[Request]) -> None:
    if queue := _queue_of(requests):
        call(queue._gate, len(requests), b"".join([request._packed for request in requests]))


def _complete(
    call: "_core._Call", requests: Sequence[Request], statuses: list[MPI.Status] | None
) -> None:
    queue, room = _queue_of(requests), None
    if statuses is not None:
        statuses += [MPI.Status() for _ in range(len(requests) - len(statuses))]
        if queue is None:
            MPI.Request.Waitall([MPI.Request() for _ in requests], statuses)
        else:
            room = queue._keeper.statuses(statuses[: len(requests)])
    if queue is None:
        return
    ending = [request for request in requests if not request._is_persistent]
    if ending:
        queue._keeper.hold([each._held for each in ending], sum(each._bytes for each in ending))
    call(queue._gate, len(requests), bytearray().join([each._packed for each in requests]), room)
    for request in requests:
        request._active = False
    for request in ending:
        request._end()
