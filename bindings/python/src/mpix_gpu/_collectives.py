"""A queue's collectives. The arguments are those of mpi4py's communicators."""

from collections.abc import Sequence

from mpi4py import MPI

from . import _core
from ._base import Array, BufSpec, QueueBase, pack
from ._core import FOR_EACH_NEIGHBOR, FOR_EACH_RANK, IGNORED, OR_IN_PLACE, READ, WRITTEN
from ._errors import Error
from ._forms import Arguments, forms

_SENT, _SENT_TO_EACH = READ | OR_IN_PLACE, READ | OR_IN_PLACE | FOR_EACH_RANK
_FROM_EACH = WRITTEN | FOR_EACH_RANK
_TO_NEIGHBORS, _FROM_NEIGHBORS = READ | FOR_EACH_NEIGHBOR, WRITTEN | FOR_EACH_NEIGHBOR


def _uses(is_root: bool, spec: BufSpec, own: int, roots: int) -> tuple[int, int]:
    """Returns the use flags of this rank's buffer, and of the root's buffer. Only the root may
    pass MPI.IN_PLACE."""
    if is_root:
        return own | OR_IN_PLACE, roots
    return own | OR_IN_PLACE if spec is MPI.IN_PLACE else own, IGNORED


def _barrier(self: QueueBase) -> Arguments:
    return ()


def _bcast(self: QueueBase, buf: BufSpec, root: int = 0) -> Arguments:
    return READ if root == self.rank else WRITTEN, buf, root


def _gather(self: QueueBase, sendbuf: BufSpec, recvbuf: BufSpec, root: int = 0) -> Arguments:
    own, roots = _uses(root == self.rank, sendbuf, READ, _FROM_EACH)
    return own, sendbuf, roots, recvbuf, root


def _scatter(self: QueueBase, sendbuf: BufSpec, recvbuf: BufSpec, root: int = 0) -> Arguments:
    own, roots = _uses(root == self.rank, recvbuf, WRITTEN, READ | FOR_EACH_RANK)
    return roots, sendbuf, own, recvbuf, root


def _allgather(self: QueueBase, sendbuf: BufSpec, recvbuf: BufSpec) -> Arguments:
    return _SENT, sendbuf, _FROM_EACH, recvbuf


def _alltoall(self: QueueBase, sendbuf: BufSpec, recvbuf: BufSpec) -> Arguments:
    return _SENT_TO_EACH, sendbuf, _FROM_EACH, recvbuf


def _reduce(
    self: QueueBase, sendbuf: BufSpec, recvbuf: BufSpec, op: MPI.Op = MPI.SUM, root: int = 0
) -> Arguments:
    own, roots = _uses(root == self.rank, sendbuf, READ, WRITTEN)
    return own, sendbuf, roots, recvbuf, op, root


def _allreduce(
    self: QueueBase, sendbuf: BufSpec, recvbuf: BufSpec, op: MPI.Op = MPI.SUM
) -> Arguments:
    return _SENT, sendbuf, WRITTEN, recvbuf, op


def _exscan(self: QueueBase, sendbuf: BufSpec, recvbuf: BufSpec, op: MPI.Op = MPI.SUM) -> Arguments:
    return _SENT, sendbuf, IGNORED if self.rank == 0 and recvbuf is None else WRITTEN, recvbuf, op


def _reduce_scatter(
    self: QueueBase,
    sendbuf: BufSpec,
    recvbuf: BufSpec,
    recvcounts: Sequence[int],
    op: MPI.Op = MPI.SUM,
) -> Arguments:
    numbers = tuple(recvcounts)
    counts = pack("q", numbers)
    if len(numbers) != self.size:
        raise Error(MPI.ERR_ARG, f"there are {len(numbers)} recvcounts for {self.size} ranks")
    if min(numbers) < 0:
        raise Error(MPI.ERR_COUNT, f"a count is {min(numbers)}, but must not be negative")
    return self.rank, counts, _SENT, sendbuf, WRITTEN, recvbuf, op


def _reduce_scatter_block(
    self: QueueBase, sendbuf: BufSpec, recvbuf: BufSpec, op: MPI.Op = MPI.SUM
) -> Arguments:
    return _SENT_TO_EACH, sendbuf, WRITTEN, recvbuf, op


def _neighbor_allgather(self: QueueBase, sendbuf: BufSpec, recvbuf: BufSpec) -> Arguments:
    return READ, sendbuf, _FROM_NEIGHBORS, recvbuf


def _neighbor_alltoall(self: QueueBase, sendbuf: BufSpec, recvbuf: BufSpec) -> Arguments:
    return _TO_NEIGHBORS, sendbuf, _FROM_NEIGHBORS, recvbuf


class Collectives(QueueBase):
    Barrier, Ibarrier, Barrier_init = forms("Barrier", _barrier)
    Bcast, Ibcast, Bcast_init = forms("Bcast", _bcast)
    Gather, Igather, Gather_init = forms("Gather", _gather)
    Gatherv, Igatherv, Gatherv_init = forms("Gatherv", _gather)
    Scatter, Iscatter, Scatter_init = forms("Scatter", _scatter)
    Scatterv, Iscatterv, Scatterv_init = forms("Scatterv", _scatter)
    Allgather, Iallgather, Allgather_init = forms("Allgather", _allgather)
    Allgatherv, Iallgatherv, Allgatherv_init = forms("Allgatherv", _allgather)
    Alltoall, Ialltoall, Alltoall_init = forms("Alltoall", _alltoall)
    Alltoallv, Ialltoallv, Alltoallv_init = forms("Alltoallv", _alltoall)
    Alltoallw, Ialltoallw, Alltoallw_init = forms("Alltoallw", _alltoall)
    Reduce, Ireduce, Reduce_init = forms("Reduce", _reduce)
    Allreduce, Iallreduce, Allreduce_init = forms("Allreduce", _allreduce)
    Scan, Iscan, Scan_init = forms("Scan", _allreduce)
    Exscan, Iexscan, Exscan_init = forms("Exscan", _exscan)
    Reduce_scatter, Ireduce_scatter, Reduce_scatter_init = forms("Reduce_scatter", _reduce_scatter)
    Reduce_scatter_block, Ireduce_scatter_block, Reduce_scatter_block_init = forms(
        "Reduce_scatter_block", _reduce_scatter_block
    )
    Neighbor_allgather, Ineighbor_allgather, Neighbor_allgather_init = forms(
        "Neighbor_allgather", _neighbor_allgather
    )
    Neighbor_allgatherv, Ineighbor_allgatherv, Neighbor_allgatherv_init = forms(
        "Neighbor_allgatherv", _neighbor_allgather
    )
    Neighbor_alltoall, Ineighbor_alltoall, Neighbor_alltoall_init = forms(
        "Neighbor_alltoall", _neighbor_alltoall
    )
    Neighbor_alltoallv, Ineighbor_alltoallv, Neighbor_alltoallv_init = forms(
        "Neighbor_alltoallv", _neighbor_alltoall
    )
    Neighbor_alltoallw, Ineighbor_alltoallw, Neighbor_alltoallw_init = forms(
        "Neighbor_alltoallw", _neighbor_alltoall
    )

    def Alltoallv_counted(
        self, sendbuf: BufSpec, sendcounts: Array, recvbuf: BufSpec, recvcounts: Array
    ) -> None:
        """Exchanges pieces whose counts only the stream knows. The counts are arrays of int64, one
        for each rank, and the stream writes `recvcounts`. A buffer's count is its capacity."""
        sent = READ, sendbuf, READ | FOR_EACH_RANK, sendcounts
        _core.Alltoallv_counted(self._state, *sent, WRITTEN, recvbuf, _FROM_EACH, recvcounts)

    def Neighbor_alltoallv_counted(
        self, sendbuf: BufSpec, sendcounts: Array, recvbuf: BufSpec, recvcounts: Array
    ) -> None:
        """As `Alltoallv_counted`, with one count for each neighbour."""
        sent = READ, sendbuf, _TO_NEIGHBORS, sendcounts
        received = WRITTEN, recvbuf, _FROM_NEIGHBORS, recvcounts
        _core.Neighbor_alltoallv_counted(self._state, *sent, *received)
