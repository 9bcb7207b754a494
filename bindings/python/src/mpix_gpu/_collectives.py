"""A queue's collectives. The arguments are those of mpi4py's communicators."""

from mpi4py import MPI

from . import _core
from ._base import QueueBase
from ._core import message
from ._errors import Error
from ._messages import (
    IN_PLACE_PIECES,
    NO_PIECES,
    BufSpec,
    Message,
    Pieces,
    is_in_place,
    message_or_in_place,
    pieces,
)


class Collectives(QueueBase):
    def _move(
        self, call: "_core._Call", out: Message | Pieces, into: Message | Pieces, *root: int
    ) -> None:
        self._keeper.hold((out[-2], into[-2]), out[-1] + into[-1])
        call(self._gate, *out[:-2], *into[:-2], *root, self._handle)

    def _own(self, spec: BufSpec, writes: bool, root: int) -> Message:
        """A rank's own part, which only the root may leave in place."""
        describe = message_or_in_place if root == self.rank or spec is MPI.IN_PLACE else message
        return describe(spec, writes, self._on_gpu)

    def _roots(self, spec: BufSpec, writes: bool, root: int) -> Message:
        return message(spec if root == self.rank else None, writes, self._on_gpu, self.size)

    def _roots_pieces(self, spec: BufSpec, writes: bool, root: int) -> Pieces:
        return pieces(spec, writes, self._on_gpu, self.size) if root == self.rank else NO_PIECES

    def Barrier(self) -> None:
        _core.Barrier(self._gate, self._handle)

    def Bcast(self, buf: BufSpec, root: int = 0) -> None:
        address, count, datatype, held, size = message(buf, root != self.rank, self._on_gpu)
        self._keeper.hold((held,), size)
        _core.Bcast(self._gate, address, count, datatype, root, self._handle)

    def Gather(self, sendbuf: BufSpec, recvbuf: BufSpec, root: int = 0) -> None:
        out, into = self._own(sendbuf, False, root), self._roots(recvbuf, True, root)
        self._move(_core.Gather, out, into, root)

    def Gatherv(self, sendbuf: BufSpec, recvbuf: BufSpec, root: int = 0) -> None:
        out, into = self._own(sendbuf, False, root), self._roots_pieces(recvbuf, True, root)
        self._move(_core.Gatherv, out, into, root)

    def Scatter(self, sendbuf: BufSpec, recvbuf: BufSpec, root: int = 0) -> None:
        out, into = self._roots(sendbuf, False, root), self._own(recvbuf, True, root)
        self._move(_core.Scatter, out, into, root)

    def Scatterv(self, sendbuf: BufSpec, recvbuf: BufSpec, root: int = 0) -> None:
        out, into = self._roots_pieces(sendbuf, False, root), self._own(recvbuf, True, root)
        self._move(_core.Scatterv, out, into, root)

    def Allgather(self, sendbuf: BufSpec, recvbuf: BufSpec) -> None:
        out = message_or_in_place(sendbuf, False, self._on_gpu)
        self._move(_core.Allgather, out, message(recvbuf, True, self._on_gpu, self.size))

    def Allgatherv(self, sendbuf: BufSpec, recvbuf: BufSpec) -> None:
        out = message_or_in_place(sendbuf, False, self._on_gpu)
        self._move(_core.Allgatherv, out, pieces(recvbuf, True, self._on_gpu, self.size))

    def Alltoall(self, sendbuf: BufSpec, recvbuf: BufSpec) -> None:
        out = message_or_in_place(sendbuf, False, self._on_gpu, self.size)
        self._move(_core.Alltoall, out, message(recvbuf, True, self._on_gpu, self.size))

    def Alltoallv(self, sendbuf: BufSpec, recvbuf: BufSpec) -> None:
        in_place = is_in_place(sendbuf)
        out = IN_PLACE_PIECES if in_place else pieces(sendbuf, False, self._on_gpu, self.size)
        self._move(_core.Alltoallv, out, pieces(recvbuf, True, self._on_gpu, self.size))

    def _operands(
        self, sendbuf: BufSpec, recvbuf: BufSpec, blocks: int
    ) -> tuple[int | None, int | None, int, int]:
        if is_in_place(sendbuf):
            into, count, datatype, held, size = message(recvbuf, True, self._on_gpu, blocks)
            self._keeper.hold((held,), size)
            return None, into, count, datatype
        out, given, out_type, out_held, out_size = message(sendbuf, False, self._on_gpu, blocks)
        into, count, datatype, held, size = message(recvbuf, True, self._on_gpu)
        if out_type != datatype:
            raise Error(MPI.ERR_TYPE, "sendbuf and recvbuf of a reduction differ in their type")
        if given != count:
            raise Error(MPI.ERR_COUNT, f"sendbuf gives {given} items, but recvbuf has {count}")
        self._keeper.hold((out_held, held), out_size + size)
        return out, into, count, datatype

    def Reduce(
        self, sendbuf: BufSpec, recvbuf: BufSpec, op: MPI.Op = MPI.SUM, root: int = 0
    ) -> None:
        if root == self.rank:
            operands = self._operands(sendbuf, recvbuf, 1)
        else:
            address, count, datatype, held, size = self._own(sendbuf, False, root)
            self._keeper.hold((held,), size)
            operands = address, 0, count, datatype
        _core.Reduce(self._gate, *operands, op.py2f(), root, self._handle)

    def Allreduce(self, sendbuf: BufSpec, recvbuf: BufSpec, op: MPI.Op = MPI.SUM) -> None:
        out, into, count, datatype = self._operands(sendbuf, recvbuf, 1)
        _core.Allreduce(self._gate, out, into, count, datatype, op.py2f(), self._handle)

    def Reduce_scatter_block(
        self, sendbuf: BufSpec, recvbuf: BufSpec, op: MPI.Op = MPI.SUM
    ) -> None:
        operands = self._operands(sendbuf, recvbuf, self.size)
        _core.Reduce_scatter_block(self._gate, *operands, op.py2f(), self._handle)
