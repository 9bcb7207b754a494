"""A queue's messages between two ranks. The arguments are those of mpi4py's communicators."""

from typing import TypeVar

from mpi4py import MPI

from . import _core
from ._base import BufSpec, QueueBase
from ._core import READ, WRITTEN, message
from ._request import Prequest, Request

_Kind = TypeVar("_Kind", bound=Request)


class Pointwise(QueueBase):
    def Send(self, buf: BufSpec, dest: int, tag: int = 0) -> None:
        _core.Send(self._keeper, message(buf, READ, self._on_gpu), dest, tag)

    def Recv(
        self,
        buf: BufSpec,
        source: int = MPI.ANY_SOURCE,
        tag: int = MPI.ANY_TAG,
        status: MPI.Status | None = None,
    ) -> None:
        """The status is written by the next `wait`."""
        _core.Recv(self._keeper, message(buf, WRITTEN, self._on_gpu), source, tag, status)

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
        out, into = message(sendbuf, READ, self._on_gpu), message(recvbuf, WRITTEN, self._on_gpu)
        _core.Sendrecv(self._keeper, out, dest, sendtag, into, source, recvtag, status)

    def _request(
        self, kind: type[_Kind], call: "_core._Call", buf: BufSpec, use: int, peer: int, tag: int
    ) -> _Kind:
        data = message(buf, use, self._on_gpu)
        handle = call(self._keeper, data, peer, tag)
        return kind(self._keeper, handle, data[-2], data[-1], kind is Prequest)

    def Isend(self, buf: BufSpec, dest: int, tag: int = 0) -> Request:
        return self._request(Request, _core.Isend, buf, READ, dest, tag)

    def Irecv(self, buf: BufSpec, source: int = MPI.ANY_SOURCE, tag: int = MPI.ANY_TAG) -> Request:
        return self._request(Request, _core.Irecv, buf, WRITTEN, source, tag)

    def Send_init(self, buf: BufSpec, dest: int, tag: int = 0) -> Prequest:
        return self._request(Prequest, _core.Send_init, buf, READ, dest, tag)

    def Rsend_init(self, buf: BufSpec, dest: int, tag: int = 0) -> Prequest:
        return self._request(Prequest, _core.Rsend_init, buf, READ, dest, tag)

    def Recv_init(
        self, buf: BufSpec, source: int = MPI.ANY_SOURCE, tag: int = MPI.ANY_TAG
    ) -> Prequest:
        return self._request(Prequest, _core.Recv_init, buf, WRITTEN, source, tag)

    def Request_import(self, request: MPI.Prequest, buf: object) -> Prequest:
        """From a persistent request of the patched MPICH. `buf` is its array, to keep alive."""
        handle = _core.Request_import(self._keeper, request.py2f())
        return Prequest(self._keeper, handle, buf, 0, True)

    Matchall = staticmethod(Prequest.Matchall)
    Imatchall = staticmethod(Prequest.Imatchall)
    Startall = staticmethod(Prequest.Startall)
    Waitall = staticmethod(Request.Waitall)
    Exchange = staticmethod(Prequest.Exchange)
