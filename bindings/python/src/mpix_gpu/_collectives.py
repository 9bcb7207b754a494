"""A queue's collectives. The arguments are those of mpi4py's communicators."""

from mpi4py import MPI

from . import _core
from ._base import BufSpec, QueueBase
from ._core import FOR_EACH_RANK, IGNORED, OR_IN_PLACE, READ, WRITTEN

_SENT, _SENT_TO_EACH = READ | OR_IN_PLACE, READ | OR_IN_PLACE | FOR_EACH_RANK
_FROM_EACH = WRITTEN | FOR_EACH_RANK


class Collectives(QueueBase):
    def _uses(self, root: int, spec: BufSpec, own: int, roots: int) -> tuple[int, int]:
        """Returns the use flags of this rank's buffer, and of the root's buffer. Only the root may
        pass MPI.IN_PLACE."""
        if root == self.rank:
            return own | OR_IN_PLACE, roots
        return own | OR_IN_PLACE if spec is MPI.IN_PLACE else own, IGNORED

    def Barrier(self) -> None:
        _core.Barrier(self._state)

    def Bcast(self, buf: BufSpec, root: int = 0) -> None:
        _core.Bcast(self._state, READ if root == self.rank else WRITTEN, buf, root)

    def Gather(self, sendbuf: BufSpec, recvbuf: BufSpec, root: int = 0) -> None:
        own, roots = self._uses(root, sendbuf, READ, _FROM_EACH)
        _core.Gather(self._state, own, sendbuf, roots, recvbuf, root)

    def Gatherv(self, sendbuf: BufSpec, recvbuf: BufSpec, root: int = 0) -> None:
        own, roots = self._uses(root, sendbuf, READ, _FROM_EACH)
        _core.Gatherv(self._state, own, sendbuf, roots, recvbuf, root)

    def Scatter(self, sendbuf: BufSpec, recvbuf: BufSpec, root: int = 0) -> None:
        own, roots = self._uses(root, recvbuf, WRITTEN, READ | FOR_EACH_RANK)
        _core.Scatter(self._state, roots, sendbuf, own, recvbuf, root)

    def Scatterv(self, sendbuf: BufSpec, recvbuf: BufSpec, root: int = 0) -> None:
        own, roots = self._uses(root, recvbuf, WRITTEN, READ | FOR_EACH_RANK)
        _core.Scatterv(self._state, roots, sendbuf, own, recvbuf, root)

    def Allgather(self, sendbuf: BufSpec, recvbuf: BufSpec) -> None:
        _core.Allgather(self._state, _SENT, sendbuf, _FROM_EACH, recvbuf)

    def Allgatherv(self, sendbuf: BufSpec, recvbuf: BufSpec) -> None:
        _core.Allgatherv(self._state, _SENT, sendbuf, _FROM_EACH, recvbuf)

    def Alltoall(self, sendbuf: BufSpec, recvbuf: BufSpec) -> None:
        _core.Alltoall(self._state, _SENT_TO_EACH, sendbuf, _FROM_EACH, recvbuf)

    def Alltoallv(self, sendbuf: BufSpec, recvbuf: BufSpec) -> None:
        _core.Alltoallv(self._state, _SENT_TO_EACH, sendbuf, _FROM_EACH, recvbuf)

    def Reduce(
        self, sendbuf: BufSpec, recvbuf: BufSpec, op: MPI.Op = MPI.SUM, root: int = 0
    ) -> None:
        own, roots = self._uses(root, sendbuf, READ, WRITTEN)
        _core.Reduce(self._state, own, sendbuf, roots, recvbuf, op.py2f(), root)

    def Allreduce(self, sendbuf: BufSpec, recvbuf: BufSpec, op: MPI.Op = MPI.SUM) -> None:
        _core.Allreduce(self._state, _SENT, sendbuf, WRITTEN, recvbuf, op.py2f())

    def Reduce_scatter_block(
        self, sendbuf: BufSpec, recvbuf: BufSpec, op: MPI.Op = MPI.SUM
    ) -> None:
        _core.Reduce_scatter_block(self._state, _SENT_TO_EACH, sendbuf, WRITTEN, recvbuf, op.py2f())
