"""A queue's collectives. The arguments are those of mpi4py's communicators."""

from mpi4py import MPI

from . import _core
from ._base import BufSpec, QueueBase
from ._core import MAY_BE_IN_PLACE, READ, WRITTEN, message, pieces

_READ_OR_IN_PLACE = READ | MAY_BE_IN_PLACE
_NO_PIECES: "_core._Pieces" = (0, b"", b"", MPI.BYTE.py2f(), None, 0)


class Collectives(QueueBase):
    def _own(self, spec: BufSpec, use: int, root: int) -> "_core._Message":
        """A rank's own part, which only the root may leave in place."""
        if root == self.rank or spec is MPI.IN_PLACE:
            use |= MAY_BE_IN_PLACE
        return message(spec, use, self._on_gpu)

    def _roots(self, spec: BufSpec, use: int, root: int) -> "_core._Message":
        return message(spec if root == self.rank else None, use, self._on_gpu, self.size)

    def _roots_pieces(self, spec: BufSpec, use: int, root: int) -> "_core._Pieces":
        return pieces(spec, use, self._on_gpu, self.size) if root == self.rank else _NO_PIECES

    def Barrier(self) -> None:
        _core.Barrier(self._keeper)

    def Bcast(self, buf: BufSpec, root: int = 0) -> None:
        use = READ if root == self.rank else WRITTEN
        _core.Bcast(self._keeper, message(buf, use, self._on_gpu), root)

    def Gather(self, sendbuf: BufSpec, recvbuf: BufSpec, root: int = 0) -> None:
        out, into = self._own(sendbuf, READ, root), self._roots(recvbuf, WRITTEN, root)
        _core.Gather(self._keeper, out, into, root)

    def Gatherv(self, sendbuf: BufSpec, recvbuf: BufSpec, root: int = 0) -> None:
        out, into = self._own(sendbuf, READ, root), self._roots_pieces(recvbuf, WRITTEN, root)
        _core.Gatherv(self._keeper, out, into, root)

    def Scatter(self, sendbuf: BufSpec, recvbuf: BufSpec, root: int = 0) -> None:
        out, into = self._roots(sendbuf, READ, root), self._own(recvbuf, WRITTEN, root)
        _core.Scatter(self._keeper, out, into, root)

    def Scatterv(self, sendbuf: BufSpec, recvbuf: BufSpec, root: int = 0) -> None:
        out, into = self._roots_pieces(sendbuf, READ, root), self._own(recvbuf, WRITTEN, root)
        _core.Scatterv(self._keeper, out, into, root)

    def Allgather(self, sendbuf: BufSpec, recvbuf: BufSpec) -> None:
        out = message(sendbuf, _READ_OR_IN_PLACE, self._on_gpu)
        _core.Allgather(self._keeper, out, message(recvbuf, WRITTEN, self._on_gpu, self.size))

    def Allgatherv(self, sendbuf: BufSpec, recvbuf: BufSpec) -> None:
        out = message(sendbuf, _READ_OR_IN_PLACE, self._on_gpu)
        _core.Allgatherv(self._keeper, out, pieces(recvbuf, WRITTEN, self._on_gpu, self.size))

    def Alltoall(self, sendbuf: BufSpec, recvbuf: BufSpec) -> None:
        out = message(sendbuf, _READ_OR_IN_PLACE, self._on_gpu, self.size)
        _core.Alltoall(self._keeper, out, message(recvbuf, WRITTEN, self._on_gpu, self.size))

    def Alltoallv(self, sendbuf: BufSpec, recvbuf: BufSpec) -> None:
        out = pieces(sendbuf, _READ_OR_IN_PLACE, self._on_gpu, self.size)
        _core.Alltoallv(self._keeper, out, pieces(recvbuf, WRITTEN, self._on_gpu, self.size))

    def Reduce(
        self, sendbuf: BufSpec, recvbuf: BufSpec, op: MPI.Op = MPI.SUM, root: int = 0
    ) -> None:
        out = self._own(sendbuf, READ, root)
        into = message(recvbuf, WRITTEN, self._on_gpu) if root == self.rank else (0, *out[1:4], 0)
        _core.Reduce(self._keeper, out, into, op.py2f(), root)

    def Allreduce(self, sendbuf: BufSpec, recvbuf: BufSpec, op: MPI.Op = MPI.SUM) -> None:
        out = message(sendbuf, _READ_OR_IN_PLACE, self._on_gpu)
        _core.Allreduce(self._keeper, out, message(recvbuf, WRITTEN, self._on_gpu), op.py2f())

    def Reduce_scatter_block(
        self, sendbuf: BufSpec, recvbuf: BufSpec, op: MPI.Op = MPI.SUM
    ) -> None:
        out = message(sendbuf, _READ_OR_IN_PLACE, self._on_gpu, self.size)
        into = message(recvbuf, WRITTEN, self._on_gpu, self.size if out[0] is None else 1)
        _core.Reduce_scatter_block(self._keeper, out, into, op.py2f())
