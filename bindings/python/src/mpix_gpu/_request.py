"""Requests, named as in mpi4py. Their waits block the stream, not the host."""

from collections.abc import Sequence

from mpi4py import MPI

from . import _core


class Request(_core.Request):
    """The request of a nonblocking call. It is false once it has been waited for or freed."""

    __slots__ = ()

    def Wait(self, status: MPI.Status | None = None) -> None:
        """The stream waits. The status is written by the queue's next `wait`."""
        _complete(_core.Waitall, (self,), None if status is None else [status])

    @staticmethod
    def Waitall(requests: Sequence["Request"], statuses: list[MPI.Status] | None = None) -> None:
        """Waits for several requests of one queue. A list of statuses that is too short grows."""
        _complete(_core.Waitall, requests, statuses)

    def Free(self) -> None:
        """Enqueued uses still complete. An active request completes by the queue's next `wait`."""
        self._free()

    def free(self) -> None:
        """As `Free`, but does nothing if there is nothing to free."""
        if self:
            self.Free()


class Prequest(Request):
    """A persistent request. A message's must be matched before its first start."""

    __slots__ = ()

    @staticmethod
    def Matchall(requests: Sequence["Prequest"]) -> None:
        """Blocks the host until each request is matched."""
        _core.Matchall(requests)

    @staticmethod
    def Imatchall(requests: Sequence["Prequest"]) -> None:
        """Starts matching, which goes on in the background."""
        _core.Imatchall(requests)

    def Is_matched(self) -> bool:
        return _core.Is_matched(self._state, self._handle) != 0

    def Start(self) -> None:
        _core.Startall((self,))

    @staticmethod
    def Startall(requests: Sequence["Prequest"]) -> None:
        _core.Startall(requests)

    @staticmethod
    def Exchange(requests: Sequence["Prequest"], statuses: list[MPI.Status] | None = None) -> None:
        """`Startall` and `Waitall` in one launch."""
        _complete(_core.Exchange, requests, statuses)

    def Get_device(self) -> int:
        """Returns the handle for a kernel that uses mpix_gpu_device.h."""
        return _core.Request_get_device(self._state, self._handle)


def _complete(
    call: "_core._ListCall", requests: Sequence[Request], statuses: list[MPI.Status] | None
) -> None:
    if statuses is None:
        call(requests)
        return
    while len(statuses) < len(requests):
        statuses.append(MPI.Status())
    if not call(requests, statuses):
        MPI.Request.Waitall([MPI.Request() for _ in requests], statuses)
