"""A queue's collectives. The arguments are those of mpi4py's communicators."""

from collections.abc import Sequence

from mpi4py import MPI

from . import _core
from ._base import BufSpec, QueueBase, pack
from ._core import FOR_EACH_NEIGHBOR, FOR_EACH_RANK, IGNORED, OR_IN_PLACE, READ, WRITTEN
from ._errors import Error

_SENT, _SENT_TO_EACH = READ | OR_IN_PLACE, READ | OR_IN_PLACE | FOR_EACH_RANK
_FROM_EACH = WRITTEN | FOR_EACH_RANK
_TO_NEIGHBORS, _FROM_NEIGHBORS = READ | FOR_EACH_NEIGHBOR, WRITTEN | FOR_EACH_NEIGHBOR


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

    def Alltoallw(self, sendbuf: BufSpec, recvbuf: BufSpec) -> None:
        _core.Alltoallw(self._state, _SENT_TO_EACH, sendbuf, _FROM_EACH, recvbuf)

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

    def Reduce_scatter(
        self, sendbuf: BufSpec, recvbuf: BufSpec, recvcounts: Sequence[int], op: MPI.Op = MPI.SUM
    ) -> None:
        numbers = tuple(recvcounts)
        counts = pack("q", numbers)
        if len(numbers) != self.size:
            raise Error(MPI.ERR_ARG, f"there are {len(numbers)} recvcounts for {self.size} ranks")
        if min(numbers) < 0:
            raise Error(MPI.ERR_COUNT, f"a count is {min(numbers)}, but must not be negative")
        _core.Reduce_scatter(
            self._state, self.rank, counts, _SENT, sendbuf, WRITTEN, recvbuf, op.py2f()
        )

    def Scan(self, sendbuf: BufSpec, recvbuf: BufSpec, op: MPI.Op = MPI.SUM) -> None:
        _core.Scan(self._state, _SENT, sendbuf, WRITTEN, recvbuf, op.py2f())

    def Exscan(self, sendbuf: BufSpec, recvbuf: BufSpec, op: MPI.Op = MPI.SUM) -> None:
        result = IGNORED if self.rank == 0 and recvbuf is None else WRITTEN
        _core.Exscan(self._state, _SENT, sendbuf, result, recvbuf, op.py2f())

    def Neighbor_allgather(self, sendbuf: BufSpec, recvbuf: BufSpec) -> None:
        _core.Neighbor_allgather(self._state, READ, sendbuf, _FROM_NEIGHBORS, recvbuf)

    def Neighbor_allgatherv(self, sendbuf: BufSpec, recvbuf: BufSpec) -> None:
        _core.Neighbor_allgatherv(self._state, READ, sendbuf, _FROM_NEIGHBORS, recvbuf)

    def Neighbor_alltoall(self, sendbuf: BufSpec, recvbuf: BufSpec) -> None:
        _core.Neighbor_alltoall(self._state, _TO_NEIGHBORS, sendbuf, _FROM_NEIGHBORS, recvbuf)

    def Neighbor_alltoallv(self, sendbuf: BufSpec, recvbuf: BufSpec) -> None:
        _core.Neighbor_alltoallv(self._state, _TO_NEIGHBORS, sendbuf, _FROM_NEIGHBORS, recvbuf)

    def Neighbor_alltoallw(self, sendbuf: BufSpec, recvbuf: BufSpec) -> None:
        _core.Neighbor_alltoallw(self._state, _TO_NEIGHBORS, sendbuf, _FROM_NEIGHBORS, recvbuf)
