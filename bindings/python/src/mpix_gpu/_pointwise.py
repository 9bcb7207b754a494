"""A queue's messages between two ranks. The arguments are those of mpi4py's communicators."""

from typing import TypeVar

from mpi4py import MPI

from . import _core
from ._base import QueueBase
from ._core import message
from ._messages import BufSpec
from ._request import Prequest, Request

_Kind = TypeVar("_Kind", bound=Request)


class Pointwise(QueueBase):
    def Send(self, buf: BufSpec, dest: int, tag: int = 0) -> None:
        address, count, datatype, held, size = message(buf, False, self._on_gpu)
        self._keeper.hold((held,), size)
        _core.Send(self._gate, address, count, datatype, dest, tag, self._handle)

    def Recv(
        self,
        buf: BufSpec,
        source: int = MPI.ANY_SOURCE,
        tag: int = MPI.ANY_TAG,
        status: MPI.Status | None = None,
    ) -> None:
        """The status is written by the next `wait`."""
        address, count, datatype, held, size = message(buf, True, self._on_gpu)
        room = None if status is None else self._keeper.statuses((status,))
        self._keeper.hold((held,), size)
        _core.Recv(self._gate, address, count, datatype, source, tag, self._handle, room)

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
        out, out_count, out_type, out_held, out_size = message(sendbuf, False, self._on_gpu)
        into, count, datatype, held, size = message(recvbuf, True, self._on_gpu)
        room = None if status is None else self._keeper.statuses((status,))
        self._keeper.hold((out_held, held), out_size + size)
        # fmt: off
        _core.Sendrecv(self._gate, out, out_count, out_type, dest, sendtag,
                       into, count, datatype, source, recvtag, self._handle, room)
        # fmt: on

    def _request(
        self, kind: type[_Kind], call: "_core._Call", buf: BufSpec, peer: int, tag: int
    ) -> _Kind:
        writes = call is _core.Irecv or call is _core.Recv_init
        address, count, datatype, held, size = message(buf, writes, self._on_gpu)
        handle = call(self._gate, address, count, datatype, peer, tag, self._handle)
        return kind(self, handle, held, size)

    def Isend(self, buf: BufSpec, dest: int, tag: int = 0) -> Request:
        return self._request(Request, _core.Isend, buf, dest, tag)

    def Irecv(self, buf: BufSpec, source: int = MPI.ANY_SOURCE, tag: int = MPI.ANY_TAG) -> Request:
        return self._request(Request, _core.Irecv, buf, source, tag)

    def Send_init(self, buf: BufSpec, dest: int, tag: int = 0) -> Prequest:
        return self._request(Prequest, _core.Send_init, buf, dest, tag)

    def Rsend_init(self, buf: BufSpec, dest: int, tag: int = 0) -> Prequest:
        return self._request(Prequest, _core.Rsend_init, buf, dest, tag)

    def Recv_init(
        self, buf: BufSpec, source: int = MPI.ANY_SOURCE, tag: int = MPI.ANY_TAG
    ) -> Prequest:
        return self._request(Prequest, _core.Recv_init, buf, source, tag)

    def Request_import(self, request: MPI.Prequest, buf: object) -> Prequest:
        """From a persistent request of the patched MPICH. `buf` is its array, to keep alive."""
        handle = _core.Request_import(self._gate, request.py2f(), self._handle)
        return Prequest(self, handle, buf, 0)

    Matchall = staticmethod(Prequest.Matchall)
    Imatchall = staticmethod(Prequest.Imatchall)
    Startall = staticmethod(Prequest.Startall)
    Waitall = staticmethod(Request.Waitall)
    Exchange = staticmethod(Prequest.Exchange)
