"""A queue's point-to-point calls. The arguments are those of mpi4py's communicators."""

from mpi4py import MPI

from . import _core
from ._base import BufSpec, QueueBase
from ._core import READ, WRITTEN
from ._request import Prequest, Request


class PointToPoint(QueueBase):
    def Send(self, buf: BufSpec, dest: int, tag: int = 0) -> None:
        _core.Send(self._state, READ, buf, dest, tag)

    def Recv(
        self,
        buf: BufSpec,
        source: int = MPI.ANY_SOURCE,
        tag: int = MPI.ANY_TAG,
        status: MPI.Status | None = None,
    ) -> None:
        """The status is written by the next `wait`."""
        _core.Recv(self._state, WRITTEN, buf, source, tag, status)

    def Sendrecv(
        self,
        sendbuf: BufSpec,
        dest: int,
        sendtag: int = 0,
        recvbuf: BufSpec = None,
        source: int = MPI.ANY_SOURCE,
        recvtag: int = MPI.ANY_TAG,
        status: MPI.Status | None = None,
    ) -> None:
        _core.Sendrecv(
            self._state, READ, sendbuf, dest, sendtag, WRITTEN, recvbuf, source, recvtag, status
        )

    def Isend(self, buf: BufSpec, dest: int, tag: int = 0) -> Request:
        return _core.Isend(self._state, Request, READ, buf, dest, tag)

    def Irecv(self, buf: BufSpec, source: int = MPI.ANY_SOURCE, tag: int = MPI.ANY_TAG) -> Request:
        return _core.Irecv(self._state, Request, WRITTEN, buf, source, tag)

    def Send_init(self, buf: BufSpec, dest: int, tag: int = 0) -> Prequest:
        return _core.Send_init(self._state, Prequest, READ, buf, dest, tag)

    def Rsend_init(self, buf: BufSpec, dest: int, tag: int = 0) -> Prequest:
        return _core.Rsend_init(self._state, Prequest, READ, buf, dest, tag)

    def Recv_init(
        self, buf: BufSpec, source: int = MPI.ANY_SOURCE, tag: int = MPI.ANY_TAG
    ) -> Prequest:
        return _core.Recv_init(self._state, Prequest, WRITTEN, buf, source, tag)

    def Request_import(self, request: MPI.Prequest, buf: object) -> Prequest:
        """Copies a persistent request of the patched MPICH. `buf` is its array, to keep alive."""
        return _core.Request_import(self._state, Prequest, request.py2f(), (0, (buf,), 0))

    Matchall = staticmethod(Prequest.Matchall)
    Imatchall = staticmethod(Prequest.Imatchall)
    Startall = staticmethod(Prequest.Startall)
    Waitall = staticmethod(Request.Waitall)
    Exchange = staticmethod(Prequest.Exchange)
